//! The HTTP routes: the page, metrics, health, status, taps, committed state and DRPC.
//!
//! Every route that can show a record's data is behind the [`Guard`]. The page's files, the metrics and the health
//! checks are not, so they must hold none.

use super::{
    guard::Guard,
    owners::Owners,
    page, pause, peers,
    queries::{drpc_by_body, drpc_by_path, sql},
    reads::{MAX_REQUEST_BYTES, Pins},
    refusal::Refusal,
    settings::Settings,
    state::{self, Parameters},
    status::{outbox_rows, summary},
    tap,
};
use crate::{
    base::Result,
    data::Fields,
    engine::{Phase, Queries, SystemClock, WallClock},
    logical::LedgerKind,
    plan::{Outline, Plan},
};
use axum::{
    Json, Router,
    body::Body,
    extract::{self, Path, Request, State},
    http::{HeaderMap, Method, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use serde_json::json;
use std::{collections::BTreeSet, sync::Arc};

/// What every handler is given.
struct Shared {
    plan: Arc<Plan>,
    owners: Owners,
    pins: Pins,
    queries: Arc<Queries>,
    deployment: String,
    guard: Guard,
}

pub(super) fn routes(queries: Arc<Queries>, owners: Owners, settings: &Settings, guard: Guard) -> Router {
    let shared = Arc::new(Shared {
        plan: queries.plan.clone(),
        owners,
        pins: Pins::new(settings.query_timeout),
        queries,
        deployment: settings.deployment.clone(),
        guard,
    });
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/graph", get(graph))
        .route("/v1/activity", get(activity))
        .route("/v1/peers", get(peers))
        .route("/v1/tap/{stream}", get(tap))
        .route("/v1/shards/{shard}/cells", post(cells))
        .route("/v1/pause/{topology}", put(pause).delete(pause))
        .merge(query_routes(shared.queries.clone()))
        // The guard covers the routes above this line, and no others.
        .route_layer(middleware::from_fn_with_state(shared.clone(), guarded))
        .merge(page::routes())
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(unknown_route)
        .with_state(shared)
}

fn query_routes(queries: Arc<Queries>) -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/state/{state}", get(state::page).with_state(Arc::new(state::Pager::new(queries.clone()))))
        .route("/v1/sql", post(sql))
        .route("/drpc/{name}", get(drpc_by_body).post(drpc_by_body))
        .route("/drpc/{name}/", get(drpc_by_body).post(drpc_by_body))
        .route("/drpc/{name}/{*args}", get(drpc_by_path))
        .with_state(queries)
}

async fn guarded(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    match shared.guard.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => ([("WWW-Authenticate", "Bearer")], refusal).into_response(),
    }
}

async fn unknown_route() -> Refusal {
    Refusal::not_found(
        "no such route. The routes are /, /metrics, /healthz, /readyz, /v1/status, /v1/graph, /v1/activity, \
         /v1/peers, /v1/state/{state}, /v1/sql, /v1/tap/{stream} and /drpc/{name}/{args}",
    )
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Refusal> {
    let text = shared.queries.monitor.metrics.render().map_err(Refusal::internal)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn ready(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Result<&'static str, Refusal> {
    let status = summary(shared.owners.monitors());
    match status.phase {
        Phase::Running | Phase::Finished => Ok("ready\n"),
        Phase::StandingBy => Ok("standing by\n"),
        Phase::Starting | Phase::Waiting | Phase::Recovering => {
            // The reason may quote a record, so only a caller who may see data gets it.
            if shared.guard.check(&headers).is_err() {
                return Err(Refusal::unavailable("not ready"));
            }
            Err(Refusal::unavailable(status.reason.as_deref().unwrap_or("Starting")))
        }
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let plan = &shared.plan;
    let monitors = shared.owners.monitors();
    let status = summary(monitors);
    let ledger = match plan.ledger {
        LedgerKind::Kafka => "kafka",
        LedgerKind::Local => "local",
    };
    Json(json!({
        "topology": plan.name,
        "version": env!("CARGO_PKG_VERSION"),
        "deployment": shared.deployment,
        "ledger": ledger,
        "phase": status.phase,
        "reason": status.reason,
        "committed_txid": status.committed_txid,
        "failures": status.failures,
        "last_failure": status.last_failure,
        "outbox_rows": outbox_rows(monitors),
        "warnings": shared.queries.monitor.activity.warnings(),
        "backlog": shared.queries.monitor.backlog.estimate(),
        "spouts": status.spouts,
        "checks": status.checks,
        "filling": BTreeSet::from_iter(monitors.iter().flat_map(|monitor| monitor.status().filling)),
        "shards": monitors.iter().map(|monitor| monitor.status()).collect::<Vec<_>>(),
        "queries": plan.queries.keys().collect::<Vec<_>>(),
        "states": plan.states.iter().map(|state| &state.name).collect::<Vec<_>>(),
    }))
}

/// The topology's outline, with the states and queries that the page can offer.
async fn graph(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let plan = &shared.plan;
    let names = |fields: &Fields| json!(fields.names().collect::<Vec<_>>());
    let mut states = Vec::from_iter(plan.states.iter().filter(|state| state.hidden_content().is_none()));
    // The page opens on the first state, so those that hold nothing but keys go last.
    states.sort_by_key(|state| state.key.len() == state.fields.len());
    let states = states
        .iter()
        .map(|state| json!({"name": state.name, "key": names(&state.key), "fields": names(&state.fields)}));
    let queries = plan.queries.iter().map(|(name, query)| json!({"name": name, "fields": names(&query.fields)}));
    let tables = plan.tables().map(|(name, fields)| json!({"name": name, "fields": names(&fields)}));
    let Outline { nodes, edges, .. } = plan.outline();
    Json(json!({
        "nodes": nodes,
        "edges": edges,
        "states": Vec::from_iter(states),
        "queries": Vec::from_iter(queries),
        "tables": Vec::from_iter(tables),
    }))
}

async fn activity(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let now_ms = SystemClock.now_ms();
    let counted_until = shared.owners.monitors().iter().filter_map(|monitor| monitor.counted_until(now_ms)).min();
    let recorded = &shared.queries.monitor.activity;
    let mut activity = json!(recorded.recent());
    activity["time_ms"] = now_ms.into();
    activity["flow"] = json!(recorded.rates(counted_until.unwrap_or(now_ms)));
    Json(activity)
}

async fn peers(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    Json(peers::reports(&shared.owners).await)
}

async fn tap(
    State(shared): State<Arc<Shared>>,
    Path(stream): Path<String>,
    extract::Query(parameters): extract::Query<Parameters>,
) -> Result<impl IntoResponse, Refusal> {
    let fields = shared.plan.stream(&stream).map_err(Refusal::not_found)?;
    let Some(rate) = tap_rate(&parameters) else {
        return Err(Refusal::bad_request(format!("a tap takes a `rate` of 1 to {} rows a second", tap::MAX_RATE)));
    };
    if shared.owners.monitors().iter().all(|monitor| monitor.is_standing_by()) {
        let reason = "this daemon stands by, so no rows go through it. Tap the owner, which /v1/status names";
        return Err(Refusal::new(StatusCode::CONFLICT, reason));
    }
    let body = tap::open(&shared.queries.monitor, &stream, fields, rate);
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body))
}

/// `None` if the rate is out of range, or there is another parameter.
fn tap_rate(parameters: &Parameters) -> Option<usize> {
    match &parameters[..] {
        [] => Some(tap::DEFAULT_RATE),
        [(name, rate)] if name == "rate" => rate.parse().ok().filter(|rate| (1..=tap::MAX_RATE).contains(rate)),
        _ => None,
    }
}

/// Another daemon's read of a shard's committed cells.
async fn cells(State(shared): State<Arc<Shared>>, Path(shard): Path<u32>, body: Body) -> Result<Vec<u8>, Refusal> {
    let Some(monitor) = shared.owners.monitors().get(shard as usize) else {
        return Err(Refusal::not_found(format!("there is no shard {shard}")));
    };
    let request = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(Refusal::too_large)?;
    Ok(shared.pins.answer(&shared.plan.name, shard, monitor, &request).await?)
}

async fn pause(
    State(shared): State<Arc<Shared>>,
    Path(topology): Path<String>,
    method: Method,
) -> Result<StatusCode, Refusal> {
    pause::answer(&method, &topology, &shared.plan, shared.owners.monitors())
}
