//! Reads a partition of the ledger: a range of it, or on and on.

use crate::{
    base::{Error, Result},
    kafka::{Event, Message, Reader},
    ledger::Tail,
    state::WriteBatch,
};
use std::{
    ffi::CString,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

const PAGE_BYTES: usize = 2 << 20;
pub(super) const TAIL_WAIT: Duration = Duration::from_millis(200);

/// The committed records in a range of offsets.
pub(super) struct Scan {
    pub reader: Reader,
    pub topic: Arc<str>,
    pub partition: i32,
    /// What is left to read.
    pub offsets: Range<i64>,
    pub patience: Duration,
}

impl Scan {
    /// Hands over the next few records. False once there are no more.
    fn read(&mut self, mut each: impl FnMut(&Message<'_>)) -> Result<bool> {
        let (began, start, offsets) = (Instant::now(), self.offsets.start, &mut self.offsets);
        while offsets.start == start && !offsets.is_empty() {
            if began.elapsed() > self.patience {
                return Err(Error::unavailable(format!(
                    "can't read the ledger to its end: Kafka does not answer, or has left a transaction hanging on it. \
                     If this lasts, look for one with `kafka-transactions.sh find-hanging --topic {} --partition {} \
                     --max-transaction-timeout 0`. docs/operations.md says how to end it",
                    self.topic, self.partition
                )));
            }
            let outcome = self.reader.read(usize::MAX, Duration::from_millis(5), |message| {
                let is_record = matches!(message.event(), Event::Record);
                if is_record && offsets.contains(&message.offset()) {
                    each(message);
                }
                offsets.start = offsets.start.max(message.offset() + i64::from(is_record));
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

    pub fn read_all(&mut self, mut each: impl FnMut(&Message<'_>)) -> Result<()> {
        while self.read(&mut each)? {}
        Ok(())
    }

    pub fn page(&mut self) -> Result<Option<WriteBatch>> {
        if self.offsets.is_empty() {
            return Ok(None);
        }
        let mut page = WriteBatch::default();
        while page.memory() < PAGE_BYTES && self.read(|message| add(&mut page, message))? {}
        Ok(Some(page))
    }
}

fn add(page: &mut WriteBatch, message: &Message<'_>) {
    match (message.key(), message.payload()) {
        (Some(key), Some(payload)) => page.put(key, |out| out.extend_from_slice(payload)),
        (Some(key), None) => page.delete(key),
        (None, _) => {}
    }
}

/// The committed records from an offset on, as they come.
pub(super) struct Follower {
    pub reader: Reader,
    pub topic: CString,
    pub partition: i32,
    pub next: i64,
    pub is_at_end: bool,
}

impl Follower {
    /// It is empty if nothing came for a while.
    pub fn page(&mut self) -> Result<Tail> {
        let (mut page, deadline) = (WriteBatch::default(), Instant::now() + TAIL_WAIT);
        while page.memory() < PAGE_BYTES && Instant::now() < deadline && !(self.is_at_end && page.memory() > 0) {
            // The call waits until it has as many as it asks for.
            let (limit, wait) = if self.is_at_end { (1, TAIL_WAIT) } else { (usize::MAX, Duration::from_millis(5)) };
            self.reader.read(limit, wait, |message| {
                self.is_at_end = matches!(message.event(), Event::End);
                if !self.is_at_end {
                    add(&mut page, message);
                }
                self.next = self.next.max(message.offset() + i64::from(!self.is_at_end));
            })?;
            // librdkafka reports an end only after a fetch that came back empty, and on a busy ledger none does.
            self.is_at_end |= self.unread() == Some(0);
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
