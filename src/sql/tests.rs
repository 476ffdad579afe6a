//! What the planner makes of a query's text. The comparison with Postgres judges the rows.

use super::{CloseAfter, Input, ViewPlan, ViewSql};
use crate::{
    base::Result,
    data::{Fields, Type},
    expr::Functions,
    runtime::TimeOf,
};

fn input(name: &str) -> Input {
    let fields = [("id", Type::Int), ("g", Type::Int), ("s", Type::String), ("d", Type::Decimal(9, 2))];
    let fields =
        Fields::declared([&fields[..], &[("l", Type::List(Box::new(Type::Int))), ("ts", Type::Timestamp)]].concat())
            .unwrap();
    let appends = name == "log" || name == "other_log";
    Input {
        name: name.to_owned(),
        fields,
        key: (!appends).then(|| vec![0]),
        local_times: Vec::new(),
        time_fields: if appends { vec![(5, TimeOf::default())] } else { Vec::new() },
        appends,
        definition: None,
    }
}

fn plan(text: &str) -> Result<ViewPlan> {
    closing_plan(text, None)
}

fn closing_plan(text: &str, close_after: Option<CloseAfter>) -> Result<ViewPlan> {
    let sql = ViewSql::parse(text, super::Purpose::View)?;
    ViewPlan::new(
        &sql,
        sql.inputs().iter().map(|named| input(&named.name)).collect(),
        &Functions::default(),
        close_after,
    )
}

/// One query for each way in which a pass builds operators.
const PINNED: [(&str, u64); 16] = [
    ("SELECT id, d * 2 AS e FROM a WHERE g > 1 AND s LIKE 'x%'", 0x1C65_97D9_FFA5_0099),
    (
        "SELECT g, count(*), sum(d), avg(d), max(s), count(DISTINCT s) FILTER (WHERE d > 0) AS n FROM a GROUP BY g",
        0x30B5_42F6_EB1C_B583,
    ),
    (
        "SELECT stddev(d), string_agg(s, ',' ORDER BY id DESC), array_agg(DISTINCT g), min(g) FROM log",
        0x976E_C9B0_BB45_6DFB,
    ),
    ("SELECT a.id, c.s FROM a, c, b WHERE a.g = b.id AND b.g = c.id AND a.d < c.d", 0x8E05_063A_FD1A_3105),
    ("SELECT a.s, b.d FROM a LEFT JOIN b ON a.g = b.d AND b.s <> '' WHERE a.id > 0", 0xB7D2_CAD6_E126_2ADA),
    ("SELECT g, a.s FROM a FULL JOIN b USING (g)", 0xA00F_DB5F_B9CA_4479),
    ("SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.g = a.g AND b.d > a.d)", 0x36CF_EB3A_D402_B424),
    ("SELECT id FROM a WHERE g NOT IN (SELECT g FROM b) AND s IN (SELECT s FROM c)", 0x70F8_5D88_4925_0081),
    ("SELECT id, (SELECT sum(d) FROM b WHERE b.g = a.g) AS total FROM a", 0x551E_E1B8_D830_4646),
    ("SELECT id, (SELECT s FROM b WHERE b.g = a.g) AS only_one FROM a", 0x3F57_D51C_4084_7E6F),
    ("(SELECT g FROM a UNION SELECT d FROM b) EXCEPT ALL (SELECT g FROM c INTERSECT SELECT 1)", 0xBBAC_A25A_6121_BF95),
    ("SELECT id, item, n FROM a, unnest(l) WITH ORDINALITY AS u (item, n)", 0x3BF5_F7D7_169D_FE96),
    ("SELECT s FROM a ORDER BY d DESC LIMIT 3 OFFSET 1", 0x67D4_6D16_51DD_ADA1),
    (
        "SELECT * FROM (SELECT g, s, rank() OVER (PARTITION BY g ORDER BY d) AS n FROM a) AS r WHERE n <= 3",
        0x9F89_95C6_9390_4818,
    ),
    ("SELECT DISTINCT ON (g) g, s FROM log ORDER BY g, id DESC", 0x4608_4199_B426_CB65),
    (
        "WITH t AS (SELECT DISTINCT g FROM a) SELECT t.g, x.s FROM t, LATERAL (SELECT s FROM b WHERE b.g = t.g LIMIT 1) AS x",
        0x9610_EEB1_B892_B3E3,
    ),
];

/// Golden: users' manifests hold these, and their cells are laid out by these plans.
#[test]
fn released_queries_keep_their_plans() {
    let found = PINNED.map(|(sql, _)| plan(sql).unwrap().fingerprint());
    assert_eq!(found, PINNED.map(|(_, fingerprint)| fingerprint));
}

/// The same for time. Each has a fingerprint as it is, with `close_after`, and with `emit: closed` too.
const PINNED_OVER_TIME: [(&str, [u64; 3]); 5] = [
    (
        "SELECT g, window_start, sum(d) FROM TUMBLE(log, ts, INTERVAL '1 day', 'Europe/Berlin') GROUP BY g, window_start",
        [0xBFD1_36A3_2F3A_68FE, 0xD066_EC1D_9304_79A1, 0xA9E3_CFDF_B0F5_2512],
    ),
    (
        "SELECT DISTINCT ON (window_end) window_end, s FROM HOP(log, ts, INTERVAL '1 minute', INTERVAL '1 hour') ORDER BY window_end, d",
        [0x6C86_4168_D492_0591, 0x084F_6E6D_295A_8232, 0xDF50_B352_74AA_3811],
    ),
    (
        "SELECT g, window_end, count(*) FROM SESSION(log, ts, INTERVAL '30 minutes', g) GROUP BY g, window_start, window_end",
        [0x3B8A_9AE9_77DC_6744, 0x31D7_878B_4F7B_4168, 0xCFDC_6FF3_C401_C759],
    ),
    (
        "SELECT id, lag(s) OVER w, sum(d) OVER (w ROWS 2 PRECEDING), rank() OVER w FROM log WINDOW w AS (PARTITION BY g ORDER BY ts)",
        [0xC1BA_8ABE_D63C_3A31, 0x983D_CD74_B2C2_743A, 0xE729_7587_BC31_EEF0],
    ),
    (
        "SELECT a.id, b.s FROM log a FULL JOIN other_log b ON b.g = a.g AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 hour'",
        [0xA677_380E_071A_53CC, 0x25E7_C84F_09AA_C401, 0xDE8E_138F_E75B_42E4],
    ),
];

#[test]
fn released_queries_over_time_keep_their_plans() {
    let closings =
        || [None, Some(false), Some(true)].map(|waits| Some(CloseAfter { micros: 60_000_000, waits: waits? }));
    let found =
        PINNED_OVER_TIME.map(|(sql, _)| closings().map(|closing| closing_plan(sql, closing).unwrap().fingerprint()));
    assert_eq!(found, PINNED_OVER_TIME.map(|(_, fingerprints)| fingerprints));
}

#[test]
fn spacing_comments_and_aliases_leave_a_plan_as_it_is() {
    let fingerprint = |sql| plan(sql).unwrap().fingerprint();
    let first = fingerprint("SELECT g, sum(d + 1) FROM a WHERE s = 'x' GROUP BY g");
    assert_eq!(first, fingerprint("select t.g AS k, -- why\n SUM((d+1)) total from a t where (t.s='x') group by 1;"));
    assert_ne!(first, fingerprint("SELECT g, sum(d + 2) FROM a WHERE s = 'x' GROUP BY g"));
    assert_ne!(first, fingerprint("SELECT g, sum(d + 1) FROM a WHERE s = 'X' GROUP BY g"));
    assert_ne!(fingerprint("SELECT (id - g) - 1 FROM a"), fingerprint("SELECT id - (g - 1) FROM a"));
}

#[test]
fn a_key_follows_from_groups_and_from_the_primary_keys_that_are_kept() {
    let key = |sql| {
        let plan = plan(sql).unwrap();
        Some(plan.key?.iter().map(|&field| plan.fields[field].name.clone()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(key("SELECT s, id AS k FROM a").unwrap(), "k");
    assert_eq!(key("SELECT count(*) FROM a").unwrap(), "");
    assert_eq!(key("SELECT count(*), s, g FROM a GROUP BY g, s").unwrap(), "g s");
    assert_eq!(key("SELECT a.id, b.s FROM a LEFT JOIN b ON b.id = a.g").unwrap(), "id");
    assert_eq!(key("SELECT a.id, b.id AS other FROM a JOIN b USING (g)").unwrap(), "id other");
    assert_eq!(key("SELECT DISTINCT ON (g) g, s FROM log").unwrap(), "g");
    assert_eq!(key("SELECT a.id FROM a JOIN b USING (g)"), None);
    assert_eq!(key("SELECT id FROM a UNION ALL SELECT id FROM b"), None);
}

#[test]
fn what_cannot_be_kept_up_is_refused_at_its_place_with_the_nearest_way() {
    // `^` marks the place.
    let cases = [
        ("SELECT id FROM a WHERE ^now() > to_timestamp(g)", "Keep the time as a column"),
        ("^WITH RECURSIVE t AS (SELECT 1) SELECT * FROM t", "a join for each level"),
        ("SELECT ^approx_distinct(g) FROM a", "count(DISTINCT"),
        ("SELECT ^ntile(4) OVER (ORDER BY id) FROM a", "Tine has row_number"),
        ("SELECT ^count(DISTINCT g) OVER (ORDER BY id) FROM a", "subquery"),
        ("SELECT ^sum(d) OVER (ORDER BY id GROUPS 1 PRECEDING) FROM a", "dense_rank"),
        ("SELECT sum(d) OVER (ORDER BY s RANGE ^1 PRECEDING) FROM a", "Order by an int"),
        ("SELECT sum(d) OVER (ORDER BY ts RANGE INTERVAL ^'1 month' PRECEDING) FROM a", "30 days"),
        ("SELECT * FROM TUMBLE(a, ^id, INTERVAL '1 hour')", "to_timestamp"),
        ("SELECT * FROM TUMBLE(a, ts, INTERVAL '1 day', ^s)", "AT TIME ZONE"),
        ("SELECT * FROM HOP(a, ts, INTERVAL ^'1 day', INTERVAL '1 hour')", "The slide comes first"),
        ("SELECT * FROM ^SESSION(a, ts)", "as in SESSION"),
        ("SELECT * FROM SESSION(a, ts, INTERVAL '1 hour', ^'Europe/Berlin')", "has no zone"),
        ("SELECT * FROM TUMBLE(a, ts, INTERVAL '1 day', ^'Berlin')", "Did you mean `Europe/Berlin`?"),
        ("SELECT count(*) FROM a GROUP BY ^TUMBLE(ts, INTERVAL '1 hour')", "only in FROM"),
        ("SELECT g FROM a GROUP BY ROLLUP (^g)", "UNION ALL"),
        ("SELECT ^s, count(*) FROM a GROUP BY g", "neither in GROUP BY"),
        ("SELECT id\nFROM a\nWHERE ^idd > 1", "Did you mean `id`"),
        ("SELECT ^id FROM a, b", "Put the table's name before it"),
        ("SELECT id FROM a WHERE ^count(*) > 1", "Use HAVING"),
        ("SELECT g, count(*) AS n FROM a GROUP BY g HAVING ^n > 1", "Write `count(*)` in its place"),
        ("SELECT id FROM a WHERE s = ^\"paid\"", "a text takes single ones"),
        ("SELECT id FROM a WHERE ^g", "true or false"),
        ("SELECT id FROM a OFFSET ^5", "Add a LIMIT"),
        ("SELECT ^sum(s) FROM a", "Cast the value"),
        ("SELECT ^date_part('hour', to_timestamp(g) - to_timestamp(0)) FROM a", "epoch"),
        ("SELECT ^s::jsonb ->> 'a' FROM a", "json_get"),
        ("SELECT id FROM a WHERE ^s::jsonb @> '{}'", "json_get"),
        ("SELECT id FROM a WHERE ^s::jsonb = '{}'::jsonb", "JSON can't be compared"),
        ("^SELECT DISTINCT s::jsonb FROM a", "json_get"),
        ("^SELECT DISTINCT ON (g) s FROM a ORDER BY id", "Put those first"),
        ("SELECT s FROM a FETCH FIRST ^1 ROWS WITH TIES", "Add ORDER BY"),
        ("SELECT ^random() FROM a", "random"),
        ("SELECT id FROM a WHERE^", "can't be read"),
    ];
    for (marked, cure) in cases {
        let error = plan(&marked.replace('^', "")).err().unwrap_or_else(|| panic!("{marked} is taken"));
        assert!(error.to_string().contains(cure), "{marked}: {error}");
        assert_eq!(error.subject().map(|(_, offset)| offset), marked.find('^'), "{marked}: {error}");
    }
}

#[test]
fn columns_are_named_as_the_query_writes_them() {
    let lines = plan("SELECT max(a.d) / max(x.d) AS r FROM a JOIN b AS x ON x.id = a.g").unwrap().explain();
    assert_eq!(lines[0], "compute r = max(d) / max(x.d)");
    assert_eq!(lines[1].trim(), "group by []: max(d), max(x.d)");
}

#[test]
fn a_column_may_have_any_name() {
    for name in ["@timestamp", "@@a", "a.b", "a b", "$1", "?", "select", "Ä"] {
        plan(&format!(r#"SELECT "{name}" + 1 AS next FROM (SELECT g * 2 AS "{name}" FROM a) AS t"#)).unwrap();
    }
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let doubling = (1..30).map(|n| format!(", t{n} AS (SELECT x.g FROM t{0} x, t{0} y)", n - 1)).collect::<String>();
    let cases = [
        (format!("SELECT 1 {}", " ".repeat(70_000)), "bytes"),
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "operators"),
        (format!("SELECT 1{}", " + 1".repeat(10_000)), "operators"),
        (format!("SELECT 1{}", " UNION SELECT 1".repeat(200)), "SELECT or JOIN"),
        (format!("SELECT * FROM {}a{}", "(SELECT * FROM ".repeat(60), ") AS t".repeat(60)), "50 deep"),
        (format!("WITH t0 AS (SELECT g FROM a){doubling} SELECT * FROM t29"), "each use of a WITH"),
    ];
    for (sql, limit) in cases {
        let error = plan(&sql).err().unwrap_or_else(|| panic!("no limit on {limit}"));
        assert!(error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn fuzz_queries() {
    let queries = PINNED.map(|(sql, _)| sql).into_iter().chain(PINNED_OVER_TIME.map(|(sql, _)| sql));
    let samples: Vec<&[u8]> = queries.map(str::as_bytes).collect();
    crate::base::fuzz(&samples, |bytes| str::from_utf8(bytes).is_ok_and(|sql| plan(sql).is_ok()));
}
