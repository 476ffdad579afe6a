//! `dedup`: passes each key's first row. The key's value is the time of that row.

use crate::{
    base::{Error, Result},
    data::Chunk,
    logical::{
        ChangeKind, Context, Derived, Lowering, Meaning, Operation, OrderNeed, Properties, Repeats, RowOrder,
        RowSchema, StateKind, StateUse,
    },
    runtime::{
        GroupedChunk, KeyedInput, KeyspaceId, Layout, Operator, Output, Routing, RowLimit, StateDef, Time, TtlSince,
        TtlTracker, ValueState,
    },
    topology::{StateOption, StateOptions, Stream, owned},
};
use arrow::array::BooleanArray;
use async_trait::async_trait;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

/// The kind that format 1 records for its state. It must never be reworded.
const KIND: &str = "keys that were seen";

impl Stream {
    /// Passes each key's first row, and keeps the key in the state. Later rows of the key don't prolong its `ttl`.
    pub fn dedup(&self, state: impl Into<StateOptions>, key: &[&str]) -> Self {
        self.step(DedupNode { state: state.into(), key: owned(key) })
    }
}

struct DedupNode {
    state: StateOptions,
    key: Vec<String>,
}

impl Operation for DedupNode {
    fn name(&self) -> &'static str {
        "dedup"
    }

    fn arguments(&self) -> String {
        format!("by [{}], in {}", self.key.join(", "), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let (key, _) = context.fields().select(&self.key)?;
        self.state.allow(&[StateOption::Ttl])?;
        if key.is_empty() {
            return Err(Error::invalid("it needs a `key`: the fields that two copies of a row share"));
        }
        let rows = context.input().partitioned_by(&key);
        // A row that restates another passes too, unless the two have the same key here.
        let drops_restatements = rows.changes == ChangeKind::Appends || rows.are_of_key(key.names());
        let output = match self.state.ttl_time(&rows)? {
            None if drops_restatements => Properties { changes: ChangeKind::Appends, ..rows }.keyed_by(&key),
            None | Some(Time::Event) => rows,
            Some(Time::Processing) => rows.per_batch(context.label),
        };
        let doubt = context.doubt_of_choosing_by(key.names());
        let schema = RowSchema { fields: key.clone(), key };
        let derived = Derived::writing(output, &self.state.name, StateKind::Rows(schema)).doubting(doubt);
        let needs_order = Some(OrderNeed::new(&self.key, Repeats::Copies));
        Ok(Derived { order: RowOrder::KeptBy(self.key.clone()), needs_order, ..derived })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let key = inputs[0].of_fields(self.key.iter().map(String::as_str));
        self.state.with_ttl(inputs[0].clone().choosing_by(key.with(self.name())), &context.input())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (key, key_columns) = context.fields().select(&self.key)?;

        let mut state = StateDef::new(&self.state.name, key.clone(), KIND.to_owned(), Vec::new());
        let first_seen = state.value(KeyspaceId::OWN, Layout::PLAIN);
        self.state.apply_ttl(&mut state, &first_seen, TtlSince::OwnTime, lowering)?;
        state.show_rows(&first_seen, key.clone(), None);
        let state = lowering.declare(state);

        // Times are kept with no `ttl` too, for one that is added later.
        let time = context.input().time.choose(self.state.time).unwrap_or(Time::Processing);
        lowering.limit_rows(RowLimit::new(&state.name, context.fields(), key_columns.clone(), Vec::new()));
        lowering.repartition(Routing::Keys(key, key_columns.clone()));
        lowering.keep_order_if_needed(&state);
        let plan = Arc::new(DedupPlan { state: state.clone(), first_seen, key_columns, time });
        lowering.writer(&state, move |batch| Ok(Dedup { plan: plan.clone(), input: KeyedInput::new(batch) }));
        Ok(())
    }
}

struct DedupPlan {
    state: Arc<StateDef>,
    first_seen: ValueState,
    key_columns: Vec<usize>,
    time: Time,
}

struct Dedup {
    plan: Arc<DedupPlan>,
    input: KeyedInput,
}

impl Dedup {
    /// A null key is a key like any other, which is rarely what a user means. The process says so once.
    fn warn_of_null_keys(&self, chunk: &Chunk, out: &Output<'_>) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        let lacks_key = self.plan.key_columns.iter().all(|&column| chunk.columns[column].null_count() > 0);
        if lacks_key && !HAS_WARNED.swap(true, Relaxed) {
            tracing::warn!(
                "{} has rows with a null key, and takes them for repeats of each other. \
                 If they are not, make the field `required`, or filter them",
                out.step()
            );
        }
    }
}

#[async_trait]
impl Operator for Dedup {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.warn_of_null_keys(&chunk, out);
        self.input.push(chunk, &self.plan.state.key, &self.plan.key_columns)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let DedupPlan { state, first_seen, time, .. } = &*self.plan;
        let ttl = state.ttl.as_ref().map(|ttl| ttl.length);
        let mut seen = TtlTracker::load(first_seen, *time, ttl, &mut self.input.keys, out.task).await?;
        for GroupedChunk { chunk, groups } in std::mem::take(&mut self.input.chunks) {
            let stamps = time.stamps(&chunk, out.task.batch.time_ms)?;
            let mut keep = Vec::with_capacity(chunk.len());
            for (row, group) in groups.into_iter().enumerate() {
                keep.push(seen.is_first(group, stamps.get(row)));
            }
            out.emit(chunk.filter(&BooleanArray::from(keep))?)?;
        }
        seen.store(state, &self.input.keys, |_| true, out.task)
    }
}
