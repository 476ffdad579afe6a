//! Asks a seed's SQL as a query too, of a job that only stores its input, and holds the answers against Postgres.

use super::{
    history::{History, SPOUTS, TABLES},
    judge::{deliveries, on_paused_clock, plan_of},
    rows::Bag,
};
use crate::{base::PostgresSession, testkit::harness::Harness};
use fastrand::Rng;
use serde_json::json;
use std::{ffi::OsStr, process::Command};

/// `answers` has Postgres's rows after each round. A query has no memory of earlier rounds, so one of them is enough.
pub(super) async fn ask(sql: &str, history: &History, answers: &[Vec<String>], random: &mut Rng) -> Result<(), String> {
    let round = random.usize(..answers.len());
    let (fields, rows) =
        stored(history, round).await.select(sql).await.map_err(|error| format!("as a query it fails: {error}"))?;
    let expected = Bag::of(&answers[round], &fields);
    if let Some(difference) = Bag::of(&rows, &fields).difference(&expected) {
        return Err(format!("asked as a query after round {round}, it gives {difference}"));
    }
    // `make sql` names the binary, whose pages and chunks have their real sizes. Two processes a seed are too slow for every run.
    if let Some(binary) = std::env::var_os("TEST_BINARY")
        && let Some(difference) = Bag::of(&ask_binary(&binary, sql, history, round)?, &fields).difference(&expected)
    {
        return Err(format!("after round {round}, `tine sql` gives {difference}"));
    }
    Ok(())
}

/// A job that only stores its input. Its spout `c` only grows, so a view of that name stores its rows.
fn storing_job() -> String {
    let spouts = SPOUTS.replace("  c:\n", "  grows:\n").replace("{from: c}", "{from: grows}");
    format!(
        "name: job{spouts}
views:
  c: {{sql: SELECT * FROM grows, store: true}}
  by_text: {{sql: 'SELECT s, g, d, count(*) AS n FROM grows GROUP BY s, g, d'}}
  by_time: {{sql: 'SELECT t, ts, f, count(*) AS n FROM grows GROUP BY t, ts, f'}}"
    )
}

/// The lines that `tine sql` prints, once `tine run` has read the rounds up to this one from files.
fn ask_binary(binary: &OsStr, sql: &str, history: &History, round: usize) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    // A file has no tombstones, so a value that no row has stands for them.
    let mut job = storing_job().replace("[a]}", "[a]}\n    delete_when: g < 0");
    for (table, name) in TABLES.into_iter().enumerate() {
        job = job.replace(&format!("kafka: {{topics: [{name}]}}"), &format!("file: {{path: {name}.jsonl}}"));
        let changes = history.rounds[..=round].iter().flatten().filter(|change| change.table == table);
        let records = changes.map(|change| change.payload.clone().unwrap_or(json!({"id": change.id, "g": -1})));
        std::fs::write(
            folder.path().join(format!("{name}.jsonl")),
            String::from_iter(records.map(|record| format!("{record}\n"))),
        )
        .unwrap();
    }
    std::fs::write(folder.path().join("job.yaml"), job).unwrap();
    let tine = |arguments: &[&str]| {
        let output = Command::new(binary).args(arguments).current_dir(&folder).env_clear().output().unwrap();
        if !output.status.success() {
            return Err(format!("`tine {}` fails: {}", arguments[0], String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect())
    };
    tine(&["run", "job.yaml", "--listen", "off"])?;
    tine(&["sql", "job.yaml", sql])
}

/// That job, once it has had the rounds up to this one.
async fn stored(history: &History, round: usize) -> Harness {
    let plan = plan_of(&storing_job()).unwrap();
    let mut harness = Harness::new(&plan, 0, [].into_iter()).await.unwrap();
    for changes in &history.rounds[..=round] {
        harness.send(&deliveries(&plan, changes)).await;
    }
    harness
}

/// A field of a key, with constants near its values, and some that it can't hold.
type KeyField = (&'static str, &'static [&'static str]);

const KEYS: [(&str, [KeyField; 3]); 2] = [
    (
        "by_text",
        [
            ("s", &["''", "'a'", "'ab'", "'B'", "'é'", "'aa'", "NULL::text"]),
            ("g", &["0", "1", "2", "3", "1.5", "-1", "2.0::float8", "1 + 1", "99999999999999999999"]),
            ("d", &["0", "0.1", "0.104", "0.096", "-1.5", "19.99", "1e30", "0.1::float8"]),
        ],
    ),
    (
        "by_time",
        [
            ("t", &["true", "false", "NULL::boolean"]),
            (
                "ts",
                &[
                    "coalesce((SELECT min(ts) FROM c))",
                    "'1970-01-01'",
                    "DATE '2100-01-01'",
                    "now() - INTERVAL '1000 years'",
                ],
            ),
            ("f", &["0", "-0.0::float8", "0.25", "1", "'-0.5'", "'NaN'"]),
        ],
    ),
];

fn condition(column: &str, values: &[&str], random: &mut Rng) -> String {
    let [one, other] = [(); 2].map(|()| values[random.usize(..values.len())]);
    let operator = ["=", "=", "<", "<=", ">", ">=", "<>"][random.usize(..7)];
    match random.u8(..12) {
        0 => format!("{column} IN ({one}, {other})"),
        1 => format!("{column} BETWEEN {one} AND {other}"),
        2 => format!("{column} IS NULL"),
        3 => format!("({} OR {})", condition(column, values, random), condition(column, values, random)),
        4 => format!("{} AND {}", condition(column, values, random), condition(column, values, random)),
        5 if column == "s" => format!("s LIKE '{}'", ["a%", "a_", "%b", "é%", "a"][random.usize(..5)]),
        6 => format!("{one} {operator} {column}"),
        _ => format!("{column} {operator} {one}"),
    }
}

/// Asks for a random part of a state by its key, and maybe for the first rows of that. Gives whether it has any.
pub(super) fn ask_by_key(
    sql: &mut String,
    history: &History,
    session: &PostgresSession,
    random: &mut Rng,
) -> Result<bool, String> {
    let (state, key) = &KEYS[random.usize(..KEYS.len())];
    let mut conditions = vec!["true".to_owned()];
    for (column, values) in &key[..random.usize(1..=key.len())] {
        if random.u8(..3) > 0 {
            conditions.push(condition(column, values, random));
        }
    }
    let columns = key.map(|(column, _)| column).join(", ");
    let mut order = Vec::new();
    for (column, _) in key {
        order.push(format!("{column}{}", ["", "", "", "", " NULLS FIRST", " DESC"][random.usize(..6)]));
    }
    let limit = ["", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " OFFSET 1"][random.usize(..5)];
    *sql = format!("SELECT * FROM {state} WHERE {} ORDER BY {}{limit}", conditions.join(" AND "), order.join(", "));

    let schemas = History::schemas(session);
    let stored_as = format!("WITH {state} AS (SELECT {columns}, count(*) AS n FROM c GROUP BY {columns})");
    let query = format!(
        "SET search_path = {}; SELECT row_to_json(q) FROM ({stored_as} {sql}) AS q",
        schemas[schemas.len() - 1]
    );
    let expected = session.texts(&query).map_err(|refusal| format!("Postgres refuses it: {refusal}"))?;
    let answer = on_paused_clock(async { stored(history, schemas.len() - 1).await.select(sql).await });
    let (fields, rows) = answer.map_err(|error| error.to_string())?;
    if rows.len() != expected.len() {
        return Err(format!("it gives {} rows, and Postgres {}", rows.len(), expected.len()));
    }
    for (position, (row, expected)) in (1..).zip(rows.iter().zip(&expected)) {
        if let Some(difference) = Bag::of(&[row], &fields).difference(&Bag::of(&[expected], &fields)) {
            return Err(format!("its row {position} has {difference}"));
        }
    }
    Ok(!rows.is_empty())
}
