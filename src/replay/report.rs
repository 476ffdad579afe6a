//! The lines in which `tine diff` and `tine recompute` tell what becomes of each state and sink.

use super::{
    corrections::Corrections,
    differences::{ChangedField, ColumnTotals, Differences},
    edit::Edit,
    sink_edit::{Resend, SinkEdit, table_sinks},
    table::Table,
};
use crate::{
    base::{Result, counted},
    kafka::Limits,
};
use std::collections::BTreeSet;

/// Follows the line of a state that is made again under `--from`.
pub(super) const FROM_A_PART: &str = "  It goes by `--from`, and so loses whatever earlier records gave it.";

pub(super) fn differences(state: &str, old: &Table, new: &Table, found: &Differences) -> Vec<String> {
    let Differences { added, removed, changed, unchanged, totals, .. } = found;
    let mut lines = vec![format!(
        "state {state}: {} added, {} removed, {} changed, {unchanged} the same",
        counted(added.count, "key"),
        removed.count,
        changed.count
    )];
    for (table, other, fate) in [(new, old, "new"), (old, new, "gone")] {
        let own_fields = table.fields.names().filter(|name| other.fields.index_of(name).is_err());
        lines.extend(own_fields.map(|name| format!("  field {name} is {fate}")));
    }
    lines.extend(added.examples.iter().map(|row| format!("  added {row}")));
    lines.extend(removed.examples.iter().map(|row| format!("  removed {row}")));
    for row in &changed.examples {
        let show = |ChangedField { name, old, new }: &ChangedField| format!("{name} {old} -> {new}");
        lines.push(format!("  changed {}: {}", row.key, Vec::from_iter(row.fields.iter().map(show)).join(", ")));
    }
    lines.extend(totals.iter().map(describe_totals));
    lines
}

fn describe_totals(ColumnTotals { name, old, new }: &ColumnTotals) -> String {
    let movement = match (*old, *new) {
        (Some(old), Some(new)) if old.equals(new) => format!("stays {new}"),
        (Some(old), Some(new)) => {
            let change = new.plus(old, -1).to_string();
            format!("{old} -> {new} ({}{change})", if change.starts_with('-') { "" } else { "+" })
        }
        (Some(old), None) => format!("was {old}"),
        (None, new) => format!("is {}", new.map_or("0".to_owned(), |new| new.to_string())),
    };
    format!("  sum of {name}: {movement}")
}

/// A line for each state that is not made again.
pub(super) fn other_states(edit: &Edit) -> Vec<String> {
    let mut lines = Vec::from_iter(edit.removed.iter().map(|state| format!("state {state}: is dropped")));
    for name in edit.new.states.iter().map(|state| &state.name).filter(|name| !edit.touched.contains(*name)) {
        lines.push(format!("state {name}: is left alone"));
        if edit.is_partial(name) {
            lines
                .push(format!("  It was added, edited or reset after the job began. `--state {name}` makes it again."));
        }
    }
    lines
}

pub(super) fn corrected_sink(sink: &SinkEdit, Corrections { rows, deletes }: Corrections) -> Vec<String> {
    let name = &sink.name;
    if sink.resend == Resend::Nothing {
        let line = format!("sink {name}: also gets {} of keys that the job wrote earlier", counted(deletes, "delete"));
        return if deletes > 0 { vec![line] } else { Vec::new() };
    }
    let line = format!("sink {name}: gets {} and {}", counted(rows, "row"), counted(deletes, "delete"));
    [line]
        .into_iter()
        .chain(sink.doubt.map(|doubt| format!("  It may keep keys that should go, since {doubt}.")))
        .collect()
}

/// A line for each sink that is not among the `corrected` ones.
pub(super) fn other_sinks(edit: &Edit, corrected: &[SinkEdit], limits: &Limits) -> Result<Vec<String>> {
    let tables = table_sinks(&edit.new, limits)?;
    let keyed = edit.new.keyed_sinks();
    let mut lines = BTreeSet::new();
    for (name, _) in tables.iter().filter(|(name, _)| corrected.iter().all(|sink| sink.name != *name)) {
        lines.insert(format!("sink {name}: is left alone"));
    }
    for (node, label) in edit.new.sink_nodes() {
        if tables.iter().any(|(_, table)| table.node == node && table.sink.label() == **label) {
            continue;
        }
        let has_key = keyed.values().any(|sink| sink.node == node && sink.sink.label() == **label);
        let cure = if has_key { ". If each record replaces its key's last, make the topic compacted" } else { "" };
        lines.insert(format!("sink {label}: only appends, so it gets nothing again{cure}"));
    }
    Ok(lines.into_iter().collect())
}
