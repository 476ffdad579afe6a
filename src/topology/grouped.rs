//! Grouped streams, and the states that aggregating them makes.

use super::Stream;
use crate::{
    data::{Error, Field, Fields, Result, Type, check_name},
    operator::{AggregateField, Combine, EmitFinal, Persist, Routing, StateDef, Totals},
};
use std::sync::Arc;

/// A stream whose next aggregate is by key.
#[derive(Clone)]
#[must_use = "grouping does nothing until an aggregate follows"]
pub struct GroupedStream {
    pub(super) stream: Stream,
    pub(super) key: Vec<String>,
}

impl GroupedStream {
    /// Keeps each key's aggregates across batches, exactly once, in the state of this name.
    ///
    /// A field is a name and a SQL call of `count`, `sum`, `min`, `max` or `avg`, such as `("total", "sum(amount)")`.
    pub fn persistent_aggregate(
        &self,
        state: &str,
        fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> TridentState {
        let mut added = None;
        let stream = self.stream.step("persistent_aggregate", |tip| {
            check_name("state", state, 200)?;
            if tip.graph.states.iter().any(|known| known.name == state) {
                return Err(Error::invalid(format!(
                    "another step already writes the state `{state}`. Use another name"
                ))
                .about(state));
            }
            let input = tip.fields();
            let (key, key_columns) = input.select(&self.key)?;
            let aggregates =
                fields.into_iter().map(|(name, call)| AggregateField::new(name.as_ref(), call.as_ref(), &input));
            let def = Arc::new(StateDef::new(state, key, aggregates.collect::<Result<_>>()?)?);
            tip.graph.states.push(def.clone());
            added = Some(def.clone());

            let (partials, combined) =
                (Fields::new(["key", "partial"].map(|name| Field::new(name, Type::Bytes)))?, def.clone());
            tip.add(partials, false, move |batch| {
                Ok(Combine::new(key_columns.clone(), Totals::new(&combined, &batch.manifest)?))
            })?;
            tip.repartition(Routing::EncodedKey)?;
            tip.add(def.fields.clone(), true, move |batch| Ok(Persist::new(Totals::new(&def, &batch.manifest)?)))
        });
        TridentState { stream, def: added }
    }
}

/// A state of a topology, and the streams that flow from it.
#[derive(Clone)]
pub struct TridentState {
    stream: Stream,
    /// `None` once the topology has a mistake.
    def: Option<Arc<StateDef>>,
}

impl TridentState {
    /// After each batch, a row for each key that it touched: the key's fields, then its new totals.
    pub fn new_values_stream(&self) -> Stream {
        self.stream.clone()
    }

    /// Nothing until finite input has ended, and then a row for every key, in key order.
    pub fn final_values_stream(&self) -> Stream {
        let Some(def) = self.def.clone() else { return self.stream.clone() };
        self.stream.extend(&self.stream.label("persistent_aggregate"), |tip| {
            if !tip.graph.nodes[tip.node].is_finite {
                let message = "`emit: final` waits for the end of its input, and a Kafka spout has none. Remove it";
                return Err(Error::invalid(message).about("final"));
            }
            tip.graph.final_states.push(def.name.clone());
            tip.add(tip.fields(), true, move |batch| Totals::new(&def, &batch.manifest).map(EmitFinal))
        })
    }
}
