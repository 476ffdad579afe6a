//! What steps that go by time share: clocks, timers, late rows and expiry.

mod clock;
mod late;
mod timer_service;
mod timers;
mod ttl;

pub(crate) use clock::{EventClock, OutputClock, TimerSpec};
pub use late::Late;
pub(crate) use late::LateRows;
pub(super) use timer_service::DueTimers;
pub(crate) use timer_service::TimerService;
pub(crate) use timers::{NextTimers, Timer, TimerCell, split_page};
pub(crate) use ttl::{Ttl, TtlTracker};

use super::context::Batch;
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
    /// When its batch was cut.
    Processing,
}

impl Time {
    pub(crate) fn stamps<'a>(self, chunk: &'a Chunk, batch: &Batch) -> Result<Stamps<'a>> {
        match self {
            Self::Event => chunk.stamps().ok_or_else(|| Error::failed("its rows have no event time")),
            Self::Processing => Ok(Stamps::All(batch.time_ms * 1000)),
        }
    }

    /// The manifest holds this text.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Event => "event time",
            Self::Processing => "processing time",
        }
    }
}

/// The latest stamp of each group's rows, which a row that sums them up takes on.
#[derive(Default)]
pub(crate) struct GroupStamps(Vec<Option<Stamp>>);

impl GroupStamps {
    pub fn add(&mut self, chunk: &Chunk, groups: &[u32]) {
        let Some(stamps) = chunk.stamps() else { return };
        groups.iter().enumerate().for_each(|(row, &group)| self.note(group, stamps.get(row)));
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
