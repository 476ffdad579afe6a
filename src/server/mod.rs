//! The daemon: an engine, its deployment's settings, and its HTTP routes.

mod daemon;
mod http;
mod settings;

pub use daemon::Daemon;
pub use settings::Settings;
