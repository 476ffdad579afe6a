//! Every step of a topology file, in the order of the reference.

use super::{
    dedup, first_n, join, lookup, persistent_aggregate,
    syntax::{EXPRESSIONS, Grouping, ORDER, StepSyntax, read_order},
    table, window,
};
use crate::{
    spec::grammar::{
        Key, NAMES, Section,
        ValueForm::{Count, Sql, Text},
    },
    topology::Stream,
};

pub(super) const STEPS: &[StepSyntax] = &[
    StepSyntax::new("each", EXPRESSIONS, "It appends fields. One of them may be `unnest(LIST)`", |input, fields| {
        Ok(input.stream.each_sql(&fields.named_texts()?))
    })
    .grouping(Grouping::Keeps),
    StepSyntax::new("filter", Sql, "It keeps the rows for which the condition is true", |input, condition| {
        Ok(input.stream.filter_sql(condition.text()?))
    })
    .grouping(Grouping::Keeps),
    StepSyntax::new("project", NAMES, "It keeps these fields, in this order", |input, fields| {
        Ok(input.stream.project(&fields.texts()?))
    }),
    StepSyntax::new("peek", Text, "It logs each row after this label", |input, label| {
        Ok(input.stream.peek_log(label.text()?))
    })
    .grouping(Grouping::Keeps),
    StepSyntax::new("map", EXPRESSIONS, "It replaces all fields", |input, fields| {
        Ok(input.stream.map_sql(&fields.named_texts()?))
    }),
    StepSyntax::new(
        "flat_map",
        EXPRESSIONS,
        "It replaces all fields, with a row for each item of `unnest(LIST)`",
        |input, fields| Ok(input.stream.flat_map_sql(&fields.named_texts()?)),
    ),
    StepSyntax::new(
        "min_by",
        Text,
        "It keeps the row with this field's least value, in each partition of a batch",
        |input, field| Ok(input.stream.min_by(field.text()?)),
    ),
    StepSyntax::new(
        "max_by",
        Text,
        "It keeps the row with this field's greatest value, in each partition of a batch",
        |input, field| Ok(input.stream.max_by(field.text()?)),
    ),
    StepSyntax::new(
        "min",
        ORDER,
        "It keeps the least row by an `ORDER BY` list, in each partition of a batch",
        |input, order| Ok(input.stream.min_sql(&read_order(order)?)),
    ),
    StepSyntax::new(
        "max",
        ORDER,
        "It keeps the greatest row by an `ORDER BY` list, in each partition of a batch",
        |input, order| Ok(input.stream.max_sql(&read_order(order)?)),
    ),
    first_n::FIRST_N,
    StepSyntax::bare("shuffle", "It sends rows to the partitions by turns", Stream::shuffle),
    StepSyntax::bare("local_or_shuffle", "It does the same as `shuffle`", Stream::local_or_shuffle),
    StepSyntax::bare("broadcast", "It sends each row to every partition", Stream::broadcast),
    StepSyntax::bare("global", "It sends all rows to the first partition", Stream::global),
    StepSyntax::bare("batch_global", "It sends each batch to one partition", Stream::batch_global),
    StepSyntax::bare("identity", "It ends the stage, and leaves each row in its partition", Stream::identity_partition),
    StepSyntax::new("partition_by", NAMES, "It repartitions by the hash of these fields", |input, fields| {
        Ok(input.stream.partition_by(&fields.texts()?))
    }),
    StepSyntax::new("partition", Sql, "It repartitions by this integer", |input, expression| {
        Ok(input.stream.partition_sql(expression.text()?))
    }),
    StepSyntax::new("parallelism", Count, "It sets the number of partitions of its stage", |input, partitions| {
        Ok(input.stream.parallelism_hint(partitions.count()?))
    })
    .grouping(Grouping::Keeps),
    StepSyntax::new("group_by", NAMES, "It groups the next aggregate or window by these fields", |input, fields| {
        Ok(input.stream.group_by(&fields.texts()?).to_stream())
    })
    .grouping(Grouping::Starts),
    StepSyntax::new("partition_aggregate", EXPRESSIONS, "It aggregates each partition of a batch", |input, fields| {
        Ok(input.grouped().partition_aggregate(fields.named_texts()?).to_stream())
    })
    .grouping(Grouping::UsesAndKeeps),
    StepSyntax::new("aggregate", EXPRESSIONS, "It aggregates each batch", |input, fields| {
        Ok(input.grouped().aggregate(fields.named_texts()?))
    })
    .grouping(Grouping::Uses),
    persistent_aggregate::PERSISTENT_AGGREGATE,
    window::WINDOW,
    dedup::DEDUP,
    table::PARTITION_PERSIST,
    lookup::STATE_QUERY,
    lookup::STATE_SCAN,
    join::JOIN,
];

/// The steps as a section of the grammar.
pub(crate) const STEP: Section = Section { name: "step", keys: &step_keys() };

const fn step_keys() -> [Key; STEPS.len()] {
    let mut keys = [STEPS[0].key; STEPS.len()];
    let mut index = 0;
    while index < STEPS.len() {
        keys[index] = STEPS[index].key;
        index += 1;
    }
    keys
}
