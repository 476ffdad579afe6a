//! Copies payments from a file into SQLite, each exactly once: `cargo run --example sqlite_sink FILE`.
//!
//! A line of the file is like `{"merchant": "bakery", "amount": 2.50}`. Then: `sqlite3 payments.db "SELECT * FROM payments"`.

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use tine::{BatchSink, Daemon, Decimal, Error, Format, Result, Settings, Sink, SinkBatch, Source, Topology, Type};

#[derive(Deserialize)]
struct Payment {
    merchant: String,
    amount: Decimal,
}

/// The table `payments`, and beside it the last txid of each lineage.
pub struct SqliteSink(pub PathBuf);

impl SqliteSink {
    fn connect(&self) -> rusqlite::Result<Connection> {
        let connection = Connection::open(&self.0)?;
        connection.busy_timeout(Duration::from_secs(1))?;
        connection.execute_batch(
            "CREATE TABLE IF NOT EXISTS payments (merchant TEXT, amount TEXT);
             CREATE TABLE IF NOT EXISTS txids (lineage TEXT PRIMARY KEY, txid INTEGER)",
        )?;
        Ok(connection)
    }
}

fn last_txid(connection: &Connection, lineage: u64) -> rusqlite::Result<Option<u64>> {
    connection
        .query_row("SELECT txid FROM txids WHERE lineage = ?1", [lineage.to_string()], |row| row.get(0))
        .optional()
}

/// A locked database is like a server that is away, so batches wait for it.
fn classify(cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::unavailable(cause.to_string()),
        _ => Error::failed(cause.to_string()),
    }
}

impl BatchSink for SqliteSink {
    fn last_txid(&self, lineage: u64) -> Result<Option<u64>> {
        last_txid(&self.connect().map_err(classify)?, lineage).map_err(classify)
    }

    fn write(&self, batch: &SinkBatch) -> Result<()> {
        let mut connection = self.connect().map_err(classify)?;
        // The lock comes before the look at the txid, so that two daemons can't both find the batch missing.
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(classify)?;
        if last_txid(&transaction, batch.lineage()).map_err(classify)? >= Some(batch.txid()) {
            return Ok(());
        }
        for payment in batch.rows() {
            let Payment { merchant, amount } = payment?;
            transaction
                .execute("INSERT INTO payments VALUES (?1, ?2)", (merchant, amount.to_string()))
                .map_err(classify)?;
        }
        let txid = (batch.lineage().to_string(), batch.txid());
        transaction.execute("INSERT OR REPLACE INTO txids VALUES (?1, ?2)", txid).map_err(classify)?;
        transaction.commit().map_err(classify)
    }
}

/// A topology that copies the payments of a file to a sink.
pub fn copy_payments(path: &Path, sink: impl BatchSink) -> Topology {
    let format = Format::json().field("merchant", Type::String).field("amount", Type::Decimal(18, 2));
    let topology = Topology::new("sqlite-sink");
    topology.new_stream("payments", Source::file(path.to_string_lossy(), format)).to(Sink::own("sqlite", sink));
    topology
}

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Error::failed("name a file of payments"))?;
    let topology = copy_payments(path.as_ref(), SqliteSink("payments.db".into()));
    Daemon::new(&topology, Settings::default())?.run(std::future::pending()).await
}
