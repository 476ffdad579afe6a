//! The `tine` binary.

use std::process::ExitCode;

/// mimalloc replaces C's `malloc` too, which makes librdkafka's reading more than twice as fast.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
    safe fn _exit(status: i32) -> !;
}

fn main() {
    let code = tine::cli::main();
    // Kafka clients may still be closing on their own threads, and would crash if C libraries were torn down under
    // them. `_exit` skips that teardown.
    _exit(status_of(code))
}

/// The number of one of the command line's three exit codes. `ExitCode` can be compared, but not read.
fn status_of(code: ExitCode) -> i32 {
    if code == ExitCode::SUCCESS {
        0
    } else if code == ExitCode::from(2) {
        2
    } else {
        1
    }
}
