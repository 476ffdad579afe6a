//! Which edits of a topology its stored states survive.
//!
//! An edit changes only the manifest, and never rewrites a cell. So it is allowed only if every cell that is stored can
//! still be read afterwards.

use super::{
    manifest::{Manifest, StoredState},
    shape::{AggregateShape, Role, StateShape, users_name},
    stored_words::{ELEMENTS_OF, TTL_MARK, VERSIONS_KIND, VIEW_KIND},
    widening::{Successor, is_as_wide},
};
use crate::base::{Error, RECOMPUTE_ADVICE, Result, reset_command};
use std::collections::BTreeMap;

/// What an edited topology makes of a state.
#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    /// The state keeps its cells, with these changes to its fields.
    Kept(Changes),
    /// The state is not stored yet, and starts empty.
    New,
    /// The state can't keep its cells, for this reason.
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
        for name in self.states.keys().chain(wanted.keys()) {
            // A `ttl` may be added or removed at any time.
            if name.contains(TTL_MARK) {
                continue;
            }
            let fate = match (self.states.get(name), wanted.get(name)) {
                (None, _) => Fate::New,
                // A distinct count's elements go with its field.
                (Some(stored), None) if stored.shape.kind.starts_with(ELEMENTS_OF) => continue,
                (Some(stored), None) if stored.shape.kind.starts_with(VERSIONS_KIND) => continue,
                (Some(_), None) => Fate::Incompatible("it is no longer in the topology".to_owned()),
                (Some(stored), Some(shape)) => match stored.shape.clone().apply_edit(shape) {
                    Ok(changes) => Fate::Kept(changes),
                    Err(change) => Fate::Incompatible(change),
                },
            };
            // A state's name sorts before those of its hidden keyspaces, which matter only if they alone forbid the edit.
            let owner = users_name(name);
            let decides = match fates.get(owner) {
                None => owner == name,
                Some(Fate::Kept(_)) => matches!(fate, Fate::Incompatible(_)),
                Some(Fate::New | Fate::Incompatible(_)) => false,
            };
            if decides {
                fates.insert(owner.to_owned(), fate);
            }
        }
        fates
    }

    /// This manifest as a topology needs it, without the hidden keyspaces that are gone.
    ///
    /// An edit that cells don't survive is refused.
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
            let cure = format!("Or drop the cells with {}", reset_command(flags.join(" ")));
            return Err(Error::invalid(changes.join("; ")).advise(RECOMPUTE_ADVICE).advise(&cure));
        }
        let mut edited = self.clone();
        edited.states.retain(|name, _| wanted.contains_key(name));
        for (name, shape) in wanted {
            if let Some(stored) = edited.states.get_mut(name) {
                stored.shape.apply_edit(shape).map_err(Error::invalid)?;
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
    ///
    /// After a refusal this shape may be half changed.
    fn apply_edit(&mut self, wanted: &Self) -> Result<Changes, String> {
        if self.kind.starts_with(VIEW_KIND) && wanted.kind.starts_with(VIEW_KIND) && self.kind != wanted.kind {
            return Err(
                "its query has changed, or its `key`, `store`, `close_after` or `emit`, or something that it reads"
                    .to_owned(),
            );
        }
        if !self.can_have_kind(&wanted.kind) {
            return Err(format!("it held {}, and now holds {}", self.describe_kind(), wanted.describe_kind()));
        }
        if !self.key_fits(wanted) {
            return Err(format!("its key was [{}] and is now [{}]", self.describe_key(), wanted.describe_key()));
        }
        self.kind.clone_from(&wanted.kind);
        self.key.clone_from(&wanted.key);
        self.edit_parts(wanted)
    }

    /// Whether the stored cells are also cells of this kind.
    pub fn can_have_kind(&self, kind: &str) -> bool {
        is_as_wide(&self.kind, kind)
    }

    /// Whether the stored keys are also keys of the wanted shape.
    fn key_fits(&self, wanted: &Self) -> bool {
        let mut fields = self.key.iter().zip(&wanted.key);
        self.key.len() == wanted.key.len()
            && fields.all(|((name, ty), (new_name, new_ty))| name == new_name && is_as_wide(ty, new_ty))
    }

    fn describe_kind(&self) -> &str {
        match self.kind.as_str() {
            "" => "aggregates",
            kind if kind.starts_with(VIEW_KIND) => "a view",
            kind => kind,
        }
    }

    fn describe_key(&self) -> String {
        let fields: Vec<String> = self.key.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        fields.join(", ")
    }

    /// Keeps or retires each live part where it stands, and appends the new ones.
    fn edit_parts(&mut self, wanted: &Self) -> Result<Changes, String> {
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
        for part in &mut self.aggregates {
            if part.live_field() == field {
                *part = part.retired(Role::Removed);
            }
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

/// Refuses to remove a field while another with the same call and type is added. That is most likely a rename, which
/// would lose the field's values though nobody meant that.
fn refuse_rename(gone: &AggregateShape, added: &[&AggregateShape]) -> Result<(), String> {
    match added.iter().find(|new| new.call == gone.call && new.ty == gone.ty) {
        None => Ok(()),
        Some(new) => Err(format!(
            "its field `{}` seems renamed to `{}`, which would start empty \
             (if that is meant, remove the one before you add the other)",
            gone.field, new.field
        )),
    }
}
