//! A hash of a plan, by which a start tells whether a view's stored state is still its own.
//!
//! It is the hash of a JSON tree that has columns by position and type. So it has no alias, spacing or comment. Manifests
//! hold it, so nothing here may ever change what it gives for a plan that has been released.

use super::{
    calls::{Call, SortKey},
    over::{FrameBound, OverFunction},
    planner::Input,
    relation::{Closing, Relation},
    scalar::Scalar,
};
use crate::{data::Field, runtime::Windows};
use chrono_tz::Tz;
use serde_json::{Value as Json, json};

pub(super) fn fingerprint(inputs: &[Input], shared: &[Relation], root: &Relation) -> u64 {
    let all: Json = shared.iter().chain([root]).map(|relation| tree(relation, inputs, shared)).collect();
    xxhash_rust::xxh3::xxh3_64(all.to_string().as_bytes())
}

fn tree(relation: &Relation, inputs: &[Input], shared: &[Relation]) -> Json {
    let below = relation.inputs();
    let mut read: Vec<Field> = below.iter().flat_map(|input| input.columns()).collect();
    let own = match relation {
        Relation::Unit => json!(["unit"]),
        Relation::Scan { input, positions, .. } => {
            let Input { name, fields, appends, definition, .. } = &inputs[*input];
            // A spout may get more fields, and a view's may be renamed.
            let field = |&at: &usize| if definition.is_some() { json!(at) } else { json!(fields[at].name) };
            json!(["scan", name, appends, definition, positions.iter().map(field).collect::<Json>()])
        }
        Relation::Shared { index, originals, .. } => {
            json!(["shared", index, positions(originals, &shared[*index].columns())])
        }
        Relation::Filter { conditions, .. } => json!(["filter", texts(conditions, &read)]),
        Relation::Map { values, .. } => {
            read.extend(values.iter().map(|(column, _)| column.clone()));
            json!(["map", texts(values.iter().map(|(_, value)| value), &read)])
        }
        Relation::Project { columns, .. } => json!(["project", positions(columns, &read)]),
        Relation::Unnest { list, .. } => json!(["unnest", positions([list], &read)]),
        Relation::Repeat { times, .. } => json!(["repeat", positions([times], &read)]),
        Relation::Windowed(windowed) => {
            let Windows { grid, zone } = windowed.windows;
            let sizes = json!([grid.length, grid.slide, grid.is_of_months, grid.first_end(0)]);
            json!(["windows", positions([&windowed.time], &read), sizes, zone.map(Tz::name)])
        }
        Relation::Join(join) => {
            let keys: Json = join.keys.iter().map(|key| key.are_nulls_equal).collect();
            let name = if join.range.is_some() { "join in a range" } else { "join" };
            json!([name, join.kind.name(), keys, texts(&join.conditions, &read)])
        }
        Relation::Aggregate(aggregate) => {
            json!([
                "aggregate",
                aggregate.keys.len(),
                aggregate.calls.iter().map(|one| call(one, &read)).collect::<Json>()
            ])
        }
        Relation::Top(top) => {
            json!(["top", top.ranking.name(), top.limit, top.partition.len(), order(&top.order, &read)])
        }
        Relation::Over(over) => {
            let calls: Json = over.calls.iter().map(|call| window_function(&call.function, &read)).collect();
            json!(["over", over.partition.len(), order(&over.order, &read), calls])
        }
        Relation::Union { .. } => json!(["union"]),
    };
    let types: Json = relation.columns().iter().map(|column| column.ty.to_string()).collect();
    let mut tree = vec![own, types, below.into_iter().map(|input| tree(input, inputs, shared)).collect()];
    read.extend(relation.columns());
    for Closing { column, delay, waits, .. } in relation.closings() {
        tree.push(json!(["closing", positions([column], &read), delay, waits]));
    }
    tree.into()
}

fn call(call: &Call, read: &[Field]) -> Json {
    let [value, separator, filter] = [&call.value, &call.separator, &call.filter].map(|column| positions(column, read));
    json!([call.function.name(), call.is_distinct, value, separator, filter, order(&call.order, read)])
}

fn window_function(function: &OverFunction, read: &[Field]) -> Json {
    let bound = |bound: FrameBound| match bound {
        FrameBound::Unbounded => json!(["unbounded"]),
        FrameBound::Rows(rows) => json!(["rows", rows]),
        FrameBound::Peers => json!(["peers"]),
        FrameBound::Range(distance) => json!(["range", distance.to_string()]),
    };
    let own = match function {
        OverFunction::Aggregate { call: aggregate, .. } => call(aggregate, read),
        OverFunction::Session { gap, .. } => json!(gap),
        _ => positions(function.reads(), read),
    };
    json!([function.name(), own, function.frame().map(|frame| [bound(frame.start), bound(frame.end)])])
}

fn order(keys: &[SortKey], read: &[Field]) -> Json {
    let one =
        |key: &SortKey| json!([positions([&key.column], read), key.direction.descending, key.direction.nulls_first]);
    keys.iter().map(one).collect()
}

fn positions<'a>(columns: impl IntoIterator<Item = &'a Field>, among: &[Field]) -> Json {
    columns.into_iter().map(|column| among.iter().position(|other| other == column)).collect()
}

fn texts<'a>(scalars: impl IntoIterator<Item = &'a Scalar>, read: &[Field]) -> Json {
    scalars.into_iter().map(|scalar| scalar.by_position(read)).collect()
}
