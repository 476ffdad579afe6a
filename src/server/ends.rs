//! Keeps asking Kafka for the end offsets of the spouts' partitions, from which each shard's monitor works out its lag.
//!
//! The asking runs beside the batches, so the lag is still known while a reader is stalled.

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

const INTERVAL: Duration = Duration::from_secs(1);
/// Ends that could not be renewed for this long no longer count, and the lag is unknown.
const STALE_AFTER: Duration = Duration::from_secs(5);

/// Starts a task for each spout that has end offsets. The tasks go on until their handles are dropped.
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
        // The call blocks, so the reader moves to a blocking thread and comes back with the answer.
        let asking = tokio::task::spawn_blocking(move || {
            let ends = reader();
            (reader, ends)
        });
        let Ok((returned, ends)) = asking.await else { return };
        reader = returned;
        match ends {
            Ok(ends) => {
                heard_at = Instant::now();
                for monitor in &monitors {
                    monitor.saw_ends(&spout, Some(&ends));
                }
            }
            Err(error) => {
                // The engine meets the same trouble and reports it, so a debug line is enough here.
                tracing::debug!("Can't tell the lag of spout {spout}: {error}");
                if heard_at.elapsed() > STALE_AFTER {
                    for monitor in &monitors {
                        monitor.saw_ends(&spout, None);
                    }
                }
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
