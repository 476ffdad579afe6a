//! Which time a step goes by, and the stamps that rows have in it.

use crate::{
    base::{Error, Result},
    data::{Chunk, Stamp, Stamps},
};

/// Which time a window, a join or a `ttl` goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Time {
    /// When each row's event happened. The default where the spout has an [`EventTime`](crate::EventTime).
    Event,
    /// When the row's batch was cut.
    Processing,
}

impl Time {
    /// The stamps of a chunk's rows, in a batch that was cut at `batch_time_ms`.
    pub(crate) fn stamps(self, chunk: &Chunk, batch_time_ms: i64) -> Result<Stamps<'_>> {
        match self {
            Self::Event => chunk.stamps().ok_or_else(|| Error::failed("its rows have no event time")),
            Self::Processing => Ok(Stamps::All(batch_time_ms * 1000)),
        }
    }

    /// The stamp of a row that a step makes for a time. Rows that go by processing time carry none.
    pub(crate) fn stamp_at(self, time: i64) -> Option<Stamp> {
        match self {
            Self::Event => Some(Stamp::at(time)),
            Self::Processing => None,
        }
    }

    /// Format 1's manifest holds this text, so it must never be reworded.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Event => "event time",
            Self::Processing => "processing time",
        }
    }
}

/// The time that one step goes by.
#[derive(Clone)]
pub(crate) struct StepTime {
    pub kind: Time,
    /// The event clocks of its input, as indices into a batch's. Processing time has none.
    pub clocks: Vec<usize>,
}

/// The latest stamp among each group's rows. A row that sums a group up takes that stamp.
#[derive(Default)]
pub(crate) struct GroupStamps(Vec<Option<Stamp>>);

impl GroupStamps {
    /// `groups` has the group of each row.
    pub fn add(&mut self, chunk: &Chunk, groups: &[u32]) {
        let Some(stamps) = chunk.stamps() else { return };
        for (row, &group) in groups.iter().enumerate() {
            self.note(group, stamps.get(row));
        }
    }

    #[inline]
    pub fn note(&mut self, group: u32, stamp: Stamp) {
        if self.0.len() <= group as usize {
            self.0.resize(group as usize + 1, None);
        }
        let known = &mut self.0[group as usize];
        *known = Some(known.map_or(stamp, |known| known.latest(stamp)));
    }

    pub fn get(&self, group: usize) -> Option<Stamp> {
        self.0.get(group).copied().flatten()
    }
}
