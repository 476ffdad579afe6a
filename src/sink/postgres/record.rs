//! What `tine_sinks` records of a table, and whether the table still has all that it took.

use super::{Table, connect::classify, quote_table};
use crate::{
    base::{Error, Result, Txid, Warning, reset_command, shell_word},
    sink::Job,
    state::{Receipt, TableOids},
};
use tokio_postgres::Client;

/// Makes the transaction wait for the disk and for synchronous replicas, whatever the server's or the role's setting.
pub(super) const DURABLE: &str = "
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') IN ('off', 'local')";

const OIDS: &str = "SELECT pg_is_in_recovery(), to_regclass($1)::oid, to_regclass('tine_sinks')::oid";
const TXID: &str = "SELECT txid FROM tine_sinks WHERE (lineage, shard, sink) = ($1, $2, $3)";
const ENTER: &str = "INSERT INTO tine_sinks (lineage, shard, sink, txid) VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING";
/// Each shard of a job has a lineage of its own, so only shards of one number can be compared.
const OTHER_JOBS: &str = "SELECT lineage, sink FROM tine_sinks WHERE lineage <> $1 AND shard = $2 ORDER BY 1, 2";
const IS_SAME_TABLE: &str = "SELECT coalesce(to_regclass($1) = to_regclass($2), false)";
const SAFETY: &str = "
    SELECT current_setting('fsync') = 'off', relpersistence = 'u' FROM pg_class WHERE oid = to_regclass($1)";

/// What a database has now for one sink of one shard.
pub(super) struct Record {
    /// The last batch that it has taken. `None` if `tine_sinks` has no row for it.
    pub txid: Option<Txid>,
    table_oid: Option<u32>,
    tine_sinks_oid: Option<u32>,
}

impl Record {
    /// `sink` is the table's own name in the outbox, or that of another table of its database.
    pub async fn read(client: &Client, table: &Table, job: &Job, sink: &str) -> Result<Self> {
        let found = client.query_one(OIDS, &[&table.quoted]).await.map_err(classify)?;
        if found.get(0) {
            return Err(Error::unavailable("Postgres is away: this server is a replica, and has not been promoted"));
        }
        let mut record = Self { txid: None, table_oid: found.get(1), tine_sinks_oid: found.get(2) };
        if record.tine_sinks_oid.is_some() {
            let row = client.query_opt(TXID, &[&(job.lineage as i64), &(job.shard as i32), &sink]).await;
            record.txid = row.map_err(classify)?.map(|row| Txid(row.get::<_, i64>(0).cast_unsigned()));
        }
        Ok(record)
    }

    /// The receipt for a batch, once [`Self::check`] has passed.
    pub fn receipt(&self, txid: Txid) -> Receipt {
        let oids = self.table_oid.zip(self.tine_sinks_oid).map(|(table, tine_sinks)| TableOids { table, tine_sinks });
        Receipt { txid, oids }
    }

    /// Fails if the table lacks batches that the outbox can't give it again.
    pub fn check(&self, table: &Table, job: &Job) -> Result<()> {
        let receipt = job.receipt.unwrap_or(Receipt::BLANK);
        let recorded = self.txid.unwrap_or_default();
        let last = recorded.max(receipt.txid);
        let was_reset = job.receipt == Some(Receipt::BLANK);
        if was_reset || last == Txid(0) {
            return Ok(());
        }
        let is_replaced =
            |oids: TableOids| self.tine_sinks_oid == Some(oids.tine_sinks) && self.table_oid != Some(oids.table);
        let loss = if self.table_oid.is_none() {
            format!("the table was dropped or renamed, so it lacks every batch up to {last}")
        } else if recorded < receipt.txid {
            format!(
                "the table lacks batches {} to {last}, which it had taken: the database was restored, or a replica that \
                 was behind was promoted",
                recorded.next()
            )
        } else if receipt.oids.is_some_and(is_replaced) {
            format!("the table was replaced by another of its name, so it may lack any batch up to {last}")
        } else {
            return Ok(());
        };
        Err(Error::failed(format!(
            "{loss}. Tine can't write them again. Bring back a table that has them, if you can. If that is a copy, or to \
             go on without them, run {}. To then have every row written again, run the job until its outbox is empty, \
             empty the table, and run {}",
            reset_command(format_args!("--sink {}", shell_word(&table.name))),
            reset_command("--all")
        )))
    }

    /// A database that was loaded from dumps has new oids throughout, so they say nothing of its table.
    pub fn warning_of_move(&self, table: &Table, job: &Job) -> Option<Warning> {
        let before = job.receipt?.oids?;
        if self.tine_sinks_oid == Some(before.tine_sinks) || self.txid <= Some(Txid(0)) {
            return None;
        }
        let message = format!(
            "The database of the sink {} was moved or loaded from a dump. Its tine_sinks has every batch. If the table was \
             not copied at the same moment as that, it lacks rows, and Tine can't tell",
            table.name
        );
        Some(Warning { name: "moved-table", message })
    }
}

/// Gives the sink its row before its first batch, so that another job which writes the table can tell.
pub(super) async fn enter(client: &Client, table: &Table, job: &Job) -> Result<()> {
    client.execute(ENTER, &[&(job.lineage as i64), &(job.shard as i32), &table.name]).await.map_err(classify)?;
    Ok(())
}

pub(super) async fn warnings(client: &Client, table: &Table, job: &Job) -> Result<Vec<Warning>, tokio_postgres::Error> {
    let sink = &table.name;
    let mut warnings = Vec::new();
    for other in client.query(OTHER_JOBS, &[&(job.lineage as i64), &(job.shard as i32)]).await? {
        let lineage: i64 = other.get(0);
        let Some((_, their_table)) = other.get::<_, &str>(1).split_once('/') else { continue };
        // Postgres refuses to look into a schema that this role has no right to, where its own table can't be.
        let is_same = client.query_one(IS_SAME_TABLE, &[&table.quoted, &quote_table(their_table)]).await;
        if is_same.is_ok_and(|row| row.get(0)) {
            let message = format!(
                "The table of the sink {sink} is also written by another job, so their rows mix or overwrite each other. \
                 Give each job its own table. If the other is gone for good, run DELETE FROM tine_sinks WHERE lineage = {lineage}"
            );
            warnings.push(Warning { name: "shared-table", message });
        }
    }
    if let Some(safety) = client.query_opt(SAFETY, &[&table.quoted]).await? {
        if safety.get(0) {
            let message =
                format!("The server of the sink {sink} has fsync=off, so a power cut can damage it. Set fsync=on");
            warnings.push(Warning { name: "unsafe-table", message });
        }
        if safety.get(1) {
            let message = format!(
                "The table of the sink {sink} is unlogged, so a crash of Postgres empties it, and Tine can't tell. \
                 Run ALTER TABLE {} SET LOGGED",
                table.quoted
            );
            warnings.push(Warning { name: "unsafe-table", message });
        }
    }
    Ok(warnings)
}
