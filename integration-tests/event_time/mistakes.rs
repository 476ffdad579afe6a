//! Topologies that can't mean what their author wants.

use super::{feed, job};

#[test]
fn each_mistake_names_its_cure() {
    let window = "window: {state: w, tumbling: 1m, fields: {n: count(*)}}";
    let cases = [
        ("field: ts", "field: v", "must be a timestamp"),
        ("field: ts", "field: tss", "Did you mean `ts`?"),
        ("field: ts,", "field: ts, delay: 5", "until_end"),
        ("file: {path: in*}", "kafka: {topics: [t]}", "Add `late: drop`"),
        ("1m,", "1m, late: keep,", "may also be a sink"),
        ("1m,", "1m, timezone: Europe/Berln,", "Did you mean `Europe/Berlin`?"),
        ("1m,", "5, timezone: UTC,", "Remove `timezone`"),
        ("1m,", "1m, ttl: 1h,", "`ttl` has no meaning here"),
        ("tumbling: 1m", "session: {gap: 1m, max_length: 1s}", "can't be shorter than its gap"),
        ("- window", "- aggregate: {v: sum(v)}\n      - window", "no event time after out.1.aggregate"),
        (window, "dedup: {state: s, key: []}", "needs a `key`"),
        (window, "dedup: {state: s, key: [k], ttl: 0s}", "longer than 0"),
        (window, "join: {with: input, key: [k], state: s}", "Add `within`"),
        (window, "join: {with: input, key: [k], within: 1m}", "`state` is missing"),
        (
            window,
            "partition_persist: {state: s, key: [k]}\n      - state_query: {state: s, key: [k], fields: {u: v}, as_of: ts}",
            "with `history`",
        ),
    ];
    for (old, new, cure) in cases {
        let project = job("", &[window]);
        project.edit(old, new);
        project.tine("validate job.yaml").fails(2, &["job.yaml:", cure]);
    }
}

#[test]
fn a_window_that_changes_its_time_or_zone_can_not_keep_its_cells() {
    for edit in ["1m, time: processing,", "1m, timezone: Asia/Tokyo,"] {
        let project = job("", &["window: {state: w, tumbling: 1m, fields: {n: count(*)}}"]);
        feed(&project, "in", "a@1");
        project.edit("1m,", edit);
        project.tine("run job.yaml").fails(2, &["--state w"]);
    }
}
