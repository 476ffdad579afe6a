//! The routes that run queries: DRPC, and `POST /v1/sql`.

use super::{
    answers::{as_arrays, as_csv, with_columns},
    refusal::Refusal,
    state::Parameters,
};
use crate::{
    base::{Error, excerpt},
    engine::{ARGS_LIMIT, MAX_ARGS_BYTES, Queries, Unanswered},
    sql::Parameter,
};
use axum::{
    body::Body,
    extract::{self, Path, State},
    http::StatusCode,
    response::Response,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::sync::Arc;

pub(super) async fn drpc_by_path(
    State(queries): State<Arc<Queries>>,
    Path((name, args)): Path<(String, String)>,
    extract::Query(parameters): extract::Query<Parameters>,
) -> Result<Response, Refusal> {
    drpc(&queries, &name, &args, &parameters).await
}

pub(super) async fn drpc_by_body(
    State(queries): State<Arc<Queries>>,
    Path(name): Path<String>,
    extract::Query(parameters): extract::Query<Parameters>,
    body: Body,
) -> Result<Response, Refusal> {
    let Ok(args) = axum::body::to_bytes(body, MAX_ARGS_BYTES).await else {
        return Err(Refusal::too_large(ARGS_LIMIT));
    };
    let Ok(args) = std::str::from_utf8(&args) else {
        return Err(Refusal::bad_request("a query's args must be UTF-8 text"));
    };
    drpc(&queries, &name, args, &parameters).await
}

async fn drpc(queries: &Queries, name: &str, args: &str, parameters: &Parameters) -> Result<Response, Refusal> {
    let answer = queries.answer(name, args).await.map_err(refusal)?;
    if parameters.iter().any(|(name, value)| name == "columns" && value != "false") {
        return Ok(with_columns(&answer));
    }
    Ok(as_arrays(&answer))
}

pub(super) async fn sql(
    State(queries): State<Arc<Queries>>,
    extract::Query(options): extract::Query<Parameters>,
    body: Body,
) -> Result<Response, Refusal> {
    let is_csv = match &options[..] {
        [] => false,
        [(name, format)] if name == "format" && (format == "json" || format == "csv") => format == "csv",
        _ => {
            return Err(Refusal::bad_request(
                "this route takes `format=json` or `format=csv`. The query goes in the body",
            ));
        }
    };
    let Ok(body) = axum::body::to_bytes(body, MAX_ARGS_BYTES).await else {
        return Err(Refusal::too_large("a query and its parameters have at most 1 MiB"));
    };
    let (sql, parameters) = read_request(&body).map_err(Refusal::bad_request)?;
    let answer = queries.select(&sql, &parameters).await.map_err(|(why, error)| match error.place_in(&sql) {
        Some((line, column)) => refusal((why, error.within(format!("line {line}, column {column}")))),
        None => refusal((why, error)),
    })?;
    if is_csv { as_csv(&answer, &queries.plan.name) } else { Ok(with_columns(&answer)) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SqlRequest {
    sql: String,
    /// Numbers keep their digits, which a float would lose.
    params: Option<Vec<Box<RawValue>>>,
}

/// A body is a JSON object, or else just the query.
fn read_request(body: &[u8]) -> Result<(String, Vec<Parameter>), String> {
    let text = std::str::from_utf8(body).map_err(|_| "a query must be UTF-8 text")?.trim_start_matches('\u{FEFF}');
    if !text.trim_start().starts_with('{') {
        return Ok((text.to_owned(), Vec::new()));
    }
    let SqlRequest { sql, params } = serde_json::from_str(text)
        .map_err(|cause| format!(r#"the body is not as in {{"sql": "SELECT $1", "params": ["a"]}}: {cause}"#))?;
    Ok((sql, params.iter().flatten().map(|value| read_parameter(value.get())).collect::<Result<_, _>>()?))
}

fn read_parameter(json: &str) -> Result<Parameter, String> {
    if json.starts_with(['[', '{']) {
        return Err(format!(
            "a parameter is a text, a number, a boolean or null, not {}. Give each item its own, or split a text by string_to_array",
            excerpt(json)
        ));
    }
    if json.starts_with('"') || json == "null" {
        return serde_json::from_str(json)
            .map_err(|cause| format!("the parameter {} is no text: {cause}", excerpt(json)));
    }
    Ok(Some(json.to_owned()))
}

fn refusal((why, error): (Unanswered, Error)) -> Refusal {
    let status = match why {
        Unanswered::Unknown => StatusCode::NOT_FOUND,
        Unanswered::Invalid => StatusCode::BAD_REQUEST,
        Unanswered::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Unanswered::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Unanswered::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Unanswered::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Refusal::new(status, error)
}
