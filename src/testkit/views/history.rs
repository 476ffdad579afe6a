//! Random records for three spouts, in rounds, and the tables that Postgres makes of them.
//!
//! `a` is a table with tombstones, `b` is one with `version` and `delete_when`, and `c` only grows. Values are few, so that
//! rows often agree. Postgres gets the records themselves, and works out the tables by a query.

use super::{dialects::time_at, scalars::Kind};
use crate::base::PostgresSession;
use fastrand::Rng;
use serde_json::{Value as Json, json};

pub(super) const TABLES: [&str; 3] = ["a", "b", "c"];
pub(super) const ROUNDS: usize = 5;
const IDS: u64 = 7;

/// The columns that every table has. The first is the primary key, where there is one.
pub(super) const COLUMNS: [(&str, Kind); 9] = [
    ("id", Kind::Int),
    ("g", Kind::Int),
    ("h", Kind::Int),
    ("s", Kind::Text),
    ("d", Kind::Decimal),
    ("f", Kind::Float),
    ("t", Kind::Bool),
    ("l", Kind::List),
    ("ts", Kind::Time),
];

pub(super) const SPOUTS: &str = "
spouts:
  a:
    kafka: {topics: [a]}
    primary_key: [id]
    fields: &row {id: int, g: int, h: int, s: string, d: 'decimal(8,2)', f: float, t: bool, l: list<int>, ts: timestamp}
  b:
    kafka: {topics: [b]}
    primary_key: [id]
    version: v
    delete_when: gone
    fields: {<<: *row, v: int, gone: bool}
  c:
    kafka: {topics: [c]}
    fields: *row
streams:
  rest: {from: c}
";

pub(super) struct Change {
    /// An index into [`TABLES`].
    pub table: usize,
    pub id: u64,
    /// `None` for a tombstone.
    pub payload: Option<Json>,
}

pub(super) struct History {
    pub rounds: Vec<Vec<Change>>,
}

fn value(kind: Kind, random: &mut Rng) -> Json {
    if random.u8(..7) == 0 {
        return Json::Null;
    }
    match kind {
        Kind::Int => random.i64(0..4).into(),
        Kind::Text => ["", "a", "b", "B", "ab", "é"][random.usize(..6)].into(),
        Kind::Decimal => [-1.5, 0.0, 0.1, 1.0, 2.0, 19.99][random.usize(..6)].into(),
        // Sums of quarters are exact, so Postgres's do not depend on the order of its rows.
        Kind::Float => (f64::from(random.i8(-3..9)) / 4.0).into(),
        Kind::Bool => random.bool().into(),
        Kind::Time => time_at(random.i64(16..32)).into(),
        Kind::List => (0..random.usize(..4)).map(|_| value(Kind::Int, random)).collect(),
    }
}

impl History {
    pub fn new(random: &mut Rng) -> Self {
        let mut earlier = Vec::<Json>::new();
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let count = if round == 0 { 20 } else { random.usize(1..14) };
            rounds.push((0..count).map(|_| Self::change(round, &mut earlier, random)).collect());
        }
        Self { rounds }
    }

    fn change(round: usize, earlier: &mut Vec<Json>, random: &mut Rng) -> Change {
        let table = [0, 0, 1, 1, 2][random.usize(..5)];
        let id = random.u64(..IDS);
        let deletes = table < 2 && round > 0 && random.u8(..3) == 0;
        let mut row: Json = COLUMNS.iter().map(|&(name, kind)| (name, value(kind, random))).collect();
        row["id"] = id.into();
        if random.u8(..3) == 0
            && let Some(copy) = random.choice(&*earlier)
        {
            row = copy.clone();
            if table < 2 {
                row["id"] = id.into();
            }
        }
        earlier.push(row.clone());
        if table == 1 {
            row["v"] = random.usize(round..round + 4).into();
            row["gone"] = if deletes { json!(true) } else { [json!(false), Json::Null][random.usize(..2)].clone() };
        }
        Change { table, id, payload: if deletes && table == 0 { None } else { Some(row) } }
    }

    /// Gives the session a schema for each round, with the tables as they are after that.
    pub fn create_tables(session: &PostgresSession) {
        let columns = COLUMNS.map(|(name, kind)| format!("{name} {}", kind.column_type())).join(", ");
        session
            .run("CREATE TEMPORARY TABLE records (position serial, round int, spout text, id bigint, payload jsonb)");
        for schema in Self::schemas(session) {
            session.run(&format!(
                "DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; SET search_path = {schema};
                 CREATE UNLOGGED TABLE a ({columns}, PRIMARY KEY (id));
                 CREATE UNLOGGED TABLE b (LIKE a INCLUDING ALL);
                 CREATE UNLOGGED TABLE c ({columns})"
            ));
        }
    }

    /// By round, the name of its schema.
    pub fn schemas(session: &PostgresSession) -> Vec<String> {
        let process = session.texts("SELECT pg_backend_pid()").unwrap().remove(0);
        (0..ROUNDS).map(|round| format!("after_{round}_of_{process}")).collect()
    }

    pub fn load(&self, session: &PostgresSession) {
        let mut records = Vec::new();
        for (round, changes) in self.rounds.iter().enumerate() {
            for Change { table, id, payload } in changes {
                let payload = payload.as_ref().map_or("NULL".to_owned(), |payload| format!("'{payload}'"));
                records.push(format!("({round}, '{}', {id}, {payload})", TABLES[*table]));
            }
        }
        session.run(&format!(
            "TRUNCATE records; INSERT INTO records (round, spout, id, payload) VALUES {}",
            records.join(", ")
        ));
        for (round, schema) in Self::schemas(session).iter().enumerate() {
            let so_far = |spout: &str| format!("payload FROM records WHERE spout = '{spout}' AND round <= {round}");
            let as_rows = "AS kept, jsonb_populate_record(NULL::c, payload) AS one";
            session.run(&format!(
                "SET search_path = {schema}; TRUNCATE a, b, c;
                 INSERT INTO a SELECT one.* FROM (SELECT DISTINCT ON (id) {} ORDER BY id, position DESC) {as_rows}
                   WHERE payload IS NOT NULL;
                 INSERT INTO b SELECT one.* FROM (SELECT DISTINCT ON (id) {} ORDER BY id, payload -> 'v' DESC, position DESC)
                   {as_rows} WHERE payload -> 'gone' <> 'true';
                 INSERT INTO c SELECT one.* FROM (SELECT {}) {as_rows};
                 ANALYZE a, b, c",
                so_far("a"),
                so_far("b"),
                so_far("c"),
            ));
        }
    }
}
