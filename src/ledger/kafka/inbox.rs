//! A shard's partition of the exchange topic.

use crate::{
    base::{Error, ErrorKind, Result, blocking, reset_command},
    kafka::{Event, Reader},
    ledger::{Delivery, Inbox},
};
use async_trait::async_trait;
use std::{sync::Arc, time::Duration};

/// Records may be large, and the caller counts their memory only between reads.
const AT_ONCE: usize = 16;

pub(super) struct KafkaInbox {
    pub reader: Arc<Reader>,
    pub next: i64,
    pub is_at_end: bool,
}

#[async_trait]
impl Inbox for KafkaInbox {
    async fn read(&mut self, wait: Duration) -> Result<Delivery> {
        let (reader, mut delivery) =
            (self.reader.clone(), Delivery { records: Vec::new(), next: self.next, is_at_end: self.is_at_end });
        let read = blocking(move || {
            reader.read(AT_ONCE, wait, |message| {
                delivery.is_at_end = matches!(message.event(), Event::End);
                if !delivery.is_at_end {
                    delivery.records.push((message.offset(), message.payload().unwrap_or_default().to_vec()));
                }
                delivery.next = delivery.next.max(message.offset() + i64::from(!delivery.is_at_end));
            })?;
            Ok(delivery)
        });
        let delivery = read.await.map_err(explain)?;
        (self.next, self.is_at_end) = (delivery.next, delivery.is_at_end);
        Ok(delivery)
    }
}

fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::Failed {
        return error;
    }
    error.within("the exchange").advise(&format!(
        "If rows expired unread, totals can't be exact. To start afresh, run {}",
        reset_command("--all")
    ))
}
