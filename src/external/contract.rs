//! Trident's contract between a batch and a user's store.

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

/// A store of your own that batches write to. One instance serves all partitions.
///
/// Each attempt of a batch calls [`begin_commit`](Self::begin_commit), then a [`StateUpdater`] for its rows, and then
/// [`commit`](Self::commit). Batches are numbered by their `txid`, and a batch reaches the store only once the batch
/// before has committed. A batch that fails comes again under the same txid.
///
/// Every call may block. Return [`Error::unavailable`](crate::Error::unavailable) while a server is away, and the batch
/// is tried again.
///
/// Tine can't fence a former owner out of the store: a daemon that stalls, is replaced and wakes may still write the
/// batch that it had in hand, unless the store itself refuses older txids.
pub trait State: Send + Sync + 'static {
    /// What the store does about a batch that it is given again.
    fn transactionality(&self) -> Transactionality;

    /// Called before each attempt of each batch, even one with no rows for this store.
    fn begin_commit(&self, txid: u64) -> Result<()>;

    /// Called once all partitions have updated the store. The batch may still fail, and then comes again.
    fn commit(&self, txid: u64) -> Result<()>;

    /// Called at each recovery. Another daemon may have written to the store, so caches must go.
    fn recover(&self) {}
}

/// Writes one partition's rows of a batch to a state. A closure with the arguments of `update_state` is one.
pub trait StateUpdater<S>: Send + Sync + 'static {
    /// Applies the rows to the state. What this emits is the state's stream of new values.
    fn update_state(&self, state: &S, tuples: &[Tuple<'_>], out: &mut Collector) -> Result<()>;
}

impl<S, F: Fn(&S, &[Tuple<'_>], &mut Collector) -> Result<()> + Send + Sync + 'static> StateUpdater<S> for F {
    fn update_state(&self, state: &S, tuples: &[Tuple<'_>], out: &mut Collector) -> Result<()> {
        self(state, tuples, out)
    }
}

/// Looks up one partition's rows of a batch in a state, all at once.
pub trait QueryFunction<S>: Send + Sync + 'static {
    /// What the lookup finds for one row.
    type Found;

    /// Gives one result for each tuple, in order. `as_of` is the last batch whose writes the lookup should see.
    fn batch_retrieve(&self, state: &S, as_of: u64, tuples: &[Tuple<'_>]) -> Result<Vec<Self::Found>>;

    /// Emits any number of rows for one tuple. Their fields are appended to the tuple's own.
    fn execute(&self, tuple: &Tuple<'_>, found: Self::Found, out: &mut Collector) -> Result<()>;
}
