//! What a user says about the time of a spout's rows.

use crate::{
    base::{Error, Result},
    data::{Fields, Type, micros},
};
use std::time::Duration;

/// The default of [`EventTime::max_future`], for input that does not end.
const DAY: Duration = Duration::from_secs(86_400);

/// Which field says when each row's event happened, and how far out of order rows may come.
#[derive(Clone, Debug)]
pub struct EventTime {
    field: String,
    /// `None` after [`Self::until_end`].
    delay: Option<Duration>,
    idle_after: Option<Duration>,
    max_future: Option<Duration>,
}

/// An [`EventTime`], fitted to a spout. Its spans are in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct SpoutTime {
    /// The index of the spout's event clock among a batch's clocks.
    pub clock: usize,
    /// The index of the field that has each row's time.
    pub column: usize,
    /// How far the watermark stays behind the greatest time. With `None` there is none until the input has ended.
    pub delay: Option<i64>,
    /// How long a partition that is caught up must be quiet before the watermark goes on without it.
    pub idle_after: Option<Duration>,
    /// How far a row's time may be past its batch's. `i64::MAX` sets no limit.
    pub max_future: i64,
    /// In a replay, the job's own watermark. The spout's never passes it, and is at it once all has been read.
    pub ceiling: Option<i64>,
}

impl EventTime {
    /// By this timestamp field, with no delay. A record that lacks it is bad.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), delay: Some(Duration::ZERO), idle_after: None, max_future: None }
    }

    /// Keeps the watermark of each Kafka partition or file so far behind the greatest time that it has had.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    /// Has no watermark until finite input has ended, so its rows may come in any order.
    pub fn until_end(mut self) -> Self {
        self.delay = None;
        self
    }

    /// Lets the watermark go on without a Kafka partition that is caught up, and has been quiet for so long.
    pub fn idle_after(mut self, quiet: Duration) -> Self {
        self.idle_after = Some(quiet);
        self
    }

    /// Makes a record bad if its time is so far past its batch's. The default is a day, and no limit for finite input.
    pub fn max_future(mut self, limit: Duration) -> Self {
        self.max_future = Some(limit);
        self
    }

    /// Checks these settings against a spout's fields, and against whether the spout comes to an end.
    pub(crate) fn fit(&self, fields: &Fields, is_finite: bool, clock: usize) -> Result<SpoutTime> {
        let column = fields.index_of(&self.field).map_err(|error| error.within("event_time"))?;
        if fields[column].ty != Type::Timestamp {
            let message = format!("the event time must be a timestamp, and is `{}`. Change its type", fields[column]);
            return Err(Error::invalid(message).about(&self.field));
        }
        if self.delay.is_none() && !is_finite {
            let message = "`until_end` waits for the end of the input, and this has none. Give a delay, such as 5s";
            return Err(Error::invalid(message).about("until_end"));
        }
        let max_future = match self.max_future {
            Some(limit) => micros(limit),
            None if is_finite => i64::MAX,
            None => micros(DAY),
        };
        Ok(SpoutTime {
            clock,
            column,
            delay: self.delay.map(micros),
            idle_after: self.idle_after,
            max_future,
            ceiling: None,
        })
    }
}
