//! Requests about groups and topics.

use super::handles::{NO_ERROR, Owned, copy_text, millis};
use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    error::RDKafkaErrorCode as Code,
};
use std::{
    ffi::{CStr, CString, c_char},
    time::Duration,
};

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
        // A request that changes nothing has no such option, and refuses it.
        c::rd_kafka_AdminOptions_set_operation_timeout(pointer, millis(timeout), reason.as_mut_ptr(), reason.len());
        if let Some(broker) = broker {
            c::rd_kafka_AdminOptions_set_broker(pointer, broker, reason.as_mut_ptr(), reason.len());
        }
        Owned::new(pointer, c::rd_kafka_AdminOptions_destroy)
    }
}

/// The id that a consumer last had from its group.
pub(in crate::kafka) fn member_id<C: ClientContext>(client: &Client<C>) -> Option<CString> {
    // SAFETY: the call gives null or a new string, which is copied before it is freed.
    unsafe {
        let id = c::rd_kafka_memberid(client.native_ptr());
        let copy = if id.is_null() { None } else { Some(CStr::from_ptr(id).to_owned()) };
        c::rd_kafka_mem_free(client.native_ptr(), id.cast());
        copy
    }
}

/// One member of a consumer group.
pub(in crate::kafka) struct GroupMember {
    pub id: CString,
    /// Its `group.instance.id`, if it is a static member.
    pub instance: Option<CString>,
}

/// A group's members, as its coordinator has them now.
pub(in crate::kafka) fn members<C: ClientContext>(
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
pub(in crate::kafka) struct TopicDescription {
    /// The id changes when the topic is deleted and made again. It is zero where the broker gives topics none.
    pub id: u128,
    pub partitions: usize,
}

/// Asks one broker about topics. The answers are in the order of `names`, of which none may repeat.
pub(in crate::kafka) fn describe_topics<C: ClientContext>(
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

/// A broker's refusal to change a topic. The rdkafka crate would keep only its code.
pub(in crate::kafka) struct Denial {
    pub code: Code,
    /// The broker's own words, which may be none.
    pub reason: String,
}

impl From<Code> for Denial {
    fn from(code: Code) -> Self {
        Self { code, reason: String::new() }
    }
}

/// A topic as it is to be created.
pub(in crate::kafka) struct NewTopic<'a> {
    pub name: &'a CStr,
    pub partitions: i32,
    pub replicas: i32,
    pub settings: &'a [(CString, CString)],
}

pub(in crate::kafka) fn create_topic<C: ClientContext>(
    client: &Client<C>,
    &NewTopic { name, partitions, replicas, settings }: &NewTopic<'_>,
    timeout: Duration,
) -> Result<(), Denial> {
    let mut reason = [0 as c_char; 256];
    // SAFETY: the call copies the name, and gives null or a new object.
    let mut topic = unsafe {
        let pointer = c::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, reason.as_mut_ptr(), reason.len());
        Owned::new(pointer, c::rd_kafka_NewTopic_destroy)
    };
    if topic.pointer.is_null() {
        return Err(Code::InvalidArgument.into());
    }
    for (name, value) in settings {
        // SAFETY: the topic is alive, and copies both strings.
        unsafe { c::rd_kafka_NewTopic_set_config(topic.pointer, name.as_ptr(), value.as_ptr()) };
    }
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_CREATETOPICS;
    let event = admin_request(client, operation, None, timeout, |options, queue| {
        // SAFETY: the request copies the topic, and the options and the queue are alive.
        unsafe { c::rd_kafka_CreateTopics(client.native_ptr(), &raw mut topic.pointer, 1, options, queue) }
    })?;
    // SAFETY: the event is the answer to that request.
    unsafe { outcome(c::rd_kafka_event_CreateTopics_result(event.pointer), c::rd_kafka_CreateTopics_result_topics) }
}

/// Gives a topic so many partitions in all.
pub(in crate::kafka) fn create_partitions<C: ClientContext>(
    client: &Client<C>,
    topic: &CStr,
    partitions: usize,
    timeout: Duration,
) -> Result<(), Denial> {
    let mut reason = [0 as c_char; 256];
    // SAFETY: the call copies the name, and gives null or a new object.
    let mut change = unsafe {
        let pointer = c::rd_kafka_NewPartitions_new(topic.as_ptr(), partitions, reason.as_mut_ptr(), reason.len());
        Owned::new(pointer, c::rd_kafka_NewPartitions_destroy)
    };
    if change.pointer.is_null() {
        return Err(Code::InvalidArgument.into());
    }
    let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
    let event = admin_request(client, operation, None, timeout, |options, queue| {
        // SAFETY: the request copies the change, and the options and the queue are alive.
        unsafe { c::rd_kafka_CreatePartitions(client.native_ptr(), &raw mut change.pointer, 1, options, queue) }
    })?;
    // SAFETY: the event is the answer to that request.
    unsafe {
        outcome(c::rd_kafka_event_CreatePartitions_result(event.pointer), c::rd_kafka_CreatePartitions_result_topics)
    }
}

type TopicResults =
    unsafe extern "C" fn(*const c::rd_kafka_event_t, *mut usize) -> *mut *const c::rd_kafka_topic_result_t;

/// What came of a request about one topic.
///
/// # Safety
/// `result` is null, or is alive and of the kind that `topics` reads.
unsafe fn outcome(result: *const c::rd_kafka_event_t, topics: TopicResults) -> Result<(), Denial> {
    if result.is_null() {
        return Err(Code::Partial.into());
    }
    let mut count = 0;
    // SAFETY: the caller's promise, and the first topic is read only once the result is known to have one.
    unsafe {
        let topics = topics(result, &raw mut count);
        if count != 1 {
            return Err(Code::Partial.into());
        }
        match c::rd_kafka_topic_result_error(*topics) {
            NO_ERROR => Ok(()),
            status => {
                Err(Denial { code: status.into(), reason: copy_text(c::rd_kafka_topic_result_error_string(*topics)) })
            }
        }
    }
}
