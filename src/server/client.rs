//! Queries from inside the daemon's own process.

use crate::{
    base::Result,
    data::Value,
    engine::{Answer, Queries},
    format::write_arrays,
};
use std::{sync::Arc, time::Duration};

/// Asks a daemon's queries without HTTP. Take it with [`Daemon::client`](crate::Daemon::client) before running it.
#[derive(Clone)]
pub struct Client {
    pub(super) queries: Arc<Queries>,
}

impl Client {
    /// Returns once the daemon has recovered, and so answers queries.
    pub async fn ready(&self) {
        while self.queries.state.committed().await.is_err() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// The rows of a query's answer.
    pub async fn query(&self, name: &str, args: &str) -> Result<Vec<Vec<Value<'static>>>> {
        let Answer { fields, chunks, .. } = self.queries.answer(name, args).await.map_err(|(_, error)| error)?;
        let mut rows = Vec::new();
        for chunk in &chunks {
            let columns = chunk.views(&fields);
            for row in 0..chunk.len() {
                rows.push(columns.iter().map(|column| column.get(row).into_owned()).collect());
            }
        }
        Ok(rows)
    }

    /// The answer as HTTP gives it: a JSON array of rows, each an array.
    pub async fn query_json(&self, name: &str, args: &str) -> Result<String> {
        let Answer { fields, chunks, .. } = self.queries.answer(name, args).await.map_err(|(_, error)| error)?;
        let mut json = Vec::new();
        write_arrays(&mut json, &fields, &chunks);
        Ok(String::from_utf8_lossy(&json).into_owned())
    }
}
