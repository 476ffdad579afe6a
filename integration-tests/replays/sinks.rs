//! No key that should go stays in a sink, also where a replay of the old topology would not give it.

use crate::support::{Postgres, Project};

const SPOUTS: &str = "name: a
spouts:
  sales: {file: {path: sales}, fields: {k: string, n: int}}
  shops: {file: {path: shops}, fields: {k: string, city: string}, load_first: true}
streams:
  shop_table: {from: shops, steps: [partition_persist: {state: cities, key: [k]}]}
";

const BY_SHOP: &str = "group_by: [k], persistent_aggregate: {state: totals, fields: {n: sum(n)}}";

struct Job<'a> {
    project: Project,
    postgres: &'a Postgres,
    table: &'a str,
}

impl<'a> Job<'a> {
    /// Runs it over the sales a=1, a=10, b=2 and c=30. Each stream has its steps, and writes to the table by `key`.
    fn run(postgres: &'a Postgres, table: &'a str, key: &str, streams: &[&str]) -> Self {
        let mut topology = SPOUTS.replace("name: a", &format!("name: {table}"));
        for (number, steps) in streams.iter().enumerate() {
            let sink = format!("{{postgres: {{url: '${{PG}}', table: {table}, key: [{key}]}}}}");
            topology += &format!("  s{number}: {{from: sales, steps: [{steps}], to: {sink}}}\n");
        }
        let project = Project::new(&topology).with("PG", &postgres.url).with("TINE_LISTEN", "off");
        project.write("old.yaml", topology);
        project.write(
            "sales",
            [("a", 1), ("a", 10), ("b", 2), ("c", 30)].map(|(k, n)| format!(r#"{{"k":"{k}","n":{n}}}"#)).join("\n"),
        );
        project.write("shops", "{\"k\":\"a\",\"city\":\"X\"}\n");
        project.tine("run job.yaml").succeeds();
        Self { project, postgres, table }
    }

    /// Gives the table's rows afterwards.
    #[track_caller]
    fn recompute(&self, flags: &str) -> String {
        self.project.tine(&format!("recompute job.yaml --old old.yaml --yes {flags}")).succeeds();
        self.postgres.sql(&format!("SELECT * FROM {} ORDER BY 1", self.table)).replace('\n', " ")
    }
}

#[test]
fn keys_that_only_the_job_knows_of_are_deleted() {
    let postgres = Postgres::start(24_951);

    let steps = "filter: k = 'a', state_query: {state: cities, key: [k]}, group_by: [city], persistent_aggregate: {state: totals, fields: {n: sum(n)}}";
    let job = Job::run(&postgres, "moved", "city", &[steps]);
    job.project.write("shops", job.project.read("shops") + "{\"k\":\"a\",\"city\":\"Y\"}\n");
    job.project.tine("run job.yaml").succeeds();
    assert_eq!(job.recompute("--state totals"), "Y|11");

    let job = Job::run(&postgres, "was_reset", "k", &[&format!("filter: n > 0, {BY_SHOP}")]);
    job.project.tine("reset job.yaml --state totals --yes").succeeds();
    job.project.tine("run job.yaml").succeeds();
    job.project.edit("n > 0", "n >= 10");
    assert_eq!(job.recompute(""), "a|10 c|30");

    let by_total = "map: {total: n}, group_by: [total], persistent_aggregate: {state: seen, fields: {times: count(*)}}";
    let job = Job::run(&postgres, "has_run", "total", &[&format!("filter: n > 0, {BY_SHOP}, {by_total}")]);
    job.project.write("job.yaml", job.project.read("job.yaml").replace("n > 0", "n >= 10"));
    job.project.write("sales", job.project.read("sales") + "\n{\"k\":\"a\",\"n\":100}\n{\"k\":\"a\",\"n\":3}\n");
    job.project.tine("run job.yaml").succeeds();
    assert_eq!(job.recompute(""), "30|1 110|1");

    let job = Job::run(&postgres, "shared", "k", &["filter: k = 'a'", "filter: k <> 'a'"]);
    job.project.write("job.yaml", job.project.read("job.yaml").split("  s1:").next().unwrap());
    assert_eq!(job.recompute(""), "a|10");

    let job = Job::run(&postgres, "wrong_file", "k", &["filter: n > 0"]);
    job.project.write("old.yaml", job.project.read("old.yaml").replace("n > 0", "n > 5"));
    job.project.edit("n > 0", "n > 20");
    job.project.tine("recompute job.yaml --old old.yaml --yes").fails(2, &["last ran another topology", "wrong_file"]);

    let steps = "filter: n > 0, group_by: [k], window: {state: w, tumbling: 1s, fields: {n: sum(n)}}";
    let job = Job::run(&postgres, "by_clock", "k, window_start", &[steps]);
    job.project.edit("n > 0", "n > 5");
    job.project
        .tine("recompute job.yaml --old old.yaml --yes")
        .fails(2, &["`w` has keys or windows that go by the clock"]);
}
