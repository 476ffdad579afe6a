//! The daemon: an engine for each shard, put together from real parts, and the HTTP server beside them.
//!
//! - `daemon` assembles the engines from `settings`, and runs them. `ends` measures their lag meanwhile.
//! - `listener` and `connections` serve the routes of `http`, `state` and `queries`, behind a `guard`.
//!   `client` answers queries with no HTTP.
//! - `owners` finds each shard's committed state, and reads it from another daemon through `remote` and `reads`.
//!   `peers` asks those daemons how they are doing.
//! - `stopped`, `backup`, `reshard`, `replay` and `recompute` are what a [`Daemon`] can do without running the job.
//!
//! HTTP changes no state. It shows state and rows only once their batch has committed, and only `pause` holds up a batch.

mod answers;
mod backup;
mod client;
mod connections;
mod daemon;
mod ends;
mod guard;
mod http;
mod listener;
mod owners;
mod page;
mod pause;
mod peers;
mod queries;
mod reads;
mod recompute;
mod refusal;
mod remote;
mod replay;
mod reshard;
mod settings;
mod state;
mod status;
mod stopped;
mod tap;

pub use client::Client;
pub use daemon::Daemon;
pub(crate) use recompute::Edited;
pub(crate) use remote::{Remote, RemoteError};
pub use settings::Settings;
