//! Finds a partition's last checkpoint.

use super::{
    partition::Partition,
    patch::{BASE_KEY, Patch, is_patch},
};
use crate::{
    base::{Error, ErrorKind, Result},
    kafka::damage,
    ledger::{End, Head},
    state::{Checkpoint, journal::LEDGER_KEY},
};
use rdkafka::Offset;
use std::ops::Range;

/// A committed record of the ledger.
struct Record {
    offset: i64,
    content: Content,
}

enum Content {
    Checkpoint(Vec<u8>),
    Patch(Vec<u8>),
    Base(Vec<u8>),
    Other,
}

impl Content {
    fn ends_transaction(&self) -> bool {
        matches!(self, Self::Checkpoint(_) | Self::Patch(_))
    }
}

impl Partition {
    /// Looks back from the end in growing steps. Only an aborted batch can lie after the last checkpoint.
    pub fn head(&self, up_to: End) -> Result<Option<Head>> {
        let first_end = self.end(up_to)?;
        let mut end = first_end;
        let mut step = 16;
        while end > 0 {
            let start = (end - step).max(0);
            match self.last_record(start..end, |_| true)? {
                None => {
                    end = start;
                    step *= 64;
                }
                Some(record) if !record.content.ends_transaction() && self.true_end()? > first_end => {
                    return self.head_after(first_end, up_to).map(Some);
                }
                Some(record) => return self.head_at(record).map(Some),
            }
        }
        Ok(None)
    }

    /// The head of a ledger that has moved on from `end`.
    ///
    /// That end lay inside a transaction which has committed since, or compaction has taken the checkpoint before it.
    fn head_after(&self, end: i64, up_to: End) -> Result<Head> {
        let later = self.last_record(end..self.end(up_to)?, Content::ends_transaction)?;
        self.head_at(later.ok_or_else(|| Error::unavailable("the ledger moved while it was read"))?)
    }

    fn end(&self, which: End) -> Result<i64> {
        match which {
            End::True => self.true_end(),
            End::Stable => {
                Ok(self.reader()?.offsets(&self.topic, &[self.shard.partition()], Offset::End)?[0].unwrap_or(0))
            }
        }
    }

    fn head_at(&self, Record { offset, content }: Record) -> Result<Head> {
        let whole = match content {
            Content::Checkpoint(bytes) => Ok(bytes),
            Content::Patch(bytes) => Patch::decode(&bytes).and_then(|patch| {
                let base = self.base_at(patch.base)?;
                patch.apply(&base)
            }),
            Content::Base(_) | Content::Other => return Err(self.foreign_record(offset)),
        };
        match whole.and_then(|bytes| Checkpoint::decode(&bytes)) {
            Ok(checkpoint) => Ok(Head { checkpoint, offset: offset + 1 }),
            Err(error) if error.kind() == ErrorKind::Damaged => Err(self.foreign_record(offset)),
            Err(error) => Err(error),
        }
    }

    /// The base that a patch refers to.
    pub(super) fn base_at(&self, offset: i64) -> Result<Vec<u8>> {
        match self.last_record(offset..offset + 1, |_| true)? {
            Some(Record { content: Content::Base(bytes), .. }) => Ok(bytes),
            _ => Err(Error::unavailable(format!(
                "the ledger has moved while it was read, or has lost its checkpoint at offset {offset}. If this lasts: {}",
                self.start_afresh()
            ))),
        }
    }

    /// The last committed record in a range that is wanted. Damaged records matter only if no whole one follows them.
    fn last_record(&self, mut offsets: Range<i64>, is_wanted: fn(&Content) -> bool) -> Result<Option<Record>> {
        let mut damaged = None;
        while !offsets.is_empty() {
            let mut scan = self.scan(offsets.clone())?;
            let mut last = None;
            let outcome = scan.read_all(|message| {
                let content = match (message.key(), message.payload()) {
                    (Some(LEDGER_KEY), Some(payload)) if is_patch(payload) => Content::Patch(payload.to_vec()),
                    (Some(LEDGER_KEY), Some(payload)) => Content::Checkpoint(payload.to_vec()),
                    (Some(BASE_KEY), Some(payload)) => Content::Base(payload.to_vec()),
                    _ => Content::Other,
                };
                if is_wanted(&content) {
                    last = Some(Record { offset: message.offset(), content });
                }
            });
            match (outcome, scan.reader.damage()) {
                (Ok(()), _) if last.is_some() => return Ok(last),
                (Ok(()), _) => break,
                (Err(error), None) => return Err(error),
                (Err(error), Some(damage)) => {
                    offsets.start = damage::offset_after(&self.admin.cluster, &self.name, damage)?;
                    damaged = Some(error);
                }
            }
        }
        match damaged {
            Some(error) => Err(error.advise(&format!("Or else the last commit is lost. {}", self.start_afresh()))),
            None => Ok(None),
        }
    }

    fn foreign_record(&self, offset: i64) -> Error {
        Error::failed(format!(
            "the ledger topic `{}` ends with a record that Tine did not write, at offset {offset}. \
             Nothing else may write to it. Give the topology another `name`",
            self.topic
        ))
    }
}
