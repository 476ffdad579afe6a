//! `GET /v1/state/{state}`: a page of the rows whose key starts with the values of the parameters.

use super::{
    answers::{as_json, json_answer},
    refusal::Refusal,
};
use crate::{
    base::{Budget, Error, Reservation, Result, excerpt},
    engine::{Bookmark, Queries, Query},
    runtime::StateDef,
};
use axum::{
    body::Bytes,
    extract::{self, Path, State},
    response::Response,
};
use serde_json::json;
use std::{ops::RangeInclusive, sync::Arc};
use tokio::sync::Semaphore;

const DEFAULT_ROWS: usize = 1000;
const MAX_ROWS: usize = 10_000;
/// Large rows end a page earlier, since it is held in memory.
const ROWS_BYTES: RangeInclusive<usize> = 32 << 10..=8 << 20;
/// How many pages are read at once. Each reading holds a few megabytes of the store.
const TURNS: usize = 2;

/// Bounds the pages that are under way. Past the bound, each further client that reads slowly holds only a least page.
pub(super) struct Pager {
    queries: Arc<Queries>,
    turns: Semaphore,
    /// Counts the pages that have yet to be sent. It is not the queries' own, or a client that stalls would crowd those out.
    unsent: Arc<Budget>,
}

impl Pager {
    pub fn new(queries: Arc<Queries>) -> Self {
        Self { turns: Semaphore::new(TURNS), unsent: Budget::new(queries.budget.limit()), queries }
    }
}

/// An answer that counts until its last byte is sent.
struct UnsentPage {
    json: Vec<u8>,
    _memory: Reservation,
}

impl AsRef<[u8]> for UnsentPage {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

/// The names and values of a URL's query string, in their order.
pub(super) type Parameters = Vec<(String, String)>;

pub(super) async fn page(
    State(pager): State<Arc<Pager>>,
    Path(name): Path<String>,
    extract::Query(parameters): extract::Query<Parameters>,
) -> Result<Response, Refusal> {
    let state = pager.queries.plan.state(&name).map_err(Refusal::not_found)?;
    let is_lookup = state.key.names().all(|field| parameters.iter().any(|(name, _)| name == field));
    let mut query = read_query(state, parameters).map_err(Refusal::bad_request)?;
    // A lookup must not wait behind scans that a hung peer holds up. It takes no turn, and so gets a least page.
    let _turn = if is_lookup { None } else { pager.turns.acquire().await.ok() };
    let share = if is_lookup { 0 } else { pager.unsent.free() / 4 };
    query.max_bytes = share.clamp(*ROWS_BYTES.start(), *ROWS_BYTES.end());
    let committed = pager.queries.state.committed().await?;
    let mut rows = vec![b'['];
    let append = |row: &[u8]| {
        if rows.len() > 1 {
            rows.push(b',');
        }
        rows.extend_from_slice(row);
        Ok(())
    };
    let next = committed.rows(&query, append).await?;
    rows.push(b']');
    let more = [("truncated", json!(next.is_some())), ("next", json!(next.map(|next| next.to_string())))];
    let json = json_answer(&committed.batches_read(), &[], &rows, &more);
    let memory = pager.unsent.reserve();
    // A page past the limit is sent all the same. It makes the next ones small.
    memory.grow(json.len()).ok();
    Ok(as_json(Bytes::from_owner(UnsentPage { json, _memory: memory })))
}

fn read_query(state: &Arc<StateDef>, mut parameters: Parameters) -> Result<Query> {
    let limit = take_option("limit", state, &mut parameters);
    let after = take_option("after", state, &mut parameters);
    let mut query = Query::new(state, &key_prefix(state, &parameters)?)?;
    query.limit = match limit {
        None => DEFAULT_ROWS,
        Some(text) => text.parse().ok().filter(|limit| (1..=MAX_ROWS).contains(limit)).ok_or_else(|| {
            Error::invalid(format!(
                "`limit` is from 1 to {MAX_ROWS}, not {}. For more rows, pass `next` as `after`",
                excerpt(text)
            ))
        })?,
    };
    // A loop may well start with an empty one.
    if let Some(text) = after.filter(|text| !text.is_empty()) {
        let refusal =
            || Error::invalid(format!("`after` takes the `next` of this state's last page, not {}", excerpt(&text)));
        query.after = Some(Bookmark::parse(&text, state).ok_or_else(refusal)?);
    }
    Ok(query)
}

/// Takes out a parameter that is no field of the key. Where a field has its name, it has an underscore before that.
fn take_option(name: &str, state: &StateDef, parameters: &mut Parameters) -> Option<String> {
    let is_option =
        |given: &str| given.trim_start_matches('_') == name && state.key.names().all(|field| field != given);
    parameters.extract_if(.., |(given, _)| is_option(given)).last().map(|(_, value)| value)
}

/// The parameters' values in the order of the state's key. They must be those of the key's first fields.
fn key_prefix(state: &StateDef, parameters: &Parameters) -> Result<Vec<String>> {
    for (name, _) in parameters {
        // This refuses a name that the key does not have, with a suggestion.
        state.key.index_of(name)?;
    }
    let mut prefix = Vec::new();
    for field in state.key.names() {
        let Some((_, value)) = parameters.iter().find(|(name, _)| name == field) else { break };
        prefix.push(value.clone());
    }
    if prefix.len() < parameters.len() {
        return Err(Error::invalid(format!(
            "the key is [{}]. Give all its fields or its first ones, each once",
            state.key
        )));
    }
    Ok(prefix)
}
