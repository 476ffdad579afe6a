//! The signals that ask a command to end.

use crate::base::{Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A future that is ready at SIGTERM or Ctrl-C. It listens from this call on, so that an early signal is not missed.
pub(super) fn termination() -> Result<impl Future<Output = ()>> {
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// A token that is cancelled at SIGTERM or Ctrl-C.
pub(super) fn stop_token() -> Result<CancellationToken> {
    let signalled = termination()?;
    let stop = CancellationToken::new();
    let cancels = stop.clone();
    tokio::spawn(async move {
        signalled.await;
        cancels.cancel();
    });
    Ok(stop)
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|cause| Error::failed(format!("can't listen for signals: {cause}")).caused_by(cause))
}
