//! Takes messages from a consumer, many to a call.

use super::handles::{NO_ERROR, Owned, bytes, millis};
use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::RDKafkaErrorCode as Code,
    types::RDKafkaRespErr as Status,
};
use std::{ffi::CStr, ptr, time::Duration};

/// librdkafka's timestamp for a record that has none.
const NO_TIMESTAMP: i64 = -1;
/// The most messages that one call of [`consume_batch`] takes.
const MAX_BATCH_MESSAGES: usize = 256;

/// A record, an end of partition or an error, valid while the callback that was given it runs.
pub(crate) struct Message<'a> {
    raw: &'a c::rd_kafka_message_t,
}

/// What a [`Message`] stands for.
pub(crate) enum Event {
    Record,
    /// The partition has no committed record at or after the message's offset, for now.
    End,
    Error(Code),
}

/// Tells partitions apart without comparing the names of their topics.
///
/// The tokens of two messages of one reader are equal only if both are of the same partition of the same topic.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PartitionToken {
    topic_address: usize,
    partition: i32,
}

impl Message<'_> {
    #[inline]
    pub fn event(&self) -> Event {
        match self.raw.err {
            NO_ERROR => Event::Record,
            Status::RD_KAFKA_RESP_ERR__PARTITION_EOF => Event::End,
            other => Event::Error(other.into()),
        }
    }

    #[inline]
    pub fn partition_token(&self) -> PartitionToken {
        PartitionToken { topic_address: self.raw.rkt.addr(), partition: self.raw.partition }
    }

    /// `None` for an error that is about no topic.
    pub fn topic(&self) -> Option<&str> {
        if self.raw.rkt.is_null() {
            return None;
        }
        // SAFETY: a message holds a reference to its topic, which owns the name.
        let name = unsafe { CStr::from_ptr(c::rd_kafka_topic_name(self.raw.rkt)) };
        name.to_str().ok()
    }

    pub fn partition(&self) -> i32 {
        self.raw.partition
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.raw.offset
    }

    /// `None` for a tombstone.
    #[inline]
    pub fn payload(&self) -> Option<&[u8]> {
        // SAFETY: the message owns its payload.
        unsafe { bytes(self.raw.payload, self.raw.len) }
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns its key.
        unsafe { bytes(self.raw.key, self.raw.key_len) }
    }

    pub fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the call takes null for the timestamp's type.
        let timestamp_ms = unsafe { c::rd_kafka_message_timestamp(self.raw, ptr::null_mut()) };
        if timestamp_ms == NO_TIMESTAMP { None } else { Some(timestamp_ms) }
    }

    /// Hands `each` the name and the value of each header, in order.
    pub fn for_each_header(&self, mut each: impl FnMut(&[u8], Option<&[u8]>)) {
        let mut headers = ptr::null_mut();
        let mut name = ptr::null();
        let mut value = ptr::null();
        let mut len = 0;
        // SAFETY: the message owns its headers, and each out-pointer is read only after its call succeeded.
        unsafe {
            if c::rd_kafka_message_headers(self.raw, &raw mut headers) != NO_ERROR {
                return;
            }
            let mut index = 0;
            while c::rd_kafka_header_get_all(headers, index, &raw mut name, &raw mut value, &raw mut len) == NO_ERROR {
                each(CStr::from_ptr(name).to_bytes(), bytes(value, len));
                index += 1;
            }
        }
    }
}

/// What came of one call of [`consume_batch`].
#[derive(Default)]
pub(in crate::kafka) struct Consumed {
    pub count: usize,
    /// How many messages were left in the queue.
    pub queued: usize,
}

/// Hands up to `limit` messages to `each`, waiting for them until `timeout`.
///
/// This is twice as fast as polling for each message.
pub(in crate::kafka) fn consume_batch<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    limit: usize,
    timeout: Duration,
    mut each: impl FnMut(&Message<'_>),
) -> Consumed {
    let mut slots = [ptr::null_mut(); MAX_BATCH_MESSAGES];
    let consumed = take_messages(consumer.client(), &mut slots[..limit.min(MAX_BATCH_MESSAGES)], timeout);
    for &pointer in &slots[..consumed.count] {
        // SAFETY: each filled slot holds a message that is now ours to destroy.
        let message = unsafe { Owned::new(pointer, c::rd_kafka_message_destroy) };
        // SAFETY: the message is alive, and the borrow ends before `message` is dropped.
        each(&Message { raw: unsafe { &*message.pointer } });
    }
    consumed
}

/// Fills the first of `slots` with messages from a consumer's queue. The caller destroys them.
fn take_messages<C: ClientContext>(
    client: &Client<C>,
    slots: &mut [*mut c::rd_kafka_message_t],
    timeout: Duration,
) -> Consumed {
    // SAFETY: the call gives null or a new reference to the queue, and the client outlives that.
    let queue = unsafe { Owned::new(c::rd_kafka_queue_get_consumer(client.native_ptr()), c::rd_kafka_queue_destroy) };
    if queue.pointer.is_null() {
        return Consumed::default();
    }
    // SAFETY: librdkafka fills no more slots than it is told there are.
    let count =
        unsafe { c::rd_kafka_consume_batch_queue(queue.pointer, millis(timeout), slots.as_mut_ptr(), slots.len()) };
    // SAFETY: the queue is alive.
    let queued = unsafe { c::rd_kafka_queue_length(queue.pointer) };
    Consumed { count: usize::try_from(count).unwrap_or(0), queued }
}

/// A partition's end as of the last fetch. It asks no broker.
pub(in crate::kafka) fn fetched_end<C: ClientContext>(client: &Client<C>, topic: &CStr, partition: i32) -> Option<i64> {
    let mut start = -1;
    let mut end = -1;
    // SAFETY: the client and the name outlive the call.
    unsafe {
        c::rd_kafka_get_watermark_offsets(client.native_ptr(), topic.as_ptr(), partition, &raw mut start, &raw mut end)
    };
    if end >= 0 { Some(end) } else { None }
}
