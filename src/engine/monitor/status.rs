//! What an engine shows of itself: its phase, its metrics and its committed state.

use super::{
    activity::Activity,
    backlog::{Backlog, Work},
    lag::Lag,
    metrics::{Metrics, PHASES},
    taps::Taps,
};
use crate::{
    base::{Error, Result, Shard},
    data::{NO_WATERMARK, show_time},
    engine::committed::{Committed, Published},
    plan::Plan,
    runtime::{Complaint, Counter, Effects},
    spout::{BACKLOG, Offsets},
    state::{Checkpoint, Positions},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// A cause that lasts is logged again after this long.
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Starting,
    /// Something failed, and recovery will be tried again.
    Waiting,
    /// Another daemon owns the shard.
    StandingBy,
    Recovering,
    Running,
    Finished,
}

#[derive(Clone, Serialize)]
pub(crate) struct Status {
    pub phase: Phase,
    /// Why it is in that phase, or how far it has come.
    pub reason: Option<String>,
    /// The address of the daemon that runs the shard, if this one knows it.
    pub owner: Option<String>,
    /// A standby's is the batch that its store has reached.
    pub committed_txid: Option<u64>,
    /// Offsets of the ledger that a standby has yet to read.
    pub standby_lag: Option<u64>,
    /// Since the last commit, and the last one's cause.
    pub failures: u64,
    pub last_failure: Option<String>,
    pub spouts: BTreeMap<String, SpoutStatus>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct SpoutStatus {
    /// Committed since this process started.
    pub records: u64,
    /// `None` if it is not known, as while Kafka is away.
    pub lag: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<String>,
    /// The quiet partition that something waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark_held_by: Option<String>,
}

pub(crate) struct Monitor {
    pub metrics: Metrics,
    pub backlog: Backlog,
    /// All shards of a daemon share these two.
    pub activity: Arc<Activity>,
    pub taps: Arc<Taps>,
    inner: Mutex<Inner>,
}

struct Inner {
    status: Status,
    committed: Option<Committed>,
    lag: Lag,
    /// Every shard has caught up, as far as this one knows.
    is_drained: bool,
    /// When each lasting cause was last logged.
    logged: BTreeMap<String, Instant>,
}

impl Inner {
    fn is_news(&mut self, cause: &str) -> bool {
        self.logged.retain(|_, at| at.elapsed() < REMINDER);
        !self.logged.contains_key(cause) && self.logged.insert(cause.to_owned(), Instant::now()).is_none()
    }
}

impl Monitor {
    /// One for each shard.
    pub fn all(plan: &Plan, backlog: &Backlog) -> Result<Vec<Arc<Self>>> {
        let spouts = plan.spouts.iter().map(|spout| (spout.name.to_string(), SpoutStatus::default())).collect();
        let status = Status {
            phase: Phase::Starting,
            reason: None,
            owner: None,
            committed_txid: None,
            standby_lag: None,
            failures: 0,
            last_failure: None,
            spouts,
        };
        let metrics = Metrics::all(plan).map_err(|cause| Error::failed(format!("can't set up metrics: {cause}")))?;
        let activity = Arc::<Activity>::default();
        let taps = Arc::<Taps>::default();
        let monitor = |(shard, metrics): (Shard, _)| {
            let inner = Inner {
                status: status.clone(),
                committed: None,
                lag: Lag::new(shard),
                is_drained: false,
                logged: BTreeMap::new(),
            };
            Arc::new(Self {
                metrics,
                backlog: backlog.of_shard(shard.index),
                activity: activity.clone(),
                taps: taps.clone(),
                inner: Mutex::new(inner),
            })
        };
        Ok(Shard::all(plan.shards()).zip(metrics).map(monitor).collect())
    }

    pub fn status(&self) -> Status {
        self.inner.lock().status.clone()
    }

    /// `None` unless this daemon has recovered and still owns the shard.
    pub fn committed(&self) -> Option<Committed> {
        self.inner.lock().committed.clone()
    }

    /// Committed rows that a target has yet to take.
    pub fn outbox_rows(&self) -> u64 {
        self.metrics.outbox_rows.get().cast_unsigned()
    }

    pub fn is_standing_by(&self) -> bool {
        self.inner.lock().status.phase == Phase::StandingBy
    }

    /// For one of several shards: all have caught up, and this one's output is with its targets.
    pub fn is_drained(&self) -> bool {
        let inner = self.inner.lock();
        inner.is_drained && inner.committed.is_some() && self.outbox_rows() == 0
    }

    pub fn saw_drained(&self, is_drained: bool) {
        self.inner.lock().is_drained = is_drained;
    }

    /// A standby's store has reached a checkpoint.
    pub fn saw_followed(&self, checkpoint: &Checkpoint, state_bytes: u64) {
        self.inner.lock().status.committed_txid = Some(checkpoint.txid.0);
        self.metrics.committed_txid.set(checkpoint.txid.0 as i64);
        self.metrics.state_bytes.set(state_bytes as i64);
    }

    pub fn saw_owner(&self, address: Option<String>) {
        self.inner.lock().status.owner = address;
    }

    /// A standby can't follow the ledger, or with `None` it can again.
    pub fn saw_standby_trouble(&self, trouble: Option<&Error>) {
        let Some(error) = trouble else { return self.forget_failures(&mut self.inner.lock().status) };
        self.count_failure(error);
        let news = format!("This standby can't follow the ledger: {error}");
        if self.inner.lock().is_news(&news) {
            tracing::warn!("{news}");
        }
    }

    pub fn saw_standby_lag(&self, lag: u64) {
        self.inner.lock().status.standby_lag = Some(lag);
        self.metrics.standby_lag.set(lag as i64);
    }

    pub fn saw_own(&self, address: Option<String>) {
        let status = &mut self.inner.lock().status;
        (status.owner, status.standby_lag) = (address, None);
        self.metrics.standby_lag.set(0);
    }

    /// Why [`Self::committed`] has nothing.
    pub fn not_ready(&self) -> Error {
        Error::unavailable(self.status().reason.unwrap_or_else(|| "Starting".to_owned()))
    }

    pub fn withdraw(&self) {
        let mut inner = self.inner.lock();
        (inner.committed, inner.status.reason) = (None, Some("The daemon has ended".to_owned()));
    }

    pub fn count_failure(&self, error: &Error) {
        let status = &mut self.inner.lock().status;
        (status.failures, status.last_failure) = (status.failures + 1, Some(error.to_string()));
        self.metrics.failures.set(status.failures as i64);
        self.activity.note_failure(error.to_string());
    }

    /// There is nothing to commit, so no commit will show that all is well again.
    pub fn saw_caught_up(&self) {
        self.forget_failures(&mut self.inner.lock().status);
    }

    fn forget_failures(&self, status: &mut Status) {
        (status.failures, status.last_failure) = (0, None);
        self.metrics.failures.set(0);
    }

    /// Sets or clears a trouble that does not stop the job.
    pub fn note(&self, trouble: Option<String>) {
        let mut inner = self.inner.lock();
        if let Some(trouble) = trouble.as_ref().filter(|trouble| inner.is_news(trouble)) {
            tracing::warn!("{trouble}");
            self.activity.note_failure(trouble.clone());
        }
        inner.status.reason = trouble;
    }

    pub fn enter(&self, phase: Phase, reason: Option<String>) {
        let mut inner = self.inner.lock();
        match (phase, &reason) {
            (Phase::Waiting, Some(reason)) if inner.is_news(reason) => tracing::warn!("{reason}"),
            (Phase::Waiting, _) | (_, None) => {}
            (_, Some(reason)) if inner.status.reason.as_ref() != Some(reason) => tracing::info!("{reason}"),
            _ => {}
        }
        if inner.status.phase != phase {
            self.backlog.clear();
        }
        let is_owned = matches!(phase, Phase::Running | Phase::Finished);
        self.metrics.is_owned.set(is_owned.into());
        if !is_owned && matches!(inner.status.phase, Phase::Running | Phase::Finished) {
            inner.status.owner = None;
        }
        if !is_owned {
            (inner.committed, inner.is_drained) = (None, false);
        }
        if phase == Phase::StandingBy {
            // They are the owner's to report.
            inner.lag.committed.clear();
            self.metrics.lag.reset();
            self.metrics.watermarks.reset();
            self.metrics.outbox_rows.set(0);
            self.forget_failures(&mut inner.status);
            inner
                .status
                .spouts
                .values_mut()
                .for_each(|spout| *spout = SpoutStatus { records: spout.records, ..SpoutStatus::default() });
        }
        (inner.status.phase, inner.status.reason) = (phase, reason);
    }

    pub fn publish(&self, committed: Committed, state_bytes: u64) {
        let mut inner = self.inner.lock();
        self.metrics.committed_txid.set(committed.txid.0 as i64);
        self.metrics.state_bytes.set(state_bytes as i64);
        inner.status.committed_txid = Some(committed.txid.0);
        // The batch in hand may commit after the shard was taken away.
        inner.committed = Some(committed).filter(|_| inner.status.phase != Phase::Starting);
    }

    pub fn count_commit(&self, effects: &Effects, now_ms: i64) {
        self.activity.count_commit(effects);
        self.taps.offer(&effects.samples);
        let mut inner = self.inner.lock();
        self.metrics.batches.inc();
        self.forget_failures(&mut inner.status);
        self.metrics.last_commit.set(now_ms as f64 / 1000.0);
        for ((tally, label), &count) in &effects.tallies {
            self.metrics.tally(*tally, label).inc_by(count);
            if let (Counter::RecordsIn, Some(spout)) = (tally, inner.status.spouts.get_mut(&**label)) {
                spout.records += count;
            }
        }
        for ((tally, step), Complaint { text: first, .. }) in &effects.complaints {
            let what = if *tally == Counter::LateRows { "has had late rows" } else { "has set aside bad records" };
            if inner.is_news(&format!("{step} {what}")) {
                tracing::warn!("{step} {what}, {} so far. One is at {first}", self.metrics.tally(*tally, step).get());
            }
        }
    }

    pub fn time_phases(&self, times: [Duration; PHASES.len()]) {
        self.metrics.time_phases(times);
        self.activity.time_phases(times);
    }

    pub fn saw_watermark(&self, spout: &str, watermark: i64, holder: Option<String>) {
        let (mut inner, watermark) = (self.inner.lock(), Some(watermark).filter(|&time| time != NO_WATERMARK));
        watermark.inspect(|&time| self.metrics.watermarks.with_label_values(&[spout]).set(time as f64 / 1e6));
        if let Some(holder) = holder.as_ref().filter(|_| inner.is_news(&format!("the watermark of {spout}"))) {
            tracing::warn!("The watermark of spout {spout} is held back: {holder}");
        }
        if let Some(status) = inner.status.spouts.get_mut(spout) {
            (status.watermark, status.watermark_held_by) = (watermark.map(show_time), holder);
        }
    }

    /// `None` if Kafka does not say.
    pub fn saw_ends(&self, spout: &str, ends: Option<&Offsets>) {
        let mut inner = self.inner.lock();
        match ends {
            Some(ends) => inner.lag.ends.insert(spout.to_owned(), ends.clone()),
            None => inner.lag.ends.remove(spout),
        };
        self.show_lag(&mut inner);
    }

    /// Every record before these positions has committed.
    pub fn saw_positions(&self, plan: &Plan, positions: &Positions) {
        let mut inner = self.inner.lock();
        for spout in &plan.spouts {
            if let Some(offsets) = positions.get(&*spout.name).and_then(|position| spout.factory.offsets(position)) {
                inner.lag.committed.insert(spout.name.to_string(), offsets);
            }
        }
        self.show_lag(&mut inner);
    }

    fn show_lag(&self, inner: &mut Inner) {
        let mut total = 0;
        for (spout, status) in &mut inner.status.spouts {
            status.lag = inner.lag.of(spout);
            match status.lag {
                Some(lag) => self.metrics.lag.with_label_values(&[spout]).set(lag as i64),
                None => drop(self.metrics.lag.remove_label_values(&[spout])),
            }
            total += status.lag.unwrap_or(0);
        }
        let is_catching_up = total >= BACKLOG && inner.status.phase == Phase::Running;
        self.backlog.set(Work::CatchingUp, if is_catching_up { total } else { 0 });
    }
}

#[async_trait]
impl Published for Monitor {
    async fn committed(&self) -> Result<Committed> {
        Monitor::committed(self).ok_or_else(|| self.not_ready())
    }
}
