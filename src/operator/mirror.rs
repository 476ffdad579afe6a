//! A *mirror* stands in for a sink with a key, in a replay. Its state has the rows that the sink would be left with.

use super::{table::table_node, view::stored_copy};
use crate::{base::Result, logical::Operation};
use std::sync::Arc;

/// The mirror of a sink in which each row replaces its key's last, unless it meets `delete_when`.
pub(crate) fn of_rows(state: &str, key: &[String], delete_when: Option<&str>) -> Arc<dyn Operation> {
    Arc::new(table_node(state.into(), key.to_vec(), delete_when))
}

/// The mirror of the sink of a view whose rows change.
pub(crate) fn of_changes(state: &str, key: &[String]) -> Result<Arc<dyn Operation>> {
    Ok(Arc::new(stored_copy(state, key)?))
}
