//! Users' own state: stores outside Tine, under Trident's contract.
//!
//! Every call here may block. Return [`Error::unavailable`](crate::Error::unavailable) while a server is away.

mod backing;
mod maps;

pub use backing::{BackingMap, CachedMap, MemoryMap, MicroBatchMap};
pub use maps::{MapState, NonTransactionalMap, OpaqueMap, Snapshottable, TransactionalMap, Updater};

use crate::{
    base::Result,
    data::{Collector, Tuple},
};

/// Trident's three classes of spout and state. A pair is exactly-once if both are transactional, or if the state is
/// opaque and the spout is not non-transactional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transactionality {
    /// A spout that may lose or repeat rows on a replay. A state that applies every update it is given.
    NonTransactional,
    /// A spout whose replay may hold other rows, each in exactly one committed batch. A state that can undo an attempt.
    Opaque,
    /// A spout whose replay holds exactly the same rows. A state that skips a batch it has seen.
    Transactional,
}

/// A store that batches write to. One instance serves all partitions.
///
/// A batch reaches it only once the batch before has committed. Tine can't fence a former owner out of it: a daemon
/// that stalls, is replaced and wakes may still write its batch in hand, unless the store itself refuses older txids.
pub trait State: Send + Sync + 'static {
    /// What it does about a batch that it is given again.
    fn transactionality(&self) -> Transactionality;

    /// Called before each attempt of each batch, even one with no rows for it.
    fn begin_commit(&self, txid: u64) -> Result<()>;

    /// Called once all partitions have updated it. The batch may still fail, and then comes again.
    fn commit(&self, txid: u64) -> Result<()>;

    /// Called at each recovery. Another daemon may have written to the store, so caches must go.
    fn recover(&self) {}
}

/// Writes one partition's rows of a batch to a state.
pub trait StateUpdater<S>: Send + Sync + 'static {
    /// What it emits is the state's stream of new values.
    fn update_state(&self, state: &S, tuples: &[Tuple<'_>], out: &mut Collector) -> Result<()>;
}

impl<S, F: Fn(&S, &[Tuple<'_>], &mut Collector) -> Result<()> + Send + Sync + 'static> StateUpdater<S> for F {
    fn update_state(&self, state: &S, tuples: &[Tuple<'_>], out: &mut Collector) -> Result<()> {
        self(state, tuples, out)
    }
}

/// Looks up one partition's rows of a batch in a state, all at once.
pub trait QueryFunction<S>: Send + Sync + 'static {
    /// What it finds for one row.
    type Found;

    /// Gives one result for each tuple. `as_of` is the last batch whose writes it should see.
    fn batch_retrieve(&self, state: &S, as_of: u64, tuples: &[Tuple<'_>]) -> Result<Vec<Self::Found>>;

    /// Emits any number of rows for one tuple. Their fields are appended to its own.
    fn execute(&self, tuple: &Tuple<'_>, found: Self::Found, out: &mut Collector) -> Result<()>;
}
