//! A recompute takes the tables that an edit leaves alone from the job, and so needs none of their records.

use super::{append, item, shop};
use crate::support::{Postgres, Project, kafka};
use rdkafka::producer::BaseRecord;

const JOB: &str = "spouts:
  orders:
    kafka: {topics: ['${JOB}']}
    primary_key: [id]
    version: cents
    fields: {id: int, shop: string, cents: int}
views:
  totals:
    sql: SELECT shop, sum(cents) AS cents FROM orders WHERE cents > 0 GROUP BY shop
    to: {postgres: {url: '${PG}', table: '${JOB}'}}
";

/// A further view, whose rows only its sink has.
const COPY: &str = "  copy: {sql: SELECT id FROM orders, store: false, to: {postgres: {url: '${PG}', table: copy}}}\n";

/// A job over a table whose records retention has taken. It has the orders 1 to 8, and has had the order 9.
struct Trimmed<'a> {
    project: Project,
    topic: String,
    postgres: &'a Postgres,
}

impl<'a> Trimmed<'a> {
    fn new(postgres: &'a Postgres, shards: u32) -> Self {
        let topic = kafka::unique_topic("trimmed", 2);
        let project = Project::on_kafka(&topic, &format!("shards: {shards}\n{JOB}")).with("PG", &postgres.url);
        project.write("old.yaml", project.read("job.yaml"));
        let job = Self { project, topic, postgres };
        for id in 1..=9 {
            job.send(id, if id < 3 { "small" } else { "large" }, 10 * id);
        }
        let sender = kafka::Sender::new(&[]);
        sender.send_record(BaseRecord::to(&job.topic).partition(0).key(b"9"));
        sender.flush();
        job.project.tine("run job.yaml --until-idle").succeeds();
        kafka::delete_records(&job.topic, 10);
        job
    }

    fn send(&self, id: u32, shop: &str, cents: u32) {
        kafka::send_all(&self.topic, 0, [format!(r#"{{"id":{id},"shop":"{shop}","cents":{cents}}}"#)]);
    }

    fn totals(&self) -> String {
        self.postgres.sql(&format!("SELECT * FROM \"{}\" ORDER BY 1", self.topic)).replace('\n', " ")
    }
}

#[test]
fn a_view_is_made_again_from_a_table_whose_records_are_gone() {
    let postgres = Postgres::start(24_961);
    for shards in [1, 2] {
        let job = Trimmed::new(&postgres, shards);
        job.project.edit("cents > 0", "cents > 20");
        let outcome = job.project.tine("recompute job.yaml --old old.yaml");
        assert!(!outcome.stderr.contains("is new"), "{}", outcome.stderr);
        assert!(outcome.succeeds().contains("sum of cents: 360 -> 330 (-30)"));

        // The first is older than the delete of its key.
        job.send(9, "large", 85);
        job.send(8, "other", 81);
        job.project.tine("run old.yaml --until-idle").succeeds();
        job.project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
        assert_eq!(job.totals(), "large|250 other|81");

        job.send(3, "other", 31);
        job.project.tine("run job.yaml --until-idle").succeeds();
        assert_eq!(job.totals(), "large|220 other|112");
        let lines = job.project.tine("diff job.yaml --old job.yaml").succeeds();
        assert!(!lines.contains("was added, edited or reset"), "{lines}");
    }
}

#[test]
fn an_edit_names_the_recompute_first_and_a_reset_names_the_sinks_that_keep_old_rows() {
    let postgres = Postgres::start(24_962);
    let job = Trimmed::new(&postgres, 1);
    job.project.edit("cents > 0", "cents > 20");
    let refusal = job.project.tine("run job.yaml --until-idle");
    refusal.fails(2, &["Undo the edit, or bring it in with `tine recompute job.yaml --old OLD.yaml`"]);
    let lines = job.project.tine("reset job.yaml --state totals --yes").succeeds();
    assert!(lines.contains(&format!("sink postgres:{}: gets no deletes", job.topic)), "{lines}");
    job.project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(job.totals(), "large|330 small|30");
    let lines = job.project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
    assert!(lines.contains("since its tables may have changed"), "{lines}");
    assert_eq!(job.totals(), "large|330");
}

#[test]
fn a_table_is_made_from_a_part_of_its_records_only_with_a_word_of_what_it_loses() {
    let postgres = Postgres::start(24_963);
    let job = Trimmed::new(&postgres, 1);
    let command = "recompute job.yaml --state orders --yes";
    job.project.tine(command).fails(2, &["--from earliest", "first have its source send all rows again"]);
    job.send(1, "small", 11);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let lines = job.project.tine(&format!("{command} --from earliest")).succeeds();
    assert!(lines.starts_with("state orders: is made again\n  It goes by `--from`, and so loses"), "{lines}");
    assert_eq!(job.totals(), "small|11");
}

#[test]
fn the_rows_of_a_truncated_table_leave_every_sink_and_never_come_back() {
    let postgres = Postgres::start(24_965);
    let job = Trimmed::new(&postgres, 1);
    job.project.write("job.yaml", job.project.read("job.yaml") + COPY);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let truncated = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
    job.send(2, "large", 21);
    job.project.tine("run job.yaml --until-idle").succeeds();

    let command = format!("recompute job.yaml --from orders={truncated} --yes --state");
    job.project.tine(&format!("{command} totals")).fails(2, &["add `--state orders`"]);
    job.project.tine(&format!("{command} orders")).succeeds();
    assert_eq!(job.totals(), "large|21");
    assert_eq!(postgres.sql("TABLE copy"), "2");
    assert!(job.project.tine("audit job.yaml").succeeds().contains("state orders: 1 row, as the input gives"));
}

#[test]
fn a_truncate_holds_for_a_table_that_was_reset_and_under_a_later_from_earliest() {
    let postgres = Postgres::start(24_968);
    let topic = kafka::unique_topic("truncated", 1);
    let project = Project::on_kafka(&topic, &format!("{JOB}{COPY}")).with("PG", &postgres.url);
    let job = Trimmed { project, topic, postgres: &postgres };
    job.send(1, "large", 10);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.project.tine("reset job.yaml --state orders --state totals --state copy --yes").succeeds();
    job.send(2, "large", 20);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.project.tine("recompute job.yaml --state orders --from orders=0:1 --yes").succeeds();
    assert_eq!(postgres.sql("TABLE copy"), "2");

    job.project.tine("recompute job.yaml --state orders --from earliest --yes").succeeds();
    assert_eq!(job.totals(), "large|20");
}

#[test]
fn a_truncate_holds_after_its_spout_was_moved_unless_that_went_back_before_it() {
    let postgres = Postgres::start(24_969);
    for shards in [1, 2] {
        let topic = kafka::unique_topic("moved", 2);
        let project = Project::on_kafka(&topic, &format!("shards: {shards}\n{JOB}")).with("PG", &postgres.url);
        let job = Trimmed { project, topic, postgres: &postgres };
        let tine = |command: &str| job.project.tine(command).succeeds();
        job.send(1, "large", 10);
        job.send(2, "large", 20);
        tine("run job.yaml --until-idle");
        tine("recompute job.yaml --state orders --from orders=0:1,1:0 --yes");
        tine("run job.yaml --until-idle");
        job.send(3, "large", 40);
        for (offset, totals) in [(3, "large|60"), (0, "large|70")] {
            tine(&format!("reshard job.yaml --to {shards}"));
            tine(&format!("reset job.yaml --spout orders --to 0:{offset} --yes"));
            tine("run job.yaml --until-idle");
            tine("recompute job.yaml --state orders --from earliest --yes");
            assert_eq!(job.totals(), totals);
            tine("run job.yaml --until-idle");
        }
    }
}

#[test]
fn a_table_is_taken_again_if_its_later_records_are_gone_or_it_was_reset() {
    let postgres = Postgres::start(24_966);
    let job = Trimmed::new(&postgres, 1);
    job.project.edit("cents > 0", "cents > 20");
    let prepare = || job.project.tine("recompute job.yaml --old old.yaml").succeeds();
    prepare();
    job.send(10, "large", 100);
    job.project.tine("run old.yaml --until-idle").succeeds();
    kafka::delete_records(&job.topic, 11);
    let outcome = job.project.tine("recompute job.yaml --old old.yaml");
    assert!(outcome.stderr.contains("the replay begins afresh"), "{}", outcome.stderr);
    assert!(outcome.succeeds().contains("sum of cents: 460 -> 430"));

    job.project.tine("reset old.yaml --state orders --state totals --yes").succeeds();
    job.send(11, "other", 110);
    job.project.tine("run old.yaml --until-idle").succeeds();
    let lines = prepare();
    assert!(lines.contains("sum of cents: stays 110") && lines.contains("It may keep keys"), "{lines}");
}

#[test]
fn the_keys_that_a_reset_table_has_forgotten_leave_the_sink() {
    let postgres = Postgres::start(24_967);
    let view = "sql: 'SELECT item FROM items WHERE item > 0', to: {postgres: {url: '${PG}', table: items}}";
    let project = shop(&format!("views: {{v: {{{view}}}}}")).with("PG", &postgres.url);
    project.write("old.yaml", project.read("job.yaml"));
    project.tine("run job.yaml").succeeds();
    project.tine("reset job.yaml --state items --state v --yes").succeeds();
    append(&project, "items.jsonl", [item(10, "even")]);
    project.tine("run job.yaml").succeeds();
    project.edit("item > 0", "item > 5");
    project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
    assert_eq!(postgres.sql("TABLE items"), "10");
}

#[test]
fn a_prepared_replay_that_a_reset_has_made_void_is_warned_of() {
    let project =
        shop("views: {v: {sql: 'SELECT shop, sum(cents) AS total FROM sales WHERE cents > 0 GROUP BY shop'}}");
    project.write("old.yaml", project.read("job.yaml"));
    project.tine("run job.yaml").succeeds();
    project.edit("cents > 0", "cents > 5");
    let is_warned = |flags: &str| {
        let outcome = project.tine(&format!("recompute job.yaml --old old.yaml {flags}"));
        let is_warned = outcome.stderr.contains("the replay begins afresh");
        outcome.succeeds();
        is_warned
    };
    assert!(!is_warned("--from earliest") && !is_warned("--from earliest"));
    project.tine("reset old.yaml --spout sales --yes").succeeds();
    project.tine("run old.yaml").succeeds();
    assert!(is_warned("--from earliest --yes"));
}

#[test]
fn a_diff_says_that_a_table_of_postgres_lacks_a_column() {
    let postgres = Postgres::start(24_964);
    let job = Trimmed::new(&postgres, 1);
    job.project.edit("SELECT shop,", "SELECT shop, count(*) AS orders,");
    let lines = job.project.tine("diff job.yaml --old old.yaml").succeeds();
    assert!(lines.contains("It is not ready for the switch") && lines.contains("ALTER TABLE"), "{lines}");

    job.project.edit("table: '${JOB}'", "table: fresh");
    assert!(!job.project.tine("diff job.yaml --old old.yaml").succeeds().contains("not ready"));
    assert_eq!(postgres.sql("SELECT to_regclass('fresh')"), "");
}

#[test]
fn a_lookup_finds_the_rows_of_a_table_whose_file_is_gone() {
    let project = shop(
        "streams:
  kinds:
    from: sales
    steps:
      - filter: id < 10
      - state_query: {state: items, key: [item]}
      - persistent_aggregate: {state: known, fields: {n: count(kind)}}",
    );
    project.edit("items.jsonl", "items*.jsonl");
    project.tine("run job.yaml").succeeds();
    std::fs::remove_file(project.path("items.jsonl")).unwrap();
    append(&project, "items-2.jsonl", [item(10, "even")]);
    project.tine("run job.yaml").succeeds();
    project.write("old.yaml", project.read("job.yaml"));
    project.edit("id < 10", "id < 7");
    project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
    assert_eq!(project.tine("state dump job.yaml known").succeeds(), "{\"n\":8}\n");
}

#[test]
fn a_step_that_counts_the_changes_of_a_table_needs_its_records() {
    let project = shop(
        "streams: {s: {from: {changes: items}, steps: [persistent_aggregate: {state: changes, fields: {n: count(*)}}]}}",
    );
    project.tine("run job.yaml").succeeds();
    project.tine("recompute job.yaml --state changes --yes").succeeds();
    assert_eq!(project.tine("state dump job.yaml changes").succeeds(), "{\"n\":10}\n");
}
