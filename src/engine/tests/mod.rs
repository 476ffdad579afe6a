//! The real coordinator, operators and recovery, on a ledger, store, spout and target that tests can stop anywhere.

mod batches;
mod exchange;
mod faults;
mod log;
mod parts;
mod queries;
mod schedules;
mod sim;
mod world;
