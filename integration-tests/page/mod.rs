//! The page at `/`, in Chromium.

mod figures;
mod forms;
mod graph;

use crate::support::{Browser, Project};
use nix::sys::signal::Signal;
use serde_json::json;

const HOSTILE: &str = r#"<img src=x onerror="window.hit=1"></td><script>window.hit=1</script>&amp;"#;

const JOB: &str = "
name: shop
spouts:
  orders:
    file: {path: in}
    fields: {who: string, amount: 'decimal(38,2)', ts: timestamp}
    event_time: ts
    on_error: {dead_letter: {file: {path: '<b>bad'}}}
streams:
  totals:
    from: orders
    steps:
      - group_by: [who]
      - persistent_aggregate: {state: totals, fields: {total: sum(amount)}}
  hours:
    from: orders
    steps:
      - window: {state: hours, tumbling: 1h, late: drop, fields: {n: count(*)}}
queries:
  total:
    steps:
      - state_query: {state: totals, key: [args]}
  broken:
    steps:
      - map: {n: CAST(args AS BIGINT)}
";

fn project() -> Project {
    let project = Project::new(JOB);
    let order = |who: &str, amount: &str, ts: &str| json!({"who": who, "amount": amount, "ts": ts});
    let orders = [
        order("ann", "12345678901234567890.10", "2025-03-01T12:00:00Z"),
        order(HOSTILE, "1.50", "2025-03-01T09:00:00Z"),
        order("bob", HOSTILE, "2025-03-01T12:00:00Z"),
        order(&"long".repeat(200), "1", "2025-03-01T12:00:00Z"),
    ];
    project.write("in", orders.map(|order| format!("{order}\n")).concat());
    project
}

#[test]
fn the_page_shows_a_job_and_hostile_text_stays_text() {
    let project = project();
    let browser = Browser::start();
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    browser.open(&daemon.address());
    browser.wait_for("#phase", "finished");
    for shown in ["orders", "4 in all", "1 bad", "1 late", "watermark", "persistent_aggregate", "file:<b>bad"] {
        browser.wait_for("#graph", shown);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('#graph path').length"), 4);
    browser.wait_for("#shards", "finished");
    browser.wait_for("#phases", " ms");
    assert!(browser.wait_for("#troubles", "late row").contains("<img src=x onerror="));
    assert!(browser.wait_for("#state-rows", "12345678901234567890.10").contains(HOSTILE));

    browser.enter("#state-key input", HOSTILE);
    assert!(browser.wait_for("#state-rows", "1 row,").contains("1.50"));
    browser.click("#query [value=total]");
    browser.enter("#args", HOSTILE);
    assert!(browser.wait_for("#query-rows", HOSTILE).contains("1.50"));
    assert_eq!(browser.complaints(), json!([]));
    browser.click("#query [value=broken]");
    browser.enter("#args", HOSTILE);
    browser.wait_for("#query-rows .bad", "<img src=x");

    assert_eq!(
        browser.evaluate("[window.hit, document.querySelectorAll('body img, body script').length]"),
        json!([null, 0])
    );
    let hosts = browser
        .evaluate("[...new Set(performance.getEntriesByType('resource').map(entry => new URL(entry.name).host))]");
    assert_eq!(hosts, json!([daemon.address()]));
    browser.enter("#state-key input", "");
    browser.wait_for("#state-rows", "3 rows");
    for width in [1400, 375] {
        browser.set_width(width);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
    }
    daemon.end_with(Signal::SIGTERM).succeeds();
    browser.wait_for("#phase", "no answer");
}

#[test]
fn the_page_asks_for_the_token() {
    let project = project().with("TINE_HTTP_TOKEN", "sesame");
    let browser = Browser::start();
    let mut daemon = project.start("--stay");
    for route in ["/v1/graph", "/v1/activity", "/v1/tap/orders"] {
        assert_eq!(daemon.get(route).status, 401);
    }
    browser.open(&daemon.address());
    assert!(!browser.wait_for("body", "only with its token").contains("shop"));
    browser.enter("#token", "wrong");
    browser.wait_for("#notices", "not its token");
    browser.enter("#token", "sesame");
    browser.wait_for("#state-rows", "ann");
}
