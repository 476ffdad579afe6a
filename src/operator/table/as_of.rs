//! `state_query` with `as_of`: looks up the row that held at a time, once the table's watermark has passed it.
//!
//! A row that must wait for that is the note of a timer.

use super::{
    history::Versions,
    lookup::{LookupPlan, MISS},
};
use crate::{
    aggregate::Groups,
    base::{Result, excerpt},
    data::{CHUNK_ROWS, Chunk, ChunkBuilder, Stamp, show_time},
    operator::aggregate::Totals,
    runtime::{Heads, HeldMemory, Operator, Output, Timer, too_large},
    state::{MAX_ROW_BYTES, Reader, key, put_signed},
};
use arrow::{
    array::{AsArray, TimestampMicrosecondArray},
    datatypes::TimestampMicrosecondType,
};
use async_trait::async_trait;
use foldhash::HashMap;
use std::sync::Arc;

pub(crate) struct AsOf {
    plan: Arc<LookupPlan>,
    /// The column of the time.
    column: usize,
    /// The state in which rows wait. A query has none, and is answered at once.
    waits_in: Option<Arc<str>>,
    ready: Vec<Chunk>,
    held: HeldMemory,
}

impl AsOf {
    pub fn new(plan: &Arc<LookupPlan>, column: usize, waits_in: Option<Arc<str>>) -> Self {
        Self { plan: plan.clone(), column, waits_in, ready: Vec::new(), held: HeldMemory::default() }
    }

    fn times<'a>(&self, chunk: &'a Chunk) -> &'a TimestampMicrosecondArray {
        chunk.columns[self.column].as_primitive::<TimestampMicrosecondType>()
    }

    /// The rows that have waited.
    fn wake(&self, timers: &[Timer]) -> Result<Chunk> {
        let (mut rows, mut row) = (ChunkBuilder::new(&self.plan.input, timers.len()), Vec::new());
        let (mut times, mut marks) = (Vec::new(), Vec::new());
        for timer in timers {
            let mut reader = Reader(&timer.note);
            if reader.byte()? != 0 {
                times.push(reader.time()?);
                marks.push(reader.time()?);
            }
            row.clear();
            key::decode_row(reader.0, &self.plan.input, &mut row).and_then(|()| rows.push(&row))?;
        }
        rows.finish().map(|rows| if times.len() == rows.len() { rows.stamped(times, marks) } else { rows })
    }
}

#[async_trait]
impl Operator for AsOf {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        if let Some(stamps) = chunk.stamps() {
            // What follows waits only for rows that are no earlier than the time that they wait for.
            let stamps = self.times(&chunk).iter().enumerate().map(|(row, time)| (time, stamps.get(row)));
            let stamps = stamps.map(|(time, stamp)| (stamp.time.max(time.unwrap_or(stamp.time)), stamp.mark));
            let (times, marks): (Vec<_>, _) = stamps.collect();
            chunk = chunk.stamped(times, marks);
        }
        let (columns, mut note, reach) = (chunk.views(&self.plan.input), Vec::new(), out.task.due.reach);
        let (mut groups, table) = (Groups::default(), out.task.batch.state(&self.plan.state)?);
        let assigned = self.plan.assign(&chunk, &table.key, &mut groups)?;
        let mut keep = vec![true; chunk.len()];
        for (row, time) in self.times(&chunk).iter().enumerate() {
            let Some(state) = &self.waits_in else { break };
            let Some(time) = time.filter(|&time| time >= reach) else { continue };
            keep[row] = false;
            note.clear();
            note.push(chunk.stamps().is_some().into());
            if let Some(Stamp { time, mark }) = chunk.stamps().map(|stamps| stamps.get(row)) {
                put_signed(&mut note, time.into());
                put_signed(&mut note, mark.into());
            }
            key::encode_row(&mut note, &columns, row);
            // Under the key that it asks for, so that a reshard keeps it beside that key's rows.
            let key = if assigned[row] == MISS { &[] } else { groups.key(assigned[row] as usize) };
            // Only here is it known that the row waits. One that does not is never stored, and has no limit.
            let bytes = key.len() + note.len();
            if bytes > MAX_ROW_BYTES {
                out.reject_because(&chunk, &self.plan.input, row, too_large("row", bytes, state))?;
            } else {
                out.task.effects.timers.push(Timer::with_note(time.saturating_add(1), key, &note));
            }
        }
        drop(columns);
        let ready = chunk.filter(&keep.into())?;
        self.held.add(2 * ready.memory(), out).map(|()| self.ready.push(ready))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, timers) = (out.task.batch.clone(), std::mem::take(&mut out.task.due.timers));
        let (def, mut groups, mut input) = (batch.state(&self.plan.state)?, Groups::default(), Vec::new());
        let woken = timers.chunks(CHUNK_ROWS).map(|timers| self.wake(timers)).collect::<Result<Vec<_>>>()?;
        for chunk in woken.into_iter().chain(std::mem::take(&mut self.ready)) {
            input.push((self.plan.assign(&chunk, &def.key, &mut groups)?, chunk));
        }
        let (id, ttl) =
            (batch.manifest.state(&def.history().unwrap_or_default())?.id, def.ttl.as_ref().map(|ttl| ttl.length));
        let heads = Heads::load(groups.keys().map(|key| Versions::head_key(id, key)).collect(), &batch).await?;
        let (all, mut wanted, mut keys, mut picked) =
            (Versions::read_all(&heads)?, HashMap::default(), Vec::new(), Vec::new());
        for (assigned, chunk) in input {
            let (mut picks, mut keep) = (Vec::new(), vec![true; chunk.len()]);
            for (row, (group, time)) in assigned.into_iter().zip(self.times(&chunk)).enumerate() {
                let asked = all.get(group as usize).zip(time);
                if let Some((_, time)) = asked.filter(|(versions, time)| *time < versions.floor) {
                    let (state, time) = (excerpt(&def.name), show_time(time));
                    let cause = format!(
                        "the state {state} no longer knows what its key held at {time}. \
                         Raise its `history` for later rows: that brings back nothing for this one"
                    );
                    out.reject_because(&chunk, &self.plan.input, row, cause)?;
                    keep[row] = false;
                    continue;
                }
                picks.push(asked.and_then(|(versions, time)| versions.at(time, ttl)).map_or(MISS, |since| {
                    *wanted.entry((group, since)).or_insert_with(|| {
                        keys.push(Versions::row_key(id, groups.key(group as usize), since));
                        keys.len() as u32 - 1
                    })
                }));
            }
            picked.push((chunk.filter(&keep.into())?, picks));
        }
        let cells = batch.cells.load(keys).await?;
        self.plan.answer(picked, &cells, &mut Totals::stored(&def, &batch.manifest)?.1, out)
    }
}
