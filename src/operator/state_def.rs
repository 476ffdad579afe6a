//! A state in Tine's own cells, as the topology defines it and the manifest records it.

use super::{Aggregation, Member, WindowConfig};
use crate::{
    aggregate::Kind,
    data::{Error, Fields, Value, excerpt},
    format::write_json,
    state::{AggregateShape, StateShape, key},
};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    Aggregates,
    /// Each key's last row.
    Table,
    Windows(WindowConfig),
}

pub(crate) struct StateDef {
    pub name: String,
    pub holds: Holds,
    pub key: Fields,
    /// The key's fields, then the values.
    pub fields: Fields,
    pub(super) aggregation: Arc<Aggregation>,
}

impl StateDef {
    pub fn new(name: &str, holds: Holds, aggregation: &Arc<Aggregation>) -> Self {
        let (key, fields) = (aggregation.key.clone(), aggregation.fields.clone());
        Self { name: name.to_owned(), holds, key, fields, aggregation: aggregation.clone() }
    }

    /// The hidden state that holds the elements of a distinct count. No user's name has a slash.
    pub(super) fn elements_of(&self, member: &Member) -> Option<String> {
        (member.aggregate.is_distinct && self.holds == Holds::Aggregates)
            .then(|| format!("{}/{}", self.name, member.names[0]))
    }

    /// Its own shape, and those of its hidden states.
    pub fn shapes(&self) -> Vec<(String, StateShape)> {
        let members = &self.aggregation.members;
        let kind = match self.holds {
            Holds::Aggregates => String::new(),
            Holds::Table => "a table".to_owned(),
            Holds::Windows(config) if self.aggregation.kind == Kind::Combiner => format!("{config} of totals"),
            // Stored rows have the arguments of exactly these aggregates.
            Holds::Windows(config) => {
                let calls: Vec<&str> = members.iter().map(|member| member.call.as_str()).collect();
                format!("{config} of rows [{}] for {}", self.aggregation.prepared, calls.join(", "))
            }
        };
        let part = |member: &Member| AggregateShape {
            field: member.names[0].clone(),
            call: member.call.clone(),
            ty: member.aggregate.outputs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        };
        let key: Vec<_> = self.key.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect();
        let hidden = members.iter().zip(&self.aggregation.arguments).filter_map(|(member, arguments)| {
            let name = self.elements_of(member)?;
            let kind = format!("elements of {}", self.aggregation.prepared[arguments.start].ty);
            Some((name, StateShape { kind, key: key.clone(), aggregates: Vec::new() }))
        });
        let own = StateShape { kind, key: key.clone(), aggregates: members.iter().map(part).collect() };
        hidden.chain([(self.name.clone(), own)]).collect()
    }

    pub(super) fn blame_key(&self, encoded: &[u8], error: Error) -> Error {
        let (mut values, mut json) = (Vec::new(), Vec::new());
        key::decode_row(encoded, &self.key, &mut values).ok();
        write_json(&mut json, &Value::List(values), false);
        error.within(format!("state `{}`, key {}", self.name, excerpt(json)))
    }
}
