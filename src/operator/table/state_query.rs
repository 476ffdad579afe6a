//! `state_query`: appends to each row what one of Tine's own states holds for its key.

use super::{
    as_of::AsOfPlan,
    lookup::{Lookup, LookupPlan, OnMiss},
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type},
    logical::{Context, Derived, Lowering, Meaning, Operation, Partitioning, RowOrder, StateUse},
    runtime::{Access, LookupKey, Wait},
    topology::{GroupedStream, Stream, TridentState, owned},
};
use std::sync::Arc;

/// A lookup with options, for [`Stream::lookup`].
#[derive(Clone, Debug)]
pub struct StateQuery {
    state: String,
    key: Vec<String>,
    /// Each new field's name, and its name in the state.
    fields: Vec<(String, String)>,
    on_miss: OnMiss,
    as_of: Option<String>,
}

impl StateQuery {
    pub(crate) fn new(state: &str, key: &[&str]) -> Self {
        Self { state: state.to_owned(), key: owned(key), fields: Vec::new(), on_miss: OnMiss::Keep, as_of: None }
    }

    /// Appends the state's field under a name. If none is chosen, all its values are appended.
    pub fn field(mut self, field: &str, as_name: &str) -> Self {
        self.fields.push((as_name.to_owned(), field.to_owned()));
        self
    }

    /// Looks up the row that held at the time in this field, in a table with [history](crate::StateOptions::history).
    ///
    /// A row waits until the table's watermark has passed that time, or its input is idle or has ended.
    pub fn as_of(mut self, field: &str) -> Self {
        self.as_of = Some(field.to_owned());
        self
    }

    /// Sets what becomes of a row whose key the state lacks.
    pub fn on_miss(mut self, on_miss: OnMiss) -> Self {
        self.on_miss = on_miss;
        self
    }
}

impl TridentState {
    /// A lookup by these fields of a stream, which match the state's key by position. Text is read as the key's type.
    pub fn by(&self, key: &[&str]) -> StateQuery {
        StateQuery::new(&self.name, key)
    }
}

impl Stream {
    /// Appends a state's values for each row's key, or nulls.
    ///
    /// It sees this batch's writes, unless the writer is downstream of it. Then it sees the batch before.
    pub fn state_query(&self, state: &TridentState, key: &[&str]) -> Self {
        self.lookup(state.by(key))
    }

    /// As [`Self::state_query`], with options.
    pub fn lookup(&self, query: StateQuery) -> Self {
        self.step(StateQueryNode(query))
    }
}

impl GroupedStream {
    /// As [`Stream::state_query`], by the group's key. It ends the grouping.
    pub fn state_query(&self, state: &TridentState) -> Stream {
        self.stream.state_query(state, &self.key.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

struct StateQueryNode(StateQuery);

impl StateQueryNode {
    fn bind(&self, context: &Context<'_>) -> Result<LookupPlan> {
        let query = &self.0;
        let schema = context.catalog.schema(&query.state)?;
        let key = self.bind_key(context.fields(), &schema.key)?;
        let mut appended = Vec::new();
        let mut stored_columns = Vec::new();
        if query.fields.is_empty() {
            stored_columns.extend(schema.key.len()..schema.fields.len());
            appended.extend_from_slice(&schema.fields[schema.key.len()..]);
        }
        for (name, field) in &query.fields {
            let column = schema.fields.index_of(field)?;
            stored_columns.push(column);
            appended.push(Field::new(name, schema.fields[column].ty.clone()));
        }
        Ok(LookupPlan {
            state: query.state.clone(),
            input: context.fields().clone(),
            key,
            appended: Fields::new(appended)?,
            stored_columns,
            on_miss: query.on_miss,
        })
    }

    fn bind_key(&self, input: &Fields, wanted: &Fields) -> Result<LookupKey> {
        let columns = self.0.key.iter().map(|name| input.index_of(name)).collect::<Result<Vec<_>>>()?;
        let given: Vec<Field> = columns.iter().map(|&column| input[column].clone()).collect();
        let fits =
            given.len() == wanted.len() && given.iter().zip(wanted.iter()).all(|(a, b)| can_look_up(&a.ty, &b.ty));
        if !fits {
            let given: Vec<String> = given.iter().map(Field::to_string).collect();
            let message = format!("the key of `{}` is [{wanted}], and this gives [{}]", self.0.state, given.join(", "));
            return Err(Error::invalid(message));
        }
        Ok(LookupKey { given, columns, wanted: wanted.clone() })
    }
}

/// Whether a value of the type `given` can stand for a key's field of the type `wanted`.
fn can_look_up(given: &Type, wanted: &Type) -> bool {
    match (given, wanted) {
        (Type::Decimal(_, given_scale), Type::Decimal(_, wanted_scale)) => given_scale == wanted_scale,
        (Type::String, Type::List(_)) => false,
        (Type::String, _) => true,
        _ => given == wanted,
    }
}

impl Operation for StateQueryNode {
    fn name(&self) -> &'static str {
        "state_query"
    }

    fn arguments(&self) -> String {
        let text = format!("{} by [{}]", self.0.state, self.0.key.join(", "));
        match &self.0.as_of {
            Some(field) => format!("{text}, as of {field}"),
            None => text,
        }
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Reads(&self.0.state))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let plan = self.bind(context)?;
        let output = context.input().appending(plan.appended.iter().cloned());
        let mut output = output.map_err(|error| error.advise("`fields: {new_name: field}` chooses and renames"))?;
        // With several shards, rows move to the shard of their key.
        output.partitioning = Partitioning::Any;
        let derived = match &self.0.as_of {
            Some(field) => AsOfPlan::bind(plan, field, context)?.derive(output, context)?,
            // What the state holds by then depends on how far its writer has come.
            None => output.per_batch(context.label).into(),
        };
        Ok(Derived { order: RowOrder::KeptBy(self.0.key.clone()), ..derived })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let plan = self.bind(context)?;
        let [input, state] = inputs else { unreachable!("a lookup has one input, and reads a state") };
        let mut found = state.rows.and(input.of_fields(self.0.key.iter().map(String::as_str)));
        if let Some(field) = &self.0.as_of {
            found = found.and(input.field(field));
        }
        let mut meaning = Meaning::clone(input);
        if self.0.on_miss != OnMiss::Keep {
            meaning = meaning.choosing_by(found);
        }
        let stored = &context.catalog.schema(&self.0.state)?.fields;
        for (name, &column) in plan.appended.names().zip(&plan.stored_columns) {
            meaning.fields.insert(name.to_owned(), found.and(state.field(&stored[column].name)));
        }
        meaning.pitfalls = meaning.pitfalls.and(state.pitfalls);
        meaning.skips |= state.skips;
        Ok(meaning)
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let plan = self.bind(context)?;
        let key = plan.key.clone();
        match &self.0.as_of {
            Some(field) => AsOfPlan::bind(plan, field, context)?.lower(lowering),
            None => {
                let access = Access::reading(&plan.state, Wait::Written);
                let plan = Arc::new(plan);
                lowering.step(access, move |batch| Ok(Lookup::new(&plan, batch)));
            }
        }
        lowering.on_shard_of(&key);
        Ok(())
    }
}
