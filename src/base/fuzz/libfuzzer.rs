//! A search that libFuzzer guides by coverage. `scripts/fuzz` links it, and starts a process for each reader.

#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{CString, c_char, c_int, c_void},
    ptr,
};

type Reader<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

thread_local! {
    /// Points to a [`Reader`], since libFuzzer's callback takes no context.
    static READER: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
}

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        callback: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// Runs until FUZZ_SECONDS are over, and ends the process. FUZZ_FOLDER keeps the corpus, and any input that fails.
pub fn search(samples: &[&[u8]], read: Reader<'_>) {
    let folder = std::env::var("FUZZ_FOLDER").unwrap();
    let seconds = std::env::var("FUZZ_SECONDS").unwrap();
    let corpus = format!("{folder}/corpus");
    std::fs::create_dir_all(&corpus).unwrap();
    for (index, sample) in samples.iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{index}"), sample).unwrap();
    }
    let time_limit = format!("-max_total_time={seconds}");
    let failures = format!("-artifact_prefix={folder}/");
    run_driver(&["fuzz", &time_limit, &failures, "-max_len=4096", "-timeout=20", &corpus], read);
}

fn run_driver(arguments: &[&str], mut read: Reader<'_>) {
    let arguments: Vec<CString> = arguments.iter().map(|argument| CString::new(*argument).unwrap()).collect();
    let pointers: Vec<*const c_char> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    READER.set((&raw mut read).cast());
    // SAFETY: The arguments and the reader outlive the call, and libFuzzer calls back on this thread.
    unsafe { LLVMFuzzerRunDriver(&mut (pointers.len() as c_int), &mut pointers.as_ptr(), read_one) };
}

/// A panic can't unwind out of here. It aborts, and libFuzzer then saves the input.
unsafe extern "C" fn read_one(input: *const u8, length: usize) -> c_int {
    // SAFETY: `run_driver` is still running, and libFuzzer passes an allocation of that length, even for no bytes.
    let (read, input) = unsafe { (&mut *READER.get().cast::<Reader<'_>>(), std::slice::from_raw_parts(input, length)) };
    read(input);
    0
}
