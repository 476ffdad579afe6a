//! The few threads on which a process reads its stores.
//!
//! A busy job reads thousands of times a second. tokio's own pool would then grow to dozens of threads and keep them all, since it
//! takes them in turn. Each holds on to some MiB of the allocator's, which no share of `--memory` counts.
//!
//! A paused clock does not wait for these threads, so a test that has one needs a store in memory.

use crate::base::Result;
use std::{cell::Cell, num::NonZero, sync::LazyLock};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// A pool has a thread for each core, and so many more that keep the cores busy while a read waits for the disk.
const SPARE_THREADS: usize = 2;

static FOR_BATCHES: LazyLock<Readers> = LazyLock::new(Readers::for_all_cores);
static FOR_QUERIES: LazyLock<Readers> = LazyLock::new(Readers::for_all_cores);

thread_local! {
    static RUNS_QUERIES: Cell<bool> = const { Cell::new(false) };
}

/// Gives this thread's reads to a pool that batches do not use, so that neither waits behind the other.
pub(crate) fn read_apart_from_batches() {
    RUNS_QUERIES.set(true);
}

pub(super) async fn on_reader<T: Send + 'static>(read: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let readers = if RUNS_QUERIES.get() { &FOR_QUERIES } else { &FOR_BATCHES };
    readers.start(read).await?
}

/// Only the runtime's pool of blocking threads is used, so nothing drives it.
struct Readers(Runtime);

impl Readers {
    fn new(threads: usize) -> Self {
        let runtime = Builder::new_current_thread().max_blocking_threads(threads).thread_name("reader").build();
        Self(runtime.expect("a runtime with no driver takes nothing from the system"))
    }

    fn for_all_cores() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, NonZero::get) + SPARE_THREADS)
    }

    /// A read that is dropped while it waits for a thread never runs.
    fn start<T: Send + 'static>(&self, read: impl FnOnce() -> T + Send + 'static) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.0.spawn_blocking(read))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::executor::block_on;
    use std::{sync::mpsc, thread};

    #[test]
    fn reads_take_turns_on_the_threads_and_a_dropped_one_never_runs() {
        let readers = Readers::new(1);
        let (release, released) = mpsc::channel();
        let first = readers.start(move || released.recv().map(|()| thread::current().id()));
        let (mark, marks) = mpsc::channel();
        drop(readers.start(move || mark.send(())));
        let last = readers.start(|| thread::current().id());
        release.send(()).unwrap();
        assert_eq!(block_on(first).unwrap().unwrap(), block_on(last).unwrap());
        assert!(marks.try_recv().is_err());
    }

    #[test]
    fn queries_and_batches_read_on_different_pools() {
        let pool = || block_on(on_reader(|| Ok(tokio::runtime::Handle::current().id()))).unwrap();
        let of_query = thread::spawn(move || {
            read_apart_from_batches();
            pool()
        });
        assert_ne!(of_query.join().unwrap(), pool());
    }
}
