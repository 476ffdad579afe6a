//! The `tine` binary.

/// It replaces `malloc` too, which makes librdkafka's reading more than twice as fast.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tine::cli::main()
}
