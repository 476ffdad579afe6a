//! A plan as text, for `tine validate --plan`.

use super::{
    calls::{Call, SortKey},
    planner::Input,
    relation::{Join, Over, Relation, Top, Windowed},
};
use crate::data::Field;
use std::time::Duration;

pub(super) fn explain(inputs: &[Input], shared: &[Relation], root: &Relation) -> Vec<String> {
    let mut lines = Vec::new();
    add_lines(&mut lines, inputs, root, 0);
    for (index, relation) in shared.iter().enumerate() {
        lines.push(format!("part {}:", index + 1));
        add_lines(&mut lines, inputs, relation, 1);
    }
    lines
}

fn add_lines(lines: &mut Vec<String>, inputs: &[Input], relation: &Relation, depth: usize) {
    // What a projection keeps shows in the operator that reads it.
    if let Relation::Project { input, .. } = relation {
        return add_lines(lines, inputs, input, depth);
    }
    let mut line = format!("{}{}", "  ".repeat(depth), describe(relation, inputs));
    if let closings @ [first, ..] = &relation.closings()[..] {
        let columns = list(closings, |closing| closing.column.name.clone());
        line += &format!("; {} by [{columns}]", if first.waits { "waits until it closes" } else { "closes" });
    }
    lines.push(line);
    for input in relation.inputs() {
        add_lines(lines, inputs, input, depth + 1);
    }
}

fn describe(relation: &Relation, inputs: &[Input]) -> String {
    match relation {
        Relation::Unit => "one row".to_owned(),
        Relation::Scan { input, columns, .. } => format!("read {} [{}]", inputs[*input].name, names(columns)),
        Relation::Shared { index, columns, .. } => format!("read part {} [{}]", index + 1, names(columns)),
        Relation::Filter { conditions, .. } => format!("filter {}", list(conditions, ToString::to_string)),
        Relation::Map { values, .. } => {
            format!("compute {}", list(values, |(column, value)| format!("{} = {value}", column.name)))
        }
        Relation::Project { columns, .. } => format!("keep [{}]", names(columns)),
        Relation::Unnest { list, item, .. } => format!("unnest {} as {}", list.name, item.name),
        Relation::Repeat { times, .. } => format!("repeat {} times", times.name),
        Relation::Windowed(windowed) => describe_windows(windowed),
        Relation::Join(join) => describe_join(join),
        Relation::Aggregate(aggregate) if aggregate.calls.is_empty() => {
            format!("distinct [{}]", names(&aggregate.keys))
        }
        Relation::Aggregate(aggregate) => {
            format!("group by [{}]: {}", names(&aggregate.keys), list(&aggregate.calls, describe_call))
        }
        Relation::Top(top) => describe_top(top),
        Relation::Over(over) => describe_over(over),
        Relation::Union { columns, .. } => format!("union [{}]", names(columns)),
    }
}

fn describe_windows(Windowed { time, windows, .. }: &Windowed) -> String {
    let size = |size: i64| match size {
        1 if windows.grid.is_of_months => "1 month".to_owned(),
        _ if windows.grid.is_of_months => format!("{size} months"),
        _ => duration(size * 1000),
    };
    let mut text = format!("windows of {}", size(windows.grid.length));
    if !windows.tumbles() {
        text += &format!(" every {}", size(windows.grid.slide));
    }
    if let Some(zone) = windows.zone {
        text += &format!(" in {zone}");
    }
    format!("{text}, by {}", time.name)
}

fn duration(micros: i64) -> String {
    humantime::format_duration(Duration::from_micros(micros.unsigned_abs())).to_string()
}

fn describe_join(join: &Join) -> String {
    let keys = list(&join.keys, |key| format!("{} = {}", key.left.name, key.right.name));
    let mut text = format!("{} join by [{keys}]", join.kind.name());
    if let Some(range) = &join.range {
        text += &format!(" in order of {} and {}", range.left.name, range.right.name);
    }
    if !join.conditions.is_empty() {
        text += &format!(" where {}", list(&join.conditions, ToString::to_string));
    }
    text
}

fn describe_call(call: &Call) -> String {
    let distinct = if call.is_distinct { "DISTINCT " } else { "" };
    let value = call.value.as_ref().map_or("*", |value| &value.name);
    let order =
        if call.order.is_empty() { String::new() } else { format!(" ORDER BY {}", describe_order(&call.order)) };
    let text = format!("{}({distinct}{value}{order})", call.function.name());
    if text == call.output.name { text } else { format!("{} = {text}", call.output.name) }
}

fn describe_top(Top { partition, order, ranking, limit, .. }: &Top) -> String {
    format!("top {limit} of each [{}], by {} over [{}]", names(partition), ranking.name(), describe_order(order))
}

fn describe_over(over: &Over) -> String {
    let partition = names(&over.partition);
    let order = describe_order(&over.order);
    if let Some(gap) = over.session_gap() {
        return format!("sessions of each [{partition}], with gaps of {} in {order}", duration(gap));
    }
    let calls = list(&over.calls, |call| {
        format!("{}({})", call.function.name(), list(&call.function.reads(), |column| column.name.clone()))
    });
    format!("over each [{partition}], by [{order}]: {calls}")
}

fn describe_order(order: &[SortKey]) -> String {
    list(order, |key| format!("{}{}", key.column.name, if key.direction.descending { " DESC" } else { "" }))
}

fn names(columns: &[Field]) -> String {
    list(columns, |column| column.name.clone())
}

fn list<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    items.iter().map(describe).collect::<Vec<_>>().join(", ")
}
