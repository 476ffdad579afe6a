//! Lets go of a client without waiting for it to close.

use std::{ops::Deref, sync::Arc};

/// Holds a client, and drops it on a thread of its own. Closing a client has no deadline, and can block for as long as
/// the broker is away.
pub(super) struct Detached<T: Send + Sync + 'static> {
    /// `None` only during `drop`.
    client: Option<Arc<T>>,
}

impl<T: Send + Sync> Detached<T> {
    pub fn new(client: Arc<T>) -> Self {
        Self { client: Some(client) }
    }
}

impl<T: Send + Sync> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.client.as_ref().expect("only `drop` takes the client")
    }
}

impl<T: Send + Sync> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.client.take();
        std::thread::spawn(move || drop(client));
    }
}
