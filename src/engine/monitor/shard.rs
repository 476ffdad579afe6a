//! One shard's monitor: the engine tells it what happens, and it keeps the status, the metrics and the log in step.

use super::{
    activity::Activity,
    backlog::{Backlog, Work},
    lag::Lag,
    metrics::{Metrics, PhaseTimes},
    rates::Pace,
    status::{Phase, SpoutStatus, Status},
    taps::Taps,
    throttle::LogThrottle,
};
use crate::{
    base::{Error, Result, Shard, counted},
    data::{NO_WATERMARK, show_time},
    engine::committed::{Committed, Published},
    plan::Plan,
    runtime::{Counter, Effects},
    spout::{BACKLOG, Offsets},
    state::{Checkpoint, Positions},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

pub(crate) struct Monitor {
    pub metrics: Metrics,
    pub backlog: Backlog,
    /// All shards of a daemon share one.
    pub activity: Arc<Activity>,
    /// All shards of a daemon share these.
    pub taps: Arc<Taps>,
    shard: Shard,
    inner: Mutex<Inner>,
}

struct Inner {
    status: Status,
    /// The state that queries read.
    committed: Option<Committed>,
    lag: Lag,
    pace: Pace,
    /// Every shard has caught up, as far as this one knows.
    are_shards_drained: bool,
    /// How many committed rows a target has yet to take.
    outbox_rows: u64,
    /// What has committed since the process started: by what is counted, and by spout, stream, step or sink.
    counts: BTreeMap<(Counter, Arc<str>), u64>,
    /// Until when the spouts wait, because a replay has asked for that.
    held_until: Option<Instant>,
    log: LogThrottle,
}

impl Monitor {
    /// One monitor for each shard.
    pub fn all(plan: &Plan, backlog: &Backlog) -> Result<Vec<Arc<Self>>> {
        let all_metrics = Metrics::all(plan)
            .map_err(|cause| Error::failed(format!("can't set up metrics: {cause}")).caused_by(cause))?;
        let activity = Arc::<Activity>::default();
        let taps = Arc::<Taps>::default();
        let mut monitors = Vec::new();
        for (shard, metrics) in Shard::all(plan.shards()).zip(all_metrics) {
            let inner = Inner {
                status: Status::starting(plan),
                committed: None,
                lag: Lag::new(shard),
                pace: Pace::new(plan.options.interval),
                are_shards_drained: false,
                outbox_rows: 0,
                counts: BTreeMap::new(),
                held_until: None,
                log: LogThrottle::default(),
            };
            monitors.push(Arc::new(Self {
                metrics,
                backlog: backlog.of_shard(shard.index),
                activity: activity.clone(),
                taps: taps.clone(),
                shard,
                inner: Mutex::new(inner),
            }));
        }
        Ok(monitors)
    }

    pub fn status(&self) -> Status {
        self.inner.lock().status.clone()
    }

    /// The state for queries. `None` unless this daemon has recovered and still owns the shard.
    pub fn committed(&self) -> Option<Committed> {
        self.inner.lock().committed.clone()
    }

    /// Why [`Self::committed`] has nothing.
    pub fn not_ready(&self) -> Error {
        Error::unavailable(self.status().reason.unwrap_or_else(|| "Starting".to_owned()))
    }

    /// How many committed rows a target has yet to take.
    pub fn outbox_rows(&self) -> u64 {
        self.inner.lock().outbox_rows
    }

    /// The time up to which this shard's rows are counted, if this daemon runs it.
    pub fn counted_until(&self, now_ms: i64) -> Option<i64> {
        let inner = self.inner.lock();
        inner.status.phase.is_owning().then(|| inner.pace.counted_until(now_ms))
    }

    pub fn is_standing_by(&self) -> bool {
        self.inner.lock().status.phase == Phase::StandingBy
    }

    /// For one of several shards: whether all have caught up, and this one's output is with its targets.
    pub fn is_drained(&self) -> bool {
        let inner = self.inner.lock();
        inner.are_shards_drained && inner.committed.is_some() && inner.outbox_rows == 0
    }

    /// Has the spouts wait for so long from now on, so that the shards come to rest.
    pub fn hold(&self, length: Duration) {
        self.inner.lock().held_until = Some(Instant::now() + length);
    }

    pub fn is_held(&self) -> bool {
        self.inner.lock().held_until.is_some_and(|until| Instant::now() < until)
    }

    /// Moves the shard to a phase, or gives a new reason for the one that it is in.
    pub fn enter(&self, phase: Phase, reason: Option<String>) {
        let mut inner = self.inner.lock();
        if let Some(reason) = &reason {
            inner.log_reason(phase, reason);
        }
        if inner.status.phase != phase {
            self.backlog.clear();
        }
        self.metrics.is_owned.set(phase.is_owning().into());
        if !phase.is_owning() {
            if inner.status.phase.is_owning() {
                inner.status.owner = None;
            }
            inner.committed = None;
            inner.are_shards_drained = false;
        }
        if phase == Phase::StandingBy {
            self.forget_owners_values(&mut inner);
        }
        inner.status.phase = phase;
        inner.status.reason = reason;
    }

    /// Clears what only a shard's owner should report.
    fn forget_owners_values(&self, inner: &mut Inner) {
        inner.lag.committed.clear();
        inner.status.stuck_sinks.clear();
        inner.status.checks.clear();
        self.metrics.check_rows.reset();
        self.metrics.lag.reset();
        self.metrics.watermarks.reset();
        self.set_outbox_rows(inner, 0);
        self.set_failures(inner, 0, None);
        for spout in inner.status.spouts.values_mut() {
            *spout = SpoutStatus { records: spout.records, ..SpoutStatus::default() };
        }
    }

    /// Sets or clears a trouble that does not stop the job.
    pub fn note(&self, trouble: Option<String>) {
        let mut inner = self.inner.lock();
        if let Some(trouble) = &trouble
            && inner.log.lets_through(trouble)
        {
            tracing::warn!("{trouble}");
            self.activity.note_failure(trouble.clone());
        }
        inner.status.reason = trouble;
    }

    pub fn count_failure(&self, error: &Error) {
        let mut inner = self.inner.lock();
        let failures = inner.status.failures + 1;
        self.set_failures(&mut inner, failures, Some(error.to_string()));
        self.activity.note_failure(error.to_string());
    }

    /// Notes that an idle shard or a standby has caught up. No commit will show that all is well again.
    pub fn saw_caught_up(&self) {
        self.set_failures(&mut self.inner.lock(), 0, None);
    }

    fn set_failures(&self, inner: &mut Inner, failures: u64, last: Option<String>) {
        inner.status.failures = failures;
        inner.status.last_failure = last;
        self.metrics.failures.set(failures as i64);
    }

    /// Notes that this daemon, which others reach at `address`, has recovered the shard.
    pub fn became_owner(&self, address: Option<String>) {
        let mut inner = self.inner.lock();
        if let Some(former) = inner.status.owner.as_ref().filter(|&former| Some(former) != address.as_ref()) {
            let what =
                if self.shard.has_peers() { format!("Shard {}", self.shard.index) } else { "The job".to_owned() };
            let to = address.as_deref().unwrap_or("this daemon");
            self.activity.note_takeover(format!("{what} has moved from {former} to {to}"));
        }
        inner.status.owner = address;
        inner.status.standby_lag = None;
        self.metrics.standby_lag.set(0);
    }

    /// Moves queries to a batch that has committed.
    pub fn publish(&self, committed: Committed, state_bytes: u64) {
        let mut inner = self.inner.lock();
        self.set_committed_txid(&mut inner, committed.txid.0, state_bytes);
        inner.status.filling.clone_from(&committed.filling);
        // The batch in hand may commit after the shard was taken away, and queries must then go to the new owner.
        let is_disowned = inner.status.phase == Phase::Starting;
        inner.committed = if is_disowned { None } else { Some(committed) };
    }

    fn set_committed_txid(&self, inner: &mut Inner, txid: u64, state_bytes: u64) {
        inner.status.committed_txid = Some(txid);
        self.metrics.committed_txid.set(txid as i64);
        self.metrics.state_bytes.set(state_bytes as i64);
    }

    /// Takes the state away from queries, since the daemon has ended.
    pub fn withdraw(&self) {
        let mut inner = self.inner.lock();
        inner.committed = None;
        inner.status.reason = Some("The daemon has ended".to_owned());
    }

    /// Counts a batch that has committed, and logs its bad records and late rows.
    ///
    /// `took` is the time from the start of its cut.
    pub fn count_commit(&self, effects: &Effects, now_ms: i64, took: Duration) {
        self.taps.offer(&effects.samples);
        let mut inner = self.inner.lock();
        self.activity.count_commit(effects, &inner.pace.note_commit(now_ms, took));
        self.metrics.batches.inc();
        self.set_failures(&mut inner, 0, None);
        self.metrics.last_commit.set(now_ms as f64 / 1000.0);
        for (key, &count) in &effects.counts {
            let (counter, label) = key;
            *inner.counts.entry(key.clone()).or_default() += count;
            self.metrics.series(*counter, label).inc_by(count);
            if *counter == Counter::RecordsIn
                && let Some(spout) = inner.status.spouts.get_mut(&**label)
            {
                spout.records += count;
            }
        }
        for (key, complaints) in &effects.complaints {
            let text = &complaints.0[0].first.text;
            let (counter, step) = key;
            let what = match counter {
                Counter::LateRows => "has had late rows",
                Counter::MovedKeys => "has had keys that moved to another partition",
                _ => "has set aside bad records",
            };
            if inner.log.lets_through(&format!("{step} {what}")) {
                let so_far = inner.counts.get(key).copied().unwrap_or(0);
                tracing::warn!("{step} {what}, {so_far} so far. One is at {text}");
            }
        }
    }

    pub fn time_phases(&self, times: PhaseTimes) {
        self.metrics.time_phases(times);
        self.activity.time_phases(times);
    }

    /// Notes how many rows a check has, and logs when it begins or ceases to have any. `example` is one of them.
    pub fn saw_check(&self, check: &str, rows: u64, example: Option<&str>) {
        let mut inner = self.inner.lock();
        let had_rows = inner.status.checks.insert(check.to_owned(), rows).is_some_and(|before| before > 0);
        self.metrics.check_rows.with_label_values(&[check]).set(rows as i64);
        if rows > 0 && !had_rows && inner.log.lets_through(&format!("the check {check} fails")) {
            let example = example.map(|row| format!(", such as {row}")).unwrap_or_default();
            tracing::warn!("The check `{check}` fails. It has {}{example}", counted(rows, "row"));
        } else if rows == 0 && had_rows && inner.log.lets_through(&format!("the check {check} holds")) {
            tracing::info!("The check `{check}` holds again");
        }
    }

    /// Notes whether every shard has caught up.
    pub fn saw_drained(&self, is_drained: bool) {
        self.inner.lock().are_shards_drained = is_drained;
    }

    /// Notes the sinks that are away or slow, with how many rows wait for each.
    pub fn saw_stuck_sinks(&self, sinks: BTreeMap<String, u64>) {
        self.inner.lock().status.stuck_sinks = sinks;
    }

    pub fn saw_outbox_rows(&self, rows: u64) {
        self.set_outbox_rows(&mut self.inner.lock(), rows);
    }

    fn set_outbox_rows(&self, inner: &mut Inner, rows: u64) {
        inner.outbox_rows = rows;
        self.metrics.outbox_rows.set(rows as i64);
    }

    /// Notes a spout's watermark, and the quiet partition that holds it back, if one does.
    pub fn saw_watermark(&self, spout: &str, watermark: i64, holder: Option<String>) {
        let mut inner = self.inner.lock();
        let mut shown = None;
        if watermark != NO_WATERMARK {
            self.metrics.watermarks.with_label_values(&[spout]).set(watermark as f64 / 1e6);
            shown = Some(show_time(watermark));
        }
        if let Some(holder) = &holder
            && inner.log.lets_through(&format!("the watermark of {spout}"))
        {
            tracing::warn!("The watermark of spout {spout} is held back: {holder}");
        }
        if let Some(status) = inner.status.spouts.get_mut(spout) {
            status.watermark = shown;
            status.watermark_held_by = holder;
        }
    }

    /// Notes the ends of a spout's partitions, or with `None` that Kafka does not say.
    pub fn saw_ends(&self, spout: &str, ends: Option<&Offsets>) {
        let mut inner = self.inner.lock();
        if let Some(ends) = ends {
            inner.lag.ends.insert(spout.to_owned(), ends.clone());
        } else {
            inner.lag.ends.remove(spout);
        }
        self.show_lag(&mut inner);
    }

    /// Notes that every record before these positions has committed.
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
            if let Some(lag) = status.lag {
                self.metrics.lag.with_label_values(&[spout]).set(lag as i64);
                total += lag;
            } else {
                // This fails only if there is no such series.
                self.metrics.lag.remove_label_values(&[spout]).ok();
            }
        }
        let is_catching_up = total >= BACKLOG && inner.status.phase == Phase::Running;
        self.backlog.set(Work::CatchingUp, if is_catching_up { total } else { 0 });
    }

    /// Notes which daemon the ledger names as the shard's owner.
    pub fn saw_owner(&self, address: Option<String>) {
        self.inner.lock().status.owner = address;
    }

    /// Notes that a standby's store has reached a checkpoint.
    pub fn saw_followed(&self, checkpoint: &Checkpoint, state_bytes: u64) {
        self.set_committed_txid(&mut self.inner.lock(), checkpoint.txid.0, state_bytes);
    }

    pub fn saw_standby_lag(&self, lag: u64) {
        self.inner.lock().status.standby_lag = Some(lag);
        self.metrics.standby_lag.set(lag as i64);
    }

    /// Notes that a standby can't follow the ledger.
    pub fn saw_standby_trouble(&self, error: &Error) {
        self.count_failure(error);
        let news = format!("This standby can't follow the ledger: {error}");
        if self.inner.lock().log.lets_through(&news) {
            tracing::warn!("{news}");
        }
    }
}

impl Inner {
    /// Logs why the shard enters a phase, unless that would repeat a line.
    fn log_reason(&mut self, phase: Phase, reason: &str) {
        if phase == Phase::Waiting {
            if self.log.lets_through(reason) {
                tracing::warn!("{reason}");
            }
        } else if self.status.reason.as_deref() != Some(reason) {
            tracing::info!("{reason}");
        }
    }
}

#[async_trait]
impl Published for Monitor {
    async fn committed(&self) -> Result<Committed> {
        Monitor::committed(self).ok_or_else(|| self.not_ready())
    }
}
