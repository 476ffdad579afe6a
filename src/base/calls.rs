//! Calls that need care: users' code, which may panic, and those that block.

use super::error::{Error, ErrorKind, Result};

/// Runs a user's code. Its panic or error becomes the failure of a step, unless it says that a server is away.
pub(crate) fn users_code<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).map_err(|panic| panicked(&*panic))?;
    outcome
        .map_err(|error| if error.kind() == ErrorKind::Unavailable { error } else { error.with_kind(ErrorKind::Step) })
}

pub(crate) fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(ErrorKind::Step, format!("it panicked: {}", text.unwrap_or("no message").escape_debug()))
}

/// Runs a call that blocks (librdkafka, RocksDB, files) off tokio's workers.
pub(crate) async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await?
}
