//! The test kit behind `tine test`: it runs the cases of a test file on the real engine, with no broker, disk or
//! waiting.
//!
//! A **suite** is a test file. Each of its **cases** is a list of **steps**, which send records, crash the job, move
//! time on, or check what came out. Every case gets a fresh **harness**: one engine on fakes, under tokio's paused
//! clock. A step ends only when the job has nothing left to commit, so no result depends on the machine's speed.

mod compare;
mod fakes;
mod harness;
mod rebatch;
mod records;
mod script;
mod suite;
#[cfg(test)]
mod views;

pub(crate) use suite::{Outcome, Suite, TESTS};
