//! The socket that HTTP is served on, with or without TLS.
//!
//! HTTP has threads of its own, so that a query never queues behind a batch's work, nor a batch behind a query.

use super::{connections, guard::Guard, settings::Settings};
use crate::{
    base::{Error, Result, excerpt},
    state::read_apart_from_batches,
};
use axum::Router;
use std::{io, net::SocketAddr, path::Path};
use tokio::{net::TcpListener, runtime::Runtime};
use tokio_native_tls::TlsAcceptor;

/// A running HTTP server. It stops when it is dropped.
pub(super) struct Server {
    /// The address that it is bound to, with the port that the system chose if the setting's was 0.
    pub address: SocketAddr,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

impl Drop for Server {
    fn drop(&mut self) {
        // Dropping a runtime would wait for its threads, which tokio forbids inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Binds `address`, and serves the routes that are made for the guard of that address.
pub(super) fn serve(address: &str, settings: &Settings, routes: impl FnOnce(Guard) -> Router) -> Result<Server> {
    let tls = tls_acceptor(settings)?;
    let failure = |cause| listen_failure(address, cause);
    let listener = std::net::TcpListener::bind(address).map_err(failure)?;
    listener.set_nonblocking(true).map_err(failure)?;
    let bound = listener.local_addr().map_err(failure)?;
    let routes = routes(Guard::new(settings, bound)?);
    tracing::info!("Listening on {}://{bound}", settings.scheme());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(64)
        .thread_name("http")
        .on_thread_start(read_apart_from_batches)
        // Queries run on these threads, and their expressions and chains of steps recurse.
        .thread_stack_size(64 << 20)
        .enable_all()
        .build()
        .map_err(failure)?;
    runtime.spawn(async move {
        match TcpListener::from_std(listener) {
            Ok(listener) => connections::serve_all(listener, tls, routes).await,
            Err(cause) => tracing::error!("HTTP has stopped: {cause}"),
        }
    });
    Ok(Server { address: bound, runtime: Some(runtime) })
}

fn listen_failure(address: &str, cause: io::Error) -> Error {
    let cure = "Choose another with --listen HOST:PORT, or pass --listen off";
    let error = match cause.kind() {
        io::ErrorKind::AddrInUse => Error::failed(format!("the address {address} is in use. {cure}")),
        io::ErrorKind::InvalidInput => Error::invalid(format!("{} is not an address. {cure}", excerpt(address))),
        _ => Error::failed(format!("can't listen on {address}: {cause}. {cure}")),
    };
    error.caused_by(cause)
}

/// `None` if the settings ask for no TLS.
fn tls_acceptor(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let (certificate_path, key_path) = match (&settings.tls_cert, &settings.tls_key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (certificate, key),
        (Some(_), None) | (None, Some(_)) => return Err(Error::invalid("TLS needs both --tls-cert and --tls-key")),
    };
    let certificate = read_pem(certificate_path)?;
    let key = read_pem(key_path)?;
    let identity = native_tls::Identity::from_pkcs8(&certificate, &key).map_err(bad_identity)?;
    let acceptor = native_tls::TlsAcceptor::new(identity).map_err(bad_identity)?;
    Ok(Some(acceptor.into()))
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())).caused_by(cause))
}

fn bad_identity(cause: native_tls::Error) -> Error {
    let message = format!(
        "--tls-cert and --tls-key are not a PEM certificate and its key ({cause}). `openssl pkey` writes a key in the \
         right form"
    );
    Error::invalid(message).caused_by(cause)
}
