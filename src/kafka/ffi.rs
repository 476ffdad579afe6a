//! The few librdkafka calls that the rdkafka crate does not wrap. All of the library's `unsafe` is here.

use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::RDKafkaErrorCode as Code,
    types::RDKafkaRespErr as Status,
};
use std::{
    ffi::{CStr, CString, c_char, c_void},
    ptr,
    time::Duration,
};

/// Calls a destructor of librdkafka's when it goes out of scope.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each `Owned` is made from a new object and that object's own destructor.
            unsafe { self.1(self.0) }
        }
    }
}

/// # Safety
/// `data` is null, or points at `len` bytes that live for `'a`.
unsafe fn bytes<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

fn millis(timeout: Duration) -> i32 {
    timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}

/// A record, an end of partition or an error, valid while the callback that was given it runs.
pub(crate) struct Message<'a>(&'a c::rd_kafka_message_t);

pub(crate) enum Event {
    Record,
    /// The partition has no committed record at or after the message's offset, for now.
    End,
    Error(Code),
}

impl Message<'_> {
    #[inline]
    pub fn event(&self) -> Event {
        match self.0.err {
            Status::RD_KAFKA_RESP_ERR_NO_ERROR => Event::Record,
            Status::RD_KAFKA_RESP_ERR__PARTITION_EOF => Event::End,
            other => Event::Error(other.into()),
        }
    }

    /// Equal for two messages of one reader only if they are of the same partition of the same topic.
    #[inline]
    pub fn partition_token(&self) -> (usize, i32) {
        (self.0.rkt.addr(), self.0.partition)
    }

    pub fn topic(&self) -> Option<&str> {
        // SAFETY: a message holds a reference to its topic, which owns the name.
        let name = (!self.0.rkt.is_null()).then(|| unsafe { CStr::from_ptr(c::rd_kafka_topic_name(self.0.rkt)) });
        name?.to_str().ok()
    }

    pub fn partition(&self) -> i32 {
        self.0.partition
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.0.offset
    }

    #[inline]
    pub fn payload(&self) -> Option<&[u8]> {
        // SAFETY: the message owns its payload.
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns its key.
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    pub fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the call takes null for the timestamp's type.
        Some(unsafe { c::rd_kafka_message_timestamp(self.0, ptr::null_mut()) }).filter(|&millis| millis != -1)
    }

    /// The last header of that name.
    pub fn header(&self, name: &CStr) -> Option<&[u8]> {
        let (mut headers, mut value, mut len) = (ptr::null_mut(), ptr::null(), 0);
        let ok = |status| status == Status::RD_KAFKA_RESP_ERR_NO_ERROR;
        // SAFETY: the message owns its headers, and each out-pointer is read only after its call succeeded.
        unsafe {
            let found = ok(c::rd_kafka_message_headers(self.0, &raw mut headers))
                && ok(c::rd_kafka_header_get_last(headers, name.as_ptr(), &raw mut value, &raw mut len));
            if found { bytes(value, len) } else { None }
        }
    }
}

/// Hands up to `limit` messages to `each`, waiting for them until `timeout`. It is twice as fast as polling for each.
pub(super) fn consume_batch<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    limit: usize,
    timeout: Duration,
    mut each: impl FnMut(&Message<'_>),
) -> usize {
    let mut messages = [ptr::null_mut(); 256];
    // SAFETY: the client outlives this call, and librdkafka fills no more slots than it is told there are.
    let count = unsafe {
        let queue = Owned(c::rd_kafka_queue_get_consumer(consumer.client().native_ptr()), c::rd_kafka_queue_destroy);
        if queue.0.is_null() {
            return 0;
        }
        c::rd_kafka_consume_batch_queue(queue.0, millis(timeout), messages.as_mut_ptr(), limit.min(messages.len()))
    };
    let count = usize::try_from(count).unwrap_or(0);
    for &message in &messages[..count] {
        let message = Owned(message, c::rd_kafka_message_destroy);
        // SAFETY: it is a live message, and the borrow ends before `message` is dropped.
        each(&Message(unsafe { &*message.0 }));
    }
    count
}

/// A partition's end as of the last fetch. It asks no broker.
pub(super) fn fetched_end<C: ClientContext>(client: &Client<C>, topic: &CStr, partition: i32) -> Option<i64> {
    let (mut start, mut end) = (-1, -1);
    // SAFETY: the client and the name outlive the call.
    unsafe {
        c::rd_kafka_get_watermark_offsets(client.native_ptr(), topic.as_ptr(), partition, &raw mut start, &raw mut end)
    };
    (end >= 0).then_some(end)
}

/// Has `send` make one admin request with these options and this queue, and waits for the answer.
fn admin_request<C: ClientContext>(
    client: &Client<C>,
    operation: c::rd_kafka_admin_op_t,
    broker: Option<i32>,
    timeout: Duration,
    send: impl FnOnce(*const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Result<Owned<c::rd_kafka_event_t>, Code> {
    let mut reason = [0 as c_char; 256];
    // SAFETY: the client outlives the call, and each object made here is destroyed once, by its `Owned`.
    unsafe {
        let queue = Owned(c::rd_kafka_queue_new(client.native_ptr()), c::rd_kafka_queue_destroy);
        let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), operation);
        let options = Owned(options, c::rd_kafka_AdminOptions_destroy);
        c::rd_kafka_AdminOptions_set_request_timeout(options.0, millis(timeout), reason.as_mut_ptr(), reason.len());
        if let Some(broker) = broker {
            c::rd_kafka_AdminOptions_set_broker(options.0, broker, reason.as_mut_ptr(), reason.len());
        }
        send(options.0, queue.0);
        let event = Owned(c::rd_kafka_queue_poll(queue.0, millis(2 * timeout)), c::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(Code::OperationTimedOut);
        }
        match c::rd_kafka_event_error(event.0) {
            Status::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(event),
            status => Err(status.into()),
        }
    }
}

/// The id that a consumer last had from its group.
pub(super) fn member_id<C: ClientContext>(client: &Client<C>) -> Option<CString> {
    // SAFETY: the call gives null or a new string, which is copied before it is freed.
    unsafe {
        let id = c::rd_kafka_memberid(client.native_ptr());
        let copy = (!id.is_null()).then(|| CStr::from_ptr(id).to_owned());
        c::rd_kafka_mem_free(client.native_ptr(), id.cast());
        copy
    }
}

/// The ids of a group's members, as its coordinator has them now.
pub(super) fn member_ids<C: ClientContext>(
    client: &Client<C>,
    group: &CStr,
    timeout: Duration,
) -> Result<Vec<CString>, Code> {
    let mut groups = [group.as_ptr()];
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    // SAFETY: the request copies the name. What is read of the result lives as long as `event`, and each index is
    // below the count that the result gives.
    unsafe {
        let event = admin_request(client, operation, None, timeout, |options, queue| {
            c::rd_kafka_DescribeConsumerGroups(client.native_ptr(), groups.as_mut_ptr(), 1, options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(event.0);
        if result.is_null() {
            return Err(Code::Partial);
        }
        let mut count = 0;
        let found = c::rd_kafka_DescribeConsumerGroups_result_groups(result, &raw mut count);
        if count != 1 {
            return Err(Code::Partial);
        }
        let error = c::rd_kafka_ConsumerGroupDescription_error(*found);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let mut ids = Vec::new();
        for index in 0..c::rd_kafka_ConsumerGroupDescription_member_count(*found) {
            let member = c::rd_kafka_ConsumerGroupDescription_member(*found, index);
            ids.push(CStr::from_ptr(c::rd_kafka_MemberDescription_consumer_id(member)).to_owned());
        }
        Ok(ids)
    }
}

/// A topic's id, which changes when it is deleted and made again, and its number of partitions.
pub(super) type Described = Result<(u128, usize), Code>;

/// Gives the topics in the order of their names, of which none may repeat.
pub(super) fn describe_topics<C: ClientContext>(
    client: &Client<C>,
    names: &[CString],
    broker: i32,
    timeout: Duration,
) -> Result<Vec<Described>, Code> {
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
    // SAFETY: the collection is destroyed once, by its `Owned`. What is read of the result lives as long as `event`,
    // and each pointer is checked before it is followed.
    unsafe {
        let topics = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let topics = Owned(topics, c::rd_kafka_TopicCollection_destroy);
        let event = admin_request(client, operation, Some(broker), timeout, |options, queue| {
            c::rd_kafka_DescribeTopics(client.native_ptr(), topics.0, options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeTopics_result(event.0);
        if result.is_null() {
            return Err(Code::Partial);
        }
        let mut count = 0;
        let found = c::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count != names.len() {
            return Err(Code::Partial);
        }
        let describe = |index| {
            let (topic, mut partitions) = (*found.add(index), 0);
            let error = c::rd_kafka_TopicDescription_error(topic);
            if !error.is_null() {
                return Err(c::rd_kafka_error_code(error).into());
            }
            c::rd_kafka_TopicDescription_partitions(topic, &raw mut partitions);
            let id = c::rd_kafka_TopicDescription_topic_id(topic);
            let halves = [c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id)];
            Ok((halves.into_iter().fold(0, |id, half| id << 64 | u128::from(half.cast_unsigned())), partitions))
        };
        Ok((0..count).map(describe).collect())
    }
}

/// A record's key and payload.
pub(super) type Pair<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

/// Copies records into a producer's queue, in order. It takes the topic's locks once, not for each.
///
/// An error also says how many were queued before it.
pub(super) fn produce_batch<C: ClientContext>(
    client: &Client<C>,
    topic: &CStr,
    partition: Option<i32>,
    records: &[Pair<'_>],
) -> Result<(), (usize, Code)> {
    let pointer = |bytes: Option<&[u8]>| bytes.map_or(ptr::null_mut(), |bytes| bytes.as_ptr().cast_mut().cast());
    let message = |&(key, payload): &Pair<'_>| c::rd_kafka_message_t {
        err: Status::RD_KAFKA_RESP_ERR_NO_ERROR,
        rkt: ptr::null_mut(),
        partition: 0,
        payload: pointer(payload),
        len: payload.map_or(0, <[u8]>::len),
        key: pointer(key),
        key_len: key.map_or(0, <[u8]>::len),
        offset: 0,
        _private: ptr::null_mut(),
    };
    let mut messages: Vec<_> = records.iter().map(message).collect();
    // SAFETY: the client and the records outlive the call, which copies their bytes and writes only to `messages`.
    unsafe {
        let handle = c::rd_kafka_topic_new(client.native_ptr(), topic.as_ptr(), ptr::null_mut());
        let handle = Owned(handle, c::rd_kafka_topic_destroy);
        if handle.0.is_null() {
            return Err((0, Code::InvalidTopic));
        }
        let (partition, count) = (partition.unwrap_or(-1), messages.len() as i32);
        c::rd_kafka_produce_batch(handle.0, partition, c::RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), count);
    }
    let refused = messages.iter().position(|message| message.err != Status::RD_KAFKA_RESP_ERR_NO_ERROR);
    refused.map_or(Ok(()), |index| Err((index, messages[index].err.into())))
}
