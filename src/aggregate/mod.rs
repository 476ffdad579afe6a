//! Aggregates. The built-ins and Trident's three traits all lower onto one grouped [`Accumulator`].
//!
//! An [`Aggregate`] is a function that was fitted to its arguments' types when the topology was built. A step starts an
//! accumulator from it for each batch, numbers the batch's keys with [`Groups`], and feeds it whole chunks.
//!
//! What an accumulator saves is the same bytes for a partial result and for a part of a cell. So those bytes are part
//! of the stored format, and golden tests pin them.

mod accumulator;
mod call;
mod count;
mod distinct;
mod extreme;
mod fold;
mod function;
mod groups;
mod keeps;
mod lowering;
mod ordered;
mod sketch;
mod spread;
mod total;
mod users;

pub(crate) use accumulator::Accumulator;
pub(crate) use call::Call;
pub(crate) use function::{Aggregate, Kind};
pub(crate) use groups::Groups;
pub(crate) use keeps::Keeps;
pub(crate) use lowering::{UsersAggregate, combiner, general, reducer};
pub use users::{Aggregator, CombinerAggregator, ReducerAggregator, Storable};

#[cfg(test)]
mod tests;
