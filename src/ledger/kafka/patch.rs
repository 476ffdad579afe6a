//! A large checkpoint as a *patch*: what differs from the last whole one.
//!
//! A job of a thousand partitions has a large checkpoint, of which a small batch changes next to nothing. Patches have
//! a key of their own, so compaction keeps the whole checkpoint that they refer to until a later one has committed.

use crate::{
    base::{Error, Result},
    state::{Checkpoint, journal::LEDGER_KEY},
};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// The key of patches in the ledger topic.
pub(super) const PATCH_KEY: &[u8] = b"\0\0\0\0patch";

/// A smaller checkpoint is always written whole, so that any consumer shows it.
const MIN_PATCHED_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Patch {
    /// The offset of the whole checkpoint.
    pub base: i64,
    /// Each value that is new or has changed, by its JSON Pointer.
    set: BTreeMap<String, Json>,
}

impl Patch {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|cause| unreadable().caused_by(cause))
    }

    /// The bytes of the checkpoint that this makes of a whole one.
    pub fn apply(self, whole: &[u8]) -> Result<Vec<u8>> {
        let mut checkpoint: Json = serde_json::from_slice(whole).map_err(|cause| unreadable().caused_by(cause))?;
        for (pointer, value) in self.set {
            let (parent, last) = pointer.rsplit_once('/').ok_or_else(unreadable)?;
            if let Some(Json::Object(members)) = checkpoint.pointer_mut(parent) {
                members.insert(last.replace("~1", "/").replace("~0", "~"), value);
            } else {
                *checkpoint.pointer_mut(&pointer).ok_or_else(unreadable)? = value;
            }
        }
        Ok(checkpoint.to_string().into_bytes())
    }
}

fn unreadable() -> Error {
    Error::damaged("a checkpoint's patch can't be read")
}

/// Adds to `set` what makes `new` of `old`. Both lie at `pointer`.
fn compare(old: &Json, new: &Json, pointer: &str, set: &mut BTreeMap<String, Json>) {
    match (old, new) {
        (Json::Object(old), Json::Object(new)) if old.keys().all(|name| new.contains_key(name)) => {
            for (name, value) in new.iter().filter(|&(name, value)| old.get(name) != Some(value)) {
                let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                compare(old.get(name).unwrap_or(&Json::Null), value, &pointer, set);
            }
        }
        (Json::Array(old), Json::Array(new)) if old.len() == new.len() => {
            for index in (0..new.len()).filter(|&index| old[index] != new[index]) {
                compare(&old[index], &new[index], &format!("{pointer}/{index}"), set);
            }
        }
        _ => {
            set.insert(pointer.to_owned(), new.clone());
        }
    }
}

/// The last whole checkpoint that an owner has committed, if that was large.
pub(super) struct PatchBase {
    offset: i64,
    json: Json,
    /// How many more bytes its patches may have together. Each has the changes of all before it, so they grow.
    bytes_left: usize,
}

/// The record that ends a transaction.
pub(super) struct LastRecord {
    pub key: &'static [u8],
    pub payload: Vec<u8>,
    /// Later checkpoints may be patches of this one.
    is_base: bool,
}

impl LastRecord {
    /// A patch if there is a base that it is worth it for, and else the whole checkpoint.
    pub fn new(checkpoint: &Checkpoint, base: Option<&mut PatchBase>) -> Self {
        if let Some(payload) = base.and_then(|base| base.patch(checkpoint)) {
            return Self { key: PATCH_KEY, payload, is_base: false };
        }
        let mut payload = Vec::new();
        checkpoint.encode(&mut payload);
        let is_base = checkpoint.manifest.has_format_2() && payload.len() >= MIN_PATCHED_BYTES;
        Self { key: LEDGER_KEY, payload, is_base }
    }

    /// Brings `base` up to date, once this record has committed at an offset.
    pub fn note_commit(&self, offset: i64, base: &mut Option<PatchBase>) {
        if self.key == LEDGER_KEY {
            *base = None;
        }
        // A record that Kafka took for a repeat of one it has may be reported with no offset.
        if self.is_base && offset >= 0 {
            let json = serde_json::from_slice(&self.payload).expect("a checkpoint is JSON");
            *base = Some(PatchBase { offset, json, bytes_left: self.payload.len() });
        }
    }
}

impl PatchBase {
    fn patch(&mut self, checkpoint: &Checkpoint) -> Option<Vec<u8>> {
        let mut set = BTreeMap::new();
        compare(&self.json, &serde_json::to_value(checkpoint).ok()?, "", &mut set);
        if set.contains_key("") {
            return None;
        }
        let payload = serde_json::to_vec(&Patch { base: self.offset, set }).ok()?;
        self.bytes_left = self.bytes_left.checked_sub(payload.len())?;
        Some(payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// Golden: users' ledgers hold these.
    #[test]
    fn a_patch_makes_one_checkpoint_of_another() {
        let old = json!({"same": 1, "a/b": {"~": 1}, "list": [1, 2], "longer": [1], "fewer": {"x": 1}});
        let new = json!({"same": 1, "a/b": {"~": 2, "new": null}, "list": [1, 3], "longer": [1, 2], "fewer": {}});
        let mut set = BTreeMap::new();
        compare(&old, &new, "", &mut set);
        let bytes = serde_json::to_string(&Patch { base: 7, set }).unwrap();
        let expected = r#"{"base":7,"set":{"/a~1b/new":null,"/a~1b/~0":2,"/fewer":{},"/list/1":3,"/longer":[1,2]}}"#;
        assert_eq!(bytes, expected);
        let patched = Patch::decode(bytes.as_bytes()).unwrap().apply(old.to_string().as_bytes()).unwrap();
        assert_eq!(serde_json::from_slice::<Json>(&patched).unwrap(), new);
    }
}
