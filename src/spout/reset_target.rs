//! Where a reset puts a spout.

use super::start::Start;
use crate::{
    base::{Error, Result, excerpt},
    state::Position,
};

/// The value of `tine reset --to`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ResetTarget {
    /// Where a first start with this setting would begin.
    Start(Start),
    /// Where the spout is. Only the batches that were recorded and not committed are forgotten.
    Committed,
    /// These offsets. The partitions that are not named stay where they are.
    Offsets(Vec<PartitionOffset>),
}

/// The next offset to read in one Kafka partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartitionOffset {
    /// `None` stands for the only topic that the spout reads.
    pub topic: Option<String>,
    pub partition: usize,
    pub offset: i64,
}

/// What a reset makes of a spout.
pub(crate) struct Moved {
    /// The new position. With `None` the spout begins as at a first start.
    pub position: Option<Position>,
    /// What changes, in words.
    pub lines: Vec<String>,
    /// The spout will read some records again.
    pub goes_back: bool,
}

impl PartitionOffset {
    /// Reads `PARTITION:OFFSET` or `TOPIC:PARTITION:OFFSET`.
    fn parse(text: &str) -> Option<Self> {
        let mut parts_from_end = text.trim().rsplitn(3, ':');
        let offset = parts_from_end.next()?.parse().ok()?;
        let partition = parts_from_end.next()?.parse().ok()?;
        let topic = parts_from_end.next().map(str::to_owned);
        Some(Self { topic, partition, offset })
    }
}

impl ResetTarget {
    pub fn parse(text: &str) -> Result<Self> {
        let target = match text {
            "earliest" => Some(Self::Start(Start::Earliest)),
            "latest" => Some(Self::Start(Start::Latest)),
            "committed" => Some(Self::Committed),
            _ => Self::parse_time_or_offsets(text),
        };
        target.ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a position. Write earliest, latest, committed, a time such as 2025-03-01T10:00:00Z, \
                 or PARTITION:OFFSET",
                excerpt(text)
            ))
        })
    }

    fn parse_time_or_offsets(text: &str) -> Option<Self> {
        // A bare number would be read as milliseconds, and is more likely meant as an offset or as seconds.
        if text.parse::<f64>().is_ok() {
            return None;
        }
        if let Some(start) = Start::at(text) {
            return Some(Self::Start(start));
        }
        let offsets = text.split(',').map(PartitionOffset::parse).collect::<Option<_>>()?;
        Some(Self::Offsets(offsets))
    }

    /// Resets a spout that has no offsets or times to go by.
    pub fn without_offsets(&self, position: Option<Position>) -> Result<Moved> {
        match self {
            Self::Start(Start::Earliest) => {
                let lines = vec!["reads all its input again".to_owned()];
                Ok(Moved { position: None, lines, goes_back: true })
            }
            Self::Committed => Ok(Moved { position, lines: Vec::new(), goes_back: false }),
            Self::Start(Start::Latest | Start::At(_)) | Self::Offsets(_) => {
                Err(Error::invalid("only a Kafka spout can go there. Use earliest or committed"))
            }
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
        for text in ["", "1500", "first", "1:", "x:1"] {
            assert!(ResetTarget::parse(text).is_err(), "{text}");
        }
    }
}
