//! The sides of a join, and the fields of its rows.

use super::keys::KeyedSide;
use crate::{
    base::{Error, Result},
    data::{Field, Fields},
    logical::{Context, Partitioning, Properties},
    topology::{Stream, owned},
};

/// One input of a join.
#[derive(Clone)]
pub struct JoinSide {
    pub(super) stream: Stream,
    key: Vec<String>,
    is_outer: bool,
}

impl JoinSide {
    /// A side that every joined row has.
    pub fn inner(stream: &Stream, key: &[&str]) -> Self {
        Self { stream: stream.clone(), key: owned(key), is_outer: false }
    }

    /// A side that a joined row may lack. So inner then outer is a left join, and all outer a full one.
    pub fn outer(stream: &Stream, key: &[&str]) -> Self {
        Self { is_outer: true, ..Self::inner(stream, key) }
    }
}

/// Where a joined row has the key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyPlacement {
    /// First, and only once, from whichever side is there.
    Leading,
    /// Among each side's own fields.
    WithEachSide,
}

/// What a user says of a join's sides and fields.
pub(super) struct JoinSpec {
    keys: Vec<Vec<String>>,
    are_outer: Vec<bool>,
    key_placement: KeyPlacement,
    /// New names for all the fields, or none.
    names: Vec<String>,
}

/// A [`JoinSpec`], fitted to its inputs.
pub(super) struct JoinPlan {
    pub sides: Vec<JoinInput>,
    pub key_placement: KeyPlacement,
    pub output: Fields,
}

pub(super) struct JoinInput {
    pub keyed: KeyedSide,
    /// The columns that it gives to a joined row.
    pub kept: Vec<usize>,
    /// A joined row may lack this side.
    pub is_outer: bool,
}

impl JoinSpec {
    pub fn new(sides: &[JoinSide], names: &[&str], key_placement: KeyPlacement) -> Self {
        Self {
            keys: sides.iter().map(|side| side.key.clone()).collect(),
            are_outer: sides.iter().map(|side| side.is_outer).collect(),
            key_placement,
            names: owned(names),
        }
    }

    pub fn bind(&self, context: &Context<'_>) -> Result<JoinPlan> {
        let keyed_sides = KeyedSide::bind_all(&self.keys, context)?;
        if keyed_sides.len() < 2 || keyed_sides[0].key.is_empty() {
            return Err(Error::invalid("a join needs two or more sides, and a key"));
        }
        let leads_with_key = self.key_placement == KeyPlacement::Leading;
        let mut output = if leads_with_key { keyed_sides[0].key.to_vec() } else { Vec::new() };
        let mut sides = Vec::new();
        for (keyed, &is_outer) in keyed_sides.into_iter().zip(&self.are_outer) {
            let mut kept: Vec<usize> = (0..keyed.fields.len()).collect();
            if leads_with_key {
                kept.retain(|column| !keyed.key_columns.contains(column));
            }
            output.extend(kept.iter().map(|&column| keyed.fields[column].clone()));
            sides.push(JoinInput { keyed, kept, is_outer });
        }
        Ok(JoinPlan { sides, key_placement: self.key_placement, output: self.rename(output)? })
    }

    fn rename(&self, mut output: Vec<Field>) -> Result<Fields> {
        if !self.names.is_empty() && self.names.len() != output.len() {
            let fields: Vec<&str> = output.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::invalid(format!(
                "it has the {} fields {}, and {} names for them. Give `as` one name for each, in that order",
                fields.len(),
                fields.join(", "),
                self.names.len()
            )));
        }
        for (field, name) in output.iter_mut().zip(&self.names) {
            field.name.clone_from(name);
        }
        Fields::new(output).map_err(|error| error.advise("`as` renames all the fields of a join"))
    }

    /// For `tine validate --plan`.
    pub fn describe(&self) -> String {
        let keys: Vec<String> = self.keys.iter().map(|key| format!("[{}]", key.join(", "))).collect();
        let kind = match self.are_outer[..] {
            [false, true] => "left".to_owned(),
            [true, false] => "right".to_owned(),
            [true, true] => "full".to_owned(),
            _ if !self.are_outer.contains(&true) => "inner".to_owned(),
            _ => {
                let sides = self.are_outer.iter().map(|&is_outer| if is_outer { "outer" } else { "inner" });
                sides.collect::<Vec<_>>().join(", ")
            }
        };
        format!("{kind}, on {}", keys.join(" = "))
    }
}

impl JoinPlan {
    /// The properties of the joined rows, given those of all inputs together.
    pub fn properties(&self, input: Properties) -> Properties {
        let joined = input.with_fields(self.output.clone(), |_| false);
        if self.key_placement == KeyPlacement::WithEachSide {
            return joined;
        }
        Properties { partitioning: Partitioning::By(self.key_names()), ..joined }
    }

    /// The fields of a joined row that have the first side's key.
    pub fn key_names(&self) -> Vec<String> {
        let KeyedSide { key, key_columns, .. } = &self.sides[0].keyed;
        let columns = match self.key_placement {
            KeyPlacement::Leading => (0..key.len()).collect(),
            KeyPlacement::WithEachSide => key_columns.clone(),
        };
        columns.into_iter().map(|column| self.output[column].name.clone()).collect()
    }
}

pub(super) fn streams_of(sides: &[JoinSide]) -> Vec<&Stream> {
    sides.iter().map(|side| &side.stream).collect()
}
