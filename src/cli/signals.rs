//! The signals that ask a command to end.

use crate::base::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Ready at SIGTERM or Ctrl-C. It listens from this call on, so that an early signal is not missed.
pub(super) fn termination() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|cause| Error::failed(format!("can't listen for signals: {cause}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
