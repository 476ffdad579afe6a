//! HTTP's connections. Each takes a file descriptor, which the store and Kafka's clients need too, so they are capped.

use axum::{Router, serve::Listener};
use http_body_util::BodyExt;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use std::{convert::Infallible, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::Instant,
};
use tokio_native_tls::TlsAcceptor;

const MAX_CONNECTIONS: u64 = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may take to send its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a connection is doing, and since when. At the cap, the least in this order is closed: the one that has been
/// idle longest, or if none is idle, the one that has been answering longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Idle(Instant),
    Answering(Instant),
}

struct Connection {
    activity: Arc<Mutex<Activity>>,
    task: JoinHandle<()>,
}

/// Marks a connection as answering, until the last byte of the response has been handed over.
struct Answering {
    activity: Arc<Mutex<Activity>>,
}

impl Answering {
    fn begin(activity: Arc<Mutex<Activity>>) -> Self {
        *activity.lock() = Activity::Answering(Instant::now());
        Self { activity }
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        *self.activity.lock() = Activity::Idle(Instant::now());
    }
}

/// How many connections may be open: at most a quarter of the files that the process may open.
fn cap() -> usize {
    let files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    (files / 4).min(MAX_CONNECTIONS) as usize
}

/// Serves for ever. A new connection is never turned away, so that idle ones can't lock out a health check.
pub(super) async fn serve_all(mut listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let cap = cap();
    let mut open = Vec::<Connection>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= cap {
            close_least_active(&mut open).await;
        }
        let activity = Arc::new(Mutex::new(Activity::Idle(Instant::now())));
        let task = tokio::spawn(serve(stream, tls.clone(), routes.clone(), activity.clone()));
        open.push(Connection { activity, task });
    }
}

/// Closes the connection whose [`Activity`] is least, and returns once its descriptor is free.
async fn close_least_active(open: &mut Vec<Connection>) {
    if let Some(index) = (0..open.len()).min_by_key(|&index| *open[index].activity.lock()) {
        let Connection { task, .. } = open.swap_remove(index);
        task.abort();
        task.await.ok();
    }
}

/// Serves one connection. Its errors are not logged, since any client can cause them.
async fn serve(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, activity: Arc<Mutex<Activity>>) {
    stream.set_nodelay(true).ok();
    let Some(acceptor) = tls else { return answer_requests(stream, routes, activity).await };
    if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
        answer_requests(stream, routes, activity).await;
    }
}

async fn answer_requests(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router, activity: Arc<Mutex<Activity>>) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request| {
        let answering = Answering::begin(activity.clone());
        let response = routes.call(request);
        // A tap's body goes on long after its headers, so the body must own the mark. It does so through this
        // closure, which changes no error.
        let keep_mark = move |error| {
            let _until_dropped = &answering;
            error
        };
        async {
            let response = response.await?;
            Ok::<_, Infallible>(response.map(|body| body.map_err(keep_mark)))
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    server.serve_connection(TokioIo::new(stream), service).await.ok();
}
