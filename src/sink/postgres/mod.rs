//! The Postgres sink. A batch and its txid go in one transaction, so the table takes each batch once.
//!
//! In the outbox, a run of rows is a line that names its columns and key, and then lines for COPY. So a batch can still be
//! applied after the topology was edited.

mod apply;
mod columns;
mod connect;
mod record;
mod rows;

use super::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Secret, Txid, excerpt},
    data::{Fields, Value},
    format::from_json,
    state::Receipt,
};
use async_trait::async_trait;
use connect::{Server, classify};
use parking_lot::Mutex;
use record::Record;
use rows::Rule;
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc};

/// No line for COPY starts with it.
const RUN: u8 = 1;
/// Postgres would cut a longer name short.
const MAX_NAME_BYTES: usize = 63;

/// What the lines of a run hold. With a key, each ends with whether it deletes that.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Layout {
    columns: Vec<String>,
    key: Vec<usize>,
}

pub(super) struct Table {
    name: String,
    /// As SQL names it.
    quoted: String,
    server: Server,
    fields: Fields,
    layout: Layout,
    sets_aside: bool,
    /// For each field, from the last look at the table.
    rules: Mutex<Arc<[Rule]>>,
    session: tokio::sync::Mutex<Option<apply::Session>>,
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `table` may be `schema.table`.
fn quote_table(table: &str) -> String {
    table.splitn(2, '.').map(quote).collect::<Vec<_>>().join(".")
}

impl Layout {
    fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        columns.into_iter().map(|column| quote(&self.columns[column])).collect::<Vec<_>>().join(", ")
    }
}

impl Table {
    pub fn new(
        url: &Secret,
        table: &str,
        fields: &Fields,
        key: &[usize],
        sets_aside: bool,
        base: &Path,
    ) -> Result<Self> {
        let server = Server::new(url, base)?;
        let mut names = table.splitn(2, '.').chain(fields.names());
        if let Some(name) = names.find(|name| name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0')) {
            return Err(Error::invalid(format!(
                "{} can't be a name in Postgres. Use 1 to {MAX_NAME_BYTES} bytes",
                excerpt(name)
            )));
        }
        Ok(Self {
            name: format!("postgres:{}/{table}", server.database),
            quoted: quote_table(table),
            server,
            fields: fields.clone(),
            layout: Layout { columns: fields.names().map(str::to_owned).collect(), key: key.to_vec() },
            sets_aside,
            rules: Mutex::default(),
            session: tokio::sync::Mutex::default(),
        })
    }

    /// Creates what is missing, and checks that the table can take the fields.
    pub async fn inspect(&self) -> Result<()> {
        let rules = columns::inspect(self, &self.server.connect().await?).await?;
        *self.rules.lock() = rules.into();
        Ok(())
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format!("the sink {}", self.name))
    }

    /// Fails if the table has batches that the job has yet to commit.
    fn check_not_ahead(&self, record: &Record, job: &Job, committed: Txid) -> Result<()> {
        let Some(txid) = record.txid.filter(|&txid| txid > committed) else { return Ok(()) };
        let message = format!(
            "{} holds batch {txid}, and the job has committed only batch {committed}: {} write to another table. To have \
             this one take those rows again, run UPDATE tine_sinks SET txid = {committed} WHERE lineage = {} AND shard = {} \
             AND txid > {committed}",
            self.name,
            job.why_behind(),
            job.lineage,
            job.shard
        );
        // Under the Kafka ledger, another daemon may only have committed since this one recovered.
        Err(if job.is_alone { Error::failed(message) } else { Error::unavailable(message) })
    }

    pub fn rules(&self) -> Arc<[Rule]> {
        self.rules.lock().clone()
    }

    /// An `Err` is why the table can never take the row.
    pub fn write(&self, rules: &[Rule], out: &mut Vec<u8>, row: &[Value<'_>], is_delete: bool) -> Result<(), String> {
        for (index, (rule, value)) in rules.iter().zip(row).enumerate() {
            out.extend((index > 0).then_some(b'\t'));
            if is_delete && !self.layout.key.contains(&index) {
                out.extend_from_slice(rows::NULL);
            } else {
                rule.write(out, value).map_err(|cause| format!("field `{}`: {cause}", self.fields[index].name))?;
            }
        }
        out.extend_from_slice(if self.layout.key.is_empty() {
            b"\n"
        } else if is_delete {
            b"\tt\n"
        } else {
            b"\tf\n"
        });
        Ok(())
    }

    /// The line of a row that is given as a JSON object.
    pub fn document(&self, json: &[u8]) -> Result<Vec<u8>> {
        let (object, mut line): (serde_json::Value, _) = (serde_json::from_slice(json).unwrap_or_default(), Vec::new());
        let row =
            self.fields.iter().map(|field| from_json(&object[&field.name], &field.ty)).collect::<Result<Vec<_>>>()?;
        self.write(&self.rules(), &mut line, &row, false).map(|()| line).map_err(Error::failed)
    }

    pub fn put_run(&self, out: &mut Vec<u8>, lines: &[u8]) {
        out.push(RUN);
        out.extend(serde_json::to_vec(&self.layout).unwrap_or_default());
        out.push(b'\n');
        out.extend_from_slice(lines);
    }
}

#[async_trait]
impl Target for Table {
    fn name(&self) -> &str {
        &self.name
    }

    fn place(&self) -> &str {
        &self.server.place
    }

    /// Each run starts with a line that is no row.
    fn count_rows(&self, content: &[u8]) -> usize {
        memchr::memchr_iter(b'\n', content).count().saturating_sub(memchr::memchr_iter(RUN, content).count())
    }

    async fn check_receipt(&self, job: &Job) -> Result<()> {
        let check = async {
            let client = self.server.connect().await?;
            Record::read(&client, self, job, &self.name).await?.check(self, job)
        };
        check.await.map_err(|error| self.blame(error))
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let client = self.server.connect().await?;
        let record = Record::read(&client, self, job, &self.name).await?;
        self.check_not_ahead(&record, job, committed)?;
        let receipt = record.receipt(job.receipt.unwrap_or(Receipt::BLANK).txid);
        // A restore asks too, and then the table may not be there yet.
        if receipt.oids.is_none() {
            return Ok(Prepared { receipt: job.receipt, warnings: Vec::new() });
        }
        if record.txid.is_none() {
            record::enter(&client, self, job).await?;
        }
        let mut warnings = record::warnings(&client, self, job).await.map_err(classify)?;
        warnings.extend(record.warning_of_move(self, job));
        Ok(Prepared { receipt: Some(receipt), warnings })
    }

    async fn neighbour_lacks(&self, job: &Job, name: &str, txid: Txid) -> Result<bool> {
        if !name.starts_with(&format!("postgres:{}/", self.server.database)) {
            return Ok(false);
        }
        let record = Record::read(&self.server.connect().await?, self, job, name).await?;
        Ok(record.txid < Some(txid))
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        // A session that fails is dropped, which ends its transaction.
        let mut kept = self.session.lock().await;
        let mut session = match kept.take().filter(|session| !session.client.is_closed()) {
            Some(session) => session,
            None => apply::Session::new(self.server.connect().await?),
        };
        let receipt = session.apply(self, job, txid, &content).await.map_err(|error| self.blame(error))?;
        *kept = Some(session);
        Ok(Some(receipt))
    }
}
