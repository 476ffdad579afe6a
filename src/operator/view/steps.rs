//! What a view's plan and its options come to: its key, its fingerprint, and how its rows are stored.

use super::store::KeyKind;
use crate::{
    base::Result,
    data::{Field, Fields},
    logical::RowSchema,
    runtime::Late,
    sql::{self, CloseAfter, Relation, ViewPlan},
};
use serde_json::json;

/// A view's plan, with what its options make of the result.
pub(super) struct ViewSteps {
    pub name: String,
    pub plan: ViewPlan,
    /// The positions of the fields that it is stored by.
    pub key: Vec<usize>,
    pub key_kind: KeyKind,
    pub is_stored: bool,
    pub appends: bool,
    pub closes: Option<Closes>,
}

/// The options of a view that has `close_after`.
pub(super) struct Closes {
    pub after: CloseAfter,
    pub late: Late,
    /// In microseconds. The plan then has a field that gives each row's time.
    pub retain: Option<i64>,
}

/// An aggregate whose groups are just the rows of a stored view, so that one cell serves as both.
pub(super) struct StoredGroups<'a> {
    pub aggregate: &'a sql::Aggregate,
    /// For each field after the key's, the index of its call.
    pub calls: Vec<usize>,
}

impl ViewSteps {
    /// The positions of its fields, with the key's first.
    pub fn stored_order(&self) -> Vec<usize> {
        let others = (0..self.plan.fields.len()).filter(|field| !self.key.contains(field));
        self.key.iter().copied().chain(others).collect()
    }

    pub fn schema(&self) -> Result<RowSchema> {
        let fields: Vec<Field> = self.stored_order().into_iter().map(|field| self.plan.fields[field].clone()).collect();
        Ok(RowSchema { key: Fields::new(fields[..self.key.len()].to_vec())?, fields: Fields::new(fields)? })
    }

    /// Manifests hold it, so what it is made of must never change.
    pub fn fingerprint(&self) -> u64 {
        let mut parts = vec![json!(self.plan.fingerprint()), json!(self.key), json!(self.key_kind == KeyKind::None)];
        parts.extend(self.closes.as_ref().map(|closes| json!(closes.after.micros)));
        xxhash_rust::xxh3::xxh3_64(json!(parts).to_string().as_bytes())
    }

    /// Whether its rows come out of its state. Those that close and only append pass it by, to keep their order and their time.
    pub fn is_stored_in_line(&self) -> bool {
        self.is_stored && !(self.appends && self.closes.is_some())
    }

    pub fn is_retained(&self) -> bool {
        self.closes.as_ref().is_some_and(|closes| closes.retain.is_some())
    }

    /// Whether its rows have an event time that follows from their fields, and a clock of their own.
    pub fn has_own_time(&self) -> bool {
        self.appends && self.closes.is_some() && !self.plan.time.fields.is_empty()
    }

    /// Users' cells are laid out by this, so what it gives for a plan must never change.
    pub fn stored_groups(&self) -> Option<StoredGroups<'_>> {
        let mut relation = &self.plan.root;
        while let Relation::Project { input, .. } = relation {
            relation = input;
        }
        let Relation::Aggregate(aggregate) = relation else { return None };
        if self.closes.is_some() {
            return None;
        }
        let columns = self.plan.root.columns();
        let order = self.stored_order();
        let (key, others) = order.split_at(self.key.len());
        let has_same_key = key.iter().map(|&field| &columns[field]).eq(&aggregate.keys);
        let has_list = aggregate.calls.iter().any(|call| call.function.makes_list());
        if !self.is_stored || self.appends || self.key_kind != KeyKind::Inferred || !has_same_key || has_list {
            return None;
        }
        let call_of = |&field: &usize| aggregate.calls.iter().position(|call| call.output == columns[field]);
        let calls: Vec<usize> = others.iter().map(call_of).collect::<Option<_>>()?;
        // A change in a call that is not shown would delete a row and insert the same.
        let are_all_shown = (0..aggregate.calls.len()).all(|call| calls.contains(&call));
        are_all_shown.then_some(StoredGroups { aggregate, calls })
    }

    /// Whether any operator stores rows, or starts from a row of its own.
    pub fn has_stateful_operator(&self) -> bool {
        let is_stateful = |operator: &Relation| matches!(operator, Relation::Unit) || operator.stores_rows();
        self.plan.operators().into_iter().any(is_stateful)
    }
}
