//! Trident's three kinds of aggregator, which users implement.

use crate::{
    base::Result,
    data::{Collector, FromValue, Tuple, Value},
};

/// A running value that can be stored: `i64`, `f64`, `bool`, `String`, [`Decimal`](crate::Decimal), or an `Option` or
/// `Vec` of those. It must fit the type that is declared for the aggregate's field.
pub trait Storable: Clone + Send + Into<Value<'static>> + FromValue<'static> + 'static {}

impl<T: Clone + Send + Into<Value<'static>> + FromValue<'static> + 'static> Storable for T {}

/// An aggregator whose partial results combine. It is the fastest kind, since it runs before the repartition.
///
/// A group's result is [`init`](Self::init) of each row, folded with [`combine`](Self::combine). Tine may bracket those
/// calls in any way, and calls them again when a batch is replayed, so they should have no side effects.
/// [`builtin::Count`](crate::builtin::Count) is a small example.
pub trait CombinerAggregator: Send + Sync + 'static {
    /// The type of the running value, and of the result.
    type Value: Storable;

    /// The value of one row.
    fn init(&self, tuple: &Tuple<'_>) -> Result<Self::Value>;

    /// The value of two runs of rows together. `first` is of the earlier rows. The operation must be associative.
    fn combine(&self, first: Self::Value, second: Self::Value) -> Result<Self::Value>;

    /// The result over no rows.
    fn zero(&self) -> Self::Value;
}

/// An aggregator that folds each row into one value, in order.
///
/// Its value can be stored between batches, but two values can't be combined. So every row must travel to its key's
/// partition, which makes this slower than a [`CombinerAggregator`].
pub trait ReducerAggregator: Send + Sync + 'static {
    /// The type of the running value, and of the result.
    type Value: Storable;

    /// The value before any row.
    fn init(&self) -> Self::Value;

    /// The value after one more row.
    fn reduce(&self, current: Self::Value, tuple: &Tuple<'_>) -> Result<Self::Value>;
}

/// An aggregator that may emit any rows at any time.
///
/// Its state is never stored, so it serves one batch or one window, and can't be used in a `persistent_aggregate`.
/// [`builtin::CountAsAggregator`](crate::builtin::CountAsAggregator) is a small example.
pub trait Aggregator: Send + Sync + 'static {
    /// What the aggregator keeps for one group.
    type State: Send + 'static;

    /// Called before a group's first row.
    fn init(&self, out: &mut Collector) -> Result<Self::State>;

    /// Called for each row of the group.
    fn aggregate(&self, state: &mut Self::State, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()>;

    /// Called after the group's last row.
    fn complete(&self, state: Self::State, out: &mut Collector) -> Result<()>;
}
