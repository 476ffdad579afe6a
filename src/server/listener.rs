//! The socket that HTTP is served on, with or without TLS.

use super::{connections, guard::Guard, settings::Settings};
use crate::base::{Error, Result, excerpt};
use axum::Router;
use std::{io, net::SocketAddr};
use tokio::{net::TcpListener, runtime::Runtime};
use tokio_native_tls::TlsAcceptor;

/// Serves until it is dropped.
pub(super) struct Server(Option<Runtime>);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn acceptor(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let read = |path: &std::path::PathBuf| {
        std::fs::read(path).map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())))
    };
    let (certificate, key) = match (&settings.tls_cert, &settings.tls_key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (read(certificate)?, read(key)?),
        _ => return Err(Error::invalid("TLS needs both --tls-cert and --tls-key")),
    };
    let acceptor = native_tls::Identity::from_pkcs8(&certificate, &key).and_then(native_tls::TlsAcceptor::new);
    acceptor.map(|acceptor| Some(acceptor.into())).map_err(|cause| {
        Error::invalid(format!("--tls-cert and --tls-key are not a PEM certificate and its key ({cause}). `openssl pkey` writes a key in the right form"))
    })
}

/// It has threads of its own, so that a query never queues behind a batch's work, nor a batch behind a query.
pub(super) fn serve(
    address: &str,
    settings: &Settings,
    routes: impl FnOnce(Guard, SocketAddr) -> Result<Router>,
) -> Result<Server> {
    let (cure, tls) = ("Choose another with --listen HOST:PORT, or pass --listen off", acceptor(settings)?);
    let refuse = |cause: io::Error| match cause.kind() {
        io::ErrorKind::AddrInUse => Error::failed(format!("the address {address} is in use. {cure}")),
        io::ErrorKind::InvalidInput => Error::invalid(format!("{} is not an address. {cure}", excerpt(address))),
        _ => Error::failed(format!("can't listen on {address}: {cause}. {cure}")),
    };
    let listener = std::net::TcpListener::bind(address).map_err(refuse)?;
    let bound = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(refuse)?;
    let routes = routes(Guard::new(settings, bound)?, bound)?;
    tracing::info!("Listening on {}://{bound}", settings.scheme());
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    threads.worker_threads(2).max_blocking_threads(64).thread_name("http").thread_stack_size(64 << 20).enable_all();
    let runtime = threads.build().map_err(refuse)?;
    runtime.spawn(async move {
        match TcpListener::from_std(listener) {
            Ok(listener) => connections::serve_all(listener, tls, routes).await,
            Err(cause) => tracing::error!("HTTP has stopped: {cause}"),
        }
    });
    Ok(Server(Some(runtime)))
}
