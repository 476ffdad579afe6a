//! A state in Tine's own cells, as the topology defines it and the manifest records it.

use super::time::{Time, Ttl};
use crate::{
    aggregate::{Keeps, Kind},
    base::Error,
    data::Fields,
    operator::{Aggregation, BUCKET, Member, WindowShape},
    state::{AggregateShape, ELEMENTS_OF, StateShape, stored_form},
};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) enum Holds {
    Aggregates,
    /// Each key's last row, and maybe its earlier ones.
    Table {
        has_history: bool,
    },
    /// The keys that `dedup` has passed.
    Seen,
    Windows(WindowShape, Time),
    /// Rows that wait, as the manifest describes them.
    Rows(String),
}

pub(crate) struct StateDef {
    pub name: String,
    pub holds: Holds,
    pub key: Fields,
    /// The key's fields, then the values.
    pub fields: Fields,
    pub ttl: Option<Ttl>,
    pub aggregation: Arc<Aggregation>,
}

impl StateDef {
    pub fn new(name: &str, holds: Holds, aggregation: &Arc<Aggregation>, ttl: Option<Ttl>) -> Self {
        let (key, fields) = (aggregation.key.clone(), aggregation.fields.clone());
        Self { name: name.to_owned(), holds, key, fields, ttl, aggregation: aggregation.clone() }
    }

    /// What it holds in place of rows that can be looked up, if it has none.
    pub fn hidden_content(&self) -> Option<&'static str> {
        match self.holds {
            Holds::Aggregates | Holds::Table { .. } | Holds::Seen => None,
            Holds::Windows(..) => Some("open windows"),
            Holds::Rows(_) => Some("rows that wait"),
        }
    }

    /// Whether it keeps totals rather than rows. A window that overlaps others or grows can't for a distinct count.
    pub fn keeps_totals(&self) -> bool {
        let Holds::Windows(shape, _) = &self.holds else { return true };
        let merges = |member: &Member| member.aggregate.kind == Kind::Combiner;
        self.aggregation
            .members
            .iter()
            .all(|member| merges(member) || (member.aggregate.is_distinct() && shape.tumbles()))
    }

    /// The hidden state that holds the elements of a distinct count. No user's name has a slash.
    pub(crate) fn elements_of(&self, member: &Member) -> Option<String> {
        (member.aggregate.is_distinct() && self.keeps_totals()).then(|| format!("{}/{}", self.name, member.names[0]))
    }

    /// The hidden state that holds a table's earlier rows.
    pub fn history(&self) -> Option<String> {
        matches!(self.holds, Holds::Table { has_history: true }).then(|| format!("{}//history", self.name))
    }

    /// Its own shape, and those of its hidden states.
    pub fn shapes(&self) -> Vec<(String, StateShape)> {
        let members = &self.aggregation.members;
        let kind = match &self.holds {
            Holds::Aggregates => String::new(),
            Holds::Table { has_history } => if *has_history { "a table with history" } else { "a table" }.to_owned(),
            Holds::Seen => "keys that were seen".to_owned(),
            Holds::Rows(rows) => rows.clone(),
            Holds::Windows(shape, time) if self.keeps_totals() => format!("{} of totals", shape.describe(*time)),
            // Stored rows have the arguments of exactly these aggregates.
            Holds::Windows(shape, time) => {
                let calls: Vec<&str> = members.iter().map(|member| member.call.as_str()).collect();
                format!("{} of rows [{}] for {}", shape.describe(*time), self.aggregation.prepared, calls.join(", "))
            }
        };
        let key: Vec<_> = self.key.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect();
        let hidden = members.iter().zip(&self.aggregation.arguments).filter_map(|(member, arguments)| {
            let name = self.elements_of(member)?;
            let kind = format!("{ELEMENTS_OF}{}", self.aggregation.prepared[arguments.start].ty);
            Some((name, StateShape { kind, key: key.clone(), aggregates: Vec::new() }))
        });
        let own = StateShape {
            kind,
            key: key.clone(),
            aggregates: (0..members.len()).map(|member| self.part(member)).collect(),
        };
        let times = self.history().into_iter().chain(self.ttl.as_ref().map(|ttl| ttl.state.clone()));
        let times =
            times.map(|name| (name, StateShape { kind: "times".to_owned(), key: key.clone(), aggregates: Vec::new() }));
        hidden.chain(times).chain([(self.name.clone(), own)]).collect()
    }

    /// The shape of a member's part of a cell.
    pub fn part(&self, index: usize) -> AggregateShape {
        let Aggregation { members, prepared, arguments, .. } = &*self.aggregation;
        let member = &members[index];
        let mut forms = prepared[arguments[index].clone()].iter().map(|argument| stored_form(&argument.ty));
        let (input, compared) = match member.aggregate.keeps {
            Keeps::Nothing => (None, Vec::new()),
            Keeps::Total | Keeps::Value | Keeps::Items => (forms.next(), forms.collect()),
            Keeps::Hashes | Keeps::Elements => (None, forms.collect()),
        };
        AggregateShape {
            field: member.names[0].clone(),
            call: member.call.clone(),
            ty: member.aggregate.outputs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            input,
            compared,
            uncast: member.uncast.clone(),
        }
    }

    /// What follows the state's id in the keys of the cells that hold totals, if it has any.
    pub fn totals_prefix(&self) -> Option<&'static [u8]> {
        match self.holds {
            Holds::Aggregates => Some(&[]),
            Holds::Windows(..) if self.keeps_totals() => Some(BUCKET),
            _ => None,
        }
    }

    pub(crate) fn blame_key(&self, encoded: &[u8], error: Error) -> Error {
        self.aggregation.blame_key(Some(&self.name), encoded, error)
    }
}
