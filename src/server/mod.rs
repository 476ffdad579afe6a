//! The daemon: an engine, its deployment's settings, and its HTTP routes.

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
mod reads;
mod remote;
mod reshard;
mod settings;
mod status;
mod stopped;
mod tap;

pub(crate) use backup::Content;
pub use client::Client;
pub use daemon::Daemon;
pub(crate) use remote::Remote;
pub use settings::Settings;
