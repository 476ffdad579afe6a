//! The few librdkafka calls that the rdkafka crate does not wrap. All of the library's `unsafe` is here.
//!
//! Each function that other files can call is safe: no raw pointer leaves this file, and an object that librdkafka
//! allocates is destroyed exactly once, as a rule by an [`Owned`].

use super::outgoing::Record;
use crate::data::Headers;
use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::RDKafkaErrorCode as Code,
    types::RDKafkaRespErr as Status,
};
use std::{
    ffi::{CStr, CString, c_char, c_void},
    marker::PhantomData,
    ptr,
    time::Duration,
};

const NO_ERROR: Status = Status::RD_KAFKA_RESP_ERR_NO_ERROR;
/// librdkafka's timestamp for a record that has none.
const NO_TIMESTAMP: i64 = -1;
/// In place of a partition, this lets the producer's partitioner choose one.
const ANY_PARTITION: i32 = -1;
/// The most messages that one call of [`consume_batch`] takes.
const MAX_BATCH_MESSAGES: usize = 256;

/// An object of librdkafka's, or null. The object is destroyed when this goes out of scope.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or an object that nothing else will destroy and whose destructor is `destroy`.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        Self { pointer, destroy }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.pointer.is_null() {
            // SAFETY: the promise that was made to `new`.
            unsafe { (self.destroy)(self.pointer) }
        }
    }
}

/// # Safety
/// `data` is null, or points at `len` bytes that live for `'a`.
unsafe fn bytes<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    if data.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    Some(unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

/// A timeout as librdkafka takes it. It is rounded up, so that a short wait does not become none.
fn millis(timeout: Duration) -> i32 {
    timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}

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
pub(super) struct Consumed {
    pub count: usize,
    /// How many messages were left in the queue.
    pub queued: usize,
}

/// Hands up to `limit` messages to `each`, waiting for them until `timeout`.
///
/// This is twice as fast as polling for each message.
pub(super) fn consume_batch<C: ConsumerContext>(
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

/// Has a producer send its records without lingering, for so long. It serves no delivery report.
pub(super) fn hurry<C: ClientContext>(client: &Client<C>, time: Duration) {
    // SAFETY: the client outlives the call.
    unsafe { c::rd_kafka_flush(client.native_ptr(), millis(time)) };
}

/// Keeps a topic known to a client. Opening one that the client does not know has it ask for the topic's leaders.
pub(super) struct TopicHandle<'a> {
    topic: Owned<c::rd_kafka_topic_t>,
    client: PhantomData<&'a ()>,
}

/// With this, the compiler has the client outlive the handle's end too.
impl Drop for TopicHandle<'_> {
    fn drop(&mut self) {}
}

impl<'a> TopicHandle<'a> {
    /// `None` if librdkafka refuses the name.
    pub fn open<C: ClientContext>(client: &'a Client<C>, name: &CStr) -> Option<Self> {
        // SAFETY: the call gives null or a new reference to the topic, and the client outlives that.
        let topic = unsafe {
            let pointer = c::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut());
            Owned::new(pointer, c::rd_kafka_topic_destroy)
        };
        if topic.pointer.is_null() { None } else { Some(Self { topic, client: PhantomData }) }
    }
}

/// A partition's end as of the last fetch. It asks no broker.
pub(super) fn fetched_end<C: ClientContext>(client: &Client<C>, topic: &CStr, partition: i32) -> Option<i64> {
    let mut start = -1;
    let mut end = -1;
    // SAFETY: the client and the name outlive the call.
    unsafe {
        c::rd_kafka_get_watermark_offsets(client.native_ptr(), topic.as_ptr(), partition, &raw mut start, &raw mut end)
    };
    if end >= 0 { Some(end) } else { None }
}

/// Has `send` make one admin request with the options and the queue that it is given, and waits for the answer.
///
/// With no `broker`, librdkafka chooses whom to ask.
fn admin_request<C: ClientContext>(
    client: &Client<C>,
    operation: c::rd_kafka_admin_op_t,
    broker: Option<i32>,
    timeout: Duration,
    send: impl FnOnce(*const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Result<Owned<c::rd_kafka_event_t>, Code> {
    // SAFETY: the queue is new, and the client outlives it.
    let queue = unsafe { Owned::new(c::rd_kafka_queue_new(client.native_ptr()), c::rd_kafka_queue_destroy) };
    let options = admin_options(client, operation, broker, timeout);
    send(options.pointer, queue.pointer);
    // SAFETY: the queue is alive, and a poll gives null or an event that is now ours to destroy.
    let event =
        unsafe { Owned::new(c::rd_kafka_queue_poll(queue.pointer, millis(2 * timeout)), c::rd_kafka_event_destroy) };
    if event.pointer.is_null() {
        return Err(Code::OperationTimedOut);
    }
    // SAFETY: the event is alive.
    match unsafe { c::rd_kafka_event_error(event.pointer) } {
        NO_ERROR => Ok(event),
        status => Err(status.into()),
    }
}

fn admin_options<C: ClientContext>(
    client: &Client<C>,
    operation: c::rd_kafka_admin_op_t,
    broker: Option<i32>,
    timeout: Duration,
) -> Owned<c::rd_kafka_AdminOptions_t> {
    // The setters want room to say why they refuse a value.
    let mut reason = [0 as c_char; 256];
    // SAFETY: the options are new, and the setters write no more to `reason` than they are told there is room for.
    unsafe {
        let pointer = c::rd_kafka_AdminOptions_new(client.native_ptr(), operation);
        c::rd_kafka_AdminOptions_set_request_timeout(pointer, millis(timeout), reason.as_mut_ptr(), reason.len());
        if let Some(broker) = broker {
            c::rd_kafka_AdminOptions_set_broker(pointer, broker, reason.as_mut_ptr(), reason.len());
        }
        Owned::new(pointer, c::rd_kafka_AdminOptions_destroy)
    }
}

/// The id that a consumer last had from its group.
pub(super) fn member_id<C: ClientContext>(client: &Client<C>) -> Option<CString> {
    // SAFETY: the call gives null or a new string, which is copied before it is freed.
    unsafe {
        let id = c::rd_kafka_memberid(client.native_ptr());
        let copy = if id.is_null() { None } else { Some(CStr::from_ptr(id).to_owned()) };
        c::rd_kafka_mem_free(client.native_ptr(), id.cast());
        copy
    }
}

/// One member of a consumer group.
pub(super) struct GroupMember {
    pub id: CString,
    /// Its `group.instance.id`, if it is a static member.
    pub instance: Option<CString>,
}

/// A group's members, as its coordinator has them now.
pub(super) fn members<C: ClientContext>(
    client: &Client<C>,
    group: &CStr,
    timeout: Duration,
) -> Result<Vec<GroupMember>, Code> {
    let mut groups = [group.as_ptr()];
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    let event = admin_request(client, operation, None, timeout, |options, queue| {
        // SAFETY: the request copies the name, and the options and the queue are alive.
        unsafe { c::rd_kafka_DescribeConsumerGroups(client.native_ptr(), groups.as_mut_ptr(), 1, options, queue) }
    })?;
    // SAFETY: the result lives as long as `event`, and its first group is read only once it is known to have one.
    unsafe {
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(event.pointer);
        if result.is_null() {
            return Err(Code::Partial);
        }
        let mut count = 0;
        let descriptions = c::rd_kafka_DescribeConsumerGroups_result_groups(result, &raw mut count);
        if count != 1 {
            return Err(Code::Partial);
        }
        read_members(*descriptions)
    }
}

/// # Safety
/// `group` is part of a result that is alive.
unsafe fn read_members(group: *const c::rd_kafka_ConsumerGroupDescription_t) -> Result<Vec<GroupMember>, Code> {
    // SAFETY: the caller's promise, and each index is below the count that the description gives.
    unsafe {
        let error = c::rd_kafka_ConsumerGroupDescription_error(group);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let mut members = Vec::new();
        for index in 0..c::rd_kafka_ConsumerGroupDescription_member_count(group) {
            let member = c::rd_kafka_ConsumerGroupDescription_member(group, index);
            let instance = c::rd_kafka_MemberDescription_group_instance_id(member);
            members.push(GroupMember {
                id: CStr::from_ptr(c::rd_kafka_MemberDescription_consumer_id(member)).to_owned(),
                instance: if instance.is_null() { None } else { Some(CStr::from_ptr(instance).to_owned()) },
            });
        }
        Ok(members)
    }
}

/// What a broker says of a topic that it knows.
pub(super) struct TopicDescription {
    /// The id changes when the topic is deleted and made again. It is zero where the broker gives topics none.
    pub id: u128,
    pub partitions: usize,
}

/// Asks one broker about topics. The answers are in the order of `names`, of which none may repeat.
pub(super) fn describe_topics<C: ClientContext>(
    client: &Client<C>,
    names: &[CString],
    broker: i32,
    timeout: Duration,
) -> Result<Vec<Result<TopicDescription, Code>>, Code> {
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the collection is new, and it copies the names.
    let topics = unsafe {
        let pointer = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        Owned::new(pointer, c::rd_kafka_TopicCollection_destroy)
    };
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
    let event = admin_request(client, operation, Some(broker), timeout, |options, queue| {
        // SAFETY: the collection, the options and the queue are alive.
        unsafe { c::rd_kafka_DescribeTopics(client.native_ptr(), topics.pointer, options, queue) }
    })?;
    // SAFETY: the result lives as long as `event`, and each index is below the count that it gives.
    unsafe {
        let result = c::rd_kafka_event_DescribeTopics_result(event.pointer);
        if result.is_null() {
            return Err(Code::Partial);
        }
        let mut count = 0;
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count != names.len() {
            return Err(Code::Partial);
        }
        Ok((0..count).map(|index| read_topic(*descriptions.add(index))).collect())
    }
}

/// # Safety
/// `topic` is part of a result that is alive.
unsafe fn read_topic(topic: *const c::rd_kafka_TopicDescription_t) -> Result<TopicDescription, Code> {
    // SAFETY: the caller's promise. The description owns its error and its id.
    unsafe {
        let error = c::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let mut partitions = 0;
        c::rd_kafka_TopicDescription_partitions(topic, &raw mut partitions);
        let uuid = c::rd_kafka_TopicDescription_topic_id(topic);
        let high = u128::from(c::rd_kafka_Uuid_most_significant_bits(uuid).cast_unsigned());
        let low = u128::from(c::rd_kafka_Uuid_least_significant_bits(uuid).cast_unsigned());
        Ok(TopicDescription { id: (high << 64) | low, partitions })
    }
}

impl Record<'_> {
    /// The message points at the record's bytes, so it is of use only while they live.
    fn to_message(&self) -> c::rd_kafka_message_t {
        let pointer = |bytes: Option<&[u8]>| bytes.map_or(ptr::null_mut(), |bytes| bytes.as_ptr().cast_mut().cast());
        c::rd_kafka_message_t {
            err: NO_ERROR,
            rkt: ptr::null_mut(),
            partition: 0,
            payload: pointer(self.payload),
            len: self.payload.map_or(0, <[u8]>::len),
            key: pointer(self.key),
            key_len: self.key.map_or(0, <[u8]>::len),
            offset: 0,
            _private: ptr::null_mut(),
        }
    }
}

/// The first record that a producer's queue did not take.
pub(super) struct Refusal {
    /// How many records were queued before it.
    pub queued: usize,
    pub code: Code,
}

/// Copies the keys and payloads of records into a producer's queue, in order. It takes the topic's locks once.
pub(super) fn produce_batch<C: ClientContext>(
    client: &Client<C>,
    topic: &CStr,
    partition: Option<i32>,
    records: &[Record<'_>],
) -> Result<(), Refusal> {
    let mut messages: Vec<_> = records.iter().map(Record::to_message).collect();
    let Some(handle) = TopicHandle::open(client, topic) else {
        return Err(Refusal { queued: 0, code: Code::InvalidTopic });
    };
    let partition = partition.unwrap_or(ANY_PARTITION);
    let count = messages.len() as i32;
    // SAFETY: the records outlive the call, which copies their bytes and writes only to `messages`.
    unsafe {
        c::rd_kafka_produce_batch(handle.topic.pointer, partition, c::RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), count)
    };
    match messages.iter().position(|message| message.err != NO_ERROR) {
        Some(index) => Err(Refusal { queued: index, code: messages[index].err.into() }),
        None => Ok(()),
    }
}

/// Copies one record into a producer's queue, with its headers and its timestamp.
pub(super) fn produce<C: ClientContext>(
    client: &Client<C>,
    topic: &TopicHandle<'_>,
    record: &Record<'_>,
) -> Result<(), Code> {
    use c::{rd_kafka_vtype_t as Kind, rd_kafka_vu_s__bindgen_ty_1 as Argument};
    let message = record.to_message();
    let memory = |ptr, size| Argument { mem: c::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size } };
    let headers = header_list(Headers::new(record.headers));
    let arguments = [
        (Kind::RD_KAFKA_VTYPE_RKT, Argument { rkt: topic.topic.pointer }),
        (Kind::RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: c::RD_KAFKA_MSG_F_COPY }),
        (Kind::RD_KAFKA_VTYPE_KEY, memory(message.key, message.key_len)),
        (Kind::RD_KAFKA_VTYPE_VALUE, memory(message.payload, message.len)),
        (Kind::RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: record.timestamp_ms.unwrap_or(0) }),
        (Kind::RD_KAFKA_VTYPE_HEADERS, Argument { headers: headers.pointer }),
    ];
    let arguments = arguments.map(|(vtype, u)| c::rd_kafka_vu_t { vtype, u });
    // SAFETY: the topic and the record outlive the call, which copies the bytes. It gives null or an error that is ours.
    let error = unsafe {
        Owned::new(
            c::rd_kafka_produceva(client.native_ptr(), arguments.as_ptr(), arguments.len()),
            c::rd_kafka_error_destroy,
        )
    };
    if error.pointer.is_null() {
        // The queued message owns its headers.
        std::mem::forget(headers);
        return Ok(());
    }
    // SAFETY: the error is alive.
    Err(unsafe { c::rd_kafka_error_code(error.pointer) }.into())
}

/// A new list of headers, or null for none.
fn header_list(headers: Headers<'_>) -> Owned<c::rd_kafka_headers_t> {
    let count = headers.count();
    // SAFETY: the list is new, and it copies each name and value by its length.
    unsafe {
        let list = if count == 0 { ptr::null_mut() } else { c::rd_kafka_headers_new(count) };
        for (name, value) in headers {
            let (value, size) = value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len().cast_signed()));
            c::rd_kafka_header_add(list, name.as_ptr().cast(), name.len().cast_signed(), value.cast(), size);
        }
        Owned::new(list, c::rd_kafka_headers_destroy)
    }
}
