//! `state_query` with `as_of`: looks up the row that held at a time, once the table's watermark has passed that time.
//!
//! A row that must wait for that is stored as the note of a timer, in a state that has nothing else.

use super::{
    history::{HistoryState, Versions},
    lookup::LookupPlan,
};
use crate::{
    aggregate::Groups,
    base::{Error, HeldMemory, Result, excerpt, put_signed},
    data::{CHUNK_ROWS, Chunk, ChunkBuilder, Column, Fields, Stamp, Type, show_time},
    logical::{Context, Derived, Lowering, Properties, RowTime, StateKind, WrittenState},
    runtime::{
        Access, Counter, GroupedChunk, KeyspaceId, NO_KEY, Operator, Output, ROWS_THAT_WAIT, StateDef, Time, Timelines,
        Timer, Wait, too_large,
    },
    state::{MAX_ROW_BYTES, Reader, key},
};
use arrow::{
    array::{AsArray, TimestampMicrosecondArray},
    datatypes::TimestampMicrosecondType,
};
use async_trait::async_trait;
use foldhash::HashMap;
use std::sync::Arc;

pub(super) struct AsOfPlan {
    lookup: LookupPlan,
    /// The column of the time that each row asks for.
    time_column: usize,
    /// The properties of the rows that go into the table.
    table_input: Properties,
    /// The state in which rows wait. A query has none, and is answered at once.
    waits_in: Option<String>,
}

impl AsOfPlan {
    pub fn bind(lookup: LookupPlan, field: &str, context: &Context<'_>) -> Result<Self> {
        let table = &lookup.state;
        let time_column = lookup.input.index_of(field)?;
        if lookup.input[time_column].ty != Type::Timestamp {
            let message = format!("`as_of` needs a timestamp, and this is `{}`", lookup.input[time_column]);
            return Err(Error::invalid(message).about(field));
        }
        let Some(WrittenState { kind: StateKind::RowsWithHistory(_), input }) = context.catalog.written(table) else {
            let cure = match context.catalog.written(table) {
                Some(_) => "Write it by a `partition_persist` with `history`",
                None => "Write it upstream of this step or in another stream, by a `partition_persist` with `history`",
            };
            return Err(Error::invalid(format!("`as_of` needs the earlier rows of `{table}`. {cure}")).about(table));
        };
        let is_query = context.input().query.is_some();
        let waits_in = if is_query { None } else { Some(waiting_state(table, context)) };
        Ok(Self { time_column, table_input: input.clone(), waits_in, lookup })
    }

    /// `output` has the properties that a plain lookup would give.
    pub fn derive(&self, mut output: Properties, context: &Context<'_>) -> Result<Derived> {
        let Some(state) = &self.waits_in else { return Ok(output.into()) };
        output.is_finite &= self.table_input.is_finite;
        if let Some(step) = &self.table_input.depends_on_batches {
            output = output.per_batch(step);
        }
        if let RowTime::Event(_) = output.time {
            output = context.held_back(output, Time::Event);
        }
        Ok(Derived::writing(output, state, StateKind::Hidden(ROWS_THAT_WAIT)))
    }

    pub fn lower(self, lowering: &mut Lowering<'_>) {
        let mut access = Access::reading(&self.lookup.state, Wait::Written);
        if let Some(name) = &self.waits_in {
            let state = self.declare_waiting_state(name, lowering);
            access = Access { reads: access.reads, ..Access::writing(name, state.writers_timers()) };
            lowering.close_at_end(name);
        }
        let plan = Arc::new(self);
        lowering.step(access, move |batch| {
            Ok(AsOf { plan: plan.clone(), ready: Vec::new(), held: HeldMemory::new(&batch.memory) })
        });
    }

    fn declare_waiting_state(&self, name: &str, lowering: &mut Lowering<'_>) -> Arc<StateDef> {
        let has_event_time = matches!(lowering.context.input().time, RowTime::Event(_));
        let own_time = lowering.step_time(if has_event_time { Time::Event } else { Time::Processing });
        let table_time = lowering.time_of(&self.table_input, Time::Event);
        lowering.add_history_reader(&HistoryState::keyspace(&self.lookup.state), name, &own_time, &table_time);

        // Format 1's manifest holds this text, so it must never be reworded.
        let input = &self.lookup.input;
        let stamped = if has_event_time { ", with event time" } else { "" };
        let kind = format!("rows [{input}] that wait for `{}`{stamped}", input[self.time_column].name);
        let mut state = StateDef::new(name, Fields::default(), kind, Vec::new());
        let timers = state.timers(KeyspaceId::OWN, &table_time);
        timers.fires_when_idle = true;
        timers.output = lowering.output_clock(&own_time, 0, |time, _| time);
        lowering.declare(state)
    }
}

/// The name of the state in which a stream's rows wait for a table. The manifest holds it, so the rule must not change.
fn waiting_state(table: &str, context: &Context<'_>) -> String {
    let mut start = format!("{}-awaiting", context.stream.replace('+', "."));
    while context.catalog.written(&format!("{start}-{table}")).is_some() {
        start += "-again";
    }
    format!("{start}-{table}")
}

struct AsOf {
    plan: Arc<AsOfPlan>,
    /// The rows that need not wait.
    ready: Vec<Chunk>,
    held: HeldMemory,
}

/// The rows of a history that one batch asks for, each once.
#[derive(Default)]
struct WantedRows {
    /// The group of each one's key, and its time.
    rows: Vec<(u32, i64)>,
    index: HashMap<(u32, i64), u32>,
}

impl WantedRows {
    fn intern(&mut self, group: u32, since: i64) -> u32 {
        *self.index.entry((group, since)).or_insert_with(|| {
            self.rows.push((group, since));
            self.rows.len() as u32 - 1
        })
    }
}

impl AsOf {
    fn asked_times<'a>(&self, chunk: &'a Chunk) -> &'a TimestampMicrosecondArray {
        chunk.columns[self.plan.time_column].as_primitive::<TimestampMicrosecondType>()
    }

    /// Moves each row's event time on to the time that it asks for. What follows this step waits only for such rows.
    fn restamp(&self, chunk: Chunk) -> Chunk {
        let Some(stamps) = chunk.stamps() else { return chunk };
        let mut times = Vec::with_capacity(chunk.len());
        let mut watermarks = Vec::with_capacity(chunk.len());
        for (row, asked) in self.asked_times(&chunk).iter().enumerate() {
            let stamp = stamps.get(row);
            times.push(stamp.time.max(asked.unwrap_or(stamp.time)));
            watermarks.push(stamp.watermark);
        }
        chunk.stamped(times, watermarks)
    }

    /// Sets a timer for each row whose time the table has yet to pass, and gives the other rows.
    fn hold_back(&self, chunk: Chunk, state: &str, out: &mut Output<'_>) -> Result<Chunk> {
        let lookup = &self.plan.lookup;
        let mut keys = Groups::default();
        let groups = lookup.key.assign(&chunk, &mut keys)?;
        let columns = chunk.views(&lookup.input);
        let mut is_ready = vec![true; chunk.len()];
        let mut note = Vec::new();
        for (row, asked) in self.asked_times(&chunk).iter().enumerate() {
            let Some(asked) = asked.filter(|&asked| asked >= out.task.due.reach) else { continue };
            is_ready[row] = false;
            note.clear();
            encode_waiting(&mut note, chunk.stamps().map(|stamps| stamps.get(row)), &columns, row);
            // The timer has the key that the row asks for, so that a reshard keeps it beside that key's rows.
            let key = if groups[row] == NO_KEY { &[] } else { keys.key(groups[row] as usize) };
            // Only here is it known that the row waits. One that does not is never stored, and has no limit.
            let bytes = key.len() + note.len();
            if bytes > MAX_ROW_BYTES {
                out.reject(&chunk, &lookup.input, row, too_large("row", bytes, state))?;
            } else {
                out.task.effects.timers.push(Timer::with_note(asked.saturating_add(1), key, &note));
            }
        }
        drop(columns);
        chunk.filter(&is_ready.into())
    }

    /// Counts the rows that go on though the table has not passed their time. A later row of the table would miss them.
    fn count_idle_lookups(&self, chunk: &Chunk, out: &mut Output<'_>) {
        if self.plan.waits_in.is_none() || self.plan.table_input.is_finite {
            return;
        }
        let watermark = out.task.due.watermark;
        let count = self.asked_times(chunk).iter().flatten().filter(|&asked| asked >= watermark).count();
        let step = out.step();
        out.task.effects.count(Counter::IdleLookups, &step, count as u64);
    }

    /// Finds the row of the history that each row asks for, and replaces its group by an index into `wanted`.
    fn pick_rows(
        &self,
        input: GroupedChunk,
        versions: &[Versions],
        ttl: Option<i64>,
        wanted: &mut WantedRows,
        out: &mut Output<'_>,
    ) -> Result<GroupedChunk> {
        let GroupedChunk { chunk, groups } = input;
        let mut picks = Vec::new();
        let mut keep = vec![true; chunk.len()];
        for (row, (group, asked)) in groups.into_iter().zip(self.asked_times(&chunk)).enumerate() {
            let (Some(versions), Some(asked)) = (versions.get(group as usize), asked) else {
                picks.push(NO_KEY);
                continue;
            };
            if asked < versions.floor {
                let cause = format!(
                    "the state {} no longer knows what its key held at {}. \
                     Raise its `history` for later rows: that brings back nothing for this one",
                    excerpt(&self.plan.lookup.state),
                    show_time(asked)
                );
                out.reject(&chunk, &self.plan.lookup.input, row, cause)?;
                keep[row] = false;
                continue;
            }
            picks.push(match versions.at(asked, ttl) {
                Some(since) => wanted.intern(group, since),
                None => NO_KEY,
            });
        }
        Ok(GroupedChunk { chunk: chunk.filter(&keep.into())?, groups: picks })
    }
}

/// A waiting row: whether it has a stamp, that stamp, and its fields.
fn encode_waiting(note: &mut Vec<u8>, stamp: Option<Stamp>, columns: &[Column<'_>], row: usize) {
    note.push(stamp.is_some().into());
    if let Some(stamp) = stamp {
        put_signed(note, stamp.time.into());
        put_signed(note, stamp.watermark.into());
    }
    key::encode_row(note, columns, row);
}

/// The rows that have waited in these timers.
fn decode_waiting(timers: &[Timer], fields: &Fields) -> Result<Chunk> {
    let mut rows = ChunkBuilder::new(fields, timers.len());
    let mut row = Vec::new();
    let mut times = Vec::new();
    let mut watermarks = Vec::new();
    for timer in timers {
        let mut reader = Reader(&timer.note);
        let has_stamp = reader.byte()? != 0;
        if has_stamp {
            times.push(reader.time()?);
            watermarks.push(reader.time()?);
        }
        row.clear();
        key::decode_row(reader.0, fields, &mut row)?;
        rows.push(&row)?;
    }
    let rows = rows.finish()?;
    Ok(if times.len() == rows.len() { rows.stamped(times, watermarks) } else { rows })
}

#[async_trait]
impl Operator for AsOf {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut chunk = self.restamp(chunk);
        if let Some(state) = &self.plan.waits_in {
            chunk = self.hold_back(chunk, state, out)?;
        }
        self.held.add(2 * chunk.memory())?;
        self.ready.push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let lookup = &self.plan.lookup;
        // Rows that have waited came first, and so go first.
        let mut chunks = Vec::new();
        for timers in std::mem::take(&mut out.task.due.timers).chunks(CHUNK_ROWS) {
            chunks.push(decode_waiting(timers, &lookup.input)?);
        }
        chunks.append(&mut self.ready);
        let mut keys = Groups::default();
        let mut input = Vec::new();
        for chunk in chunks {
            self.count_idle_lookups(&chunk, out);
            input.push(GroupedChunk { groups: lookup.key.assign(&chunk, &mut keys)?, chunk });
        }

        let table = batch.state(&lookup.state)?;
        let history = HistoryState::open(&table, &batch.manifest)?;
        let mut stored = Timelines::new(history.versions.look_up(&keys, &batch.cells).await?, &batch).await?;
        for GroupedChunk { chunk, groups } in &input {
            for (&group, asked) in groups.iter().zip(self.asked_times(chunk)) {
                if let Some(asked) = asked {
                    stored.want(group as usize, &[], asked..=asked);
                }
            }
        }
        let versions: Vec<Versions> = stored.read_all(&batch).await?;
        let mut wanted = WantedRows::default();
        let mut picked = Vec::new();
        for chunk in input {
            picked.push(self.pick_rows(chunk, &versions, history.ttl, &mut wanted, out)?);
        }
        let key_of = |index: usize| keys.key(wanted.rows[index].0 as usize);
        let row_cells = wanted.rows.iter().map(|&(group, since)| history.row_cell(keys.key(group as usize), since));
        let cells = batch.cells.look_up(row_cells.collect()).await?;
        lookup.answer(picked, &cells, key_of, &mut table.reader(&batch.manifest)?, out)
    }
}
