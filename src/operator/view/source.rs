//! Starts a stream at a spout. A spout with a primary key is a table, whose stream has its changes.

use super::table::{Deletes, TableInput, lower_table};
use crate::{
    base::{Error, Result},
    data::{Chunk, Fields, Type},
    expr::Expression,
    format::RecordChange,
    logical::{
        ChangeKind, Context, Derived, Lowering, Meaning, Operation, Properties, RelationFacts, RowSchema, StateKind,
        StateUse,
    },
    operator::stateless::Project,
    runtime::{Operator, Output},
    topology::{Source, Stream, TableOptions, Topology},
};
use arrow::array::{AsArray, BooleanBuilder};
use std::sync::Arc;

impl Topology {
    /// Starts a stream at a spout. The name keys the spout's stored position, so it must not change between runs.
    ///
    /// If the spout has a [primary key](Source::primary_key), only a view or [`Stream::changes`] can read it.
    pub fn new_stream(&self, name: &str, source: Source) -> Stream {
        let table = source.table();
        let records = self.start_spout(name, source);
        match table {
            Some(options) => {
                records.on_error(options.on_error.clone()).relation(TableNode { name: name.to_owned(), options })
            }
            None => records,
        }
    }
}

struct TableNode {
    name: String,
    options: TableOptions,
}

impl TableNode {
    /// The key's fields, and where the table's stand in the spout's: the key's first, and then the others.
    fn columns(&self, spout: &Fields) -> Result<(Fields, Vec<usize>)> {
        let (key, mut columns) = spout.select(&self.options.primary_key)?;
        let others: Vec<usize> = (0..spout.len()).filter(|column| !columns.contains(column)).collect();
        columns.extend(others);
        Ok((key, columns))
    }

    fn check_version(&self, spout: &Fields) -> Result<()> {
        let Some(version) = &self.options.version else { return Ok(()) };
        let ty = &spout[spout.index_of(version)?].ty;
        if matches!(ty, Type::Bool | Type::Json | Type::List(_)) || self.options.primary_key.contains(version) {
            let message = "a `version` is a number, a time or a text that grows, and no part of the primary key. Name another field";
            return Err(Error::invalid(message).about(version));
        }
        Ok(())
    }
}

fn fields_at(all: &Fields, columns: &[usize]) -> Result<Fields> {
    Fields::new(columns.iter().map(|&column| all[column].clone()))
}

impl Operation for TableNode {
    fn name(&self) -> &'static str {
        "table"
    }

    fn arguments(&self) -> String {
        let TableOptions { primary_key, delete_when, version, .. } = &self.options;
        let mut text = format!("by [{}]", primary_key.join(", "));
        if let Some(version) = version {
            text += &format!(", the greatest {version} wins");
        }
        if let Some(condition) = delete_when {
            text += &format!(", delete when {condition}");
        }
        text
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.name))
    }

    fn is_relational(&self) -> bool {
        true
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let spout = context.fields();
        let (key, columns) = self.columns(spout)?;
        self.check_version(spout)?;
        if let Some(condition) = &self.options.delete_when {
            Expression::condition(condition, &context.scope())?;
        }
        let keeps = vec!["a row for each key".to_owned()];
        let facts = RelationFacts {
            name: self.name.clone(),
            is_stored: true,
            can_fill: true,
            forgets_rows: false,
            definition: None,
            local_times: Vec::new(),
            views: Vec::new(),
            keeps,
            unbounded: None,
        };
        let rows = Properties { changes: ChangeKind::Weighted, relation: Some(Arc::new(facts)), ..context.input() };
        let schema = RowSchema { fields: fields_at(spout, &columns)?, key: key.clone() };
        Ok(Derived::writing(rows.keyed_by(&key).partitioned_by(&key), &self.name, StateKind::Rows(schema)))
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let TableOptions { primary_key, delete_when, version, .. } = &self.options;
        let mut meaning = inputs[0].clone();
        let mut choice = meaning.of_fields(primary_key.iter().map(String::as_str)).with(self.name());
        choice = choice.and_all(version.iter().map(|version| meaning.field(version)));
        if let Some(condition) = delete_when {
            choice = choice.and(meaning.evaluate(&Expression::condition(condition, &context.scope())?));
        }
        Ok(meaning.choosing_by(choice))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let TableOptions { delete_when, version, is_kafka, is_decoded, .. } = &self.options;
        let spout = context.fields();
        let (key, mut columns) = self.columns(spout)?;
        let fields = fields_at(spout, &columns)?;
        let to_spouts_order =
            Project { columns: spout.names().map(|name| fields.index_of(name)).collect::<Result<_>>()? };
        // These two columns follow the fields, in the spout's chunks and in the table's alike.
        let change = is_decoded.then_some(spout.len());
        let mut deletes = None;
        if let Some(condition) = delete_when {
            let condition = Expression::condition(condition, &context.scope())?;
            lowering.stateless(DeleteWhen { condition: condition.clone(), change });
            deletes = Some(Deletes { column: spout.len() + usize::from(*is_decoded), condition });
        }
        columns.extend(change.into_iter().chain(deletes.as_ref().map(|deletes| deletes.column)));
        lowering.stateless(Project { columns });
        let version = version.as_ref().map(|name| fields.index_of(name)).transpose()?;
        let watches_partitions = *is_kafka && version.is_none();
        lower_table(&self.name, TableInput { key, fields, change, deletes, version, watches_partitions }, lowering)?;
        lowering.stateless(to_spouts_order);
        Ok(())
    }
}

/// Appends the value of `delete_when`. That is null for a record which lacks what the condition reads: a delete, or an update
/// that leaves such a field as it was.
#[derive(Clone)]
struct DeleteWhen {
    condition: Expression,
    change: Option<usize>,
}

impl DeleteWhen {
    fn can_judge(&self, chunk: &Chunk, row: usize) -> Result<bool> {
        Ok(match self.change.map(|column| RecordChange::of(chunk, column, row)).transpose()? {
            None | Some(RecordChange::Whole) => true,
            Some(RecordChange::Delete) => false,
            Some(RecordChange::Partial(kept)) => {
                !self.condition.reads().any(|field| kept.iter().any(|name| name == field))
            }
        })
    }
}

impl Operator for DeleteWhen {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut have_failed = vec![false; chunk.len()];
        let mut are_kept = vec![true; chunk.len()];
        let (_, values) = self.condition.evaluate(chunk.clone(), out.task.batch.time_ms, |chunk, row, cause| {
            have_failed[row] = true;
            are_kept[row] = !self.can_judge(chunk, row)?;
            if are_kept[row] { Ok(()) } else { out.reject(chunk, &self.condition.input, row, cause) }
        })?;
        // The values are those of the rows that have not failed.
        let mut values = values.as_boolean().iter();
        let mut verdicts = BooleanBuilder::with_capacity(chunk.len());
        for (row, has_failed) in have_failed.into_iter().enumerate() {
            let holds = !has_failed && values.next() == Some(Some(true));
            verdicts.append_option(self.can_judge(&chunk, row)?.then_some(holds));
        }
        chunk.columns.push(Arc::new(verdicts.finish()));
        out.emit(chunk.filter(&are_kept.into())?)
    }
}
