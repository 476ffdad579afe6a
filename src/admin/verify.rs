//! Compares a store's cells with the ledger's.

use crate::{
    base::{Result, Txid, excerpt},
    data::Value,
    format::write_json,
    plan::Plan,
    state::{Checkpoint, Cursor, Key, LiveCell, Snapshot, StateId, key, users_name},
};
use std::{cmp::Ordering, collections::BTreeMap};

/// How many wrong cells of a state are described.
const EXAMPLES: usize = 3;

/// What a verdict calls the outbox.
const OUTBOX: &str = "(outbox)";
const HELD_FAILURES: &str = "(failing rows)";

/// How one shard's store compares with its ledger.
pub(crate) struct Verdict {
    /// The batch at which the two were compared.
    pub txid: Txid,
    /// False under the local ledger, which has no copy. The store was then only read through.
    pub is_compared: bool,
    /// By the name of the state. A hidden keyspace counts with the user's state that it serves.
    pub states: BTreeMap<String, Findings>,
}

/// What was found of one state.
#[derive(Default)]
pub(crate) struct Findings {
    /// How many keys the store or the ledger has, and on how many of them the two differ.
    pub cells: u64,
    pub wrong: u64,
    pub examples: Vec<String>,
}

/// What the two sides hold under one key.
enum Pair<'a> {
    Both { stored: &'a LiveCell, logged: &'a LiveCell },
    OnlyStored,
    OnlyLogged,
}

impl Pair<'_> {
    /// What is wrong with the key, in words. `None` if the sides agree.
    fn fault(&self) -> Option<String> {
        match self {
            Self::Both { stored, logged } if stored == logged => None,
            Self::Both { stored, logged } => Some(format!(
                "has another value in the store, of batch {}, than in the ledger, of batch {}",
                stored.txid, logged.txid
            )),
            Self::OnlyStored => Some("is only in the store".to_owned()),
            Self::OnlyLogged => Some("is only in the ledger".to_owned()),
        }
    }
}

/// Walks two snapshots of the same batch side by side, in key order. `ledger` is a store that was rebuilt from it.
pub(super) async fn compare(
    plan: &Plan,
    checkpoint: &Checkpoint,
    store: &dyn Snapshot,
    ledger: Option<&dyn Snapshot>,
) -> Result<Verdict> {
    // The cells of states that were dropped are on their way out, and don't count.
    let mut names: Vec<(StateId, &str)> =
        checkpoint.manifest.states.iter().map(|(name, state)| (state.id, name.as_str())).collect();
    names.extend([(StateId::OUTBOX, OUTBOX), (StateId::HELD_FAILURES, HELD_FAILURES)]);
    let mut states: BTreeMap<&str, Findings> =
        names.iter().map(|(_, name)| (users_name(name), Findings::default())).collect();

    let mut store_cursor = Cursor::new(store);
    let mut ledger_cursor = ledger.map(Cursor::new);
    let mut stored = store_cursor.next().await?;
    let mut logged = next_if_any(&mut ledger_cursor).await?;
    while let Some((key, pair)) = least_key(stored.as_ref(), logged.as_ref()) {
        if let Some((_, name)) = names.iter().find(|(id, _)| id.owns(key)) {
            let findings = states.entry(users_name(name)).or_default();
            findings.cells += 1;
            if ledger.is_some()
                && let Some(fault) = pair.fault()
            {
                findings.wrong += 1;
                if findings.examples.len() < EXAMPLES {
                    findings.examples.push(format!("{} {fault}", describe_key(plan, name, key)));
                }
            }
        }
        match pair {
            Pair::Both { .. } => {
                stored = store_cursor.next().await?;
                logged = next_if_any(&mut ledger_cursor).await?;
            }
            Pair::OnlyStored => stored = store_cursor.next().await?,
            Pair::OnlyLogged => logged = next_if_any(&mut ledger_cursor).await?,
        }
    }

    // A name in brackets is none of the user's, and is shown only if something is wrong with it.
    states.retain(|name, findings| findings.wrong > 0 || !name.starts_with('('));
    let states = states.into_iter().map(|(name, findings)| (name.to_owned(), findings)).collect();
    Ok(Verdict { txid: checkpoint.txid, is_compared: ledger.is_some(), states })
}

async fn next_if_any(cursor: &mut Option<Cursor<'_>>) -> Result<Option<LiveCell>> {
    match cursor {
        Some(cursor) => cursor.next().await,
        None => Ok(None),
    }
}

/// The lesser of the two sides' next keys, and what each side holds under it. `None` once both have ended.
fn least_key<'a>(stored: Option<&'a LiveCell>, logged: Option<&'a LiveCell>) -> Option<(&'a Key, Pair<'a>)> {
    match (stored, logged) {
        (None, None) => None,
        (Some(stored), None) => Some((&stored.key, Pair::OnlyStored)),
        (None, Some(logged)) => Some((&logged.key, Pair::OnlyLogged)),
        (Some(stored), Some(logged)) => match stored.key.cmp(&logged.key) {
            Ordering::Less => Some((&stored.key, Pair::OnlyStored)),
            Ordering::Equal => Some((&stored.key, Pair::Both { stored, logged })),
            Ordering::Greater => Some((&logged.key, Pair::OnlyLogged)),
        },
    }
}

/// Names a cell by its key's values, where those mean something to the user and can be read.
fn describe_key(plan: &Plan, state: &str, cell: &[u8]) -> String {
    let mut values = Vec::new();
    if let Ok(state) = plan.state(state)
        && state.hidden_content().is_none()
        && key::decode_row(&cell[StateId::LEN..], &state.key, &mut values).is_ok()
    {
        let mut json = Vec::new();
        write_json(&mut json, &Value::List(values), false);
        return format!("the key {}", excerpt(json));
    }
    "a cell".to_owned()
}
