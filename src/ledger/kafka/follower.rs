//! Reads a partition of the ledger on and on, for a standby.

use super::{
    partition::Partition,
    patch::{Patch, is_patch},
    scan::{PAGE_BYTES, add},
};
use crate::{
    base::Result,
    kafka::{Event, Reader},
    ledger::Tail,
    state::{WriteBatch, journal::LEDGER_KEY},
};
use std::{
    ffi::CString,
    sync::Arc,
    time::{Duration, Instant},
};

/// For how long a follower waits for records before it gives an empty page.
const TAIL_WAIT: Duration = Duration::from_millis(200);

/// The committed records from an offset on, as they come.
pub(super) struct Follower {
    partition: Arc<Partition>,
    reader: Reader,
    topic: CString,
    /// The offset after the last record that was read.
    next: i64,
    /// Whether no committed record is known to come after that.
    is_at_end: bool,
    /// The offset and the bytes of the base that the last patch referred to.
    base: Option<(i64, Vec<u8>)>,
}

impl Follower {
    pub fn new(partition: Arc<Partition>, from: i64) -> Result<Self> {
        let reader = partition.reader_from(&partition.topic, from, TAIL_WAIT)?;
        let topic = CString::new(&*partition.topic).unwrap_or_default();
        Ok(Self { partition, reader, topic, next: from, is_at_end: false, base: None })
    }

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
        if let Some((LEDGER_KEY, Some(patch))) = page.iter().last()
            && is_patch(patch)
        {
            let whole = self.whole_checkpoint(patch)?;
            page.put(LEDGER_KEY, |out| out.extend_from_slice(&whole));
        }
        let lag = if self.is_at_end { 0 } else { self.unread().unwrap_or(0) };
        Ok(Tail { page, is_at_end: self.is_at_end, lag })
    }

    fn whole_checkpoint(&mut self, patch: &[u8]) -> Result<Vec<u8>> {
        let patch = Patch::decode(patch)?;
        let base = match self.base.take() {
            Some((offset, base)) if offset == patch.base => base,
            _ => self.partition.base_at(patch.base)?,
        };
        let (_, base) = self.base.insert((patch.base, base));
        patch.apply(base)
    }

    /// The offsets that the last fetch showed after those that were read, less that of their commit's marker.
    fn unread(&self) -> Option<u64> {
        let end = self.reader.fetched_end(&self.topic, self.partition.shard.partition())?;
        Some((end - self.next - 1).max(0).cast_unsigned())
    }
}
