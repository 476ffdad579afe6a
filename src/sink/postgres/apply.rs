//! Writes one batch to a table, in bulk.

use super::{
    Layout, RUN, Table,
    connect::{classify, describe, is_about_data},
    quote,
    record::{DURABLE, Record},
};
use crate::{
    base::{Error, Result, Txid, excerpt},
    sink::Job,
    state::Receipt,
};
use futures::SinkExt;
use std::{io::Cursor, pin::pin};
use tokio_postgres::Client;

/// It locks the row, so of two daemons with the same batch one waits, and then changes nothing.
const ADVANCE: &str = "
    INSERT INTO tine_sinks AS old (lineage, shard, sink, txid) VALUES ($1, $2, $3, $4)
    ON CONFLICT (lineage, shard, sink) DO UPDATE SET txid = $4 WHERE old.txid < $4";
const SET_ASIDE: &str = "INSERT INTO tine_refused (sink, txid, error, copy_line) VALUES ($1, $2, $3, $4)";
const PIECE_BYTES: usize = 256 << 10;

pub(super) struct Session {
    pub client: Client,
    /// What its temporary table was made for.
    staged: Option<Layout>,
}

/// Runs of one layout that follow each other are one.
fn runs(content: &[u8]) -> Result<Vec<(Layout, Vec<u8>)>> {
    let mut runs: Vec<(Layout, Vec<u8>)> = Vec::new();
    for run in content.split(|&byte| byte == RUN).skip(1) {
        let (first, lines) = run.split_at(memchr::memchr(b'\n', run).map_or(0, |end| end + 1));
        let layout: Layout =
            serde_json::from_slice(first).map_err(|_| Error::damaged("a batch in the outbox can't be read"))?;
        match runs.last_mut().filter(|(last, _)| *last == layout) {
            Some((_, all)) => all.extend_from_slice(lines),
            None => runs.push((layout, lines.to_vec())),
        }
    }
    Ok(runs)
}

/// Moves each key's last row out of the temporary table.
fn merge_sql(table: &str, layout: &Layout) -> String {
    let (all, key) = (layout.list(0..layout.columns.len()), layout.list(layout.key.clone()));
    let last = format!("(SELECT DISTINCT ON ({key}) * FROM tine_rows ORDER BY {key}, \"tine order\" DESC) AS new");
    let each = |columns: &[usize], form: &str, between: &str| {
        columns
            .iter()
            .map(|&column| form.replace('@', &quote(&layout.columns[column])))
            .collect::<Vec<_>>()
            .join(between)
    };
    let delete =
        |condition: String| format!("DELETE FROM {table} AS old USING {last} WHERE \"tine delete\" AND {condition};");
    // Only `=` can use the index, and only the other finds a null.
    let null_keys = format!(
        "({}) AND {}",
        each(&layout.key, "new.@ IS NULL", " OR "),
        each(&layout.key, "old.@ IS NOT DISTINCT FROM new.@", " AND ")
    );
    let values: Vec<usize> = (0..layout.columns.len()).filter(|column| !layout.key.contains(column)).collect();
    let action = if values.is_empty() {
        "NOTHING".to_owned()
    } else {
        format!("UPDATE SET {}", each(&values, "@ = excluded.@", ", "))
    };
    format!(
        "{}{} INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT {all} FROM {last} WHERE NOT \"tine delete\" \
         ON CONFLICT ({key}) DO {action}; TRUNCATE tine_rows",
        delete(each(&layout.key, "old.@ = new.@", " AND ")),
        delete(null_keys)
    )
}

impl Session {
    pub fn new(client: Client) -> Self {
        Self { client, staged: None }
    }

    pub async fn apply(&mut self, table: &Table, job: &Job, txid: Txid, content: &[u8]) -> Result<Receipt> {
        let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; {DURABLE}");
        self.client.batch_execute(&begin).await.map_err(classify)?;
        let record = Record::read(&self.client, table, job, &table.name).await?;
        record.check(table, job)?;
        if let Some(warning) = record.warning_of_move(table, job) {
            tracing::warn!("{warning}");
        }
        let (lineage, shard, number) = (job.lineage as i64, job.shard as i32, txid.0 as i64);
        if self.client.execute(ADVANCE, &[&lineage, &shard, &table.name, &number]).await.map_err(classify)? > 0 {
            for (layout, lines) in runs(content)? {
                self.stage(table, &layout).await.map_err(classify)?;
                self.write_or_find_refused(table, txid, &layout, &lines).await?;
            }
        }
        self.client.batch_execute("COMMIT").await.map_err(classify)?;
        Ok(record.receipt(txid))
    }

    async fn stage(&mut self, table: &Table, layout: &Layout) -> Result<(), tokio_postgres::Error> {
        if layout.key.is_empty() || self.staged.replace(layout.clone()).as_ref() == Some(layout) {
            return Ok(());
        }
        // `coalesce` takes a column's domain off, which might refuse the nulls of a row that only deletes.
        let plain = layout
            .columns
            .iter()
            .map(|name| format!("coalesce({0}, NULL) AS {0}", quote(name)))
            .collect::<Vec<_>>()
            .join(", ");
        let sql = format!(
            "DROP TABLE IF EXISTS pg_temp.tine_rows; \
             CREATE TEMP TABLE tine_rows AS SELECT {plain}, false AS \"tine delete\" FROM {} WITH NO DATA; \
             ALTER TABLE tine_rows ADD \"tine order\" bigserial",
            table.quoted
        );
        self.client.batch_execute(&sql).await
    }

    async fn write(&self, table: &Table, layout: &Layout, lines: &[u8]) -> Result<(), tokio_postgres::Error> {
        let all = layout.list(0..layout.columns.len());
        let into = if layout.key.is_empty() {
            format!("{} ({all})", table.quoted)
        } else {
            format!("tine_rows ({all}, \"tine delete\")")
        };
        let mut copy = pin!(self.client.copy_in(&format!("COPY {into} FROM STDIN")).await?);
        for piece in lines.chunks(PIECE_BYTES) {
            copy.send(Cursor::new(piece.to_vec())).await?;
        }
        copy.finish().await?;
        if layout.key.is_empty() { Ok(()) } else { self.client.batch_execute(&merge_sql(&table.quoted, layout)).await }
    }

    /// Postgres does not always say which row it refused, so a part that fails is halved until one is left.
    async fn write_or_find_refused(&self, table: &Table, txid: Txid, layout: &Layout, lines: &[u8]) -> Result<()> {
        let (mut parts, run) = (vec![lines], async |sql| self.client.batch_execute(sql).await.map_err(classify));
        while let Some(part) = parts.pop() {
            run("SAVEPOINT part").await?;
            let refusal = match self.write(table, layout, part).await {
                Ok(()) => None,
                Err(error) if is_about_data(&error) => Some(describe(&error)),
                Err(error) => return Err(classify(error)),
            };
            run(if refusal.is_some() { "ROLLBACK TO part; RELEASE part" } else { "RELEASE part" }).await?;
            let (Some(cause), ends) = (refusal, memchr::memchr_iter(b'\n', part)) else { continue };
            match ends.collect::<Vec<_>>()[..] {
                [_] | [] => self.refuse(table, txid, &cause, part.strip_suffix(b"\n").unwrap_or(part)).await?,
                ref ends => parts.extend([&part[ends[ends.len() / 2 - 1] + 1..], &part[..=ends[ends.len() / 2 - 1]]]),
            }
        }
        Ok(())
    }

    async fn refuse(&self, table: &Table, txid: Txid, cause: &str, line: &[u8]) -> Result<()> {
        let refusal = format!("Postgres refuses the row {} of batch {txid}: {cause}", excerpt(line));
        if !table.sets_aside {
            let cure = "Nothing is lost: mend the table and start again, or set `on_refusal: set_aside` to move such rows to tine_refused";
            return Err(Error::failed(refusal).advise(cure));
        }
        tracing::warn!("{refusal}. It goes to tine_refused");
        let (txid, line) = (txid.0 as i64, String::from_utf8_lossy(line));
        self.client.execute(SET_ASIDE, &[&table.name, &txid, &cause, &line]).await.map(drop).map_err(classify)
    }
}
