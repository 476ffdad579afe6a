//! The forms in which rows are answered over HTTP.

use super::refusal::Refusal;
use crate::{
    engine::{Answer, BatchesRead},
    format::{SpreadsheetCsv, write_arrays},
};
use axum::{
    body::Bytes,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde_json::{Value as Json, json};

pub(super) fn as_json(json: impl Into<Bytes>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.into()).into_response()
}

/// Storm's form, which is an array of arrays.
pub(super) fn as_arrays(answer: &Answer) -> Response {
    let mut rows = Vec::new();
    write_arrays(&mut rows, &answer.fields, &answer.chunks);
    as_json(rows)
}

pub(super) fn with_columns(Answer { fields, chunks, batches }: &Answer) -> Response {
    let mut rows = Vec::new();
    write_arrays(&mut rows, fields, chunks);
    let types = fields.iter().map(|field| field.ty.to_string());
    as_json(json_answer(batches, &[("columns", fields.names().collect()), ("types", types.collect())], &rows, &[]))
}

/// An object of the txids, some members, `rows`, and some more members. A JSON library would take decimals through floats.
pub(super) fn json_answer(
    batches: &BatchesRead,
    before: &[(&str, Json)],
    rows: &[u8],
    after: &[(&str, Json)],
) -> Vec<u8> {
    let members = |members: &[(&str, Json)]| {
        String::from_iter(members.iter().map(|(name, value)| format!(r#","{name}":{value}"#)))
    };
    let txids = Vec::from_iter(batches.txids.as_ref().map(|txids| ("txids", json!(txids))));
    let head = format!(r#"{{"txid":{}{}{},"rows":"#, json!(batches.txid), members(&txids), members(before));
    let tail = format!("{}}}\n", members(after));
    [head.as_bytes(), rows, tail.as_bytes()].concat()
}

pub(super) fn as_csv(Answer { fields, chunks, batches }: &Answer, job: &str) -> Result<Response, Refusal> {
    let writer = SpreadsheetCsv::new(fields)?;
    let mut csv = Vec::new();
    for line in [writer.header()].into_iter().chain(chunks.iter().flat_map(|chunk| writer.lines(chunk))) {
        csv.extend(line);
        csv.push(b'\n');
    }
    let file = format!(r#"attachment; filename="{job}-{}.csv""#, batches.txid.unwrap_or_default());
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &file)], csv).into_response())
}
