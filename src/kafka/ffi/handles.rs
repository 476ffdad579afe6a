//! What all the calls share: objects that are destroyed once, and the forms that librdkafka takes values in.

use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
    types::RDKafkaRespErr as Status,
};
use std::{
    ffi::{CStr, c_char, c_void},
    marker::PhantomData,
    ptr,
    time::Duration,
};

pub(super) const NO_ERROR: Status = Status::RD_KAFKA_RESP_ERR_NO_ERROR;

/// An object of librdkafka's, or null. The object is destroyed when this goes out of scope.
pub(super) struct Owned<T> {
    pub pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or an object that nothing else will destroy and whose destructor is `destroy`.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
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
pub(super) unsafe fn bytes<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    if data.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    Some(unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

/// # Safety
/// `text` is null, or a C string that is alive.
pub(super) unsafe fn copy_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// A timeout as librdkafka takes it. It is rounded up, so that a short wait does not become none.
pub(super) fn millis(timeout: Duration) -> i32 {
    timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}

/// Keeps a topic known to a client. Opening one that the client does not know has it ask for the topic's leaders.
pub(in crate::kafka) struct TopicHandle<'a> {
    pub(super) topic: Owned<c::rd_kafka_topic_t>,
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
