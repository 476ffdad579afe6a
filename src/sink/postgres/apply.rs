//! Writes one batch to a table, in bulk and in one transaction.
//!
//! Rows with no key are copied straight into the table. Rows with a key are copied into a temporary *staging table*,
//! from which the last row of each key is merged.

use super::{
    connection::{
        Connection,
        Parameter::{Int, Text},
    },
    errors::{classify, describe, is_about_data},
    layout::{Layout, Run, read_runs},
    names::quote,
    record::{Recorded, row_of},
    table::Table,
};
use crate::{
    base::{Error, Result, Txid, excerpt},
    sink::Job,
    state::Receipt,
};
use futures::SinkExt;
use std::{io::Cursor, pin::pin};
use xxhash_rust::xxh3::xxh3_64;

/// Records a txid if it is higher. It locks the row, so of two daemons with the same batch one waits, and then changes
/// nothing.
const ADVANCE: &str = "
    INSERT INTO tine_sinks AS old (lineage, shard, sink, txid) VALUES ($1, $2, $3, $4)
    ON CONFLICT (lineage, shard, sink) DO UPDATE SET txid = $4 WHERE old.txid < $4 RETURNING txid";
const LACKS_STAMP: &str = "SELECT obj_description(to_regclass($1), 'pg_class') IS DISTINCT FROM $2";
const SET_ASIDE: &str = "INSERT INTO tine_refused (sink, txid, error, copy_line) VALUES ($1, $2, $3, $4)";
/// How much of a COPY goes in one message.
const PIECE_BYTES: usize = 256 << 10;

/// A connection that applies batches. After an error it is in an unknown state, and must be dropped.
pub(super) struct Session {
    connection: Connection,
    staging: Option<Staging>,
}

/// The staging table of one layout.
struct Staging {
    layout: Layout,
    /// It is always the same for a sink and a shard, so a pooler's session, which outlives them, never has more than one.
    name: String,
    /// The table's comment, which is random. One that an earlier connection has left may have other columns.
    stamp: String,
}

impl Staging {
    fn new(table: &Table, job: &Job, layout: &Layout) -> Self {
        Self {
            layout: layout.clone(),
            name: format!("tine_rows_{:016x}_{}", xxh3_64(table.name.as_bytes()), job.shard),
            stamp: format!("{:016x}", fastrand::u64(..)),
        }
    }
}

impl Session {
    pub fn new(connection: Connection) -> Self {
        Self { connection, staging: None }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    /// Writes a batch and records its txid, unless the table has it already.
    pub async fn apply(&mut self, table: &Table, job: &Job, txid: Txid, content: &[u8]) -> Result<Receipt> {
        self.connection.begin().await.map_err(classify)?;
        let recorded = Recorded::read(&self.connection, table, job, &table.name).await?;
        recorded.check_not_behind(table, job)?;
        if let Some(warning) = recorded.warning_of_move(table, job) {
            tracing::warn!("{warning}");
        }
        let is_new = self.advance(table, job, txid).await?;
        if is_new {
            for run in read_runs(content)? {
                self.prepare_staging(table, job, &run.layout).await?;
                self.write_run(table, txid, &run).await?;
            }
        }
        self.connection.commit().await.map_err(classify)?;
        Ok(recorded.receipt(txid))
    }

    async fn run(&self, sql: &str) -> Result<()> {
        self.connection.run(sql).await.map_err(classify)
    }

    /// Records the txid, and gives whether it is higher than the one that was recorded.
    async fn advance(&self, table: &Table, job: &Job, txid: Txid) -> Result<bool> {
        let mut row = row_of(job, &table.name);
        row.push(Int(txid.0 as i64));
        Ok(!self.connection.query(ADVANCE, &row).await.map_err(classify)?.is_empty())
    }

    /// Makes the staging table, if the layout needs one and the server's session lacks it.
    async fn prepare_staging(&mut self, table: &Table, job: &Job, layout: &Layout) -> Result<()> {
        if !layout.replaces_rows() {
            return Ok(());
        }
        self.staging.take_if(|staging| staging.layout != *layout);
        let staging = self.staging.get_or_insert_with(|| Staging::new(table, job, layout));
        let name = format!("pg_temp.{}", staging.name);
        let lacks_stamp = self.connection.query_one(LACKS_STAMP, &[Text(&name), Text(&staging.stamp)]).await;
        if lacks_stamp.map_err(classify)?.get(0) {
            self.connection.run(&staging_sql(&table.quoted, staging)).await.map_err(classify)?;
        }
        Ok(())
    }

    /// Writes a run's rows in order, and deals with each that Postgres refuses.
    ///
    /// Postgres does not always say which row it refused, so a part that fails is halved until one row is left.
    async fn write_run(&self, table: &Table, txid: Txid, run: &Run) -> Result<()> {
        // A stack, whose top is the earliest part that has not been written.
        let mut parts = vec![&run.lines[..]];
        while let Some(part) = parts.pop() {
            let Some(refusal) = self.try_write(table, &run.layout, part).await? else { continue };
            match halve(part) {
                Some((earlier, later)) => {
                    parts.push(later);
                    parts.push(earlier);
                }
                None => self.set_aside_or_fail(table, txid, part, refusal).await?,
            }
        }
        Ok(())
    }

    /// Writes all of the lines or none. Gives Postgres's error if it refused them for their data.
    async fn try_write(&self, table: &Table, layout: &Layout, lines: &[u8]) -> Result<Option<tokio_postgres::Error>> {
        self.run("SAVEPOINT part").await?;
        match self.write(table, layout, lines).await {
            Ok(()) => {
                self.run("RELEASE part").await?;
                Ok(None)
            }
            Err(refusal) if is_about_data(&refusal) => {
                self.run("ROLLBACK TO part; RELEASE part").await?;
                Ok(Some(refusal))
            }
            Err(cause) => Err(classify(cause)),
        }
    }

    async fn write(&self, table: &Table, layout: &Layout, lines: &[u8]) -> Result<(), tokio_postgres::Error> {
        let columns = layout.column_list();
        if let Some(Staging { name, .. }) = &self.staging
            && layout.replaces_rows()
        {
            self.copy(&format!("{name} ({columns}, \"tine delete\")"), lines).await?;
            self.connection.run(&merge_sql(&table.quoted, name, layout)).await
        } else {
            self.copy(&format!("{} ({columns})", table.quoted), lines).await
        }
    }

    /// `into` is a table and its list of columns.
    async fn copy(&self, into: &str, lines: &[u8]) -> Result<(), tokio_postgres::Error> {
        let mut copy = pin!(self.connection.copy_in(&format!("COPY {into} FROM STDIN")).await?);
        for piece in lines.chunks(PIECE_BYTES) {
            copy.send(Cursor::new(piece.to_vec())).await?;
        }
        copy.finish().await?;
        Ok(())
    }

    /// Deals with one line that Postgres has refused.
    async fn set_aside_or_fail(
        &self,
        table: &Table,
        txid: Txid,
        line: &[u8],
        refusal: tokio_postgres::Error,
    ) -> Result<()> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let reason = describe(&refusal);
        let message = format!("Postgres refuses the row {} of batch {txid}: {reason}", excerpt(line));
        if !table.sets_aside {
            let cure = "Nothing is lost: mend the table and start again, or set `on_refusal: set_aside` to move such \
                        rows to tine_refused";
            return Err(Error::failed(message).advise(cure).caused_by(refusal));
        }
        tracing::warn!("{message}. It goes to tine_refused");
        let line = String::from_utf8_lossy(line);
        let row = [Text(&table.name), Int(txid.0 as i64), Text(&reason), Text(&line)];
        self.connection.query(SET_ASIDE, &row).await.map_err(classify)?;
        Ok(())
    }
}

/// The first half of some lines, and the rest. `None` for a single line.
fn halve(lines: &[u8]) -> Option<(&[u8], &[u8])> {
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', lines).collect();
    if line_ends.len() < 2 {
        return None;
    }
    let end_of_first_half = line_ends[line_ends.len() / 2 - 1];
    Some(lines.split_at(end_of_first_half + 1))
}

/// Makes the staging table: the layout's columns, whether each row deletes its key, and the order in which they came.
fn staging_sql(table: &str, Staging { layout, name, stamp }: &Staging) -> String {
    let columns: Vec<String> = layout.columns.iter().map(|name| quote(name)).collect();
    // `coalesce` takes a column's domain off, which might refuse the nulls of a row that only deletes.
    let plain_columns = join_each(&columns, ", ", |column| format!("coalesce({column}, NULL) AS {column}"));
    format!(
        "DROP TABLE IF EXISTS pg_temp.{name}; \
         CREATE TEMP TABLE {name} AS SELECT {plain_columns}, false AS \"tine delete\" FROM {table} WITH NO DATA; \
         ALTER TABLE {name} ADD \"tine order\" bigserial; COMMENT ON TABLE {name} IS '{stamp}'"
    )
}

/// Applies each key's last row in the staging table to the table, and empties the staging table.
fn merge_sql(table: &str, staging: &str, layout: &Layout) -> String {
    let all = layout.column_list();
    if layout.has_one_row {
        let last_row = format!("(SELECT * FROM {staging} ORDER BY \"tine order\" DESC LIMIT 1) AS new");
        return format!(
            "DELETE FROM {table}; INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT {all} FROM {last_row} \
             WHERE NOT \"tine delete\"; TRUNCATE {staging}"
        );
    }
    let key = layout.key_list();
    let last_rows = format!("(SELECT DISTINCT ON ({key}) * FROM {staging} ORDER BY {key}, \"tine order\" DESC) AS new");

    // Only `=` can use the index, and only IS NOT DISTINCT FROM finds a null. So keys with a null get a second delete.
    let key_columns = layout.quoted_key();
    let is_equal = join_each(&key_columns, " AND ", |column| format!("old.{column} = new.{column}"));
    let has_null = join_each(&key_columns, " OR ", |column| format!("new.{column} IS NULL"));
    let is_same = join_each(&key_columns, " AND ", |column| format!("old.{column} IS NOT DISTINCT FROM new.{column}"));
    let delete_where = format!("DELETE FROM {table} AS old USING {last_rows} WHERE \"tine delete\" AND");
    let deletes = format!("{delete_where} {is_equal};{delete_where} ({has_null}) AND {is_same};");

    let value_columns = layout.quoted_values();
    let on_conflict = if value_columns.is_empty() {
        "NOTHING".to_owned()
    } else {
        format!("UPDATE SET {}", join_each(&value_columns, ", ", |column| format!("{column} = excluded.{column}")))
    };
    format!(
        "{deletes} INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT {all} FROM {last_rows} \
         WHERE NOT \"tine delete\" ON CONFLICT ({key}) DO {on_conflict}; TRUNCATE {staging}"
    )
}

/// Joins a piece of SQL for each column.
fn join_each(columns: &[String], separator: &str, piece: impl Fn(&str) -> String) -> String {
    columns.iter().map(|column| piece(column)).collect::<Vec<_>>().join(separator)
}
