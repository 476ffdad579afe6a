//! The daemon: an engine, its deployment's settings, and its HTTP routes.

mod client;
mod daemon;
mod http;
mod settings;
mod stopped;

pub use client::Client;
pub use daemon::Daemon;
pub use settings::Settings;
