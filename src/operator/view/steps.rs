//! What a view's plan and its options come to: its key, its fingerprint, and what it keeps.

use super::store::KeyKind;
use crate::{
    base::Result,
    data::{Field, Fields},
    logical::{ChangeKind, Context, RowSchema},
    sql::{self, AggregateFunction, Relation, ViewPlan},
};

/// A view's plan, with what its options make of the result.
pub(super) struct ViewSteps {
    pub name: String,
    pub plan: ViewPlan,
    /// The positions of the fields that it is stored by.
    pub key: Vec<usize>,
    pub key_kind: KeyKind,
    pub is_stored: bool,
    pub appends: bool,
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
        let parts = serde_json::json!([self.plan.fingerprint(), self.key, self.key_kind == KeyKind::None]);
        xxhash_rust::xxh3::xxh3_64(parts.to_string().as_bytes())
    }

    /// Users' cells are laid out by this, so what it gives for a plan must never change.
    pub fn stored_groups(&self) -> Option<StoredGroups<'_>> {
        let mut relation = &self.plan.root;
        while let Relation::Project { input, .. } = relation {
            relation = input;
        }
        let Relation::Aggregate(aggregate) = relation else { return None };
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

/// What the state of each operator grows with, for `tine validate`.
pub(super) fn kept_by_operators(plan: &ViewPlan, context: &Context<'_>) -> Vec<String> {
    let names = |columns: &[Field]| Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
    let mut lines = Vec::new();
    for (input, rows) in plan.inputs.iter().zip(&context.inputs) {
        if rows.changes == ChangeKind::RestatesLast {
            lines.push(format!("a row for each key of {}", input.name));
        }
    }
    for operator in plan.operators().into_iter().rev() {
        match operator {
            Relation::Join(join) => {
                let sides = [&join.left, &join.right].map(|side| names(&side.columns()));
                lines.push(format!("each distinct [{}] and [{}], for a join", sides[0], sides[1]));
            }
            Relation::Aggregate(aggregate) => {
                lines.push(format!("a group for each [{}]", names(&aggregate.keys)));
                for call in &aggregate.calls {
                    let is_extreme = matches!(call.function, AggregateFunction::Min | AggregateFunction::Max);
                    if let Some(value) = &call.value
                        && (call.is_distinct
                            || call.function.makes_list()
                            || (is_extreme && !plan.appends(&aggregate.input)))
                    {
                        lines.push(format!("each distinct {} of a group, for {}", value.name, call.function.name()));
                    }
                }
            }
            Relation::Top(top) if plan.appends(&top.input) => {
                lines.push(format!("the first rows of each [{}]", names(&top.partition)));
            }
            Relation::Top(top) => lines.push(format!("each distinct [{}], for a top-N", names(&top.input.columns()))),
            Relation::Over(over) => lines.push(format!("each distinct [{}], in order", names(&over.input.columns()))),
            _ => {}
        }
    }
    lines
}
