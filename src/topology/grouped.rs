//! A stream with a key for its next aggregate.

use super::stream::Stream;

/// A stream whose next aggregate or window is by key. A null is a key like any other.
#[derive(Clone)]
#[must_use = "grouping does nothing until an aggregate follows"]
pub struct GroupedStream {
    pub(crate) stream: Stream,
    pub(crate) key: Vec<String>,
}

impl GroupedStream {
    /// The stream with no grouping. Its rows are where they were.
    pub fn to_stream(&self) -> Stream {
        self.stream.clone()
    }
}

impl Stream {
    /// Groups the stream without adding a step. With no fields, all its rows are one group.
    pub(crate) fn grouped(&self, key: &[String]) -> GroupedStream {
        GroupedStream { stream: self.clone(), key: key.to_vec() }
    }
}
