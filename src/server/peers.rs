//! What the daemons that run a job's other shards say of themselves, so that any daemon's page can show the whole job.

use super::{owners::Owners, remote::Remote};
use crate::base::{Error, Result, blocking};
use futures::future::join_all;
use serde_json::{Value as Json, json};
use std::{collections::BTreeMap, time::Duration};

/// A daemon that hangs holds up the reports of the others no longer than this.
const PATIENCE: Duration = Duration::from_millis(1500);

/// For each other owner, its `address`, and either its `status` and `activity` or an `error`.
pub(super) async fn reports(owners: &Owners) -> Vec<Json> {
    let Some(remote) = owners.remote() else { return Vec::new() };
    let mut shards_by_address = BTreeMap::<String, Vec<u32>>::new();
    for (shard, monitor) in (0..).zip(owners.monitors()) {
        if monitor.is_standing_by()
            && let Some(address) = owners.address_of(shard).await
        {
            shards_by_address.entry(address).or_default().push(shard);
        }
    }
    let asked = shards_by_address.into_iter().map(async |(address, shards)| {
        let outcome = tokio::time::timeout(PATIENCE, ask(remote.clone(), address.clone())).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::unavailable("it does not answer")));
        let mut report = outcome.unwrap_or_else(|error| json!({"error": error.to_string()}));
        for shard in shards {
            if report["status"]["shards"][shard as usize]["owner"] != address {
                owners.forget_address(shard);
            }
        }
        report["address"] = address.into();
        report
    });
    join_all(asked).await
}

async fn ask(remote: Remote, address: String) -> Result<Json> {
    blocking(move || {
        let get = |path| {
            let body = remote.ask(&address, path, None)?;
            serde_json::from_slice::<Json>(&body)
                .map_err(|cause| Error::failed("its answer is not JSON").caused_by(cause))
        };
        Ok(json!({"status": get("/v1/status")?, "activity": get("/v1/activity")?}))
    })
    .await
}
