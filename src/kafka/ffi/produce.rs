//! Hands records to a producer.

use super::handles::{NO_ERROR, Owned, TopicHandle, copy_text, millis};
use crate::{data::Headers, kafka::outgoing::Record};
use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    error::RDKafkaErrorCode as Code,
    message::BorrowedMessage,
};
use std::{ffi::CStr, ptr, time::Duration};

/// In place of a partition, this lets the producer's partitioner choose one.
const ANY_PARTITION: i32 = -1;

/// Has a producer send its records without lingering, for so long. It serves no delivery report.
pub(in crate::kafka) fn hurry<C: ClientContext>(client: &Client<C>, time: Duration) {
    // SAFETY: the client outlives the call.
    unsafe { c::rd_kafka_flush(client.native_ptr(), millis(time)) };
}

impl Record<'_> {
    /// The message points at the record's bytes, so it is of use only while they live.
    fn to_message(self) -> c::rd_kafka_message_t {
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
pub(in crate::kafka) struct Refusal {
    /// How many records were queued before it.
    pub queued: usize,
    pub code: Code,
}

/// Copies the keys and payloads of records into a producer's queue, in order. It takes the topic's locks once.
pub(in crate::kafka) fn produce_batch<C: ClientContext>(
    client: &Client<C>,
    topic: &CStr,
    partition: Option<i32>,
    records: &[Record<'_>],
) -> Result<(), Refusal> {
    let mut messages: Vec<_> = records.iter().map(|record| record.to_message()).collect();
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
pub(in crate::kafka) fn produce<C: ClientContext>(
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

/// What the broker has said of a record that it refused, which may be nothing.
pub(in crate::kafka) fn delivery_reason(message: &BorrowedMessage<'_>) -> String {
    // SAFETY: the message of a delivery report is alive, and owns that text.
    unsafe { copy_text(c::rd_kafka_message_produce_errstr(message.ptr())) }
}
