//! The small checks that both simulations are built of. A failed check is a value, so that its seed can be named.

use crate::{
    base::Error,
    engine::Committed,
    state::{Cursor, LiveCell, StateId},
};
use std::fmt::{Debug, Display};

/// The error says what went wrong, in words.
pub type CheckResult<T = ()> = Result<T, String>;

pub fn same<T: PartialEq + Debug>(what: impl Display, found: T, expected: T) -> CheckResult {
    if found == expected { Ok(()) } else { Err(format!("{what}: found {found:?}, and expected {expected:?}")) }
}

pub fn ensure(holds: bool, failure: impl FnOnce() -> String) -> CheckResult {
    if holds { Ok(()) } else { Err(failure()) }
}

/// Whether an error tells of a full disk. Its kind would also fit errors that no fault excuses, so the words count.
pub fn tells_of_a_full_disk(error: &Error) -> bool {
    error.to_string().contains("is full")
}

/// Each cell that a shard shows, hidden states' too. Fails if one belongs to no state, as a dropped state's does.
pub async fn live_cells(committed: &Committed) -> CheckResult<Vec<LiveCell>> {
    let mut cursor = Cursor::new(&*committed.snapshot);
    let mut cells = Vec::new();
    while let Some(cell) = cursor.next().await.unwrap() {
        cells.push(cell);
    }
    for LiveCell { key, .. } in &cells {
        let is_known = StateId::OUTBOX.owns(key) || committed.manifest.states.values().any(|state| state.id.owns(key));
        ensure(is_known, || format!("the cell {key:?} belongs to no state"))?;
    }
    Ok(cells)
}
