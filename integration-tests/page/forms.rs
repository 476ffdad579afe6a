//! The SQL box, the state browser and the form for queries.

use crate::support::{Browser, Daemon, Project, eventually, eventually_eq};
use nix::sys::signal::Signal;
use serde_json::json;

const JOB: &str = "
name: shop
spouts:
  sales:
    file: {path: 'in*'}
    fields: {shop: string, amount: 'decimal(38,2)', day: date}
streams:
  by_day:
    from: sales
    steps:
      - group_by: [day]
      - persistent_aggregate: {state: days, fields: {total: sum(amount)}}
  by_shop:
    from: sales
    steps:
      - group_by: [shop]
      - persistent_aggregate: {state: totals, fields: {total: sum(amount)}}
queries:
  broken: {sql: 'SELECT total / 0 FROM totals'}
  total: {sql: 'SELECT total FROM totals WHERE shop = $1'}
";

/// Each shop sells once, for as much as its place in the list, on one of three days.
fn sales(shops: &[impl AsRef<str>]) -> String {
    let sale = |(index, shop): (usize, &str)| {
        json!({"shop": shop, "amount": index + 1, "day": format!("2025-03-0{}", index % 3 + 1)}).to_string() + "\n"
    };
    shops.iter().map(AsRef::as_ref).enumerate().map(sale).collect()
}

fn open(shops: &[impl AsRef<str>]) -> (Project, Daemon, Browser) {
    let project = Project::new(JOB);
    project.write("in", sales(shops));
    let mut daemon = project.start("--stay");
    let browser = Browser::start();
    daemon.wait_for("Done");
    browser.open(&daemon.address());
    browser.wait_for("#state-rows", "2025-03-01");
    browser.click("#state [value=totals]");
    browser.wait_for("#state-rows", "shop");
    (project, daemon, browser)
}

fn run_sql(browser: &Browser, sql: &str) {
    // Control and Enter.
    browser.fill("#sql", &format!("{sql}\u{E009}\u{E007}"));
}

#[test]
fn the_sql_box_gives_a_table_a_chart_of_a_series_and_a_file() {
    let (project, _daemon, browser) = open(&["=1+1", "<b>bold</b>", "ann", "bob"]);
    run_sql(&browser, "SELECT shop, total FROM totals ORDER BY total DESC LIMIT 3");
    browser.wait_for("#sql-rows", "3 rows, as of batch 1.");
    assert_eq!(browser.text("#sql-rows td"), "bob,4.00,ann,3.00,<b>bold</b>,2.00");
    assert_eq!(browser.text("#sql-rows .series"), "");

    run_sql(&browser, "SELECT * FROM days ORDER BY total");
    browser.wait_for("#sql-rows .series", "total, from 0 to 5");
    let points = browser.evaluate("document.querySelector('#sql-rows polyline').getAttribute('points')");
    assert_eq!(points, "0,0 0,0 50,60 100,40");

    browser.download_to(&project.path("saved"));
    browser.fill("#sql", "SELECT * FROM totals WHERE total < 3 ORDER BY total");
    browser.click("#sql-csv");
    let saved = eventually("the file", || std::fs::read_to_string(project.path("saved/shop-1.csv")).ok());
    assert_eq!(saved, "shop,total\n'=1+1,1.00\n<b>bold</b>,2.00\n");
    assert_eq!(browser.complaints(), json!([]));

    run_sql(&browser, "SELECT totl FROM totals");
    assert!(browser.wait_for("#sql-rows .bad", "totl").contains("line 1, column 8"));
    assert_eq!(browser.text("#sql-rows td"), "");
}

#[test]
fn an_answer_is_always_that_of_the_latest_question() {
    let (_project, _daemon, browser) = open(&["ann", "bob"]);
    let ask_with_rows_selected = || {
        browser.select("#query-rows");
        browser.evaluate("document.getElementById('query-form').requestSubmit()");
    };
    browser.click("#query [value=total]");
    browser.enter("#args", "ann");
    browser.wait_for("#query-rows", "1.00");
    browser.fill("#args", "nobody");
    ask_with_rows_selected();
    browser.wait_for("#query-rows", "No rows, as of batch 1.");

    browser.enter("#args", "bob");
    browser.wait_for("#query-rows", "2.00");
    browser.click("#query [value=broken]");
    assert_eq!(browser.text("#query-rows"), "");
    ask_with_rows_selected();
    browser.wait_for("#query-rows .bad", "zero");
}

#[test]
fn a_reconnect_and_new_rows_leave_the_forms_the_selection_and_the_focus() {
    let shops = Vec::from_iter((10..50).map(|number| format!("shop{number}")));
    let (project, mut daemon, browser) = open(&shops);
    browser.click("#query [value=total]");
    browser.enter("#args", "shop11");
    browser.fill("#state-key input", "half typed");
    browser.evaluate("document.querySelector('#state-rows .scroll').focus()");
    browser.select("#state-rows tr:nth-child(2) td");

    let address = daemon.address();
    daemon.end_with(Signal::SIGTERM).succeeds();
    browser.wait_for("#phase", "no answer");
    project.write("in2", sales(&["shop10"]));
    let _daemon = project.start(&format!("--stay --listen {address}"));
    browser.wait_for("#state-rows", "as of batch 2");
    assert_eq!(browser.text("#state-rows tr:first-child td"), "shop10,2.00");
    let values = "['#state', '#state-key input', '#query', '#args'].map(field => document.querySelector(field).value)";
    assert_eq!(browser.evaluate(values), json!(["totals", "half typed", "total", "shop11"]));
    assert_eq!(browser.evaluate("getSelection().toString().trim()"), "shop11");
    assert_eq!(browser.evaluate("document.activeElement.matches('#state-rows .scroll')"), true);
}

#[test]
fn every_key_can_be_reached_seen_and_looked_up() {
    let odd = ["", " ann", "\"q", "ann", "ann\u{a0}", &"long".repeat(200)].map(str::to_owned);
    let shops = Vec::from_iter(odd.into_iter().chain((100..344).map(|number| format!("shop{number}"))));
    let (_project, _daemon, browser) = open(&shops);
    let shown = [r#""""#, r#"" ann""#, r#""\"q""#, "ann", r#""ann\u00a0""#];
    assert!(browser.text("#state-rows td:first-child").starts_with(&shown.join(",")));
    for width in [1400, 375] {
        browser.set_width(width);
        let is_in_view =
            "[...document.querySelectorAll('#state-rows .scroll')].map(e => e.scrollWidth <= e.clientWidth)";
        assert_eq!(browser.evaluate(is_in_view), json!([true]), "at {width}");
    }

    let mut totals = Vec::new();
    for page in ["100 rows on page 1", "100 rows on page 2", "50 rows on page 3"] {
        browser.wait_for("#state-rows", page);
        totals.push(browser.text("#state-rows td.number"));
        browser.click("#next-page");
    }
    assert_eq!(totals.join(","), Vec::from_iter((1..=250).map(|total| format!("{total}.00"))).join(","));
    browser.click("#previous-page");
    browser.wait_for("#state-rows", "100 rows on page 2");

    for (key, total) in shown.into_iter().zip(1..) {
        browser.enter("#state-key input", key);
        eventually_eq(key, || browser.text("#state-rows td"), format!("{key},{total}.00"));
    }
}
