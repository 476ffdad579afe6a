//! The real coordinator, operators and recovery, on a ledger, store, spout and target that tests can stop anywhere.
//!
//! The stand-ins pass a [`faults::Point`] at each step of the protocol. `schedules`, `batches` and `queries` hold calls
//! there by hand, in a [`world::World`]. `sim` puts random faults there. All run on tokio's paused clock.

mod batches;
mod changelog;
mod example_step;
mod exchange;
mod faults;
mod ledger;
mod log;
mod parts;
mod queries;
mod schedules;
mod sim;
mod world;
