//! A partition of Kafka as the ledger sees it: a compacted log with transactions, epochs, and markers that take time.

use super::exchange::{Outcome, PendingOutcome};
use crate::{
    base::{Error, Result, planted},
    ledger::{End, Transaction},
    state::{Checkpoint, Key, WriteBatch, journal},
};
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::Instant;

/// For how long a log keeps a delete, unless it is given another time.
pub const KEEPS_DELETES: Duration = Duration::from_secs(60);

static NEXT_COMMIT: AtomicU64 = AtomicU64::new(0);

struct Record {
    key: Key,
    /// `None` for a delete. A checkpoint's is empty, since [`Log::history`] has its content.
    value: Option<Vec<u8>>,
    /// When compaction first met the record.
    cleaned_at: Option<Instant>,
}

/// A transaction that has begun and not ended.
struct OpenTransaction {
    content: Arc<Transaction>,
    first_offset: i64,
    /// The checkpoint is there once the commit has been asked for.
    checkpoint: Option<Checkpoint>,
    pending: PendingOutcome,
}

/// A record for a Kafka sink.
#[derive(Clone)]
pub struct SinkRecord {
    pub topic: Arc<str>,
    pub key: Option<Vec<u8>>,
    /// It is empty for a tombstone.
    pub payload: String,
}

/// A transaction that has committed.
pub struct Commit {
    pub checkpoint: Checkpoint,
    pub records: Vec<SinkRecord>,
    /// The offset after the checkpoint.
    pub offset: i64,
    /// When the transaction's marker lands, and lets `read_committed` readers past it.
    pub marked_at: Instant,
    /// Orders the commits of all logs, as a sink's topic has their records.
    pub sequence: u64,
}

impl Commit {
    /// A commit of the local ledger, which has only a checkpoint.
    pub fn new(checkpoint: Checkpoint) -> Self {
        let sequence = NEXT_COMMIT.fetch_add(1, Relaxed);
        Self { checkpoint, records: Vec::new(), offset: 0, marked_at: Instant::now(), sequence }
    }

    /// The payloads of the records for one topic.
    pub fn payloads<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a str> {
        self.records.iter().filter(move |record| *record.topic == *topic).map(|record| record.payload.as_str())
    }
}

pub struct Log {
    /// The committed records by offset. Aborted records and markers leave gaps.
    records: BTreeMap<i64, Record>,
    /// The offset after the last record, committed or not.
    end: i64,
    /// Only a producer that fenced with this epoch may write.
    pub epoch: u64,
    /// By epoch. Only a log that does not fence has more than one.
    open: BTreeMap<u64, OpenTransaction>,
    /// Everything that was committed, which compaction leaves alone.
    pub history: Vec<Commit>,
    pub keeps_deletes: Duration,
    /// Little of this makes small blocks, and frequent copies of the store.
    pub min_stale_bytes: usize,
    pub marker_delay: Duration,
    /// How many records a page of a replay has.
    pub page_len: usize,
}

impl Log {
    pub fn new(keeps_deletes: Duration, page_len: usize, min_stale_bytes: usize) -> Self {
        Self {
            records: BTreeMap::new(),
            end: 0,
            epoch: 0,
            open: BTreeMap::new(),
            history: Vec::new(),
            keeps_deletes,
            min_stale_bytes,
            marker_delay: Duration::ZERO,
            page_len,
        }
    }

    /// The last commit that a reader finds who reads to `end`.
    pub fn last_commit(&self, end: End) -> Option<&Commit> {
        self.history.iter().rfind(|commit| end == End::True || commit.marked_at <= Instant::now())
    }

    /// Whether no committed record lies at or after an offset.
    pub fn ends_before(&self, offset: i64) -> bool {
        self.records.range(offset..).next().is_none()
    }

    /// The next few records in a range, and the offset that they reach.
    pub fn page(&self, offsets: &Range<i64>) -> Option<(WriteBatch, i64)> {
        // Only a standby, whose range has no end, needs the checkpoints in a page. Encoding them is slow.
        let needs_checkpoints = offsets.end == i64::MAX;
        let mut page = WriteBatch::default();
        let mut reached = None;
        let records = self.records.range(offsets.start..).take_while(|(offset, _)| offsets.contains(offset));
        for (offset, record) in records.take(self.page_len) {
            if needs_checkpoints
                && let Ok(index) = self.history.binary_search_by_key(&(offset + 1), |commit| commit.offset)
            {
                page.put(&record.key, |out| self.history[index].checkpoint.encode(out));
            } else if let Some(value) = &record.value {
                page.put(&record.key, |out| out.extend(value));
            } else {
                page.delete(&record.key);
            }
            reached = Some(offset + 1);
        }
        Some((page, reached?))
    }

    /// The keys of the records that have a value.
    pub fn live_keys(&self) -> Vec<Key> {
        self.records.values().filter(|record| record.value.is_some()).map(|record| record.key.clone()).collect()
    }

    /// Loses the first record that has a value, as no compaction would.
    pub fn lose_first_record(&mut self) {
        self.records.extract_if(.., |_, record| record.value.is_some()).next();
    }

    /// Keeps only each key's last record. A delete goes once compaction has known of it for `keeps_deletes`.
    pub fn compact(&mut self, keeps_deletes: Duration) {
        let last: HashMap<Key, i64> =
            self.records.iter().map(|(offset, record)| (record.key.clone(), *offset)).collect();
        self.records.retain(|offset, record| {
            let age = record.cleaned_at.get_or_insert_with(Instant::now).elapsed();
            last[&record.key] == *offset && (record.value.is_some() || age < keeps_deletes)
        });
    }

    /// Begins a new epoch and aborts the open transaction, as a new producer does, and the broker after a timeout.
    pub fn abort(&mut self) {
        self.epoch += 1;
        if !planted!(NoFencing) {
            self.open.clear();
        }
    }

    pub fn has_open_transaction(&self) -> bool {
        !self.open.is_empty()
    }

    /// Lets a commit that is on its way arrive, whatever its sender has heard or suffered since.
    pub fn deliver(&mut self) {
        self.end_transaction(self.epoch);
    }

    /// Refuses a producer that has been fenced.
    pub fn admit(&self, epoch: u64) -> Result<()> {
        if epoch == self.epoch || planted!(NoFencing) { Ok(()) } else { Err(Error::unavailable("fenced")) }
    }

    /// Opens a transaction. Gives its outcome, for the records that it sends to the exchange.
    pub fn begin(&mut self, epoch: u64, content: Arc<Transaction>) -> Result<Outcome> {
        self.admit(epoch)?;
        let first_offset = self.reserve(&content);
        let pending = PendingOutcome::default();
        let outcome = pending.outcome.clone();
        self.open.insert(epoch, OpenTransaction { content, first_offset, checkpoint: None, pending });
        Ok(outcome)
    }

    /// Sends the open transaction's commit on its way. Gives the offset after its checkpoint.
    pub fn ask_to_commit(&mut self, epoch: u64, checkpoint: Checkpoint) -> Result<i64> {
        let open = self.open.get_mut(&epoch).ok_or_else(|| Error::unavailable("fenced"))?;
        open.checkpoint = Some(checkpoint);
        Ok(open.first_offset + open.content.changelog.len() as i64 + 1)
    }

    /// Commits an epoch's open transaction, if its commit has been asked for.
    pub fn end_transaction(&mut self, epoch: u64) {
        let Some(checkpoint) = self.open.get_mut(&epoch).and_then(|open| open.checkpoint.take()) else { return };
        let open = self.open.remove(&epoch).unwrap();
        open.pending.commit();
        self.append(open.first_offset, &open.content, checkpoint);
    }

    /// Commits this partition's part of a transaction that the producer of another partition has written.
    pub fn commit_for_peer(&mut self, content: &Transaction, checkpoint: Checkpoint) {
        assert!(!self.has_open_transaction(), "two producers write to one partition of the ledger");
        let first_offset = self.reserve(content);
        self.append(first_offset, content, checkpoint);
    }

    /// Sets a transaction's offsets aside, and gives the first. Its checkpoint and its marker take one each.
    fn reserve(&mut self, content: &Transaction) -> i64 {
        let first_offset = self.end;
        self.end += content.changelog.len() as i64 + 2;
        first_offset
    }

    fn append(&mut self, first_offset: i64, content: &Transaction, checkpoint: Checkpoint) {
        let mut offset = first_offset;
        for (key, value) in content.changelog.iter() {
            self.records.insert(offset, Record { key: key.into(), value: value.map(Vec::from), cleaned_at: None });
            offset += 1;
        }
        let key = journal::LEDGER_KEY.into();
        self.records.insert(offset, Record { key, value: Some(Vec::new()), cleaned_at: None });

        let mut records = Vec::new();
        for outgoing in &content.records {
            for record in outgoing.records() {
                let payload = String::from_utf8_lossy(record.payload.unwrap_or_default()).into_owned();
                records.push(SinkRecord {
                    topic: outgoing.topic.clone(),
                    key: record.key.map(<[u8]>::to_vec),
                    payload,
                });
            }
        }
        let marked_at = Instant::now() + self.marker_delay;
        self.history.push(Commit { records, offset: offset + 1, marked_at, ..Commit::new(checkpoint) });
    }
}
