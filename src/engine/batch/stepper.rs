//! Runs a plan of one spout over rows that are handed to it, each time as a batch that is done at once and never committed.

use super::run::Run;
use crate::{
    base::{Budget, Result, Shares, Txid},
    data::Chunk,
    engine::committed::Committed,
    kafka::Limits,
    plan::Plan,
    runtime::{Batch, BatchKind, Effects, EventClock, NextTimers, StreamBatch},
    spout::Part,
    state::{BatchCells, CellCache, Fills, Floors, Manifest, Store, WriteBatch},
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio_util::task::TaskTracker;

/// The most keys that one step takes up for timers.
const PAGE_LEN: usize = 100_000;

pub(crate) struct Stepper<'a> {
    plan: &'a Plan,
    manifest: Arc<Manifest>,
    cache: Arc<CellCache>,
    floors: Arc<Floors>,
    budget: Arc<Budget>,
    next_timers: Arc<NextTimers>,
    clock: EventClock,
    txid: Txid,
    time_ms: i64,
}

impl<'a> Stepper<'a> {
    /// `store` must be empty. Processing time stands still at `time_ms`.
    pub fn new(plan: &'a Plan, store: Arc<dyn Store>, memory: Shares, time_ms: i64) -> Result<Self> {
        Ok(Self {
            plan,
            manifest: Arc::new(plan.manifest_from(&Manifest::of_scratch(&BTreeMap::new())?)?),
            cache: Arc::new(CellCache::new(store, Arc::default(), memory.cell_cache)),
            floors: Arc::default(),
            budget: Budget::new(memory.batches),
            next_timers: Arc::default(),
            clock: EventClock::default(),
            txid: Txid(0),
            time_ms,
        })
    }

    /// Processes some rows, at the watermark that the first has met. Gives what that did, and the state after it.
    pub async fn step(&mut self, rows: Chunk) -> Result<(Effects, Committed)> {
        if let Some(stamps) = rows.stamps() {
            self.clock.watermark = self.clock.watermark.max(stamps.get(0).watermark);
        }
        self.txid = self.txid.next();
        let batch = Arc::new(self.new_batch(rows.len()));
        let program = &self.plan.program;
        let mut run = Run::new(program, &batch);
        for &index in &program.order {
            let spout = program.stages[index].spout.map(|spout| &self.plan.spouts[spout]);
            if let Some(spout) = spout {
                run.take_from_spout(index, spout, vec![Part::Rows(rows.clone())])?;
            }
            run.stage(index, spout).await?;
        }
        let cells = Arc::new(batch.cells.take_changes());
        self.floors = batch.cells.floors();
        self.cache.store().write(WriteBatch::of_cells(cells.clone()), false).await?;
        self.cache.absorb(&cells, self.floors.clone());
        let state = Committed {
            txid: self.txid,
            manifest: self.manifest.clone(),
            snapshot: self.floors.applied_to(self.cache.store().snapshot().await?),
            filling: BTreeSet::new(),
            shards_read: None,
        };
        Ok((run.effects, state))
    }

    fn new_batch(&self, records: usize) -> Batch {
        // The first step gives a view with no `GROUP BY` the row that it starts from.
        let views = self.plan.states.iter().filter_map(|state| state.view.as_ref());
        let first_rows = views.filter_map(|view| view.first_row.clone()).map(|fill| (fill, Vec::new()));
        let fills = if self.txid == Txid(1) { first_rows.collect() } else { Fills::new() };
        let stream = StreamBatch {
            records,
            page_len: PAGE_LEN,
            affordable_expiries: 0,
            final_page: None,
            set_back: None,
            clocks: Mutex::new(vec![self.clock; self.plan.clocks]),
            timers: self.plan.timers.clone(),
            next_timers: self.next_timers.clone(),
            fills: Arc::new(Mutex::new(fills)),
            written_states: Mutex::default(),
            calls: TaskTracker::new(),
            limits: Limits::default(),
            tapped: BTreeMap::new(),
        };
        let memory = Arc::new(self.budget.reserve());
        Batch {
            txid: self.txid,
            time_ms: self.time_ms,
            manifest: self.manifest.clone(),
            states: self.plan.states.clone(),
            cells: BatchCells::new(self.txid, self.cache.clone(), memory.clone()),
            memory,
            kind: BatchKind::Stream(stream),
        }
    }
}
