//! Who runs which shard. Daemons join a consumer group on the ledger topic, the *owners' group*, and the daemon that is
//! assigned a partition owns the shard of that number.
//!
//! A daemon has one [`OwnersGroup`], and each of its engines has a seat in that. One thread, the watcher, keeps the
//! daemon in the group and tells the seats what it hears.
//!
//! - Safety does not rest on this module, only on fencing. Ownership keeps daemons from fencing each other in turn.
//! - A daemon joins only once all its engines are willing to run, so one that is refused never disturbs the group.
//! - A seat is acquired only after the broker has confirmed it, since a stalled daemon's assignment may be stale.

mod group;
mod seat;
mod watcher;

pub(crate) use group::{OwnersGroup, Spare};
