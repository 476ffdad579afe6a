//! The routes that run queries: DRPC, and `POST /v1/sql`.

use super::{refusal::Refusal, state::Parameters};
use crate::{
    base::{Error, excerpt},
    engine::{ARGS_LIMIT, Answer, BatchesRead, MAX_ARGS_BYTES, Queries, Unanswered},
    format::{SpreadsheetCsv, write_arrays},
    sql::Parameter,
};
use axum::{
    body::Body,
    extract::{self, Path, State},
    http::{
        StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};
use std::sync::Arc;

const JSON: &str = "application/json";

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
    let mut rows = Vec::new();
    write_arrays(&mut rows, &answer.fields, &answer.chunks);
    Ok(([(CONTENT_TYPE, JSON)], rows).into_response())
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

fn with_columns(Answer { fields, chunks, batches }: &Answer) -> Response {
    let mut rows = Vec::new();
    write_arrays(&mut rows, fields, chunks);
    let types = fields.iter().map(|field| field.ty.to_string());
    json_answer(batches, &[("columns", fields.names().collect()), ("types", types.collect())], &rows, &[])
}

/// An object of the txids, some members, `rows`, and some more members. A JSON library would take decimals through floats.
pub(super) fn json_answer(
    batches: &BatchesRead,
    before: &[(&str, Json)],
    rows: &[u8],
    after: &[(&str, Json)],
) -> Response {
    let members = |members: &[(&str, Json)]| {
        String::from_iter(members.iter().map(|(name, value)| format!(r#","{name}":{value}"#)))
    };
    let txids = Vec::from_iter(batches.txids.as_ref().map(|txids| ("txids", json!(txids))));
    let head = format!(r#"{{"txid":{}{}{},"rows":"#, json!(batches.txid), members(&txids), members(before));
    let tail = format!("{}}}\n", members(after));
    ([(CONTENT_TYPE, JSON)], [head.as_bytes(), rows, tail.as_bytes()].concat()).into_response()
}

fn as_csv(Answer { fields, chunks, batches }: &Answer, job: &str) -> Result<Response, Refusal> {
    let writer = SpreadsheetCsv::new(fields)?;
    let mut csv = Vec::new();
    for line in [writer.header()].into_iter().chain(chunks.iter().flat_map(|chunk| writer.lines(chunk))) {
        csv.extend(line);
        csv.push(b'\n');
    }
    let file = format!(r#"attachment; filename="{job}-{}.csv""#, batches.txid.unwrap_or_default());
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &file)], csv).into_response())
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
