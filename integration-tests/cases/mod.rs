//! `tine test`.

use crate::support::Project;

#[test]
fn every_example_has_cases_that_pass() {
    let project = Project::new("");
    project.copy("config");
    let report = project.tine("test").succeeds();
    let folders = project.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for folder in folders.filter(|folder| folder.join("job.yaml").exists()) {
        assert!(
            report.contains(&format!("ok   {}/job.test.yaml", folder.file_name().unwrap().display())),
            "{folder:?}"
        );
    }
    assert!(report.contains("ok   payments.test.yaml"));
}

#[test]
fn cases_reach_every_step_and_touch_nothing() {
    let project = Project::new("");
    project.copy("integration-tests/cases");
    let outcome = project.tine("test job.test.yaml");
    assert!(
        outcome.stdout.ends_with("\n7 passed\n") && outcome.stdout.lines().count() == 8,
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
    assert_eq!(project.path("").read_dir().unwrap().count(), 3);
    let crash = project.tine("test --case within --log-level info");
    assert!(crash.stderr.contains("Undid batch 1") && crash.stdout.ends_with("\n1 passed\n"), "{}", crash.stderr);
}

#[test]
fn a_failure_shows_its_place_and_a_diff_and_other_cases_still_run() {
    let project = Project::new(include_str!("../../config/payments.yaml"));
    let cases = "topology: job.yaml
cases:
  - name: wrong
    steps:
      - send: {payments: [{merchant: a, amount: 1}, {merchant: b, amount: 2}, {merchant: c, amount: 3}]}
      - expect_state: {totals: [{merchant: a, total: 1}, {merchant: b, total: 2.5}]}
  - {name: stops, steps: [send: {payments: [{}]}, expect_bad: 0]}
  - {name: right, steps: [expect_bad: 0]}";
    project.write("job.test.yaml", cases);
    let outcome = project.tine("test");
    outcome.fails(1, &["2 failed, and 1 passed"]);
    let diff = r#"FAIL job.test.yaml: wrong
job.test.yaml:6:24: the state `totals` is not as expected
 6 |       - expect_state: {totals: [{merchant: a, total: 1}, {merchant: b, total: 2.5}]}
   |                        ^
  2 expected (-), 3 came (+), 1 alike
  - {merchant: "b", total: 2.50}
  + {merchant: "b", count: 1, total: 2.00}
      total is 2.00, not 2.50
  + {merchant: "c", count: 1, total: 3.00}

FAIL job.test.yaml: stops
job.test.yaml:7:27: the job stopped: spout payments: topic payments, partition 0, offset 0: field `merchant`"#;
    assert!(
        outcome.stdout.starts_with(diff) && outcome.stdout.ends_with("ok   job.test.yaml: right\n"),
        "{}",
        outcome.stdout
    );
}
