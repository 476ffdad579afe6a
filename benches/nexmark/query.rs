//! The queries, each as a topology and in the SQL of the other two systems.

use crate::options::chosen;
use std::fs;

const NAMES: [&str; 23] = [
    "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", "q8", "q9", "q10", "q11", "q12", "q13", "q14", "q15", "q16", "q17",
    "q18", "q19", "q20", "q21", "q22",
];

/// A file of queries under their names. Statements that make the tables may come first.
#[derive(Clone, Copy)]
pub struct Dialect(&'static str);

impl Dialect {
    pub const POSTGRES: Self = Self(include_str!("queries/postgres.sql"));
    pub const FLINK: Self = Self(include_str!("queries/flink.sql"));

    pub fn tables(self) -> &'static str {
        self.0.split("\n-- q").next().unwrap()
    }

    fn query(self, name: &str) -> Option<&'static str> {
        let (_, rest) = self.0.split_once(&format!("\n-- {name}\n"))?;
        rest.split("\n-- q").next()
    }
}

pub struct Query {
    pub name: &'static str,
    pub topology: String,
}

impl Query {
    /// Those that QUERY asks for.
    pub fn chosen() -> Vec<Self> {
        let read = |name| {
            let path = format!("{}/benches/nexmark/queries/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
            Self { name, topology: fs::read_to_string(path).unwrap() }
        };
        chosen("QUERY", &NAMES).into_iter().map(read).collect()
    }

    /// The view's own text, unless the dialect needs another.
    pub fn sql(&self, dialect: Dialect) -> String {
        if let Some(sql) = dialect.query(self.name) {
            return sql.to_owned();
        }
        let (_, rest) = self.topology.split_once("sql: |\n").unwrap();
        rest.lines().map_while(|line| line.strip_prefix("      ")).collect::<Vec<_>>().join("\n")
    }

    /// The lines of one of its spouts, if it reads that topic.
    pub fn spout(&self, name: &str) -> Option<String> {
        let (_, rest) = self.topology.split_once(&format!("\n  {name}:\n"))?;
        Some(rest.lines().take_while(|line| line.starts_with("    ")).collect())
    }

    /// Flink has no bounded `OVER` in the order of a column that is not a time attribute.
    pub fn is_beyond_flink(&self) -> bool {
        self.name == "q6"
    }

    /// The fields by which a row replaces an earlier one, with commas between. Empty if rows are only added.
    pub fn key(&self) -> &str {
        let key = self.topology.lines().find_map(|line| line.strip_prefix("    key: "));
        key.unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Its windows then differ from run to run.
    pub fn goes_by_processing_time(&self) -> bool {
        self.name == "q12"
    }
}
