//! The HTTP routes: metrics, health, status, committed state and DRPC.

use super::{client::answer_json, guard::Guard};
use crate::{
    data::{Error, Result},
    engine::{MAX_ARGS_BYTES, Monitor, Phase, Queries, Query, Unanswered},
    operator::StateDef,
    plan::Plan,
    topology::LedgerKind,
};
use axum::{
    Json, Router,
    body::Body,
    extract::{self, Path, Request, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::json;
use std::sync::Arc;

/// The most rows in one answer. `tine state dump` has no limit.
const MAX_ROWS: usize = 1000;

struct Shared {
    plan: Arc<Plan>,
    monitor: Arc<Monitor>,
    queries: Arc<Queries>,
    deployment: String,
    guard: Guard,
}

pub(super) fn routes(queries: Arc<Queries>, deployment: String, guard: Guard) -> Router {
    let known = "/metrics, /healthz, /readyz, /v1/status, /v1/state/{state} and /drpc/{name}/{args}";
    let (plan, monitor) = (queries.plan.clone(), queries.monitor.clone());
    let shared = Arc::new(Shared { plan, monitor, queries, deployment, guard });
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/state/{state}", get(state))
        .route("/drpc/{name}", get(drpc_by_body).post(drpc_by_body))
        .route("/drpc/{name}/", get(drpc_by_body).post(drpc_by_body))
        .route(
            "/drpc/{name}/{*args}",
            get(async |State(shared), Path((name, args)): Path<(String, String)>| drpc(shared, &name, &args).await),
        )
        .route_layer(middleware::from_fn_with_state(shared.clone(), guarded))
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

fn not_ready(monitor: &Monitor) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, monitor.not_ready().to_string())
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Refusal> {
    let text = shared.monitor.metrics.render().map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn ready(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Result<&'static str, Refusal> {
    match shared.monitor.status().phase {
        Phase::Running | Phase::Finished => Ok("ready\n"),
        Phase::StandingBy => Ok("standing by\n"),
        // The reason may quote a record.
        _ if shared.guard.check(&headers).is_err() => {
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "not ready".to_owned()))
        }
        Phase::Starting | Phase::Waiting | Phase::Recovering => Err(not_ready(&shared.monitor)),
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (plan, status) = (&shared.plan, shared.monitor.status());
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
        "spouts": status.spouts,
        "queries": plan.queries.keys().collect::<Vec<_>>(),
        "states": plan.states.iter().map(|state| &state.name).collect::<Vec<_>>(),
    }))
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
    let committed = shared.monitor.committed().ok_or_else(|| not_ready(&shared.monitor))?;
    // Written by hand, since a JSON library would take decimals through floats.
    let mut body = format!(r#"{{"txid":{},"rows":["#, committed.txid).into_bytes();
    let append = |row: &[u8]| {
        body.extend(body.ends_with(b"}").then_some(b','));
        body.extend_from_slice(row);
        Ok(())
    };
    let is_truncated = committed.rows(&query, append).await.map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    body.extend_from_slice(format!("],\"truncated\":{is_truncated}}}\n").as_bytes());
    Ok(([(CONTENT_TYPE, "application/json")], body))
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
    let too_large = |_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a query's args have at most 1 MiB".to_owned());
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
