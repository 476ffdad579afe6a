//! Tine's own states.

use super::{
    Topology,
    lookups::StateQuery,
    stream::{Stream, Tip},
    strings,
};
use crate::{
    base::{Error, Result, check_name},
    data::{Fields, Type},
    operator::{Aggregation, EmitFinal, Totals},
    runtime::{Access, Holds, RowLimit, StateDef, Ttl, Wait},
};
use std::sync::Arc;

/// One of Tine's own states, to query or to stream from.
#[derive(Clone)]
pub struct TridentState {
    pub(super) name: String,
    topology: Topology,
    /// `None` if it is only declared here.
    stream: Option<Stream>,
}

impl TridentState {
    pub(super) fn written(name: &str, stream: Stream) -> Self {
        Self { name: name.to_owned(), topology: stream.topology.clone(), stream: Some(stream) }
    }

    /// After each batch, a row for each key that it touched: the key's fields, then its new values.
    pub fn new_values_stream(&self) -> Stream {
        self.stream.clone().unwrap_or_else(|| {
            let message =
                format!("the stream of `{}` comes from the step that writes it, not from its declaration", self.name);
            Stream::start(&self.topology, &self.name, |_| Err(Error::invalid(message)))
        })
    }

    /// Nothing until finite input has ended, and then a row for every key, in key order.
    pub fn final_values_stream(&self) -> Stream {
        let stream = self.new_values_stream();
        stream.extend(&stream.label("final"), |tip| {
            if !tip.graph.nodes[tip.node].is_finite {
                let message = "`emit: final` waits for the end of its input, and a Kafka spout has none. Remove it";
                return Err(Error::invalid(message).about("final"));
            }
            let (name, access) =
                (self.name.clone(), Access { waits: Wait::Written, has_own_timing: true, ..Access::default() });
            tip.graph.final_states.push(name.clone());
            tip.add(tip.fields(), access, move |batch| {
                Totals::stored(&batch.state(&name)?, &batch.manifest).map(EmitFinal)
            })?;
            tip.lose_time();
            Ok(())
        })
    }

    /// A lookup by these fields of a stream, which match the state's key by position. Text is read as the key's type.
    pub fn by(&self, key: &[&str]) -> StateQuery {
        StateQuery::new(&self.name, strings(key.iter().copied()))
    }
}

impl Topology {
    /// Names a state that a later step will write, so that a step upstream of that one can query it.
    pub fn declare_state(&self, name: &str, key: &[(&str, Type)], values: &[(&str, Type)]) -> TridentState {
        self.edit(|graph| {
            let (key, values) = (Fields::declared(key.to_vec())?, Fields::declared(values.to_vec())?);
            graph.layouts.insert(name.to_owned(), (key.clone(), key.with(values.iter().cloned())?));
            Ok(())
        });
        TridentState { name: name.to_owned(), topology: self.clone(), stream: None }
    }
}

impl Tip<'_> {
    /// Takes a state's name, which one step alone may write.
    pub(super) fn claim(&mut self, state: &str) -> Result<()> {
        check_name("state", state, 200)?;
        if self.graph.nodes[self.node].query.is_some() {
            return Err(Error::invalid("a query can only read state. Do this in a stream"));
        }
        if self.graph.written.iter().any(|known| known == state) {
            return Err(Error::invalid(format!("another step already writes the state `{state}`. Use another name"))
                .about(state));
        }
        self.graph.written.push(state.to_owned());
        Ok(())
    }

    /// Adds a step that rejects the rows which are too large for a state, unless there can be none.
    pub(super) fn limit_rows(&mut self, limit: RowLimit) -> Result<()> {
        if !limit.can_be_exceeded() {
            return Ok(());
        }
        self.graph.row_limits += 1;
        self.add_stateless(self.fields(), limit)
    }

    pub(super) fn define(
        &mut self,
        state: &str,
        holds: Holds,
        aggregation: &Arc<Aggregation>,
        ttl: Option<Ttl>,
    ) -> Result<Arc<StateDef>> {
        self.claim(state)?;
        let def = Arc::new(StateDef::new(state, holds, aggregation, ttl));
        if def.hidden_content().is_none() {
            let layout = (def.key.clone(), def.fields.clone());
            if let Some((_, declared)) =
                self.graph.layouts.insert(state.to_owned(), layout.clone()).filter(|declared| *declared != layout)
            {
                return Err(Error::invalid(format!(
                    "the state `{state}` is queried as [{declared}], and written as [{}]",
                    def.fields
                )));
            }
        }
        self.graph.states.push(def.clone());
        Ok(def)
    }
}
