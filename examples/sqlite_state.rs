//! Word counts of a file, kept exactly once in SQLite: `cargo run --example sqlite_state FILE`.
//!
//! Then: `sqlite3 words.db "SELECT key, value ->> '$.value.count' FROM state"`.

use rusqlite::{Connection, ErrorCode, OptionalExtension};
use std::{path::Path, sync::Mutex};
use tine::{
    BackingMap, CachedMap, Daemon, Error, Format, OpaqueMap, Result, Settings, Source, Topology, Type, builtin::Split,
};

/// A table of keys and values.
pub struct Sqlite(Mutex<Connection>);

impl Sqlite {
    /// Creates the table if it is missing.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(classify)?;
        connection
            .execute("CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT)", [])
            .map_err(classify)?;
        Ok(Self(Mutex::new(connection)))
    }

    fn with<T>(&self, call: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        call(&mut self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())).map_err(classify)
    }
}

/// A locked database is a server that is away: Tine waits for it without limit.
fn classify(cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::unavailable(cause.to_string()),
        _ => Error::failed(cause.to_string()),
    }
}

impl BackingMap for Sqlite {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        self.with(|connection| {
            let mut select = connection.prepare("SELECT value FROM state WHERE key = ?1")?;
            keys.iter().map(|key| select.query_row([key], |row| row.get(0)).optional()).collect()
        })
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction()?;
            for (key, value) in entries {
                match value {
                    Some(value) => transaction.execute("INSERT OR REPLACE INTO state VALUES (?1, ?2)", [key, value])?,
                    None => transaction.execute("DELETE FROM state WHERE key = ?1", [key])?,
                };
            }
            transaction.commit()
        })
    }
}

/// Gives the stream of new counts too.
pub fn count_words(glob: &str, database: &Path) -> Result<(Topology, tine::Stream)> {
    let topology = Topology::new("sqlite-words");
    let counts = topology.new_state("counts", OpaqueMap::new(CachedMap::new(Sqlite::open(database)?, 10_000)));
    let new_counts = topology
        .new_stream("lines", Source::file(glob, Format::text()))
        .each(&["line"], Split, &[("word", Type::String)])
        .group_by(&["word"])
        .persistent_aggregate_into(&counts, [("count", "count(*)")]);
    Ok((topology, new_counts))
}

#[tokio::main]
async fn main() -> Result<()> {
    let glob = std::env::args().nth(1).ok_or_else(|| Error::failed("give the file to read"))?;
    let (topology, _) = count_words(&glob, Path::new("words.db"))?;
    Daemon::new(&topology, Settings::default())?.run(std::future::pending()).await
}
