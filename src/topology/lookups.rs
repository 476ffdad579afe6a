//! Looking rows up in Tine's own states.

use super::{
    states::TridentState,
    stream::{Stream, Tip},
};
use crate::{
    base::{Error, Result, unknown_name},
    data::{Field, Fields, Type},
    operator::{Lookup, LookupPlan, OnMiss, Scan},
    runtime::{Access, Routing, Wait},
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
    pub(crate) fn new(state: &str, key: Vec<String>) -> Self {
        Self { state: state.to_owned(), key, fields: Vec::new(), on_miss: OnMiss::Keep, as_of: None }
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

impl Tip<'_> {
    /// A state's key, and all its fields.
    fn layout(&self, state: &str) -> Result<(Fields, Fields)> {
        self.graph.layouts.get(state).cloned().ok_or_else(|| {
            let message = match self.graph.states.iter().find(|def| def.name == state).and_then(|def| def.hidden_content()) {
                Some(content) => format!("the state `{state}` holds {content}, which can't be queried. Persist the step's rows, and query those"),
                None => unknown_name("state", state, self.graph.layouts.keys()),
            };
            Error::invalid(message).about(state)
        })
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
        self.step("state_query", |tip| {
            let (input, (key, stored)) = (tip.fields(), tip.layout(&query.state)?);
            let key_columns = query.key.iter().map(|name| input.index_of(name)).collect::<Result<Vec<_>>>()?;
            let fits = |given: &Type, wanted: &Type| match (given, wanted) {
                (Type::Decimal(_, given), Type::Decimal(_, wanted)) => given == wanted,
                (Type::String, wanted) => !matches!(wanted, Type::List(_)),
                _ => given == wanted,
            };
            if key_columns.len() != key.len()
                || key_columns.iter().zip(key.iter()).any(|(&given, wanted)| !fits(&input[given].ty, &wanted.ty))
            {
                let given: Vec<_> = key_columns.iter().map(|&index| input[index].to_string()).collect();
                return Err(Error::invalid(format!(
                    "the key of `{}` is [{key}], and this gives [{}]",
                    query.state,
                    given.join(", ")
                )));
            }
            let all = || stored[key.len()..].iter().map(|field| (field.name.clone(), field.name.clone())).collect();
            let chosen: Vec<(String, String)> = if query.fields.is_empty() { all() } else { query.fields };
            let indices = chosen.iter().map(|(_, field)| stored.index_of(field)).collect::<Result<Vec<_>>>()?;
            let appended = Fields::new(
                chosen.iter().zip(&indices).map(|((name, _), &index)| Field::new(name, stored[index].ty.clone())),
            )?;
            let output = input
                .with(appended.iter().cloned())
                .map_err(|error| error.advise("`fields: {new_name: field}` chooses and renames"))?;
            let access = Access::reading(&query.state, Wait::Written);
            let plan = Arc::new(LookupPlan {
                state: query.state,
                input,
                key_columns,
                appended: (appended, indices),
                on_miss: query.on_miss,
            });
            let access = Access { by: Some(Routing::Lookup(plan.clone(), key)), ..access };
            match &query.as_of {
                Some(field) => tip.as_of(&self.name, plan, field, output, access),
                None => tip.add(output, access, move |batch| Lookup::new(&plan, batch)),
            }
        })
    }

    /// Appends to each row every row of a state whose key hashes to its partition. After [`Self::broadcast`], that is
    /// each row of the state once.
    pub fn state_scan(&self, state: &TridentState) -> Self {
        self.scan(&state.name)
    }

    pub(crate) fn scan(&self, state: &str) -> Self {
        self.step("state_scan", |tip| {
            let (output, name) = (tip.fields().with(tip.layout(state)?.1.iter().cloned())?, state.to_owned());
            tip.add(output, Access::reading(state, Wait::Written), move |batch| batch.state(&name).map(Scan::new))
        })
    }
}
