//! Sends the corrections that a recompute has left for the sinks, some pages a batch.
//!
//! A batch deletes the cells of what it sends, so each correction goes out once, whenever the daemon is killed.

use crate::{
    base::{Error, Result},
    kafka::Record,
    plan::Plan,
    runtime::{Batch, Counter, Effects},
    sink::Lines,
    state::{Cell, Correction, Entry, Key, Pages, Reader, Switch, SwitchStage},
};
use std::sync::Arc;

/// A batch takes no further page once it has so many bytes.
/// In tests, a few corrections take several batches.
const BYTES_A_BATCH: usize = if cfg!(test) { 1 } else { 4 << 20 };
/// Cells are read so many at a time, since each may be large.
const CELLS_AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct CorrectionSender {
    /// The last cell that was sent. A scan from the first would have the store step over all that were deleted.
    after: Option<Key>,
}

impl CorrectionSender {
    /// Adds the next corrections to a batch's output, if there are any. Gives the mark for its checkpoint.
    pub async fn send(
        &mut self,
        plan: &Plan,
        switch: Option<Switch>,
        batch: &Batch,
        effects: &mut Effects,
    ) -> Result<Option<Switch>> {
        let Some(Switch { id, stage: SwitchStage::Correcting(cells) }) = switch else { return Ok(switch) };
        let most_bytes = BYTES_A_BATCH.min(batch.memory.limit() / 16);
        let snapshot = batch.cells.before().await?;
        let prefix = cells.key(&[]);
        let mut scan = Pages::new(&*snapshot, &prefix, CELLS_AT_ONCE);
        scan.after = self.after.take();
        let mut taken = Vec::<Entry>::new();
        let mut bytes = Vec::new();
        let mut stage = SwitchStage::Delivering;
        'scan: while let Some(entries) = scan.next().await? {
            for (key, stored) in entries {
                let is_new_page =
                    taken.last().is_some_and(|(last, _)| Correction::page_of(last) != Correction::page_of(&key));
                if is_new_page && bytes.len() >= most_bytes {
                    stage = SwitchStage::Correcting(cells);
                    break 'scan;
                }
                bytes.extend(Correction::unpack(Cell::decode(&stored)?.value.unwrap_or_default())?);
                taken.push((key, stored));
            }
        }
        batch.memory.grow(bytes.len())?;
        batch.cells.delete_scanned(&taken)?;
        self.after = taken.pop().map(|(key, _)| key);
        let mut reader = Reader(&bytes);
        while !reader.is_empty() {
            add_output(plan, Correction::decode(&mut reader)?, effects)?;
        }
        Ok(Some(Switch { id, stage }))
    }
}

fn add_output(plan: &Plan, correction: Correction<'_>, effects: &mut Effects) -> Result<()> {
    let (Correction::Record { topic: name, .. } | Correction::Rows { target: name, .. }) = correction;
    let name = String::from_utf8_lossy(name);
    let gone = || {
        Error::invalid(format!(
            "the sink {name} is no longer in the topology, and has yet to get a recompute's corrections"
        ))
        .advise("Run the topology that was recomputed first")
    };
    match correction {
        Correction::Record { key, payload, headers, timestamp_ms, .. } => {
            let topic = plan.sink_topics.iter().find(|topic| ***topic == *name).ok_or_else(gone)?;
            let timestamp_ms = (timestamp_ms != 0).then_some(timestamp_ms);
            effects.outputs.add_record(topic, Record { key, payload, headers, timestamp_ms });
            let sink = plan.sinks.iter().find(|sink| sink.topics().contains(topic)).ok_or_else(gone)?;
            effects.count(Counter::RecordsOut, &sink.label, 1);
        }
        Correction::Rows { rows, content, .. } => {
            let target = Arc::clone(plan.targets.get(&*name).ok_or_else(gone)?);
            effects.outputs.outbox.push(Lines { target, content: content.to_vec(), rows });
            let sink = plan.sinks.iter().find(|sink| sink.target().is_some_and(|own| own.name() == name));
            effects.count(Counter::RecordsOut, &sink.ok_or_else(gone)?.label, rows);
        }
    }
    Ok(())
}
