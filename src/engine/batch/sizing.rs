//! How large batches may be, and how many may be pending.
//!
//! Each touched key costs a batch the same whatever its size, and so does a commit. So full batches grow
//! while those costs matter, and memory and the transaction timeout leave room.

use crate::{
    base::{Error, ErrorKind, Txid},
    kafka::Cluster,
    plan::Plan,
    spout::{CutRequest, SpoutKind},
};
use parking_lot::Mutex;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// The size from which batches grow, if there is memory for it.
const FIRST_RECORDS: usize = 100_000;
/// The size to which they grow at most.
const MOST_RECORDS: usize = 1_600_000;
/// The size of a batch of files, if each record can have `BYTES_A_RECORD` of memory. Such batches don't grow, so that
/// they are the same in every run.
const FILE_RECORDS: usize = 250_000;
/// Few steps take more memory than this for a record or a row.
pub(super) const BYTES_A_RECORD: usize = 1024;
/// A batch no larger than this did not miss the transaction timeout because of its size.
const SMALL_RECORDS: usize = FIRST_RECORDS / 100;
/// Batches are sized to leave this much of their share free, or three quarters of a small one. With little memory, the
/// allocator's waste and a burst of timers each take as much as the batches themselves.
const HEADROOM_BYTES: usize = 24 << 20;
/// The most timers that a batch with no input grows to fire.
const MOST_EXPIRIES: usize = 160_000;
/// A heavy batch keeps others from growing for about so many batches.
const REMEMBERED_BATCHES: usize = 16;
/// A changed cell and its record of output cost about as much as seven records of input. At this many records a cell,
/// cells are a twentieth of a batch's cost.
const RECORDS_A_CELL: usize = 128;
/// How long past its interval a batch may take to fill, under a backlog.
const OVERTIME: Duration = Duration::from_secs(1);

/// What a batch took.
pub(crate) struct Usage {
    /// The most records that the batch took from one spout, or from the exchange.
    pub records: usize,
    pub peak_memory: usize,
    pub cut_time: Duration,
    pub commit_time: Duration,
    /// How many cells the batch changed.
    pub cells: usize,
    /// How many timers the batch could fire for one state, if it had no input.
    pub expiries: Option<usize>,
    /// The batch had no input, and was cut with an allowance from [`Sizer::expiries`].
    pub had_allowance: bool,
    /// The batch's input is in the ledger, so it can't be cut again.
    pub is_recorded: bool,
}

/// Sizes batches by what earlier ones took. It outlasts recoveries, so that a failed batch is tried again smaller.
pub(crate) struct Sizer {
    /// The topology's limit on a batch's records, if it sets one.
    max_records: Option<usize>,
    /// The size of a batch of files, unless one has failed.
    file_records: usize,
    /// The most bytes of one spout's part of a batch, as its records are read.
    max_bytes: usize,
    /// The most bytes of one spout's part of a batch, as its records are held.
    max_memory: usize,
    max_pending: usize,
    /// What all pending batches may hold together.
    memory: usize,
    /// What they are sized to hold, which leaves some of that free.
    memory_aim: usize,
    transaction_timeout: Duration,
    current: Mutex<Sizes>,
}

/// The limits that move.
struct Sizes {
    /// The most records from an unbounded spout, or from the exchange.
    records: usize,
    /// The most records from a finite spout.
    file_records: usize,
    /// The most batches that may be pending.
    pending: usize,
    /// The most records of a batch that committed with memory and time to spare, since the last failure.
    proven: usize,
    /// About what the heaviest of the last batches took. Timers make batches light and heavy by
    /// turns, and growing after each light one would have the next heavy one fail.
    recent_peak: usize,
    /// See [`Sizer::expiries`]. It is `None` if batches that only fire timers must not grow.
    expiries: Option<usize>,
}

impl Sizes {
    fn new(records: usize, file_records: usize, pending: usize) -> Self {
        Self { records, file_records, pending, proven: 0, recent_peak: 0, expiries: Some(0) }
    }

    fn note_peak(&mut self, batch: &Usage) {
        self.recent_peak = batch.peak_memory.max(self.recent_peak - self.recent_peak / REMEMBERED_BATCHES);
    }

    /// An exchange message comes whole, so a batch may have had more records than it asked for.
    fn asked_for(&self, batch: &Usage) -> usize {
        batch.records.min(self.records.max(self.file_records))
    }

    fn can_halve(&self, batch: &Usage) -> bool {
        !batch.is_recorded && self.asked_for(batch) > 1
    }

    fn halve(&mut self, batch: &Usage) {
        let half = self.asked_for(batch) / 2;
        self.records = self.records.min(half);
        self.file_records = self.file_records.min(half);
    }
}

impl Sizer {
    pub fn new(plan: &Plan, cluster: &Cluster) -> Self {
        let options = &plan.options;
        let memory = cluster.memory.batches;
        let aim = memory - HEADROOM_BYTES.min(memory / 4 * 3);
        let spouts = plan.spouts.len().max(1);
        let spouts_share = memory / spouts;
        let file_records =
            options.max_records.unwrap_or((spouts_share / BYTES_A_RECORD).clamp(FIRST_RECORDS, FILE_RECORDS));
        let max_memory = match options.max_bytes {
            Some(_) => spouts_share / 2,
            None => spouts_share / 3 / options.max_pending.max(2),
        };
        // The first batch should fit: one that fails has gone past `--memory` by then, and an exchange message can't be
        // made smaller. A job on files keeps the usual size, so that its pages of timers are the same in every run.
        let reads_only_files = options.shards == 1 && plan.spouts.iter().all(|spout| spout.factory.kind().is_finite);
        let first_records = if reads_only_files {
            FIRST_RECORDS
        } else {
            (aim / spouts / BYTES_A_RECORD / 2).clamp(SMALL_RECORDS, FIRST_RECORDS)
        };
        let records = options.max_records.unwrap_or(first_records);
        let mut sizes = Sizes::new(records, file_records, options.max_pending);
        // What timers give for another shard is one message, and their own batch does not show whether that fits there.
        if options.shards > 1 || reads_only_files || options.max_records.is_some() {
            sizes.expiries = None;
        }
        Self {
            max_records: options.max_records,
            file_records,
            max_bytes: options.max_bytes.unwrap_or(usize::MAX),
            max_memory,
            max_pending: options.max_pending,
            memory,
            memory_aim: aim,
            transaction_timeout: cluster.transaction_timeout,
            current: Mutex::new(sizes),
        }
    }

    /// How many batches may be pending now.
    pub fn pending_limit(&self) -> usize {
        self.current.lock().pending
    }

    /// Whether a batch of so many records has committed with memory and time to spare.
    pub fn is_proven(&self, records: usize) -> bool {
        records <= self.current.lock().proven
    }

    /// The most keys that a batch takes up by itself, for timers, final rows or sweeping.
    pub fn page_len(&self) -> usize {
        self.current.lock().records.min(self.max_records.unwrap_or(FIRST_RECORDS))
    }

    /// How many timers the next batch with no input can afford to fire. It is 0 unless the last batch was a busy one of that kind.
    ///
    /// A batch reads its keys in order, so the more it has, the more of them share each block of the store.
    pub fn expiries(&self) -> usize {
        self.current.lock().expiries.unwrap_or(0)
    }

    fn expiries_after(&self, batch: &Usage) -> usize {
        let Some(expiries) = batch.expiries else { return 0 };
        let was_busy = 2 * batch.cells >= expiries;
        if !was_busy || !self.has_time_to_spare(batch) {
            return 0;
        }
        let half_share = self.memory_aim / self.max_pending / 2;
        let affordable = expiries * half_share / batch.peak_memory.max(1);
        affordable.min(2 * expiries).min(MOST_EXPIRIES)
    }

    fn has_time_to_spare(&self, batch: &Usage) -> bool {
        batch.commit_time <= self.transaction_timeout / 8
    }

    /// A request for one spout's part of a batch. The caller fills in its time and its paused partitions.
    pub fn request(&self, txid: Txid, kind: SpoutKind, wait: Duration, hurry: &CancellationToken) -> CutRequest {
        let sizes = self.current.lock();
        CutRequest {
            txid,
            time_ms: 0,
            paused: Vec::new(),
            max_records: if kind.is_finite { sizes.file_records } else { sizes.records },
            max_bytes: self.max_bytes,
            max_memory: self.max_memory,
            wait,
            overtime: OVERTIME,
            hurry: hurry.clone(),
        }
    }

    /// Doubles the limit that a batch has reached, if a batch twice as large would fit too. Halves it if the batch has
    /// taken most of what batches are sized for.
    pub fn after_commit(&self, batch: &Usage) {
        let mut sizes = self.current.lock();
        sizes.note_peak(batch);
        sizes.expiries = sizes.expiries.and(Some(self.expiries_after(batch)));
        // As a job's state fills up, its batches take more. One that fails costs a recovery, and the cell cache.
        if batch.peak_memory > self.memory_aim / 4 * 3 && self.max_records.is_none() {
            sizes.records = sizes.records.min((batch.records / 2).max(SMALL_RECORDS));
            return;
        }
        let memory_if_doubled = 2 * sizes.recent_peak * self.max_pending;
        if memory_if_doubled > self.memory || !self.has_time_to_spare(batch) {
            return;
        }
        sizes.pending = self.max_pending;
        sizes.proven = sizes.proven.max(batch.records);
        if memory_if_doubled > self.memory_aim {
            return;
        }
        if batch.records >= sizes.file_records {
            sizes.file_records = (2 * sizes.file_records).min(self.file_records);
        }
        let would_gain = batch.records < RECORDS_A_CELL * batch.cells || batch.commit_time > batch.cut_time;
        if batch.records >= sizes.records && (would_gain || self.max_records.is_some()) {
            sizes.records = (2 * sizes.records).min(self.max_records.unwrap_or(MOST_RECORDS));
        }
    }

    /// Shrinks later batches, if this one failed because of its size. Gives the error back, as a final one if the batch
    /// is too large for memory and can't shrink.
    pub fn after_failure(&self, error: Error, batch: &Usage) -> Error {
        let mut sizes = self.current.lock();
        sizes.proven = 0;
        let is_too_large = error.kind() == ErrorKind::OutOfMemory || batch.commit_time > self.transaction_timeout;
        // Timers differ too much to go by the last ones. The usual number may well fit, even if the batch is recorded.
        if is_too_large && batch.had_allowance {
            sizes.expiries = None;
            return error;
        }
        if error.kind() == ErrorKind::OutOfMemory {
            sizes.note_peak(batch);
            if sizes.pending > 1 {
                sizes.pending = 1;
            } else if sizes.can_halve(batch) {
                sizes.halve(batch);
            } else {
                let advice = format!("{}, so it can't be made smaller. Raise --memory", why_it_cant_shrink(batch));
                return error.with_kind(ErrorKind::Failed).advise(&advice);
            }
        } else if batch.commit_time > self.transaction_timeout {
            // The batch may be too large to commit within the timeout.
            if batch.is_recorded {
                return error.advise(
                    "The batch is recorded, so it can't be made smaller. If this repeats, raise --transaction-timeout",
                );
            }
            if sizes.can_halve(batch) && batch.records > SMALL_RECORDS {
                sizes.halve(batch);
            }
        }
        error
    }
}

fn why_it_cant_shrink(batch: &Usage) -> &'static str {
    if batch.is_recorded {
        "Its input is recorded in the ledger"
    } else if batch.records <= 1 {
        "It has one record"
    } else {
        "Its rows came from a shard as one message"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizer() -> Sizer {
        Sizer {
            max_records: None,
            file_records: FILE_RECORDS,
            max_bytes: usize::MAX,
            max_memory: 1 << 20,
            max_pending: 1,
            memory: 1 << 20,
            memory_aim: 1 << 20,
            transaction_timeout: Duration::from_secs(10),
            current: Mutex::new(Sizes::new(FIRST_RECORDS, FILE_RECORDS, 1)),
        }
    }

    fn usage(records: usize, peak_memory: usize) -> Usage {
        let none = Duration::ZERO;
        Usage {
            records,
            peak_memory,
            cut_time: none,
            commit_time: none,
            cells: records,
            expiries: None,
            had_allowance: false,
            is_recorded: false,
        }
    }

    #[test]
    fn batches_shrink_before_they_fail_and_grow_again() {
        let sizer = sizer();
        sizer.after_commit(&usage(100_000, 800 << 10));
        assert_eq!(sizer.page_len(), 50_000);
        sizer.after_commit(&usage(50_000, 300 << 10));
        assert_eq!(sizer.page_len(), 50_000);
        for _ in 0..REMEMBERED_BATCHES {
            sizer.after_commit(&usage(50_000, 300 << 10));
        }
        assert_eq!(sizer.page_len(), 100_000);
    }

    #[test]
    fn batches_of_timers_grow_while_they_are_busy_and_until_one_fails() {
        let sizer = sizer();
        let after = |cells, peak_memory| {
            sizer.after_commit(&Usage { expiries: Some(20_000), ..usage(cells, peak_memory) });
            sizer.expiries()
        };
        assert_eq!(after(50, 1 << 10), 0);
        assert_eq!(after(18_000, 100 << 10), 40_000);
        assert_eq!(after(18_000, 400 << 10), 25_600);

        let grown = Usage { had_allowance: true, is_recorded: true, ..usage(100_000, 2 << 20) };
        let error = sizer.after_failure(Error::new(ErrorKind::OutOfMemory, "too large"), &grown);
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "it is tried again");
        assert_eq!(sizer.page_len(), FIRST_RECORDS);
        assert_eq!(after(18_000, 100 << 10), 0);
    }

    #[test]
    fn batches_that_are_too_heavy_to_grow_are_pipelined_again_after_a_failure() {
        let sizer = Sizer { max_pending: 2, memory: 4 << 20, ..sizer() };
        sizer.after_commit(&usage(100_000, 400 << 10));
        assert_eq!(sizer.pending_limit(), 2);
        assert_eq!(sizer.current.lock().records, FIRST_RECORDS);
    }

    #[test]
    fn batches_that_are_light_and_heavy_by_turns_stop_failing() {
        let sizer = sizer();
        let mut failures = 0;
        for number in 0..300 {
            let records = sizer.current.lock().records;
            let bytes_a_record = if number % 3 == 2 { 6 } else { 1 };
            let batch = usage(records, records * bytes_a_record);
            if batch.peak_memory > sizer.memory_aim {
                sizer.after_failure(Error::new(ErrorKind::OutOfMemory, "too large"), &batch);
                failures += 1;
            } else {
                sizer.after_commit(&batch);
            }
        }
        assert_eq!(failures, 2, "they undo the two doublings before the first heavy batch");
    }

    #[test]
    fn shrinking_ends_though_an_exchange_message_stays_as_large() {
        let sizer = sizer();
        let batch = usage(120_000, 0);
        let mut errors = (0..20).map(|_| sizer.after_failure(Error::new(ErrorKind::OutOfMemory, "too large"), &batch));
        let last = errors.find(|error| error.kind() == ErrorKind::Failed).expect("it is tried for ever");
        assert!(last.to_string().contains("one message"), "{last}");
    }
}
