//! Likely mistakes, and the messages that they get. `mistakes.txt` has them as a user sees them.

use crate::support::{Project, assert_snapshot};

const JOB: &str = include_str!("../config/payments.yaml");
const CASES: &str = "topology: job.yaml
cases:
  - name: one payment
    steps:
      - send: {payments: [{merchant: m1, amount: 19.99}]}
      - expect_state: {totals: [{merchant: m1, total: 19.99}]}
";

const IN_TOPOLOGIES: [(&str, &str); 16] = [
    ("topics:", "topic:"),
    ("- filter:", "- where:"),
    ("amount > 0", "amout > 0"),
    ("amount > 0", "merchant = \"bakery\""),
    ("amount > 0", "amount != null"),
    ("decimal(18,2)", "money"),
    ("amount: decimal(18,2)", "amount: {type: decimal(18,2)}"),
    ("from: payments", "from: payment"),
    ("- group_by: [merchant]", "  group_by: [merchant]"),
    ("    format: json", "\tformat: json"),
    ("sum(amount)", "sum(merchant)"),
    ("sum(amount)", "sum(amount) / 100"),
    ("state: totals", "state: totals\n          ttl: 7"),
    ("[payments]", "[${TOPIC}]"),
    ("key: [merchant]", "key: [amount]"),
    ("name: payments", "name: payments\nledger: local"),
];

const IN_TESTS: [(&str, &str); 6] = [
    ("amount: 19.99", "amout: 19.99"),
    ("expect_state", "expect_states"),
    ("{payments:", "{payment:"),
    ("total: 19.99", "totl: 19.99"),
    ("total: 19.99", "total: 19.999"),
    ("      - expect_state", "      # expect_state"),
];

const IN_COMMANDS: [&str; 13] = [
    "rnu job.yaml",
    "run jobs.yaml",
    "run job.test.yaml",
    "test job.yaml",
    "run job.yaml --broker kafka:9092",
    "run job.yaml --memory 512",
    "run job.yaml --listen 9480",
    "run job.yaml --transaction-timeout 30",
    "state dump job.yaml total",
    "state get job.yaml totals",
    "restore job.yaml job.test.yaml",
    "backup files.yaml job.backup",
    "run files.yaml --log-level error",
];

#[test]
fn the_snapshot_of_mistakes_is_up_to_date() {
    let mut transcript = String::new();
    let mut make = |job: &str, cases: &str, heading: String, command: &str| {
        let project = Project::new(job);
        project.write("job.test.yaml", cases);
        project.write(
            "files.yaml",
            "{name: files, spouts: {in: {file: {path: '*.csv'}, format: text}}, streams: {out: {from: in}}}",
        );
        let outcome = project.tine(command);
        assert!(outcome.status != 0 && outcome.stdout.is_empty(), "{heading}{command} was taken");
        transcript += &format!("{heading}$ tine {command}\n{}[exit {}]\n\n", outcome.stderr, outcome.status);
    };
    for (old, new) in IN_TOPOLOGIES {
        make(&JOB.replace(old, new), CASES, format!("# {new:?} for {old:?}\n"), "validate job.yaml");
    }
    for (old, new) in IN_TESTS {
        make(JOB, &CASES.replace(old, new), format!("# {new:?} for {old:?}\n"), "test");
    }
    for command in IN_COMMANDS {
        make(JOB, CASES, String::new(), command);
    }
    assert_snapshot("integration-tests/mistakes.txt", &transcript);
}
