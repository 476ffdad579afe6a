//! The ways out of a table or a view: its changes as a stream, and its sinks.

use super::compute::for_unit_weights;
use crate::{
    base::{Error, Result},
    data::{Chunk, Fields},
    logical::{ChangeKind, Context, Derived, Digest, Lowering, Meaning, NodeRole, Operation, Properties},
    runtime::{Operator, Output, SinkInput, ToSink},
    sink::Sink,
    state::key,
    topology::Stream,
};
use arrow::array::BooleanArray;
use std::sync::Arc;

impl Stream {
    /// The changes of a table: each row that is inserted or deleted, with the field `diff`, which is 1 or -1.
    ///
    /// A key's old row comes before its new one. Changes that cancel within a batch are left out.
    pub fn changes(&self) -> Self {
        self.branch("changes").unnumbered(ChangesNode)
    }
}

/// Hands `each` a row for every copy that is inserted or deleted, with its `diff`.
fn for_diffs(chunk: Chunk, mut each: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
    for_unit_weights(chunk, |copies| {
        let (mut rows, weights) = copies.split_off_weights();
        rows.columns.push(Arc::new(weights));
        each(rows)
    })
}

struct ChangesNode;

impl Operation for ChangesNode {
    fn name(&self) -> &'static str {
        "changes"
    }

    fn arguments(&self) -> String {
        String::new()
    }

    fn is_relational(&self) -> bool {
        true
    }

    fn role(&self) -> NodeRole {
        NodeRole::Merge
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let input = context.input();
        if context.inputs[0].relation.is_none() {
            return Err(Error::invalid(
                "only a view, or a spout with a `primary_key`, has `changes`. Read this by its name",
            ));
        }
        let fields = input.fields_with_diff()?;
        let rows = Properties { fields, changes: ChangeKind::Appends, key: None, relation: None, ..input };
        // Which changes there are depends on where batches end, though their sum does not.
        Ok(if context.inputs[0].changes == ChangeKind::Weighted { rows.per_batch(context.label) } else { rows }.into())
    }

    fn meaning(&self, _context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let mut meaning = inputs[0].clone().choosing_by(Digest::of(self.name()));
        meaning.fields.insert("diff".to_owned(), meaning.rows);
        Ok(meaning)
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.stateless(Diffs);
        Ok(())
    }
}

#[derive(Clone)]
struct Diffs;

impl Operator for Diffs {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        for_diffs(chunk, |rows| out.emit(rows))
    }
}

pub(super) struct ViewSinkNode {
    pub sink: Sink,
}

/// What a view's sink gets.
#[derive(Clone)]
enum Writes {
    Rows,
    Diffs,
    /// An upsert or a delete for each key, which is in these columns.
    Keys(Fields, Vec<usize>),
}

impl ViewSinkNode {
    fn bind(&self, context: &Context<'_>) -> Result<ViewSink> {
        let view = context.inputs[0];
        if view.changes != ChangeKind::Weighted {
            return Ok(ViewSink { sink: context.sink(&self.sink, &view.fields)?, writes: Writes::Rows });
        }
        if !self.sink.can_delete() {
            return Ok(ViewSink { sink: context.sink(&self.sink, &view.fields_with_diff()?)?, writes: Writes::Diffs });
        }
        let key = self.key(context)?;
        if let Some(field) = self.sink.topic_field().filter(|field| !key.contains(field)) {
            return Err(Error::invalid(format!(
                "a row whose `{field}` changes would stay in its old topic too. Make `{field}` part of the view's `key`"
            )));
        }
        let (key_fields, columns) = view.fields.select(key)?;
        let sink = context.sink(&self.sink.clone().of_view(key), &view.fields)?;
        Ok(ViewSink { sink, writes: Writes::Keys(key_fields, columns) })
    }

    /// The key by which the sink replaces and deletes rows.
    fn key<'a>(&'a self, context: &Context<'a>) -> Result<&'a [String]> {
        let view = context.inputs[0];
        let label = self.sink.label();
        let facts = view.relation.as_ref().expect("it is a view's sink");
        let Some(key) = &view.key else {
            return Err(Error::invalid(format!(
                "its rows change, and it has no key by which {label} could replace them. Give the view a `key`, or write \
                 a stream `from: {{changes: {}}}`",
                facts.name
            )));
        };
        let own = self.sink.key_names();
        if self.sink.delete_when.is_some() {
            return Err(Error::invalid("a view deletes the rows that leave it. Remove `delete_when`, and use WHERE"));
        }
        if !facts.is_stored && context.shards > 1 {
            return Err(Error::invalid(format!(
                "with several shards, only a stored view can keep {label} right. Remove `store`"
            )));
        }
        if own.is_empty() {
            return Ok(key);
        }
        if own.len() != key.len() || !own.iter().all(|field| key.contains(field)) {
            let message =
                format!("the view's key is [{}], and the sink's is another. Give the view that `key`", key.join(", "));
            return Err(Error::invalid(message));
        }
        Ok(own)
    }
}

impl Operation for ViewSinkNode {
    fn name(&self) -> &'static str {
        "to"
    }

    fn arguments(&self) -> String {
        self.sink.label()
    }

    fn is_relational(&self) -> bool {
        true
    }

    fn role(&self) -> NodeRole {
        NodeRole::Sink
    }

    fn sink(&self) -> Option<&Sink> {
        Some(&self.sink)
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.bind(context)?;
        Ok(context.input().into())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let sink = self.bind(context)?;
        lowering.sink(&sink.sink.writer, SinkInput::Rows);
        lowering.stateless(sink);
        Ok(())
    }
}

/// Writes a view's rows, and passes them on.
#[derive(Clone)]
struct ViewSink {
    sink: ToSink,
    writes: Writes,
}

impl Operator for ViewSink {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        match &self.writes {
            Writes::Rows => self.sink.write(&chunk, out)?,
            Writes::Diffs => for_diffs(chunk.clone(), |rows| self.sink.write(&rows, out))?,
            Writes::Keys(fields, columns) => {
                let last_changes = chunk.clone().filter(&are_last_of_their_keys(&chunk.select(columns), fields))?;
                let deletes: BooleanArray = (0..last_changes.len()).map(|row| last_changes.weight(row) < 0).collect();
                self.sink.write_changes(&last_changes, Some(&deletes), out)?;
            }
        }
        out.emit(chunk)
    }
}

/// The changes of a key lie together, so a delete is left out where an insert follows it.
fn are_last_of_their_keys(keys: &Chunk, fields: &Fields) -> BooleanArray {
    let columns = keys.views(fields);
    let mut own = Vec::new();
    let mut next = Vec::new();
    let is_last = |row: usize| {
        if keys.weight(row) > 0 || row + 1 == keys.len() {
            return true;
        }
        own.clear();
        next.clear();
        key::encode_row(&mut own, &columns, row);
        key::encode_row(&mut next, &columns, row + 1);
        own != next
    };
    (0..keys.len()).map(is_last).collect()
}
