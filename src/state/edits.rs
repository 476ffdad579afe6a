//! Which edits of a topology its stored states survive.

use super::{AggregateShape, Manifest, StateShape, TTL_MARK, manifest::StoredState, users_name};
use crate::data::{Error, Result, reset_command};
use std::collections::BTreeMap;

/// What an edited topology makes of a state.
#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    /// With these fields added.
    Kept(Vec<String>),
    New,
    /// It can't keep its cells, for this reason.
    Incompatible(String),
}

impl Manifest {
    /// The fate of each user's state that is stored or wanted.
    pub fn fates(&self, wanted: &BTreeMap<String, StateShape>) -> BTreeMap<String, Fate> {
        let mut fates = BTreeMap::new();
        for name in self.states.keys().chain(wanted.keys()).filter(|name| !name.contains(TTL_MARK)) {
            let fate = match (self.states.get(name), wanted.get(name)) {
                (None, _) => Fate::New,
                (Some(_), None) => Fate::Incompatible("it is no longer in the topology".to_owned()),
                (Some(stored), Some(shape)) => {
                    stored.shape.clone().extend(shape).map_or_else(Fate::Incompatible, Fate::Kept)
                }
            };
            // A state's name sorts before those of its hidden ones, which matter only if they alone forbid the edit.
            let owner = users_name(name);
            let is_worse = matches!((fates.get(owner), &fate), (Some(Fate::Kept(_)), Fate::Incompatible(_)));
            if owner == name && !fates.contains_key(owner) || is_worse {
                fates.insert(owner.to_owned(), fate);
            }
        }
        fates
    }

    /// This manifest with a topology's new states and fields added, and without a `ttl` that is gone. Other changes are refused.
    pub fn edited(&self, wanted: &BTreeMap<String, StateShape>) -> Result<Self> {
        let (mut changes, mut flags) = (Vec::new(), Vec::new());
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
    /// Gives the fields that were added, or else the change that forbids the edit.
    fn extend(&mut self, wanted: &Self) -> Result<Vec<String>, String> {
        if self.kind != wanted.kind {
            let show = |kind: &str| if kind.is_empty() { "aggregates" } else { kind }.to_owned();
            return Err(format!("it held {}, and now holds {}", show(&self.kind), show(&wanted.kind)));
        }
        if self.key != wanted.key {
            let show =
                |key: &[(String, String)]| key.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>();
            return Err(format!(
                "its key was [{}] and is now [{}]",
                show(&self.key).join(", "),
                show(&wanted.key).join(", ")
            ));
        }
        for old in &mut self.aggregates {
            let Some(new) = wanted.aggregates.iter().find(|new| new.field == old.field) else {
                return Err(format!("its field `{}` is gone", old.field));
            };
            *old = old.edited(new)?;
        }
        let mut added = Vec::new();
        for new in &wanted.aggregates {
            if self.aggregates.iter().all(|old| old.field != new.field) {
                self.aggregates.push(new.clone());
                added.push(new.field.clone());
            }
        }
        Ok(added)
    }
}

impl AggregateShape {
    fn edited(&self, new: &Self) -> Result<Self, String> {
        let Self { field, call, ty, .. } = self;
        if *call != new.call || *ty != new.ty {
            return Err(format!(
                "its field `{field}` was {call} of type {ty} and is now {} of type {}",
                new.call, new.ty
            ));
        }
        if !self.compared.is_empty() && self.compared != new.compared {
            let before = self.compared.join(", ");
            return Err(format!(
                "its field `{field}` compared values of {before} and now of {}",
                new.compared.join(", ")
            ));
        }
        match (&self.input, &new.input) {
            (Some(before), Some(now)) if before != now => {
                Err(format!("its field `{field}` was {call} over {before} and is now over {now}"))
            }
            _ if self.is_mean_of_unknown_type() => Ok(Self { input: None, ..new.clone() }),
            _ => Ok(new.clone()),
        }
    }
}
