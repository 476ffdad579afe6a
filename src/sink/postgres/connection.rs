//! A connection that leaves nothing on the server between its transactions.
//!
//! A pooler such as PgBouncer may give each transaction another session. So settings are made in each transaction, and no
//! statement is prepared under a name.

use std::io::Cursor;
use tokio_postgres::{
    Client, CopyInSink, Error, Row,
    types::{ToSql, Type},
};

/// Starts a transaction.
///
/// - A stalled daemon must not keep its lock on the txid from the one that takes over.
/// - A statement that waits for someone else's lock gives up, so that the job can say why it waits.
/// - The commit waits for the disk and for synchronous replicas, whatever the server's or the role's setting.
/// - Constraints are not deferred, so that a refusal comes while it can still be traced to its row.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '5s'; SET LOCAL client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') IN ('off', 'local');
    SET CONSTRAINTS ALL IMMEDIATE";

/// A value for a statement's `$1`, `$2` and so on.
pub(super) enum Parameter<'a> {
    Text(&'a str),
    Int(i64),
}

/// Closes when it is dropped, which rolls an open transaction back.
pub(super) struct Connection {
    client: Client,
    is_in_transaction: bool,
}

impl Connection {
    pub fn new(client: Client) -> Self {
        Self { client, is_in_transaction: false }
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    pub async fn begin(&mut self) -> Result<(), Error> {
        self.is_in_transaction = true;
        self.client.batch_execute(BEGIN).await
    }

    pub async fn commit(&mut self) -> Result<(), Error> {
        self.is_in_transaction = false;
        self.client.batch_execute("COMMIT").await
    }

    /// Runs statements that have no parameters.
    pub async fn run(&self, sql: &str) -> Result<(), Error> {
        self.in_transaction(self.client.batch_execute(sql)).await
    }

    pub async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        self.in_transaction(self.client.query_typed(sql, &typed(parameters))).await
    }

    /// Runs a query that gives just one row.
    pub async fn query_one(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Row, Error> {
        self.in_transaction(self.client.query_typed_one(sql, &typed(parameters))).await
    }

    /// Starts a COPY in the open transaction. The library names its statement, and closes that before the next is sent.
    pub async fn copy_in(&self, sql: &str) -> Result<CopyInSink<Cursor<Vec<u8>>>, Error> {
        self.client.copy_in(sql).await
    }

    /// Outside a transaction, a statement gets one of its own.
    async fn in_transaction<T>(&self, statement: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        if self.is_in_transaction {
            return statement.await;
        }
        self.client.batch_execute(BEGIN).await?;
        let outcome = statement.await;
        // After an error, a commit rolls back.
        let ended = self.client.batch_execute("COMMIT").await;
        outcome.and_then(|result| ended.map(|()| result))
    }
}

fn typed<'a>(parameters: &'a [Parameter<'_>]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    let with_type = |parameter: &'a Parameter<'_>| -> (&'a (dyn ToSql + Sync), Type) {
        match parameter {
            Parameter::Text(text) => (text, Type::TEXT),
            Parameter::Int(number) => (number, Type::INT8),
        }
    };
    parameters.iter().map(with_type).collect()
}
