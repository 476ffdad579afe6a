//! The HTTP routes: the page, metrics, health, status, taps, committed state and DRPC.

use super::{
    client::answer_json,
    guard::Guard,
    owners::Owners,
    page,
    reads::{MAX_REQUEST_BYTES, Pins},
    settings::Settings,
    status::summary,
    tap,
};
use crate::{
    base::{Error, ErrorKind, Result},
    data::Fields,
    engine::{ARGS_LIMIT, MAX_ARGS_BYTES, Phase, Queries, Query, SystemClock, Unanswered, WallClock},
    plan::{Outline, Plan},
    runtime::StateDef,
    topology::LedgerKind,
};
use axum::{
    Json, Router,
    body::Body,
    extract::{self, Path, Request, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::json;
use std::sync::Arc;

/// The most rows in one answer. `tine state dump` has no limit.
const MAX_ROWS: usize = 1000;

struct Shared {
    plan: Arc<Plan>,
    owners: Owners,
    pins: Pins,
    queries: Arc<Queries>,
    deployment: String,
    guard: Guard,
}

pub(super) fn routes(queries: Arc<Queries>, owners: Owners, settings: &Settings, guard: Guard) -> Router {
    let known = "/, /metrics, /healthz, /readyz, /v1/status, /v1/graph, /v1/activity, /v1/state/{state}, /v1/tap/{stream} and /drpc/{name}/{args}";
    let (plan, pins, deployment) =
        (queries.plan.clone(), Pins::new(settings.query_timeout), settings.deployment.clone());
    let shared = Arc::new(Shared { plan, owners, pins, queries, deployment, guard });
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/graph", get(graph))
        .route("/v1/activity", get(activity))
        .route("/v1/tap/{stream}", get(tap))
        .route("/v1/state/{state}", get(state))
        .route("/v1/shards/{shard}/cells", post(cells))
        .route("/drpc/{name}", get(drpc_by_body).post(drpc_by_body))
        .route("/drpc/{name}/", get(drpc_by_body).post(drpc_by_body))
        .route(
            "/drpc/{name}/{*args}",
            get(async |State(shared), Path((name, args)): Path<(String, String)>| drpc(shared, &name, &args).await),
        )
        .route_layer(middleware::from_fn_with_state(shared.clone(), guarded))
        .merge(page::routes())
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(async move || Refusal(StatusCode::NOT_FOUND, format!("no such route. The routes are {known}")))
        .with_state(shared)
}

async fn guarded(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    match shared.guard.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err((status, reason)) => ([("WWW-Authenticate", "Bearer")], Refusal(status, reason.to_owned())).into_response(),
    }
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

fn refusal<E: ToString>(status: StatusCode) -> impl Fn(E) -> Refusal {
    move |cause| Refusal(status, cause.to_string())
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Refusal> {
    let text = shared.queries.monitor.metrics.render().map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn ready(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Result<&'static str, Refusal> {
    let status = summary(shared.owners.monitors());
    match status.phase {
        Phase::Running | Phase::Finished => Ok("ready\n"),
        Phase::StandingBy => Ok("standing by\n"),
        // The reason may quote a record.
        _ if shared.guard.check(&headers).is_err() => {
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "not ready".to_owned()))
        }
        Phase::Starting | Phase::Waiting | Phase::Recovering => {
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, status.reason.unwrap_or_else(|| "Starting".to_owned())))
        }
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (plan, status) = (&shared.plan, summary(shared.owners.monitors()));
    Json(json!({
        "topology": plan.name,
        "version": env!("CARGO_PKG_VERSION"),
        "deployment": shared.deployment,
        "ledger": if plan.ledger == LedgerKind::Kafka { "kafka" } else { "local" },
        "phase": status.phase,
        "reason": status.reason,
        "committed_txid": status.committed_txid,
        "failures": status.failures,
        "last_failure": status.last_failure,
        "outbox_rows": shared.owners.monitors().iter().map(|monitor| monitor.outbox_rows()).sum::<u64>(),
        "warnings": shared.queries.monitor.activity.warnings(),
        "backlog": shared.queries.monitor.backlog.estimate(),
        "spouts": status.spouts,
        "shards": shared.owners.monitors().iter().map(|monitor| monitor.status()).collect::<Vec<_>>(),
        "queries": plan.queries.keys().collect::<Vec<_>>(),
        "states": plan.states.iter().map(|state| &state.name).collect::<Vec<_>>(),
    }))
}

async fn graph(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (plan, names) = (&shared.plan, |fields: &Fields| json!(fields.names().collect::<Vec<_>>()));
    let mut states = Vec::from_iter(plan.states.iter().filter(|state| state.hidden_content().is_none()));
    // The page opens on the first, and bare keys say the least.
    states.sort_by_key(|state| state.key.len() == state.fields.len());
    let states = states
        .iter()
        .map(|state| json!({"name": state.name, "key": names(&state.key), "fields": names(&state.fields)}));
    let queries = plan.queries.iter().map(|(name, (_, fields))| json!({"name": name, "fields": names(fields)}));
    let Outline { nodes, edges } = plan.outline();
    Json(json!({"nodes": nodes, "edges": edges, "states": Vec::from_iter(states), "queries": Vec::from_iter(queries)}))
}

async fn activity(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let mut activity = json!(shared.queries.monitor.activity.recent());
    activity["time_ms"] = SystemClock.now_ms().into();
    Json(activity)
}

async fn tap(
    State(shared): State<Arc<Shared>>,
    Path(stream): Path<String>,
    extract::Query(given): extract::Query<Vec<(String, String)>>,
) -> Result<impl IntoResponse, Refusal> {
    let fields = shared.plan.stream(&stream).map_err(refusal(StatusCode::NOT_FOUND))?;
    let rate = match &given[..] {
        [] => Some(100),
        [(name, rate)] if name == "rate" => rate.parse().ok().filter(|rate| (1..=tap::MAX_RATE).contains(rate)),
        _ => None,
    };
    let rate =
        rate.ok_or_else(|| Error::invalid(format!("a tap takes a `rate` of 1 to {} rows a second", tap::MAX_RATE)))?;
    if shared.owners.monitors().iter().all(|monitor| monitor.is_standing_by()) {
        let reason = "this daemon stands by, so no rows go through it. Tap the owner, which /v1/status names";
        return Err(Refusal(StatusCode::CONFLICT, reason.to_owned()));
    }
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], tap::open(&shared.queries.monitor, &stream, fields.clone(), rate)))
}

async fn state(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    extract::Query(given): extract::Query<Vec<(String, String)>>,
) -> Result<impl IntoResponse, Refusal> {
    let state = shared.plan.state(&name).map_err(refusal(StatusCode::NOT_FOUND))?;
    let query = leading_key(state, &given).and_then(|key| Query::new(state, &key));
    let mut query = query.map_err(refusal(StatusCode::BAD_REQUEST))?;
    query.limit = MAX_ROWS;
    let (committed, scattered) = shared.owners.view().await?;
    // Written by hand, since a JSON library would take decimals through floats.
    let mut body = Vec::new();
    let append = |row: &[u8]| {
        body.extend(body.ends_with(b"}").then_some(b','));
        body.extend_from_slice(row);
        Ok(())
    };
    let is_truncated = committed.rows(&query, append).await?;
    let txids = scattered.map(|scattered| scattered.txids.lock().clone());
    let txid = txids.as_ref().and_then(|txids| txids.values().copied().max()).unwrap_or(committed.txid.0);
    let txids = txids
        .filter(|_| shared.plan.shards() > 1)
        .map(|txids| format!(r#""txids":{},"#, json!(txids)))
        .unwrap_or_default();
    let (head, tail) = (format!(r#"{{"txid":{txid},{txids}"rows":["#), format!("],\"truncated\":{is_truncated}}}\n"));
    Ok(([(CONTENT_TYPE, "application/json")], [head.as_bytes(), &body, tail.as_bytes()].concat()))
}

async fn cells(State(shared): State<Arc<Shared>>, Path(shard): Path<u32>, body: Body) -> Result<Vec<u8>, Refusal> {
    let monitor = shared.owners.monitors().get(shard as usize);
    let monitor = monitor.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("there is no shard {shard}")))?;
    let request =
        axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(refusal(StatusCode::PAYLOAD_TOO_LARGE))?;
    Ok(shared.pins.answer(&shared.plan.name, shard, monitor, &request).await?)
}

/// The given values in the key's order. They must be those of its first fields.
fn leading_key(state: &StateDef, given: &[(String, String)]) -> Result<Vec<String>> {
    given.iter().try_for_each(|(name, _)| state.key.index_of(name).map(drop))?;
    let value = |field: &str| given.iter().find(|(name, _)| name == field).map(|(_, value)| value.clone());
    let key: Vec<String> = state.key.names().map_while(value).collect();
    if key.len() < given.len() {
        return Err(Error::invalid(format!(
            "the key is [{}]. Give all its fields or its first ones, each once",
            state.key
        )));
    }
    Ok(key)
}

async fn drpc_by_body(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response, Refusal> {
    let too_large = |_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, ARGS_LIMIT.to_owned());
    let args = axum::body::to_bytes(body, MAX_ARGS_BYTES).await.map_err(too_large)?;
    let args = std::str::from_utf8(&args)
        .map_err(|_| Refusal(StatusCode::BAD_REQUEST, "a query's args must be UTF-8 text".to_owned()))?;
    drpc(shared, &name, args).await
}

async fn drpc(shared: Arc<Shared>, name: &str, args: &str) -> Result<Response, Refusal> {
    let status = |why| match why {
        Unanswered::Unknown => StatusCode::NOT_FOUND,
        Unanswered::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Unanswered::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Unanswered::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Unanswered::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let (fields, chunks) =
        shared.queries.answer(name, args).await.map_err(|(why, error)| Refusal(status(why), error.to_string()))?;
    Ok(([(CONTENT_TYPE, "application/json")], answer_json(fields, &chunks)).into_response())
}
