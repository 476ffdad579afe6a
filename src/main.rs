//! The `tine` binary.

use std::process::ExitCode;

/// It replaces `malloc` too, which makes librdkafka's reading more than twice as fast.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
    safe fn _exit(status: i32) -> !;
}

fn main() {
    let code = tine::cli::main();
    // Kafka clients may still be closing on their own threads, and would crash if C libraries were torn down under them.
    _exit((0..=2).find(|&status| code == ExitCode::from(status)).map_or(1, i32::from))
}
