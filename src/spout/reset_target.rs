//! Where a reset puts a spout.

use super::start::Start;
use crate::{
    base::{Error, Result, excerpt},
    state::Position,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ResetTarget {
    Start(Start),
    /// Where it is. Only the batches that were recorded and not committed are forgotten.
    Committed,
    /// The partitions that are not named stay where they are.
    Offsets(Vec<PartitionOffset>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartitionOffset {
    pub topic: Option<String>,
    pub partition: usize,
    pub offset: i64,
}

/// What a reset makes of a spout.
pub(crate) struct Moved {
    /// `None` for that of a first start.
    pub position: Option<Position>,
    /// What changes, in words.
    pub lines: Vec<String>,
    /// It will read some records again.
    pub goes_back: bool,
}

impl ResetTarget {
    pub fn parse(text: &str) -> Result<Self> {
        let place = |text: &str| {
            let mut parts = text.trim().rsplitn(3, ':');
            let (offset, partition) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(PartitionOffset { topic: parts.next().map(str::to_owned), partition, offset })
        };
        let whence = match text {
            "earliest" => Some(Self::Start(Start::Earliest)),
            "latest" => Some(Self::Start(Start::Latest)),
            "committed" => Some(Self::Committed),
            // A bare number is more likely an offset or seconds than milliseconds.
            _ if text.parse::<f64>().is_ok() => None,
            _ => Start::at(text)
                .map(Self::Start)
                .or_else(|| text.split(',').map(place).collect::<Option<_>>().map(Self::Offsets)),
        };
        whence.ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a position. Write earliest, latest, committed, a time such as 2025-03-01T10:00:00Z, \
                 or PARTITION:OFFSET",
                excerpt(text)
            ))
        })
    }

    /// For a spout that has no offsets or times to go by.
    pub(super) fn without_offsets(&self, position: Option<Position>) -> Result<Moved> {
        match self {
            Self::Start(Start::Earliest) => {
                let lines = vec!["reads all its input again, so records count a second time".to_owned()];
                Ok(Moved { position: None, lines, goes_back: true })
            }
            Self::Committed => Ok(Moved { position, lines: Vec::new(), goes_back: false }),
            _ => Err(Error::invalid("only a Kafka spout can go there. Use earliest or committed")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, UNIX_EPOCH};

    #[test]
    fn every_form_of_a_position() {
        let place = |topic: Option<&str>, partition, offset| PartitionOffset {
            topic: topic.map(str::to_owned),
            partition,
            offset,
        };
        let places = ResetTarget::Offsets(vec![place(None, 3, 15), place(Some("a.b"), 0, 7)]);
        assert_eq!(ResetTarget::parse("3:15, a.b:0:7").unwrap(), places);
        let minute = ResetTarget::Start(Start::At(UNIX_EPOCH + Duration::from_secs(60)));
        assert_eq!(ResetTarget::parse("1970-01-01T00:01:00Z").unwrap(), minute);
        assert_eq!(ResetTarget::parse("1970-01-01 00:01:00").unwrap(), minute);
        assert!(["", "1500", "first", "1:", "x:1"].iter().all(|text| ResetTarget::parse(text).is_err()));
    }
}
