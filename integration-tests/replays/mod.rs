//! `tine audit`, `explain`, `diff` and `recompute`, and checks.

mod audits;
mod checks;
mod edits;
mod explanations;
mod sinks;
mod switches;
mod tables;

use crate::support::{Project, kafka};
use std::io::Write;

/// A spout of sales, which [`sales`] makes. Some are a little out of order, and some come twice.
const SALES: &str = "  sales:
    file: {path: sales.jsonl}
    fields: {id: int, shop: string, item: int, cents: int, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 5s}
";

/// A table of the ten items.
const ITEMS: &str = "  items:
    file: {path: items.jsonl}
    primary_key: [item]
    delete_when: kind = ''
    fields: {item: int, kind: string}
";

struct Sale {
    id: u64,
    shop: String,
    item: u64,
    cents: u64,
    seconds: u64,
}

impl Sale {
    fn new(id: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(id);
        let shop = format!("s{}", random.u8(..4));
        Self { id, shop, item: random.u64(..10), cents: random.u64(1..1000), seconds: 3 * id + random.u64(..5) }
    }

    fn json(&self) -> String {
        let Self { id, shop, item, cents, seconds } = self;
        format!(r#"{{"id":{id},"shop":"{shop}","item":{item},"cents":{cents},"ts":{seconds}}}"#)
    }
}

/// The sales with these ids, of which every seventh comes twice.
fn sales(ids: std::ops::Range<u64>) -> Vec<Sale> {
    ids.flat_map(|id| vec![id; if id % 7 == 0 { 2 } else { 1 }]).map(Sale::new).collect()
}

fn append(project: &Project, file: &str, lines: impl IntoIterator<Item = String>) {
    let mut file = std::fs::File::options().create(true).append(true).open(project.path(file)).unwrap();
    for line in lines {
        writeln!(file, "{line}").unwrap();
    }
}

fn item(item: u64, kind: &str) -> String {
    format!(r#"{{"item":{item},"kind":"{kind}"}}"#)
}

/// A job over 200 sales and the items, which has not run. `rest` follows its spouts.
fn shop(rest: &str) -> Project {
    let project = Project::new(&format!("name: shop\nbatch: {{max_records: 50}}\nspouts:\n{SALES}{ITEMS}{rest}"))
        .with("TINE_LISTEN", "off");
    append(&project, "sales.jsonl", sales(0..200).iter().map(Sale::json));
    append(&project, "items.jsonl", (0..10).map(|number| item(number, ["even", "odd"][number as usize % 2])));
    project
}

/// A job whose view `v` has added up the records 1, 2 and 4, with the name of their topic.
fn sum_of_three(prefix: &str) -> (Project, String) {
    let topic = kafka::unique_topic(prefix, 1);
    let project = Project::on_kafka(
        &topic,
        "spouts: {a: {kafka: {topics: ['${JOB}']}, fields: {n: int}}}\nviews: {v: {sql: SELECT sum(n) AS n FROM a}}",
    );
    kafka::send_all(&topic, 0, [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":4}"#]);
    project.tine("run job.yaml --until-idle").succeeds();
    (project, topic)
}
