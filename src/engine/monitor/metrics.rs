//! The Prometheus metrics. Counts move only when a batch commits, so a replay counts nothing twice.
//!
//! The engine only writes them. A value that it needs again lives in the monitor.

use crate::{base::Shard, plan::Plan, runtime::Counter};
use prometheus::{
    Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder, core::Collector, exponential_buckets,
};
use std::{collections::HashMap, time::Duration};

/// The names of a batch's five steps, in order.
pub(super) const PHASES: [&str; 5] = ["cut", "process", "write", "commit", "publish"];

/// How long each step of one batch took.
#[derive(Clone, Copy, Default)]
pub(crate) struct PhaseTimes {
    pub cut: Duration,
    pub process: Duration,
    pub write: Duration,
    /// The whole transaction, which overlaps the write.
    pub commit: Duration,
    pub publish: Duration,
}

impl PhaseTimes {
    /// In the order of [`PHASES`].
    pub(super) fn in_order(self) -> [Duration; PHASES.len()] {
        [self.cut, self.process, self.write, self.commit, self.publish]
    }
}

/// One shard's metrics. The help text of each says what it is.
pub(crate) struct Metrics {
    registry: Registry,
    records_in: IntCounterVec,
    records_out: IntCounterVec,
    bad_records: IntCounterVec,
    late_rows: IntCounterVec,
    idle_lookups: IntCounterVec,
    tombstones: IntCounterVec,
    kept_tombstones: IntCounterVec,
    moved_keys: IntCounterVec,
    stream_rows: IntCounterVec,
    durations: HistogramVec,
    queries: HistogramVec,
    pub failures: IntGauge,
    pub batches: IntCounter,
    pub replays: IntCounter,
    pub committed_txid: IntGauge,
    pub last_commit: Gauge,
    pub lag: IntGaugeVec,
    pub watermarks: GaugeVec,
    pub check_rows: IntGaugeVec,
    pub is_owned: IntGauge,
    pub standby_lag: IntGauge,
    pub outbox_rows: IntGauge,
    pub state_bytes: IntGauge,
}

/// Registers a metric that was just made, and gives it back.
fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    /// One for each shard, in one registry. Where there are several, each series has the label `shard`.
    pub fn all(plan: &Plan) -> prometheus::Result<Vec<Self>> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let queries = HistogramOpts::new(
            "tine_query_duration_seconds",
            "Time that queries took. Those of /v1/sql have the name (sql).",
        );
        let queries = add(
            &registry,
            HistogramVec::new(queries.buckets(exponential_buckets(0.000_125, 2.0, 16)?), &["query", "outcome"]),
        )?;
        Shard::all(plan.shards()).map(|shard| Self::new(plan, shard, registry.clone(), queries.clone())).collect()
    }

    fn new(plan: &Plan, shard: Shard, registry: Registry, queries: HistogramVec) -> prometheus::Result<Self> {
        let mut labels = HashMap::new();
        if shard.has_peers() {
            labels.insert("shard".to_owned(), shard.index.to_string());
        }
        let named = |name: &str, help: &str| Opts::new(name, help).const_labels(labels.clone());
        let counters = |name, help, label| add(&registry, IntCounterVec::new(named(name, help), &[label]));
        let counter = |name, help| add(&registry, IntCounter::with_opts(named(name, help)));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(named(name, help)));
        let durations = HistogramOpts::from(named(
            "tine_batch_duration_seconds",
            "Time that batches spent in cut, process, write, commit (which overlaps write) and publish.",
        ));
        let lag = named(
            "tine_spout_lag_records",
            "Offsets from the committed position to the ends of a Kafka spout's partitions. Absent while unknown.",
        );
        let watermarks = named("tine_watermark_timestamp_seconds", "How far a spout has come in event time.");
        let check_rows = named("tine_check_rows", "Rows of a check, which should have none.");
        let metrics = Self {
            queries,
            is_owned: gauge("tine_shard_owned", "1 while this daemon runs the shard.")?,
            standby_lag: gauge("tine_standby_lag_records", "Offsets of the ledger that a standby has yet to read.")?,
            failures: gauge("tine_consecutive_failures", "Failed attempts since the job last committed or caught up.")?,
            records_in: counters("tine_records_in_total", "Records of committed batches, bad ones included.", "spout")?,
            records_out: counters("tine_records_out_total", "Records that committed batches wrote.", "sink")?,
            bad_records: counters("tine_bad_records_total", "Records and rows skipped or dead-lettered.", "step")?,
            late_rows: counters("tine_late_rows_total", "Rows that came after their window had ended.", "step")?,
            idle_lookups: counters(
                "tine_idle_lookups_total",
                "Lookups `as_of` a time that their table had not reached, which went on because it was idle.",
                "step",
            )?,
            watermarks: add(&registry, GaugeVec::new(watermarks, &["spout"]))?,
            tombstones: counters("tine_tombstones_total", "Kafka tombstones that were skipped.", "spout")?,
            kept_tombstones: counters(
                "tine_kept_tombstones_total",
                "Kafka tombstones that were read, as a table's are.",
                "spout",
            )?,
            moved_keys: counters(
                "tine_moved_keys_total",
                "Records of a table with no `version` whose key was last seen in another partition.",
                "step",
            )?,
            stream_rows: counters("tine_stream_rows_total", "Rows that came out of a spout or a stream.", "stream")?,
            durations: add(
                &registry,
                HistogramVec::new(durations.buckets(exponential_buckets(0.001, 2.0, 16)?), &["phase"]),
            )?,
            batches: counter("tine_batches_committed_total", "Batches that this process has committed.")?,
            replays: counter("tine_batch_replays_total", "Times that a batch was started again.")?,
            committed_txid: gauge("tine_committed_txid", "The last committed batch.")?,
            last_commit: add(
                &registry,
                Gauge::with_opts(named(
                    "tine_last_commit_timestamp_seconds",
                    "When this process last committed. An idle job commits nothing.",
                )),
            )?,
            lag: add(&registry, IntGaugeVec::new(lag, &["spout"]))?,
            check_rows: add(&registry, IntGaugeVec::new(check_rows, &["check"]))?,
            outbox_rows: gauge("tine_outbox_rows", "Committed rows that a file, stdout or Postgres has yet to take.")?,
            state_bytes: gauge("tine_state_bytes", "The size of the store.")?,
            registry: registry.clone(),
        };
        // A series that starts at 0 lets `increase` see its first step.
        for (counter, label) in &plan.counters {
            metrics.series(*counter, label);
        }
        Ok(metrics)
    }

    /// The series of one spout, stream, step or sink. It is made if it is not there yet.
    pub fn series(&self, counter: Counter, label: &str) -> IntCounter {
        let counters = match counter {
            Counter::RecordsIn => &self.records_in,
            Counter::RecordsOut => &self.records_out,
            Counter::BadRecords => &self.bad_records,
            Counter::LateRows => &self.late_rows,
            Counter::IdleLookups => &self.idle_lookups,
            Counter::Tombstones => &self.tombstones,
            Counter::KeptTombstones => &self.kept_tombstones,
            Counter::MovedKeys => &self.moved_keys,
            Counter::StreamRows => &self.stream_rows,
        };
        counters.with_label_values(&[label])
    }

    pub fn time_phases(&self, times: PhaseTimes) {
        for (phase, time) in PHASES.into_iter().zip(times.in_order()) {
            self.durations.with_label_values(&[phase]).observe(time.as_secs_f64());
        }
    }

    pub fn time_query(&self, query: &str, is_answered: bool, time: Duration) {
        let outcome = if is_answered { "ok" } else { "error" };
        self.queries.with_label_values(&[query, outcome]).observe(time.as_secs_f64());
    }

    /// The metrics of all shards, in Prometheus's text format.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// Each metric's name with its labels, and its help.
#[cfg(test)]
pub(crate) fn catalogue() -> Vec<(String, String)> {
    let topology = crate::topology::Topology::new("t");
    topology.new_drpc_stream("q");
    let metrics = Metrics::all(&Plan::new(&topology).unwrap()).unwrap().remove(0);
    // A registry lists only those that have a series.
    for counter in [
        Counter::RecordsIn,
        Counter::RecordsOut,
        Counter::BadRecords,
        Counter::LateRows,
        Counter::IdleLookups,
        Counter::Tombstones,
        Counter::KeptTombstones,
        Counter::MovedKeys,
        Counter::StreamRows,
    ] {
        metrics.series(counter, "");
    }
    metrics.lag.with_label_values(&[""]);
    metrics.watermarks.with_label_values(&[""]);
    metrics.check_rows.with_label_values(&[""]);
    metrics.time_phases(PhaseTimes::default());
    metrics.time_query("", true, Duration::ZERO);
    let mut catalogue = Vec::new();
    for family in metrics.registry.gather() {
        if !family.name().starts_with("tine_") {
            continue;
        }
        let labels: Vec<&str> = family.get_metric()[0].get_label().iter().map(|label| label.name()).collect();
        let mut name = family.name().to_owned();
        if !labels.is_empty() {
            name += &format!("{{{}}}", labels.join(","));
        }
        catalogue.push((name, family.help().trim_end_matches('.').to_owned()));
    }
    catalogue
}
