//! A table on its server, as a sink's writer and the outbox see it.

use super::{
    apply::Session,
    columns,
    connect::Server,
    layout,
    record::{self, Recorded},
    table::{Columns, Table, sink_prefix},
};
use crate::{
    base::{Error, Result, Secret, Txid},
    data::Fields,
    sink::{Job, Prepared, Target},
    state::Receipt,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{path::Path, sync::Arc};

pub(in crate::sink) struct PostgresTarget {
    table: Table,
    server: Server,
    /// From the last look at the table. No field has one before [`Self::inspect`].
    columns: Mutex<Arc<Columns>>,
    /// The connection that applied the last batch, which is kept for the next. It is in no transaction.
    idle_session: tokio::sync::Mutex<Option<Session>>,
}

impl PostgresTarget {
    /// Checks the URL and the names, without a connection. A relative path in the URL starts at `base`.
    pub fn new(
        url: &Secret,
        table: &str,
        fields: &Fields,
        needed: usize,
        key: Option<&[usize]>,
        sets_aside: bool,
        base: &Path,
    ) -> Result<Self> {
        let server = Server::new(url, base)?;
        let table = Table::new(&server.database, table, fields, needed, key, sets_aside)?;
        let columns = Mutex::new(Arc::new(Columns::new(&table, Vec::new())));
        Ok(Self { table, server, columns, idle_session: tokio::sync::Mutex::default() })
    }

    /// Creates what is missing, and checks that the table can take the fields.
    pub async fn inspect(&self) -> Result<()> {
        let rules = columns::inspect(&self.table, &self.server.connect().await?).await?;
        *self.columns.lock() = Arc::new(Columns::new(&self.table, rules));
        Ok(())
    }

    /// As [`Self::inspect`], and changes nothing.
    pub async fn check(&self) -> Result<()> {
        columns::check(&self.table, &self.server.connect().await?).await
    }

    /// What writes rows as lines. A writer takes it once a chunk, so that a row takes no lock.
    pub fn columns(&self) -> Arc<Columns> {
        self.columns.lock().clone()
    }

    async fn check_not_behind(&self, job: &Job) -> Result<()> {
        let connection = self.server.connect().await?;
        let recorded = Recorded::read(&connection, &self.table, job, &self.table.name).await?;
        recorded.check_not_behind(&self.table, job)
    }

    /// Names the sink in an error.
    fn blame(&self, error: Error) -> Error {
        error.within(format!("the sink {}", self.table.name))
    }
}

#[async_trait]
impl Target for PostgresTarget {
    fn name(&self) -> &str {
        &self.table.name
    }

    fn place(&self) -> &str {
        &self.server.place
    }

    fn count_rows(&self, content: &[u8]) -> usize {
        layout::count_rows(content)
    }

    async fn check_receipt(&self, job: &Job) -> Result<()> {
        self.check_not_behind(job).await.map_err(|error| self.blame(error))
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let table = &self.table;
        let connection = self.server.connect().await?;
        let recorded = Recorded::read(&connection, table, job, &table.name).await?;
        recorded.check_not_ahead(table, job, committed)?;
        let receipt = recorded.receipt(job.receipt.unwrap_or(Receipt::BLANK).txid);
        // The restore of a backup prepares too, and then the table may not be there yet.
        if receipt.oids.is_none() {
            return Ok(Prepared { receipt: job.receipt, warnings: Vec::new() });
        }
        if recorded.txid.is_none() {
            record::enter(&connection, table, job).await?;
        }
        let mut warnings = record::warnings(&connection, table, job).await?;
        if let Some(warning) = recorded.warning_of_move(table, job) {
            warnings.push(warning);
        }
        Ok(Prepared { receipt: Some(receipt), warnings })
    }

    async fn neighbour_lacks(&self, job: &Job, name: &str, txid: Txid) -> Result<bool> {
        let is_in_same_database = name.starts_with(&sink_prefix(&self.server.database));
        if !is_in_same_database {
            return Ok(false);
        }
        let recorded = Recorded::read(&self.server.connect().await?, &self.table, job, name).await?;
        Ok(recorded.txid.is_none_or(|taken| taken < txid))
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        // The session is put back only after its commit. One that fails or is cut short is dropped, which closes its
        // connection and so rolls its transaction back.
        let mut idle_session = self.idle_session.lock().await;
        let usable = idle_session.take().filter(Session::is_open);
        let mut session = match usable {
            Some(session) => session,
            None => Session::new(self.server.connect().await?),
        };
        let receipt = session.apply(&self.table, job, txid, &content).await.map_err(|error| self.blame(error))?;
        *idle_session = Some(session);
        Ok(Some(receipt))
    }
}
