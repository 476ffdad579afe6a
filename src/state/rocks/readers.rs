//! The few threads on which stores are read.
//!
//! A busy job reads thousands of times a second. tokio's own pool would then grow to dozens of threads and keep them all, since it
//! takes them in turn. Each holds on to some MiB of the allocator's, which no share of `--memory` counts.

use crate::base::Result;
use std::{num::NonZero, sync::LazyLock};
use tokio::runtime::{Builder, Runtime};

/// There is a thread for each partition of a batch, which by default has one for each core, and so many more for queries.
const SPARE_THREADS: usize = 2;

/// Only its pool of blocking threads is used, so nothing drives it.
static READERS: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get) + SPARE_THREADS;
    let runtime = Builder::new_current_thread().max_blocking_threads(threads).thread_name("reader").build();
    runtime.expect("a runtime with no driver takes nothing from the system")
});

pub(super) async fn on_reader<T: Send + 'static>(read: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    READERS.spawn_blocking(read).await?
}
