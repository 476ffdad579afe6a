//! Open windows, judged by the rows that they give when they fire.

use crate::support::{Project, kafka};
use std::collections::BTreeSet;

/// Each state's name, and the rest of its step.
const WINDOWS: [(&str, &str); 6] = [
    ("tumbling", "tumbling: 1m, late: drop, fields: {n: count(*), kinds: count(distinct amount)}"),
    ("sliding", "sliding: {length: 5m, slide: 2m}, late: drop, fields: {total: sum(amount)}"),
    ("of_rows", "sliding: {length: 3m, slide: 1m}, late: drop, fields: {kinds: count(distinct amount)}"),
    ("sessions", "session: {gap: 5s}, late: drop, fields: {total: sum(amount)}"),
    ("long_sessions", "session: {gap: 40s}, late: drop, fields: {kinds: count(distinct amount)}"),
    ("counted", "tumbling: 1000, fields: {total: sum(amount)}"),
];

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

#[test]
fn open_windows_are_the_rows_that_they_go_on_to_fire() {
    let topic = kafka::unique_topic("windows", 1);
    let mut job = format!(
        "spouts:\n  sales:\n    kafka: {{topics: [{topic}]}}\n    fields: {{shop: string, amount: int, ts: timestamp}}\n    \
         event_time: {{field: ts, delay: 100m}}\nstreams:\n"
    );
    for (name, window) in WINDOWS {
        job += &format!(
            "  of_{name}:\n    from: sales\n    steps: [group_by: [shop], window: {{state: {name}, {window}}}]\n    \
             to: {{file: {{path: {name}}}}}\n"
        );
    }
    let project = Project::on_kafka(&topic, &job);
    let sale = |shop: &str, amount: i64, seconds: i64| {
        format!(r#"{{"shop":"{shop}","amount":{amount},"ts":{}}}"#, 1_740_000_000_000 + seconds * 1000)
    };
    let mut random = fastrand::Rng::with_seed(1);
    let sales = Vec::from_iter((0..900).map(|step| (["a", "b", "c"][random.usize(..3)], random.i64(1..9), 10 * step)));
    kafka::send_all(&topic, 0, sales.iter().map(|&(shop, amount, seconds)| sale(shop, amount, seconds)));
    project.tine("run job.yaml --until-idle").succeeds();

    let ask = |sql: &str| lines(&project.sql(sql, "").succeeds());
    let total_of = |shop| sales.iter().filter(|sale| sale.0 == shop).map(|sale| sale.1).sum::<i64>();
    let counted = ["a", "b", "c"].map(|shop| format!(r#"{{"shop":"{shop}","total":{}}}"#, total_of(shop)));
    assert_eq!(ask("SELECT * FROM counted"), counted.into());
    let mut before = Vec::new();
    for (name, _) in &WINDOWS[..5] {
        let open = ask(&format!("SELECT * FROM {name}"));
        let of_b = open.iter().filter(|row| row.contains(r#""b""#)).cloned().collect();
        assert_eq!(ask(&format!("SELECT * FROM {name} WHERE shop = 'b'")), of_b, "{name}");
        before.push((name, lines(&project.read(name)), open));
    }

    kafka::send_all(&topic, 0, [sale("last", 1, 100_000)]);
    project.tine("run job.yaml --until-idle").succeeds();
    for (name, fired, open) in before {
        assert!(fired.len() > 20 && open.len() > 20, "{name}");
        assert_eq!(&lines(&project.read(name)) - &fired, open, "{name}");
    }
}
