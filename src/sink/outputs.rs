//! What a task has written to sinks, as it waits in memory for its batch to commit.

use super::target::Target;
use crate::kafka::{Outgoing, Record};
use std::sync::Arc;

/// What a record takes in memory besides its bytes.
const RECORD_OVERHEAD: usize = 3 * size_of::<usize>();

/// What one task has written to sinks, in order for each topic and each target.
#[derive(Default)]
pub(crate) struct Outputs {
    pub topics: Vec<Outgoing>,
    pub outbox: Vec<Lines>,
}

/// Encoded rows for one target, as the outbox will hold them.
pub(crate) struct Lines {
    pub target: Arc<dyn Target>,
    pub content: Vec<u8>,
    pub rows: u64,
}

impl Outputs {
    /// Adds a record for a topic. Gives how much memory it takes.
    #[inline]
    pub fn add_record(&mut self, topic: &Arc<str>, record: Record<'_>) -> usize {
        let index = match self.topics.iter().position(|known| known.topic == *topic) {
            Some(index) => index,
            None => {
                self.topics.push(Outgoing::new(topic.clone()));
                self.topics.len() - 1
            }
        };
        self.topics[index].push(record);
        record.size() + RECORD_OVERHEAD
    }

    /// The lines that have been written for a target so far.
    pub(super) fn lines_for(&mut self, target: &Arc<dyn Target>) -> &mut Lines {
        let index = match self.outbox.iter().position(|known| Arc::ptr_eq(&known.target, target)) {
            Some(index) => index,
            None => {
                self.outbox.push(Lines { target: target.clone(), content: Vec::new(), rows: 0 });
                self.outbox.len() - 1
            }
        };
        &mut self.outbox[index]
    }
}
