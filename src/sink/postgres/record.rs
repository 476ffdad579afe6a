//! What `tine_sinks` records of a table, and whether the table still has all that it took.
//!
//! The job commits a *receipt* for the table: its last txid, and the oids of it and of `tine_sinks`. A database that
//! has less than the receipt says has lost rows which the outbox no longer holds.

use super::{
    connection::{
        Connection,
        Parameter::{self, Int, Text},
    },
    errors::classify,
    names::quote_table,
    table::Table,
};
use crate::{
    base::{Error, Result, Txid, Warning, reset_command, shell_word},
    sink::Job,
    state::{Receipt, TableOids},
};

const OIDS: &str = "SELECT pg_is_in_recovery(), to_regclass($1)::oid, to_regclass('tine_sinks')::oid";
const TXID: &str = "SELECT txid FROM tine_sinks WHERE (lineage, shard, sink) = ($1, $2, $3)";
const ENTER: &str = "INSERT INTO tine_sinks (lineage, shard, sink, txid) VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING";
/// Each shard of a job has a lineage of its own, so only shards of one number can be compared.
const OTHER_JOBS: &str = "SELECT lineage, sink FROM tine_sinks WHERE lineage <> $1 AND shard = $2 ORDER BY 1, 2";
const IS_SAME_TABLE: &str = "SELECT coalesce(to_regclass($1) = to_regclass($2), false)";
const SAFETY: &str = "
    SELECT current_setting('fsync') = 'off', relpersistence = 'u' FROM pg_class WHERE oid = to_regclass($1)";

/// The key of a sink's row in `tine_sinks`.
pub(super) fn row_of<'a>(job: &Job, sink: &'a str) -> Vec<Parameter<'a>> {
    vec![Int(job.lineage as i64), Int(job.shard.into()), Text(sink)]
}

/// What a database has now for one sink of one shard.
pub(super) struct Recorded {
    /// The last batch that the table has taken. `None` if `tine_sinks` has no row for the sink.
    pub txid: Option<Txid>,
    /// Each oid is `None` if there is no such table.
    table_oid: Option<u32>,
    tine_sinks_oid: Option<u32>,
}

impl Recorded {
    /// `sink` is the table's own name in the outbox, or that of another table of its database.
    pub async fn read(connection: &Connection, table: &Table, job: &Job, sink: &str) -> Result<Self> {
        let found = connection.query_one(OIDS, &[Text(&table.quoted)]).await.map_err(classify)?;
        let is_replica: bool = found.get(0);
        if is_replica {
            return Err(Error::unavailable("Postgres is away: this server is a replica, and has not been promoted"));
        }
        let mut recorded = Self { txid: None, table_oid: found.get(1), tine_sinks_oid: found.get(2) };
        if recorded.tine_sinks_oid.is_some() {
            let rows = connection.query(TXID, &row_of(job, sink)).await.map_err(classify)?;
            if let Some(row) = rows.first() {
                let txid: i64 = row.get(0);
                recorded.txid = Some(Txid(txid.cast_unsigned()));
            }
        }
        Ok(recorded)
    }

    /// The receipt for a batch, once [`Self::check_not_behind`] has passed. It has oids only if both tables exist.
    pub fn receipt(&self, txid: Txid) -> Receipt {
        let oids = self.table_oid.zip(self.tine_sinks_oid).map(|(table, tine_sinks)| TableOids { table, tine_sinks });
        Receipt { txid, oids }
    }

    /// Fails if the table has batches that the job has yet to commit.
    pub fn check_not_ahead(&self, table: &Table, job: &Job, committed: Txid) -> Result<()> {
        let txid = self.txid.unwrap_or_default();
        if txid <= committed {
            return Ok(());
        }
        let message = format!(
            "{} holds batch {txid}, and the job has committed only batch {committed}: {} write to another table. \
             To have this one take those rows again, run UPDATE tine_sinks SET txid = {committed} WHERE lineage = {} \
             AND shard = {} AND txid > {committed}",
            table.name,
            job.why_behind(),
            job.lineage,
            job.shard
        );
        // Under the Kafka ledger, it may only be that another daemon has committed since this one recovered.
        if job.is_alone { Err(Error::failed(message)) } else { Err(Error::unavailable(message)) }
    }

    /// Fails if the table lacks batches that the outbox can't give it again.
    pub fn check_not_behind(&self, table: &Table, job: &Job) -> Result<()> {
        let Some(loss) = self.describe_loss(job) else { return Ok(()) };
        Err(Error::failed(format!(
            "{loss}. Tine can't write them again. Bring back a table that has them, if you can. If that is a copy, or to \
             go on without them, run {}. To then have every row written again, run the job until its outbox is empty, \
             empty the table, and run {}",
            reset_command(format_args!("--sink {}", shell_word(&table.name))),
            reset_command("--all")
        )))
    }

    /// How the table has come to lack batches that it took, if it has.
    fn describe_loss(&self, job: &Job) -> Option<String> {
        let receipt = job.receipt.unwrap_or(Receipt::BLANK);
        let recorded = self.txid.unwrap_or_default();
        let last = recorded.max(receipt.txid);
        let was_reset = job.receipt == Some(Receipt::BLANK);
        if was_reset || last == Txid(0) {
            return None;
        }
        let is_replaced =
            |oids: TableOids| self.tine_sinks_oid == Some(oids.tine_sinks) && self.table_oid != Some(oids.table);
        if self.table_oid.is_none() {
            Some(format!("the table was dropped or renamed, so it lacks every batch up to {last}"))
        } else if recorded < receipt.txid {
            Some(format!(
                "the table lacks batches {} to {last}, which it had taken: the database was restored, or a replica \
                 that was behind was promoted",
                recorded.next()
            ))
        } else if receipt.oids.is_some_and(is_replaced) {
            Some(format!("the table was replaced by another of its name, so it may lack any batch up to {last}"))
        } else {
            None
        }
    }

    /// A database that was loaded from dumps has new oids throughout, so they say nothing of its table.
    pub fn warning_of_move(&self, table: &Table, job: &Job) -> Option<Warning> {
        let before = job.receipt?.oids?;
        let is_same_database = self.tine_sinks_oid == Some(before.tine_sinks);
        let has_taken_batches = self.txid.is_some_and(|txid| txid > Txid(0));
        if is_same_database || !has_taken_batches {
            return None;
        }
        let message = format!(
            "The database of the sink {} was moved or loaded from a dump. Its tine_sinks has every batch. If the table \
             was not copied at the same moment as that, it lacks rows, and Tine can't tell",
            table.name
        );
        Some(Warning { name: "moved-table", message })
    }
}

/// Gives the sink its row before its first batch, so that another job which writes the table can tell.
pub(super) async fn enter(connection: &Connection, table: &Table, job: &Job) -> Result<()> {
    connection.query(ENTER, &row_of(job, &table.name)).await.map_err(classify)?;
    Ok(())
}

/// What puts the table's rows at risk, in ways that no receipt would show.
pub(super) async fn warnings(connection: &Connection, table: &Table, job: &Job) -> Result<Vec<Warning>> {
    let mut warnings = warnings_of_other_jobs(connection, table, job).await?;
    warnings.extend(warnings_of_unsafe_storage(connection, table).await?);
    Ok(warnings)
}

async fn warnings_of_other_jobs(connection: &Connection, table: &Table, job: &Job) -> Result<Vec<Warning>> {
    let sink = &table.name;
    let others =
        connection.query(OTHER_JOBS, &[Int(job.lineage as i64), Int(job.shard.into())]).await.map_err(classify)?;
    let mut warnings = Vec::new();
    for other in others {
        let lineage: i64 = other.get(0);
        let their_sink: &str = other.get(1);
        let Some((_database, their_table)) = their_sink.split_once('/') else { continue };
        // Postgres refuses to look into a schema that this role has no right to, where its own table can't be.
        let is_same =
            connection.query_one(IS_SAME_TABLE, &[Text(&table.quoted), Text(&quote_table(their_table))]).await;
        if is_same.is_ok_and(|row| row.get(0)) {
            let message = format!(
                "The table of the sink {sink} is also written by another job, so their rows mix or overwrite each \
                 other. Give each job its own table. If the other is gone for good, run DELETE FROM tine_sinks WHERE \
                 lineage = {lineage}"
            );
            warnings.push(Warning { name: "shared-table", message });
        }
    }
    Ok(warnings)
}

async fn warnings_of_unsafe_storage(connection: &Connection, table: &Table) -> Result<Vec<Warning>> {
    let sink = &table.name;
    let mut warnings = Vec::new();
    let found = connection.query(SAFETY, &[Text(&table.quoted)]).await.map_err(classify)?;
    let Some(safety) = found.first() else { return Ok(warnings) };
    let is_fsync_off: bool = safety.get(0);
    let is_unlogged: bool = safety.get(1);
    if is_fsync_off {
        let message =
            format!("The server of the sink {sink} has fsync=off, so a power cut can damage it. Set fsync=on");
        warnings.push(Warning { name: "unsafe-table", message });
    }
    if is_unlogged {
        let message = format!(
            "The table of the sink {sink} is unlogged, so a crash of Postgres empties it, and Tine can't tell. \
             Run ALTER TABLE {} SET LOGGED",
            table.quoted
        );
        warnings.push(Warning { name: "unsafe-table", message });
    }
    Ok(warnings)
}
