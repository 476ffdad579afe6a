//! Which edits of a topology its stored states survive.

use super::{
    manifest::{Manifest, StoredState},
    shape::{AggregateShape, ELEMENTS_OF, Role, StateShape, TTL_MARK, users_name},
    widening::{Successor, is_as_wide},
};
use crate::base::{Error, Result, reset_command};
use std::collections::BTreeMap;

/// What an edited topology makes of a state.
#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    Kept(Changes),
    New,
    /// It can't keep its cells, for this reason.
    Incompatible(String),
}

/// The fields of a state that an edit touches.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub added: Vec<String>,
    pub widened: Vec<String>,
    pub removed: Vec<String>,
    /// An early version did not record the types that these compare, so a change of those can't be told.
    pub unchecked: Vec<String>,
}

impl Manifest {
    /// The fate of each user's state that is stored or wanted.
    pub fn fates(&self, wanted: &BTreeMap<String, StateShape>) -> BTreeMap<String, Fate> {
        let mut fates = BTreeMap::new();
        for name in self.states.keys().chain(wanted.keys()).filter(|name| !name.contains(TTL_MARK)) {
            let fate = match (self.states.get(name), wanted.get(name)) {
                (None, _) => Fate::New,
                // A distinct count's elements go with its field.
                (Some(stored), None) if stored.shape.kind.starts_with(ELEMENTS_OF) => continue,
                (Some(_), None) => Fate::Incompatible("it is no longer in the topology".to_owned()),
                (Some(stored), Some(shape)) => {
                    stored.shape.clone().extend(shape).map_or_else(Fate::Incompatible, Fate::Kept)
                }
            };
            // A state's name sorts before those of its hidden ones, which matter only if they alone forbid the edit.
            let owner = users_name(name);
            let is_worse = matches!((fates.get(owner), &fate), (Some(Fate::Kept(_)), Fate::Incompatible(_)));
            if (owner == name && !fates.contains_key(owner)) || is_worse {
                fates.insert(owner.to_owned(), fate);
            }
        }
        fates
    }

    /// This manifest as a topology needs it, without the hidden states that are gone. An edit that cells don't survive is refused.
    pub fn edited(&self, wanted: &BTreeMap<String, StateShape>) -> Result<Self> {
        let mut changes = Vec::new();
        let mut flags = Vec::new();
        for (name, fate) in self.fates(wanted) {
            if let Fate::Incompatible(change) = fate {
                changes.push(format!("state `{name}` can't keep its cells, because {change}"));
                flags.push(format!("--state {name}"));
            }
        }
        if !changes.is_empty() {
            let cure = format!("Undo the edit, or drop the cells with {}", reset_command(flags.join(" ")));
            return Err(Error::invalid(changes.join("; ")).advise(&cure));
        }
        let mut edited = self.clone();
        edited.states.retain(|name, _| wanted.contains_key(name));
        for (name, shape) in wanted {
            if let Some(stored) = edited.states.get_mut(name) {
                stored.shape.extend(shape).map_err(Error::invalid)?;
            } else {
                edited.states.insert(name.clone(), StoredState { id: edited.next_state, shape: shape.clone() });
                edited.next_state.0 += 1;
            }
        }
        Ok(edited)
    }
}

impl StateShape {
    /// Takes on an edit. Gives the fields that it touches, or else the change that forbids it.
    fn extend(&mut self, wanted: &Self) -> Result<Changes, String> {
        if !is_as_wide(&self.kind, &wanted.kind) {
            let show = |kind: &str| if kind.is_empty() { "aggregates" } else { kind }.to_owned();
            return Err(format!("it held {}, and now holds {}", show(&self.kind), show(&wanted.kind)));
        }
        let is_same_field =
            |(old, new): (&(String, String), &(String, String))| old.0 == new.0 && is_as_wide(&old.1, &new.1);
        if self.key.len() != wanted.key.len() || !self.key.iter().zip(&wanted.key).all(is_same_field) {
            let show =
                |key: &[(String, String)]| key.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>();
            return Err(format!(
                "its key was [{}] and is now [{}]",
                show(&self.key).join(", "),
                show(&wanted.key).join(", ")
            ));
        }
        self.kind.clone_from(&wanted.kind);
        self.key.clone_from(&wanted.key);

        let is_stored =
            |new: &AggregateShape| self.aggregates.iter().any(|old| old.role() == Role::Live && old.field == new.field);
        let added: Vec<_> = wanted.aggregates.iter().filter(|new| !is_stored(new)).collect();
        let mut changes = Changes::default();
        for index in 0..self.aggregates.len() {
            let old = self.aggregates[index].clone();
            if old.role() != Role::Live {
                continue;
            }
            let Some(new) = wanted.aggregates.iter().find(|new| new.field == old.field) else {
                refuse_rename(&old, &added)?;
                self.remove(&old.field);
                changes.removed.push(old.field);
                continue;
            };
            match old.successor(new)? {
                Successor::Same(shape) => self.aggregates[index] = shape,
                Successor::Retired(shape) => {
                    self.aggregates[index] = shape;
                    self.aggregates.push(new.clone());
                }
            }
            if old.compared.is_empty() && !new.compared.is_empty() {
                changes.unchecked.push(old.field.clone());
            }
            if old.ty != new.ty {
                changes.widened.push(old.field);
            }
        }
        for new in added {
            self.aggregates.push(new.clone());
            changes.added.push(new.field.clone());
        }
        Ok(changes)
    }

    /// Retires every part of a field, so that a later field of its name starts empty.
    fn remove(&mut self, field: &str) {
        for part in self.aggregates.iter_mut().filter(|part| part.origin().0 == field) {
            *part = part.retired(Role::Removed);
        }
    }

    /// A field that has a new part since `before`, with the call of an earlier part but other bytes.
    ///
    /// Partial results name only their field and call, so those of the two parts can't be told apart.
    pub fn ambiguous_field(&self, before: &Self) -> Option<&str> {
        let (earlier, new) = self.aggregates.split_at_checked(before.aggregates.len())?;
        let is_ambiguous =
            |new: &&AggregateShape| earlier.iter().any(|old| old.origin() == new.origin() && !old.saves_as(new));
        new.iter().find(is_ambiguous).map(|part| part.field.as_str())
    }
}

/// A field that goes while its like comes was renamed, and its values would be lost though nobody meant that.
fn refuse_rename(gone: &AggregateShape, added: &[&AggregateShape]) -> Result<(), String> {
    match added.iter().find(|new| new.call == gone.call && new.ty == gone.ty) {
        None => Ok(()),
        Some(new) => Err(format!(
            "its field `{}` seems renamed to `{}`, which would start empty (if that is meant, remove the one before you add the other)",
            gone.field, new.field
        )),
    }
}
