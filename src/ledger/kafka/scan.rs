//! Reads a range of a partition of the ledger.

use crate::{
    base::{Error, Result},
    kafka::{Event, Message, Reader},
    state::WriteBatch,
};
use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

/// A page ends with the read that takes it past this size.
pub(super) const PAGE_BYTES: usize = 2 << 20;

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
pub(super) fn add(page: &mut WriteBatch, message: &Message<'_>) {
    match (message.key(), message.payload()) {
        (Some(key), Some(payload)) => page.put(key, |out| out.extend_from_slice(payload)),
        (Some(key), None) => page.delete(key),
        (None, _) => {}
    }
}
