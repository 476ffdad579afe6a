//! Reads a shard's partition of the exchange topic.

use crate::{
    base::{Error, ErrorKind, Result, blocking, reset_command},
    kafka::{Event, Reader},
    ledger::{Delivery, Inbox},
};
use async_trait::async_trait;
use std::{sync::Arc, time::Duration};

/// The most records of one read. Records may be large, and the caller counts their memory only between reads.
const AT_ONCE: usize = 16;

pub(super) struct KafkaInbox {
    pub reader: Arc<Reader>,
    /// The offset after the last record that was delivered.
    pub next: i64,
    /// Whether the reader's last event was the end of the partition.
    pub is_at_end: bool,
}

#[async_trait]
impl Inbox for KafkaInbox {
    async fn read(&mut self, wait: Duration) -> Result<Delivery> {
        let reader = self.reader.clone();
        let mut delivery = Delivery { records: Vec::new(), next: self.next, is_at_end: self.is_at_end };
        let read = blocking(move || {
            reader.read(AT_ONCE, wait, |message| {
                delivery.is_at_end = matches!(message.event(), Event::End);
                if delivery.is_at_end {
                    delivery.next = delivery.next.max(message.offset());
                } else {
                    delivery.records.push((message.offset(), message.payload().unwrap_or_default().to_vec()));
                    delivery.next = delivery.next.max(message.offset() + 1);
                }
            })?;
            Ok(delivery)
        });
        let delivery = read.await.map_err(explain)?;
        self.next = delivery.next;
        self.is_at_end = delivery.is_at_end;
        Ok(delivery)
    }
}

/// Adds the place and the cure to an error that waiting won't mend.
fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::Failed {
        return error;
    }
    error.within("the exchange").advise(&format!(
        "If rows expired unread, totals can't be exact. To start afresh, run {}",
        reset_command("--all")
    ))
}
