//! The stateful step that CONTRIBUTING.md shows: `number_rows` appends to each row how many its key has had.

use super::{faults::Point, world::World};
use crate::{
    base::{Result, put_unsigned},
    data::{Chunk, Field, Fields, Type, Value},
    logical::{Context, Derived, Lowering, Operation, RowSchema, StateKind, StateUse},
    runtime::{
        GroupedChunk, KeyedInput, KeyspaceId, Layout, Operator, Output, Routing, RowLimit, StateDef, ValueDecoder,
        ValueState,
    },
    sink::Sink,
    state::Reader,
    topology::{StateOptions, Stream, owned},
};
use arrow::array::Int64Array;
use async_trait::async_trait;
use std::sync::Arc;

/// The manifest records this, so that no edit can make another step misread the cells. It must never be reworded.
const KIND: &str = "row numbers";

impl Stream {
    fn number_rows(&self, state: impl Into<StateOptions>, key: &[&str]) -> Self {
        self.step(NumberRowsNode { state: state.into(), key: owned(key) })
    }
}

struct NumberRowsNode {
    state: StateOptions,
    key: Vec<String>,
}

fn number_field() -> Field {
    Field::new("n", Type::Int)
}

fn state_rows(key: &Fields) -> Result<RowSchema> {
    Ok(RowSchema { key: key.clone(), fields: key.with([number_field()])? })
}

impl Operation for NumberRowsNode {
    fn name(&self) -> &'static str {
        "number_rows"
    }

    fn arguments(&self) -> String {
        format!("by [{}], in {}", self.key.join(", "), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        // The step has no use for `ttl`, `history` or `late`.
        self.state.allow(&[])?;
        let (key, _) = context.fields().select(&self.key)?;
        let output = context.input().appending([number_field()])?.partitioned_by(&key);
        Ok(Derived::writing(output, &self.state.name, StateKind::Rows(state_rows(&key)?)))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (key, key_columns) = context.fields().select(&self.key)?;

        // Only a value whose fields an edit may add or remove lists its parts.
        let parts = Vec::new();
        let mut state = StateDef::new(&self.state.name, key.clone(), KIND.to_owned(), parts);
        let counts = state.value(KeyspaceId::OWN, Layout::PLAIN);
        state.show_rows(&counts, state_rows(&key)?.fields, Some(Arc::new(|_| Ok(Box::new(CountDecoder)))));
        let state = lowering.declare(state);

        // No column of a row is stored beside its key.
        let stored_columns = Vec::new();
        lowering.limit_rows(RowLimit::new(&state.name, context.fields(), key_columns.clone(), stored_columns));
        lowering.repartition(Routing::Keys(key, key_columns.clone()));
        let plan = Arc::new(NumberRowsPlan { state: state.clone(), counts, key_columns });
        lowering.writer(&state, move |batch| Ok(NumberRows { plan: plan.clone(), input: KeyedInput::new(batch) }));
        Ok(())
    }
}

/// Reads a stored count for lookups and `tine state`.
struct CountDecoder;

impl ValueDecoder for CountDecoder {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        row.push(Value::Int(Reader(stored).unsigned::<u64>()? as i64));
        Ok(())
    }
}

struct NumberRowsPlan {
    state: Arc<StateDef>,
    counts: ValueState,
    key_columns: Vec<usize>,
}

struct NumberRows {
    plan: Arc<NumberRowsPlan>,
    input: KeyedInput,
}

#[async_trait]
impl Operator for NumberRows {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.input.push(chunk, &self.plan.state.key, &self.plan.key_columns)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        // Read the cell of each key, all at once. A key's group is its index in `cells`.
        let batch = out.task.batch.clone();
        let mut cells = self.plan.counts.open(&batch.manifest)?.load(&self.input.keys, &batch.cells).await?;
        let mut counts = Vec::<u64>::new();
        for group in 0..cells.len() {
            counts.push(cells.value(group).map_or(Ok(0), |stored| Reader(stored).unsigned())?);
        }

        // Go through the rows, and emit.
        for GroupedChunk { mut chunk, groups } in std::mem::take(&mut self.input.chunks) {
            let mut numbers = Vec::new();
            for group in groups {
                counts[group as usize] += 1;
                numbers.push(counts[group as usize] as i64);
            }
            chunk.columns.push(Arc::new(Int64Array::from(numbers)));
            out.emit(chunk)?;
        }

        // Hand the cells back. The engine commits them with the batch, or undoes them.
        for (group, key) in self.input.keys.keys().enumerate() {
            let mut stored = Vec::new();
            put_unsigned(&mut stored, counts[group]);
            self.plan.state.set(&mut cells, group, key, Some(&stored))?;
        }
        batch.cells.store(cells)
    }
}

#[tokio::test(start_paused = true)]
async fn the_example_step_numbers_each_row_once_through_a_crash() {
    let mut world = World::new();
    world.build = Box::new(|_, input| {
        let numbered = input.project(&["key"]).number_rows("numbers", &["key"]);
        numbered.each_sql(&[("row", "key || n")]).project(&["row"]).to(Sink::stdout().text());
    });
    let first = world.start('A').await;
    world.commit(&["x y x"]).await;
    world.send("y x");
    first.kill_at(Point::Commit).await;
    assert_eq!(world.start('A').await.totals().await, "x=3 y=2");
    assert_eq!(world.output(), "x1 y1 x2 y2 x3");
}
