//! Step 2 of a batch: its stages in order, one task a partition, each over the finished output of those before.
//!
//! A receiver reads its senders in order, so the rows of a key keep their order, whichever task finishes first.

use crate::{
    data::{Chunk, Error, Result, Txid},
    format::Records,
    operator::{Batch, Chain, Effects, Outlet, Tally, Task},
    plan::Plan,
    topology::SpoutNode,
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

/// What one partition of a stage reads.
enum Feed {
    Records(Arc<SpoutNode>, Vec<Records>),
    Chunks(Vec<Chunk>),
}

/// `records` is by spout. Also gives the time that the stages took.
pub(super) async fn process(
    plan: Arc<Plan>,
    batch: Arc<Batch>,
    mut records: Vec<Vec<Records>>,
    mut written: watch::Receiver<Txid>,
) -> Result<(Effects, Duration)> {
    let (mut effects, mut time) = (Effects::default(), Duration::ZERO);
    records.resize_with(plan.spouts.len(), Vec::new);
    for (spout, records) in plan.spouts.iter().zip(&records) {
        effects.count(Tally::RecordsIn, &spout.name, records.iter().map(Records::len).sum::<usize>() as u64);
        batch.memory.grow(records.iter().map(Records::memory).sum()).map_err(|error| blame(spout, error))?;
    }
    let mut inboxes = vec![vec![Vec::new(); plan.parallelism]; plan.stages.len()];
    for (index, stage) in plan.stages.iter().enumerate() {
        if stage.uses_cells() {
            let waited = written.wait_for(|written| written.next() >= batch.txid).await.map(drop);
            waited.map_err(|_| Error::failed("the batch was dropped"))?;
        }
        let began = Instant::now();
        let feeds: Vec<Feed> = match stage.spout {
            Some(spout) => split(std::mem::take(&mut records[spout]), plan.parallelism)
                .map(|records| Feed::Records(plan.spouts[spout].clone(), records))
                .collect(),
            None => std::mem::take(&mut inboxes[index]).into_iter().map(Feed::Chunks).collect(),
        };
        let mut tasks = Vec::new();
        for (partition, feed) in feeds.into_iter().enumerate() {
            let outlets =
                stage.outlets.iter().map(|(_, routing)| Outlet::new(routing.clone(), plan.parallelism)).collect();
            let task = Task { batch: batch.clone(), partition, outlets, effects: Effects::default() };
            tasks.push(AbortOnDropHandle::new(tokio::spawn(run(Chain::start(&stage.steps, task)?, feed))));
        }
        for task in tasks {
            let task = task.await??;
            effects.absorb(task.effects);
            for ((receiver, _), outlet) in stage.outlets.iter().zip(task.outlets) {
                inboxes[*receiver].iter_mut().zip(outlet.chunks).for_each(|(inbox, chunks)| inbox.extend(chunks));
            }
        }
        time += began.elapsed();
    }
    Ok((effects, time))
}

/// Consecutive parts of about as many records each, so that reading the parts in order keeps the records' order.
fn split(records: Vec<Records>, parts: usize) -> impl Iterator<Item = Vec<Records>> {
    let total = records.iter().map(Records::len).sum::<usize>().max(1);
    let mut split: Vec<Vec<Records>> = (0..parts).map(|_| Vec::new()).collect();
    let mut before = 0;
    for run in records {
        let middle = before + run.len() / 2;
        before += run.len();
        split[(middle * parts / total).min(parts - 1)].push(run);
    }
    split.into_iter()
}

async fn run(mut chain: Chain, feed: Feed) -> Result<Task> {
    let memory = chain.task.batch.memory.clone();
    match feed {
        Feed::Records(spout, records) => {
            for records in records {
                let decoded = spout.decoder.decode(&records, |bad| spout.rejects.handle(&bad, &mut chain.task));
                let (chunk, tombstones) = decoded.map_err(|error| blame(&spout, error))?;
                memory.shrink(records.memory());
                drop(records);
                chain.task.effects.count(Tally::Tombstones, &spout.name, tombstones);
                chain.push(chunk).map_err(|error| blame(&spout, error))?;
                tokio::task::yield_now().await;
            }
        }
        Feed::Chunks(chunks) => {
            for chunk in chunks {
                memory.shrink(chunk.memory());
                chain.push(chunk)?;
                tokio::task::yield_now().await;
            }
        }
    }
    chain.finish().await
}

fn blame(spout: &SpoutNode, error: Error) -> Error {
    error.in_step(&format!("spout {}", spout.name))
}
