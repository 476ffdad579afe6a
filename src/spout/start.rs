//! Where a Kafka spout begins, at a first start or after a reset.

use crate::format::parse_timestamp;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Where a Kafka spout begins, at the topology's very first start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At each partition's first record. The default.
    Earliest,
    /// After each partition's last record.
    Latest,
    /// At each partition's first record of this time or later.
    At(SystemTime),
}

impl Start {
    /// Reads a time, in any form that a timestamp field takes. One before 1970 counts as the start of that year.
    pub(crate) fn at(text: &str) -> Option<Self> {
        let micros = parse_timestamp(text)?.max(0).unsigned_abs();
        Some(Self::At(UNIX_EPOCH + Duration::from_micros(micros)))
    }
}
