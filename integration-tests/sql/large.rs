//! A state that is far larger than the memory of queries, and the limits on a query.

use crate::support::{Project, Response, eventually, json};
use serde_json::{Value as Json, json};
use std::{io::Write, net::TcpStream};

const ROWS: u64 = 150_000;

const JOB: &str = "
name: large
spouts:
  orders:
    file: {path: orders.csv}
    format: csv
    primary_key: [id]
    fields: {id: int, shop: int, note: string}
  shops:
    file: {path: shops.csv}
    format: csv
    primary_key: [id]
    fields: {id: int, city: string}
queries:
  count:
    steps:
      - state_scan: {state: orders}
      - aggregate: {n: count(*)}
";

/// Hours of work in next to no memory.
const ENDLESS: &str =
    "SELECT count(*) FROM orders AS a, shops AS b, shops AS c, shops AS d WHERE a.id + b.id + c.id <> d.id";

#[test]
fn scans_stream_and_a_query_past_a_limit_is_refused() {
    let project = Project::new(JOB);
    let orders = (0..ROWS).map(|id| format!("{id},{},{:0100}\n", id % 100, id * 7919 % ROWS));
    project.write("orders.csv", "id,shop,note\n".to_owned() + &String::from_iter(orders));
    let shops = (0..100).map(|id| format!("{id},city {}\n", id % 2));
    project.write("shops.csv", "id,city\n".to_owned() + &String::from_iter(shops));
    project.tine("run job.yaml").succeeds();

    // Queries have 6 MiB, and the rows take three times that.
    let mut daemon = project.start("--stay --memory 96MiB --query-timeout 10m");
    daemon.wait_for("Done");
    assert_eq!(daemon.get("/drpc/count").body, format!("[[{ROWS}]]"));
    let mut rows = |sql: &str| {
        let Response { status, body } = daemon.post("/v1/sql", sql);
        assert_eq!(status, 200, "{sql}: {body}");
        json(body)["rows"].take()
    };
    let last = format!("{:0100}", ROWS - 1);
    assert_eq!(rows("SELECT note FROM orders ORDER BY note DESC LIMIT 1"), json!([[last]]));
    let by_city = json!([["city 0", ROWS / 2], ["city 1", ROWS / 2]]);
    for from in ["orders JOIN shops", "shops JOIN orders", "orders LEFT JOIN shops"] {
        let sql = format!("SELECT city, count(note) FROM {from} ON shop = shops.id GROUP BY 1 ORDER BY 1");
        assert_eq!(rows(&sql), by_city);
    }
    assert_eq!(
        rows("SELECT 1 FROM orders AS a JOIN orders AS b USING (shop) WHERE a.id < 9000 LIMIT 2"),
        json!([[1], [1]])
    );
    // The row 100,000 fails, so these would too if they read that far.
    let guarded = "SELECT id FROM orders WHERE 1 / (id - 100000) < 2";
    assert_eq!(rows(&format!("{guarded} LIMIT 2")), json!([[0], [1]]));
    assert_eq!(rows(&format!("{guarded} ORDER BY id LIMIT 1 OFFSET 70")), json!([[70]]));
    assert_eq!(
        rows(&format!("{guarded} AND (id BETWEEN 99998 AND 99999 OR id IN (100001))")),
        json!([[99_998], [99_999], [100_001]])
    );

    for (sql, message) in
        [("SELECT id FROM orders", "at most 100000 rows"), ("SELECT DISTINCT note FROM orders", "its 6 MiB of memory")]
    {
        let Response { status, body } = daemon.post("/v1/sql", sql);
        assert!(status == 413 && body.contains(message), "{sql}: {body}");
    }
    assert_eq!(project.sql("SELECT id FROM orders", "").succeeds().lines().count() as u64, ROWS);

    // However many endless queries are asked, lookups are answered, and a scan once their clients have gone.
    let request =
        format!("POST /v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{ENDLESS}", ENDLESS.len());
    let mut clients = Vec::new();
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        clients.push(TcpStream::connect(daemon.address()).unwrap());
        clients.last().unwrap().write_all(request.as_bytes()).unwrap();
    }
    let cpu = daemon.metric("process_cpu_seconds_total");
    eventually("the queries' work", || (daemon.metric("process_cpu_seconds_total") > cpu).then_some(()));
    assert_eq!(json(daemon.post("/v1/sql", "SELECT shop FROM orders WHERE id = 7").body)["rows"], json!([[7]]));
    drop(clients);
    assert_eq!(json(daemon.post("/v1/sql", "SELECT count(*) FROM shops").body)["rows"], json!([[100]]));
    drop(daemon);

    let mut daemon = project.start("--stay --query-timeout 300ms");
    daemon.wait_for("Done");
    let Response { status, body } = daemon.post("/v1/sql", ENDLESS);
    assert!(status == 504 && body.contains("raise --query-timeout"), "{body}");
}

#[test]
fn wide_rows_fit_in_little_memory_as_a_groups_maximum_and_in_pages() {
    let project = Project::new(
        "name: wide
batch: {max_records: 1}
spouts:
  notes: {file: {path: notes.jsonl}, primary_key: [id], fields: {id: int, text: string}}
views:
  last: {sql: 'SELECT left(max(text), 2) AS start FROM notes'}",
    );
    let note = |id: u64| json!({"id": id, "text": format!("{:02}{}", id * 7 % 40, "x".repeat(300_000))});
    project.write("notes.jsonl", String::from_iter((0..40).map(|id| format!("{}\n", note(id)))));
    project.tine("run job.yaml --memory 64MiB").succeeds();

    let mut daemon = project.start("--stay --memory 64MiB");
    daemon.wait_for("Done");
    assert_eq!(json(daemon.get("/v1/state/last").body)["rows"], json!([{"start": "39"}]));
    assert_eq!(json(daemon.get("/v1/state/notes").body)["rows"], Json::from_iter((0..4).map(note)));
    let Response { status, body } = daemon.post("/v1/sql", "SELECT * FROM notes");
    assert!(status == 413 && body.contains("the answer does not fit"), "{status}: {body}");
}
