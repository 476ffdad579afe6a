//! Expressions that the released binary answered rightly give the same answers.
//!
//! Most of those in `expressions.txt` are ones that Postgres refuses, and so can't judge.

use crate::{job::released, support::Project};
use serde_json::json;

const FIELDS: &str = "{
      i: int, z: int, ni: int, f: float, d: 'decimal(18,2)', e: 'decimal(38,10)', w: 'decimal(38,0)', b: bool,
      s: string, sn: string, si: string, st: string, sd: string, ns: string, ts: timestamp, t2: timestamp, dt: date,
      li: list<int>, lf: list<float>, ld: 'list<decimal(18,2)>', ls: list<string>, j: json, by: bytes}";

/// It lacks `ni` and `ns`, which are null.
const RECORD: &str = r#"{"i": 7, "z": 0, "f": 2.5, "d": 12.35, "e": 1.2345678901, "w": 10000000000000000000000000, "b": true,
    "s": "abc", "sn": "12.35", "si": "7", "st": "2025-03-01T10:20:30.123456Z", "sd": "2025-03-01",
    "ts": "2025-03-01T22:20:30.123456Z", "t2": "2025-02-27T01:00:00Z", "dt": "2025-03-01",
    "li": [1, 2, 7], "lf": [0.1, 2.5], "ld": [0.1, 12.35], "ls": ["a", "7"], "j": {"a": 1}, "by": "aGk="}"#;

#[test]
fn expressions_give_their_released_answers() {
    let expressions: Vec<&str> = include_str!("expressions.txt").lines().collect();
    let mut topology = format!("name: t\nspouts:\n  input:\n    file: {{path: in}}\n    fields: {FIELDS}\nstreams:\n");
    for (index, expression) in expressions.iter().enumerate() {
        let step = json!({"map": {"number": index.to_string(), "value": expression}});
        topology += &format!("  s{index}: {{from: input, steps: [{step}], to: stdout}}\n");
    }
    let mut project = Project::new(&topology);
    project.write("in", RECORD.replace('\n', " "));
    let now = project.tine("run job.yaml --data-dir now").succeeds();
    project.binary = released().join("tine");
    let then = project.tine("run job.yaml --data-dir then").succeeds();

    assert_eq!(then.lines().count(), expressions.len());
    let changed: Vec<&str> = then.lines().filter(|line| !now.lines().any(|known| known == *line)).collect();
    assert!(changed.is_empty(), "the released binary gave {changed:#?}, for the lines of these numbers from 0");
}
