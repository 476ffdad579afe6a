//! Questions that a daemon refuses.

use crate::support::{Project, values_only};

const JOB: &str = "name: t
spouts: {lines: {file: {path: in}, format: text}}
streams: {count: {from: lines, steps: [group_by: [line], persistent_aggregate: {state: counts, fields: {n: count(*)}}]}}
queries: {count: {steps: [state_query: {state: counts, key: [args]}, project: [n]]}}";

#[test]
fn a_daemon_answers_once_it_is_asked_with_its_token_and_by_its_key() {
    let project = Project::new(JOB);
    project.write("in", "a\na\n");
    project.write("token", "the-token");
    let mut daemon = project.start("--stay --http-token-file token");
    daemon.wait_for("Done");
    let query = format!("query count a --listen {}", daemon.address());
    project.tine(&query).fails(2, &["Give it in TINE_HTTP_TOKEN or with --http-token-file"]);
    assert_eq!(project.tine(&format!("{query} --http-token-file token")).succeeds().trim(), "[[2]]");
    drop(daemon);

    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let refusal = daemon.get("/v1/state/counts?line=a&line=b").body;
    assert!(refusal.contains("the key is [line: string]. Give all its fields or its first ones"), "{refusal}");
    let answer = daemon.get("/v1/state/counts?line=a").body;
    assert!(values_only(&answer).contains("[a,2]"), "{answer}");
}
