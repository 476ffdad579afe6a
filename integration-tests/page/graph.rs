//! The picture of the topology.

use crate::support::{Browser, Project, eventually_eq};
use serde_json::json;

/// The names of the boxes that an arrow runs behind, or that are cut off.
const SPOILED_BOXES: &str = "[...document.querySelectorAll('.box')].filter(box => {
    const {left, right, top, bottom} = box.getBoundingClientRect();
    const frame = box.closest('.scroll').getBoundingClientRect();
    const origin = document.querySelector('#graph > svg').getBoundingClientRect();
    const runsBehind = path => Array.from({length: 200}, (_, step) => path.getTotalLength() * step / 200)
        .map(length => path.getPointAtLength(length))
        .map(({x, y}) => [x + origin.x, y + origin.y])
        .some(([x, y]) => x > left + 1 && x < right - 1 && y > top + 1 && y < bottom - 1);
    return left < frame.left - 1 || right > frame.right + 1 || [...document.querySelectorAll('#graph path')].some(runsBehind);
}).map(box => box.querySelector('b').innerText)";

/// Fifteen streams: a chain whose last link also reads the spout and whose first looks up its last, and a fan.
fn tangled(links: usize) -> String {
    let mut job = "name: tangled
spouts: {s0: {file: {path: in}, fields: {k: string}}}
streams:
  s1: {from: s0, steps: [{state_query: {state: counts, key: [k]}}, {project: [k]}]}
"
    .to_owned();
    for link in 2..links {
        job += &format!("  s{link}: {{from: s{}, steps: [{{filter: k <> '{link}'}}]}}\n", link - 1);
    }
    let count = "[{group_by: [k]}, {persistent_aggregate: {state: counts, fields: {n: count(*)}}}]";
    job += &format!("  s{links}: {{from: [s0, s{}], steps: {count}}}\n", links - 1);
    for branch in links + 1..=15 {
        job +=
            &format!("  s{branch}: {{from: s1, steps: [{{filter: k <> 'b'}}], to: {{file: {{path: out{branch}}}}}}}\n");
    }
    job
}

#[test]
fn no_arrow_runs_behind_a_box_and_no_box_is_cut_off() {
    let browser = Browser::start();
    for links in [5, 14] {
        let project = Project::new(&tangled(links));
        project.write("in", "{\"k\":\"a\"}\n");
        let mut daemon = project.start("--stay");
        browser.open(&daemon.address());
        browser.wait_for("#graph", "s15");
        let arrows = browser.evaluate("document.querySelectorAll('#graph path').length");
        assert_eq!(arrows, links + 2 + 2 * (15 - links));
        for width in [1920, 1200, 375] {
            browser.set_width(width);
            eventually_eq(&format!("a clean graph at {width}"), || browser.evaluate(SPOILED_BOXES), json!([]));
        }
    }
}
