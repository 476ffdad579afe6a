//! Keeps asking Kafka where the spouts' partitions end, for the lag of all shards.

use crate::{
    base::Result,
    engine::Monitor,
    plan::Plan,
    spout::{EndsReader, Environment},
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

const EVERY: Duration = Duration::from_secs(1);
/// Ends that could not be renewed for this long no longer count, and the lag is unknown.
const STALE: Duration = Duration::from_secs(5);

/// Goes on until the handles are dropped.
pub(super) fn watch(
    plan: &Plan,
    environment: &Environment,
    monitors: &[Arc<Monitor>],
) -> Result<Vec<AbortOnDropHandle<()>>> {
    let mut tasks = Vec::new();
    for spout in &plan.spouts {
        if let Some(reader) = spout.factory.ends_reader(environment)? {
            let task = tokio::spawn(watch_spout(spout.name.clone(), reader, monitors.to_vec()));
            tasks.push(AbortOnDropHandle::new(task));
        }
    }
    Ok(tasks)
}

async fn watch_spout(spout: Arc<str>, mut reader: EndsReader, monitors: Vec<Arc<Monitor>>) {
    let mut heard_at = Instant::now();
    loop {
        let Ok((ends, returned)) = tokio::task::spawn_blocking(move || (reader(), reader)).await else { return };
        reader = returned;
        match &ends {
            Ok(_) => heard_at = Instant::now(),
            // The engine meets the same trouble, and reports it.
            Err(error) => tracing::debug!("Can't tell the lag of spout {spout}: {error}"),
        }
        if ends.is_ok() || heard_at.elapsed() > STALE {
            for monitor in &monitors {
                monitor.saw_ends(&spout, ends.as_ref().ok());
            }
        }
        tokio::time::sleep(EVERY).await;
    }
}
