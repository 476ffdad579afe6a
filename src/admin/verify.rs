//! Compares a store's cells with the ledger's.

use crate::{
    base::{Result, Txid, excerpt},
    data::Value,
    format::write_json,
    plan::Plan,
    state::{Checkpoint, Cursor, Snapshot, StateId, key, users_name},
};
use futures::future::OptionFuture;
use std::{cmp::Ordering, collections::BTreeMap};

const EXAMPLES: usize = 3;

pub(crate) struct Verdict {
    pub txid: Txid,
    /// False under the local ledger.
    pub is_compared: bool,
    pub states: BTreeMap<String, Findings>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub cells: u64,
    pub wrong: u64,
    pub examples: Vec<String>,
}

pub(super) async fn compare(
    plan: &Plan,
    checkpoint: &Checkpoint,
    store: &dyn Snapshot,
    ledger: Option<&dyn Snapshot>,
) -> Result<Verdict> {
    // The cells of states that were dropped are on their way out, and don't count.
    let ids = checkpoint.manifest.states.iter().map(|(name, state)| (state.id, name.as_str()));
    let ids: Vec<_> = ids.chain([(StateId::OUTBOX, "(outbox)")]).collect();
    let mut states: BTreeMap<&str, Findings> =
        ids.iter().map(|(_, name)| (users_name(name), Findings::default())).collect();
    let (mut ours, mut theirs) = (Cursor::new(store), ledger.map(Cursor::new));
    let mut next_theirs = async || OptionFuture::from(theirs.as_mut().map(Cursor::next)).await.unwrap_or(Ok(None));
    let (mut stored, mut logged) = (ours.next().await?, next_theirs().await?);
    loop {
        let (order, key, fault) = match (&stored, &logged) {
            (None, None) => break,
            (Some((key, a)), Some((same, b))) if key == same => {
                let fault = || {
                    format!(
                        "has another value in the store, of batch {}, than in the ledger, of batch {}",
                        a.txid, b.txid
                    )
                };
                (Ordering::Equal, key, (a != b).then(fault))
            }
            (Some((key, _)), other) if other.as_ref().is_none_or(|(other, _)| key < other) => {
                (Ordering::Less, key, ledger.map(|_| "is only in the store".to_owned()))
            }
            (_, Some((key, _))) | (Some((key, _)), None) => {
                (Ordering::Greater, key, Some("is only in the ledger".to_owned()))
            }
        };
        if let Some((_, name)) = ids.iter().find(|(id, _)| id.owns(key)) {
            let findings = states.entry(users_name(name)).or_default();
            (findings.cells, findings.wrong) = (findings.cells + 1, findings.wrong + u64::from(fault.is_some()));
            let example = fault.filter(|_| findings.examples.len() < EXAMPLES);
            findings.examples.extend(example.map(|fault| format!("{} {fault}", describe(plan, name, key))));
        }
        if order != Ordering::Greater {
            stored = ours.next().await?;
        }
        if order != Ordering::Less {
            logged = next_theirs().await?;
        }
    }
    states.retain(|name, findings| findings.wrong > 0 || !name.starts_with('('));
    let states = states.into_iter().map(|(name, findings)| (name.to_owned(), findings)).collect();
    Ok(Verdict { txid: checkpoint.txid, is_compared: ledger.is_some(), states })
}

fn describe(plan: &Plan, state: &str, cell: &[u8]) -> String {
    let (mut values, mut json) = (Vec::new(), Vec::new());
    let state = plan.state(state).ok().filter(|state| state.hidden_content().is_none());
    if state.is_none_or(|state| key::decode_row(&cell[StateId::LEN..], &state.key, &mut values).is_err()) {
        return "a cell".to_owned();
    }
    write_json(&mut json, &Value::List(values), false);
    format!("the key {}", excerpt(json))
}
