//! The forms of an answer, parameters, and what is refused.

use super::shop;
use crate::support::{Response, json, values_only};
use serde_json::json;

const SALES: &str = "1,bakery,2.50\n2,bakery,12345678901234567890.10\n3,\" =1+1\",-4\n4,o'hara; --,1\n5,,1\n";

#[test]
fn an_answer_is_json_or_csv_or_a_table() {
    let project = shop(SALES);
    let sql = "SELECT shop, total, n, n FROM totals ORDER BY total DESC, shop LIMIT 4 OFFSET 0";
    let first = r#"{"shop":"bakery","total":12345678901234567892.60,"n":2,"n_2":2}"#;
    assert_eq!(project.sql(sql, "").succeeds().lines().next(), Some(first));
    let csv =
        "shop,total,n,n_2\nbakery,12345678901234567892.60,2,2\no'hara;' --,1.00,1,1\n,1.00,1,1\n' =1+1,-4.00,1,1\n";
    assert_eq!(project.sql(sql, "--format csv").succeeds(), csv);
    let table = [
        "shop                          total  n  n_2",
        "----------  -----------------------  -  ---",
        "bakery      12345678901234567892.60  2    2",
        "o'hara; --                     1.00  1    1",
        "null                           1.00  1    1",
        r#"" =1+1"                       -4.00  1    1"#,
    ];
    assert!(project.sql(sql, "--format table").succeeds().starts_with(&(table.join("\n") + "\n(4 rows, as of batch ")));
    assert_eq!(project.sql("SELECT n FROM totals WHERE false", "--format csv").succeeds(), "n\n");

    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    assert_eq!(project.sql(sql, "--format csv").succeeds(), csv);
    assert_eq!(daemon.post("/v1/sql?format=csv", sql).body, csv);
    let txid = &daemon.status()["committed_txid"];
    let body = format!(
        r#"{{"txid":{txid},"columns":["total"],"types":["decimal(38,2)"],"rows":[[12345678901234567892.60]]}}"#
    );
    assert_eq!(daemon.post("/v1/sql", "SELECT max(total) AS total FROM totals").body.trim(), body);
}

#[test]
fn a_parameter_stays_a_value_also_where_its_plan_is_used_again() {
    let project = shop(SALES);
    let by_shop = "SELECT n FROM totals WHERE shop = $1";
    assert_eq!(project.sql(by_shop, "--param bakery").succeeds(), "{\"n\":2}\n");
    assert_eq!(
        project.sql("SELECT n FROM totals WHERE shop IS NOT DISTINCT FROM $1", r"--param \N").succeeds(),
        "{\"n\":1}\n"
    );
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let mut rows =
        |sql: &str, params| json(daemon.post("/v1/sql", json!({"sql": sql, "params": params})).body)["rows"].take();
    for (shop, expected) in [
        (json!("bakery"), json!([[2]])),
        (json!("o'hara; --"), json!([[1]])),
        (json!("x' OR true --"), json!([])),
        (json!(null), json!([])),
        (json!("bakery"), json!([[2]])),
    ] {
        assert_eq!(rows(by_shop, json!([shop])), expected, "{shop}");
    }
    let echo = "SELECT $1 AS asked, n FROM totals WHERE shop = $1 LIMIT $2";
    assert_eq!(rows(echo, json!(["bakery", 1])), json!([["bakery", 2]]));
    assert_eq!(rows(echo, json!(["o'hara; --", 5])), json!([["o'hara; --", 1]]));
    for (sql, params, expected) in [
        ("SELECT $1 + n, n * -$2 FROM totals WHERE n BETWEEN $1 AND $2", json!([2, "10"]), json!([[4, -20]])),
        ("SELECT count(*) FROM totals WHERE total > $1 AND total <> $2", json!([-4.001, 1.004]), json!([[4]])),
        ("SELECT substr($1, $2), $1 || 'x', coalesce(NULL::int, $2)", json!(["007", 2]), json!([["07", "007x", 2]])),
        ("SELECT count(*) FROM totals WHERE $1 AND (n > 1) = $2", json!([true, false]), json!([[3]])),
        ("SELECT count(*) FROM totals WHERE n = $1 OR $1 IS NULL", json!([null]), json!([[4]])),
        ("SELECT $1 > $2, greatest($1, $2), $1::text > $2", json!([10, "9"]), json!([[true, 10, false]])),
        ("SELECT sum(CASE WHEN n > 1 THEN $1 ELSE $2 END) FROM totals", json!([10, 9]), json!([[37]])),
        ("SELECT coalesce($1, $2), (1 > 2) = $3", json!([null, "007", "F"]), json!([["007", true]])),
        ("SELECT now() - $1 * INTERVAL '1 day' < now()", json!([7]), json!([[true]])),
        ("SELECT count(x) FROM (SELECT lag(n, $1) OVER (ORDER BY shop) AS x FROM totals) t", json!([3]), json!([[1]])),
        ("SELECT n FROM totals WHERE n > $1", json!(["1 OR true"]), json!(null)),
    ] {
        assert_eq!(rows(sql, params), expected, "{sql}");
    }
    let exact = r#"{"sql": "SELECT n FROM totals WHERE total = $1", "params": [12345678901234567892.60]}"#;
    assert_eq!(json(daemon.post("/v1/sql", exact).body)["rows"], json!([[2]]));
}

#[test]
fn a_plan_that_is_used_again_keeps_no_value_of_an_earlier_query() {
    let project = shop("1,a,1\n2,b,2\n3,5,3\n4,a'b,4\n5,05,5\n");
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    for (condition, rows) in [
        ("shop = 'a'", json!([[1.0]])),
        ("shop = 'b'", json!([[2.0]])),
        ("shop = '5'", json!([[3.0]])),
        ("shop = 5", json!(null)),
        ("shop < '6' AND shop = 5", json!([[5.0], [3.0]])),
        ("shop = 'a''b'", json!([[4.0]])),
        ("shop = 'a' AND n = 1", json!([[1.0]])),
        ("shop = 'a' AND n = 2", json!([])),
        ("shop = $1", json!(null)),
    ] {
        let answer = daemon.post("/v1/sql", format!("SELECT total FROM totals WHERE {condition}"));
        assert_eq!(json(answer.body)["rows"], rows, "{condition}");
    }
    let sql = "SELECT * FROM (SELECT shop FROM totals UNION ALL SELECT 'other') AS named WHERE shop = $1";
    for shop in ["other", "a", "other"] {
        assert_eq!(json(daemon.post("/v1/sql", json!({"sql": sql, "params": [shop]})).body)["rows"], json!([[shop]]));
    }
}

#[test]
fn a_drpc_query_may_be_sql_and_may_name_its_columns() {
    let project = shop(SALES);
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    assert_eq!(daemon.get("/drpc/above/1").body, r#"[["bakery",12345678901234567892.60]]"#);
    assert_eq!(json(daemon.get("/drpc/above/1?columns=true").body)["columns"], json!(["shop", "total"]));
    assert_eq!(daemon.get("/drpc/above/many").status, 400);
    let named = project.tine(&format!("query above 5 --columns --listen {}", daemon.address())).succeeds();
    assert_eq!(json(named)["rows"], json!([]));
    project.edit("ORDER BY total DESC", "ORDER BY total DESC LIMIT $1");
    project.tine("validate job.yaml").succeeds();
    project.edit("WHERE n > $1", "WHERE m > $1");
    project.tine("validate job.yaml").fails(2, &["job.yaml:18:", "query above: unknown column `m`"]);
}

#[test]
fn only_a_select_over_states_is_taken_and_each_refusal_has_its_place() {
    let project = shop(SALES);
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let long = format!("SELECT 1 -- {}", "x".repeat(70_000));
    let wide =
        (0..9).fold("SELECT 1 AS a".to_owned(), |inner, _| format!("SELECT *,*,*,*,*,*,*,*,*,* FROM ({inner}) t"));
    for (sql, message) in [
        (wide.as_str(), "at most 1664 columns"),
        ("DELETE FROM totals", "starts with SELECT or WITH"),
        ("WITH gone AS (DELETE FROM totals RETURNING *) SELECT * FROM gone", "only reads"),
        ("SELECT 1; DROP TABLE totals", "expected the end of the query"),
        ("SELECT * INTO other FROM totals", "has no INTO"),
        ("SELECT pg_read_file('job.yaml')", "pg_read_file"),
        ("SELECT n,\n  totl FROM totals", "line 2, column 3: unknown column `totl`. Did you mean `total`?"),
        ("SELECT * FROM total", "Did you mean `totals`?"),
        ("SELECT * FROM sales", "only pass through the job. Read one of its states: "),
        ("SELECT * FROM passing", "Give it `store: true`"),
        ("SELECT n FROM totals WHERE shop = ANY('{a,b}'::text[])", "string_to_array"),
        ("SELECT $1", "`$1` has no value"),
        ("", "expected SELECT"),
        (&long, "at most 65536 bytes"),
    ] {
        project.sql(sql, "").fails(2, &[message]);
        let Response { status, body } = daemon.post("/v1/sql", sql);
        assert!(status == 400 && body.contains(message), "{sql}: {body}");
    }
    assert!(project.sql("SELECT now()", "").succeeds().starts_with(r#"{"now":"#));
    assert_eq!(
        values_only(&project.sql("SELECT count(*) FROM totals WHERE total>-4 AND n<>-1 AND n>=+1", "").succeeds()),
        "3"
    );
    project.sql("SELECT 1", "--param a").fails(2, &["takes 0 parameters, and was given 1"]);
    let failing = project.sql("SELECT 1 / (n - 2) FROM totals", "");
    failing.fails(1, &["division by zero"]);
    assert!(!failing.stderr.contains("on_error"), "{}", failing.stderr);
    assert_eq!(daemon.post("/v1/sql", "SELECT 1 / (n - 2) FROM totals").status, 400);
    assert_eq!(values_only(&project.sql("SELECT count(*) FROM shops WHERE now() > '2025-01-01'", "").succeeds()), "5");
}

#[test]
fn sql_needs_the_token() {
    let project = shop(SALES).with("TINE_HTTP_TOKEN", "sesame");
    assert_eq!(project.start("--stay").post("/v1/sql", "SELECT 1").status, 401);
}
