//! The real engine on a simulated clock, log and disks. One seed fixes the topology, input, schedule and faults.
//!
//! A run is a **storm** of input and faults, and then a **calm** with no faults, in which the job must catch up. `storm`
//! runs a job of one shard, and holds each commit to a naive model. `cluster` runs a job of several, and reshards it.
//!
//! A seed replays the same because its run has one thread, tokio's paused clock and seeded random numbers. So a change
//! to the order of the draws changes what each seed does, and the seeds in `search::first_seed` must be found again.
//!
//! `make sim` runs it. SEEDS=n runs the first n seeds, SEED=n runs one and prints what happens in it, and FLAW=name
//! plants a flaw in that one.

mod check;
mod checker;
mod cluster;
mod disk;
mod injector;
mod input;
mod job;
mod machine;
mod search;
mod simulator;
mod steps;
mod storm;
mod timed;
mod timed_checker;
mod timed_model;
mod views;
