//! Reads a partition of the ledger: a range of it, or on and on.

use super::{head::Checkpoints, patch::PATCH_KEY};
use crate::{
    base::{Error, Result},
    kafka::{Event, Message, Reader},
    ledger::Tail,
    state::{WriteBatch, journal::LEDGER_KEY},
};
use std::{
    ffi::CString,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

/// A page ends with the read that takes it past this size.
const PAGE_BYTES: usize = 2 << 20;
/// For how long a follower waits for records before it gives an empty page.
pub(super) const TAIL_WAIT: Duration = Duration::from_millis(200);

/// The committed records in a range of offsets.
pub(super) struct Scan {
    pub reader: Reader,
    pub topic: Arc<str>,
    pub partition: i32,
    /// The offsets that are left to read.
    pub offsets: Range<i64>,
    /// For how long a read may make no progress before it fails.
    pub patience: Duration,
}

impl Scan {
    /// Hands over the next few records. Gives whether any offsets are left.
    fn read(&mut self, mut each: impl FnMut(&Message<'_>)) -> Result<bool> {
        let began = Instant::now();
        let start = self.offsets.start;
        let offsets = &mut self.offsets;
        while offsets.start == start && !offsets.is_empty() {
            if began.elapsed() > self.patience {
                return Err(Error::unavailable(format!(
                    "can't read the ledger to its end: Kafka does not answer, or has left a transaction hanging on it. \
                     If this lasts, look for one with `kafka-transactions.sh find-hanging --topic {} --partition {} \
                     --max-transaction-timeout 0`. docs/operations.md says how to end it",
                    self.topic, self.partition
                )));
            }
            let outcome = self.reader.read(self.reader.records_in(PAGE_BYTES), Duration::from_millis(5), |message| {
                let is_record = matches!(message.event(), Event::Record);
                if is_record && offsets.contains(&message.offset()) {
                    each(message);
                }
                let reached = if is_record { message.offset() + 1 } else { message.offset() };
                offsets.start = offsets.start.max(reached);
            });
            // The reader fetches past the range, and damage there is none of this scan's business.
            if self.reader.damage().is_some_and(|damage| damage.offset >= offsets.end) {
                offsets.start = offsets.end;
            } else {
                outcome?;
            }
        }
        Ok(!offsets.is_empty())
    }

    /// Hands over every record that is left.
    pub fn read_all(&mut self, mut each: impl FnMut(&Message<'_>)) -> Result<()> {
        while self.read(&mut each)? {}
        Ok(())
    }

    /// The next records as writes to a store, or `None` at the end of the range.
    pub fn page(&mut self) -> Result<Option<WriteBatch>> {
        if self.offsets.is_empty() {
            return Ok(None);
        }
        let mut page = WriteBatch::default();
        let mut has_more = true;
        while has_more && page.memory() < PAGE_BYTES {
            has_more = self.read(|message| add(&mut page, message))?;
        }
        Ok(Some(page))
    }
}

/// Adds a record to a page: as a put, or as a delete if it is a tombstone.
fn add(page: &mut WriteBatch, message: &Message<'_>) {
    match (message.key(), message.payload()) {
        (Some(key), Some(payload)) => page.put(key, |out| out.extend_from_slice(payload)),
        (Some(key), None) => page.delete(key),
        (None, _) => {}
    }
}

/// The committed records from an offset on, as they come.
pub(super) struct Follower {
    pub checkpoints: Checkpoints,
    pub reader: Reader,
    pub topic: CString,
    pub partition: i32,
    /// The offset after the last record that was read.
    pub next: i64,
    /// Whether no committed record is known to come after that.
    pub is_at_end: bool,
}

impl Follower {
    /// The next records. The page is empty if none came for a while.
    pub fn page(&mut self) -> Result<Tail> {
        let mut page = WriteBatch::default();
        let deadline = Instant::now() + TAIL_WAIT;
        while page.memory() < PAGE_BYTES && Instant::now() < deadline && !(self.is_at_end && page.memory() > 0) {
            // A read waits until it has as many records as it asks for, so at the end it asks for one.
            let limit = if self.is_at_end { 1 } else { self.reader.records_in(PAGE_BYTES) };
            let wait = if self.is_at_end { TAIL_WAIT } else { Duration::from_millis(5) };
            self.reader.read(limit, wait, |message| {
                self.is_at_end = matches!(message.event(), Event::End);
                if self.is_at_end {
                    self.next = self.next.max(message.offset());
                } else {
                    add(&mut page, message);
                    self.next = self.next.max(message.offset() + 1);
                }
            })?;
            // librdkafka reports an end only after a fetch that came back empty, and on a busy ledger none does.
            if self.unread() == Some(0) {
                self.is_at_end = true;
            }
        }
        // A standby looks only at a checkpoint that ends a page.
        if let Some((PATCH_KEY, Some(patch))) = page.iter().last() {
            let whole = self.checkpoints.whole(patch)?;
            page.put(LEDGER_KEY, |out| out.extend_from_slice(&whole));
        }
        let lag = if self.is_at_end { 0 } else { self.unread().unwrap_or(0) };
        Ok(Tail { page, is_at_end: self.is_at_end, lag })
    }

    /// The offsets that the last fetch showed after those that were read, less that of their commit's marker.
    fn unread(&self) -> Option<u64> {
        let end = self.reader.fetched_end(&self.topic, self.partition)?;
        Some((end - self.next - 1).max(0).cast_unsigned())
    }
}
