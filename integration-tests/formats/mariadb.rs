//! Changes that Debezium's own engine captures from a real MariaDB, wrapped, bare and flattened.

use crate::support::{Capture, MariaDb, Project, eventually_eq, json, kafka};

const TABLE: &str = "CREATE TABLE source (id int PRIMARY KEY, paid boolean, flag bit(1), price decimal(10,2), day date, \
    span time(3), at0 datetime, at3 datetime(3), at6 datetime(6), stamp timestamp(3) NULL, year year, state enum('open', 'done'))";
/// With no schema, these fields say all. With one, that decides, whatever they say.
const FIELDS: &str = "id: int, paid: bool, flag: bool, price: {type: 'decimal(10,2)', encoding: base64}, day: date, span: int, \
    at0: timestamp, at3: timestamp, at6: {type: timestamp, unit: us}, stamp: timestamp, year: int, state: string";
const VIEW: &str = "SELECT paid, flag, state, count(*) AS n, sum(price) AS total, min(day) AS day, min(span) AS span, \
    max(at0) AS at0, min(at3) AS at3, max(at6) AS at6, max(stamp) AS stamp, sum(year) AS years FROM source GROUP BY 1, 2, 3";
/// The same, with values as Tine prints them.
const QUERY: &str = "SELECT json_object('paid', json_extract(IF(paid, 'true', 'false'), '$'), \
    'flag', json_extract(IF(flag = 1, 'true', 'false'), '$'), 'state', state, 'n', count(*), 'total', sum(price), \
    'day', min(day), 'span', cast(min(time_to_sec(span)) * 1000000 AS signed), 'at0', date_format(max(at0), '%Y-%m-%dT%TZ'), \
    'at3', concat(replace(min(at3), ' ', 'T'), 'Z'), 'at6', concat(replace(max(at6), ' ', 'T'), 'Z'), \
    'stamp', concat(replace(max(stamp), ' ', 'T'), 'Z'), 'years', sum(year)) FROM source GROUP BY paid, flag, state";

fn insert(range: &str) -> String {
    let after = |time: &str| format!("timestamp '{time}' + INTERVAL seq * 100 DAY");
    format!(
        "INSERT INTO source SELECT seq, seq % 2, seq % 3 = 0, IF(seq = 1, -26588.24, seq * 1.01), date '1969-12-01' + INTERVAL seq DAY, \
         sec_to_time(seq * 3600.5 - 90000), {}, {}, {}, timestamp '2025-03-01 10:00:00.125' + INTERVAL seq HOUR, 1990 + seq, 1 + seq % 2 FROM seq_{range};",
        after("1965-01-01 10:00:00"),
        after("2025-03-01 10:00:00.123"),
        after("1965-01-01 10:00:00.123456"),
    )
}

fn sorted(rows: impl Iterator<Item = serde_json::Value>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.map(|row| row.to_string()));
    rows.sort();
    rows
}

#[test]
fn a_view_equals_the_query_on_the_source() {
    let server = MariaDb::start(24_021);
    server.sql(&format!("{TABLE}; {}", insert("1_to_30")));
    let ways = [
        (true, false, "envelope: debezium", ""),
        (false, false, "envelope: debezium", ""),
        (true, true, "envelope: connect, delete_when: __deleted", ", __deleted: bool"),
    ];
    let mut jobs = ways.map(|(is_wrapped, is_flattened, envelope, more_fields)| {
        let name = kafka::unique_topic("maria", 1);
        let fields = if is_wrapped { FIELDS.replace("unit: us", "unit: s") } else { FIELDS.to_owned() };
        let topology = format!(
            "spouts:\n  source: {{kafka: {{topics: [{name}]}}, {envelope}, primary_key: id, fields: {{{fields}{more_fields}}}}}\n\
             views:\n  totals:\n    sql: {VIEW}"
        );
        let project = Project::on_kafka(&name, &topology);
        let capture = Capture { is_wrapped, is_flattened, repeats: false }.start_on_mariadb(&server, &name);
        (project.start(""), project, capture, name)
    });
    let changes = "UPDATE source SET paid = NOT paid, price = price + 0.01 WHERE id % 4 = 0; DELETE FROM source WHERE id % 5 = 0; \
        UPDATE source SET id = 1000 WHERE id = 2;";
    for sql in ["SELECT 1".to_owned(), format!("{}{changes}", insert("31_to_90"))] {
        server.sql(&sql);
        let expected = sorted(server.sql(QUERY).lines().map(json));
        for (_, project, ..) in &mut jobs {
            let view = || sorted(project.tine("state dump job.yaml totals").stdout.lines().map(json));
            eventually_eq("the view", view, expected.clone());
        }
    }

    let total = server.sql("SELECT sum(price) FROM source");
    for (_, project, _, topic) in [&jobs[0], &jobs[2]] {
        assert!(project.tine(&format!("init new --topic {topic}")).succeeds().contains("keeps a table"));
        assert!(project.read("new/job.yaml").contains("at3: timestamp\n"));
        project.tine("test new").succeeds();
        project.tine("run new/job.yaml --until-idle").succeeds();
        let groups = project.tine("state dump new/job.yaml totals").succeeds();
        let cents = |number: f64| (number * 100.0).round() as i64;
        let found: i64 = groups.lines().map(|group| cents(json(group)["total"].as_f64().unwrap())).sum();
        assert_eq!(found, cents(total.trim().parse().unwrap()));
    }
}
