//! Word counts of a file, kept exactly once in SQLite: `cargo run --example sqlite_state FILE`.
//!
//! Then: `sqlite3 words.db "SELECT key, value ->> '$.value.count' FROM state"`.

use rusqlite::{Connection, ErrorCode, OptionalExtension};
use std::{
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};
use tine::{
    BackingMap, CachedMap, Daemon, Error, Format, OpaqueMap, Result, Settings, Source, Stream, Topology, Type,
    builtin::Split,
};

/// A table of keys and values.
pub struct Sqlite {
    connection: Mutex<Connection>,
}

impl Sqlite {
    /// Creates the table if it is missing.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(classify)?;
        connection
            .execute("CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT)", [])
            .map_err(classify)?;
        Ok(Self { connection: Mutex::new(connection) })
    }

    /// Locks the connection. A panic leaves it usable, since a transaction that is dropped rolls back.
    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells Tine what to do about an error. A locked database is like a server that is away, so Tine waits without limit.
fn classify(cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::unavailable(cause.to_string()),
        _ => Error::failed(cause.to_string()),
    }
}

impl BackingMap for Sqlite {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let connection = self.connection();
        let mut select = connection.prepare("SELECT value FROM state WHERE key = ?1").map_err(classify)?;
        let mut values = Vec::new();
        for key in keys {
            let value = select.query_row([key], |row| row.get(0)).optional().map_err(classify)?;
            values.push(value);
        }
        Ok(values)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        let mut connection = self.connection();
        let transaction = connection.transaction().map_err(classify)?;
        for (key, value) in entries {
            let written = match value {
                Some(value) => transaction.execute("INSERT OR REPLACE INTO state VALUES (?1, ?2)", [key, value]),
                None => transaction.execute("DELETE FROM state WHERE key = ?1", [key]),
            };
            written.map_err(classify)?;
        }
        transaction.commit().map_err(classify)
    }
}

/// A topology that counts the words of the files that match `glob`, and its stream of new counts.
pub fn count_words(glob: &str, database: &Path) -> Result<(Topology, Stream)> {
    let topology = Topology::new("sqlite-words");
    let cached = CachedMap::new(Sqlite::open(database)?, 10_000);
    // An opaque map stores each count with its txid and the count before, so a batch that is replayed counts once.
    let counts = topology.new_state("counts", OpaqueMap::new(cached));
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
    let daemon = Daemon::new(&topology, Settings::default())?;
    // Nothing asks the daemon to stop, so it runs until the files end.
    daemon.run(std::future::pending()).await
}
