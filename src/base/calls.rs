//! Calls that need care: users' code, which may panic, and those that block.

use super::error::{Error, ErrorKind, Result};
use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// Runs a user's code. A panic or an error of that code becomes the failure of a step, unless the error says that a
/// server is away.
pub(crate) fn users_code<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) if error.kind() == ErrorKind::Unavailable => Err(error),
        Ok(Err(error)) => Err(error.with_kind(ErrorKind::Step)),
        Err(panic) => Err(panicked(&*panic)),
    }
}

/// The failure of a step, from the payload of its panic.
pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = if let Some(formatted) = panic.downcast_ref::<String>() {
        formatted.as_str()
    } else if let Some(literal) = panic.downcast_ref::<&str>() {
        literal
    } else {
        "no message"
    };
    Error::new(ErrorKind::Step, format!("it panicked: {}", text.escape_debug()))
}

/// Runs a call that blocks (librdkafka, RocksDB, files) off tokio's workers.
pub(crate) async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await?
}
