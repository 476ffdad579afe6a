//! A large checkpoint as a *patch*: what differs from an earlier one, its *base*.
//!
//! A job of a thousand partitions has a large checkpoint, of which a small batch changes next to nothing. Bases have a
//! key of their own, so compaction keeps each until a later one has committed. A patch has the key of checkpoints, and
//! states its format as they do, so that an earlier release refuses it for the right reason.

use crate::{
    base::{Error, Result},
    state::{Checkpoint, FORMAT},
};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// The key of bases in the ledger topic.
pub(super) const BASE_KEY: &[u8] = b"\0\0\0\0base";

/// A smaller checkpoint is always written whole, so that any consumer shows it.
const MIN_PATCHED_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Patch {
    /// The offset of its base. It comes first, and so tells a patch from a whole checkpoint.
    pub base: i64,
    manifest: StatedFormat,
    /// Each value that is new or has changed, by its JSON Pointer.
    set: BTreeMap<String, Json>,
}

#[derive(Serialize, Deserialize)]
struct StatedFormat {
    format: usize,
}

pub(super) fn is_patch(payload: &[u8]) -> bool {
    payload.starts_with(br#"{"base":"#)
}

impl Patch {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let patch = serde_json::from_slice::<Self>(bytes);
        if !patch.as_ref().is_ok_and(|patch| patch.manifest.format <= FORMAT) {
            Checkpoint::check_format(bytes)?;
        }
        patch.map_err(|cause| unreadable().caused_by(cause))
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

/// The last base that an owner has written.
pub(super) struct PatchBase {
    offset: i64,
    json: Json,
    /// How many more bytes its patches may have together. Each has the changes of all before it, so they grow.
    bytes_left: usize,
}

/// The payload that ends a transaction: a patch if that is worth it, and else the whole checkpoint.
///
/// `send_base` adds a new base to the transaction, and gives its offset. So `base` holds only if that transaction commits.
pub(super) fn last_payload(
    checkpoint: &Checkpoint,
    base: &mut Option<PatchBase>,
    send_base: impl FnOnce(&[u8]) -> Result<i64>,
) -> Result<Vec<u8>> {
    if let Some(patch) = base.as_mut().and_then(|base| base.patch(checkpoint)) {
        return Ok(patch);
    }
    *base = None;
    let mut whole = Vec::new();
    checkpoint.encode(&mut whole);
    if checkpoint.manifest.has_format_2() && whole.len() >= MIN_PATCHED_BYTES {
        let offset = send_base(&whole)?;
        // A record that Kafka took for a repeat of one it has may be reported with no offset.
        if offset >= 0 {
            let json = serde_json::from_slice(&whole).expect("a checkpoint is JSON");
            *base = Some(PatchBase { offset, json, bytes_left: whole.len() });
        }
    }
    Ok(base.as_mut().and_then(|base| base.patch(checkpoint)).unwrap_or(whole))
}

impl PatchBase {
    fn patch(&mut self, checkpoint: &Checkpoint) -> Option<Vec<u8>> {
        let mut set = BTreeMap::new();
        compare(&self.json, &serde_json::to_value(checkpoint).ok()?, "", &mut set);
        if set.contains_key("") {
            return None;
        }
        let manifest = StatedFormat { format: checkpoint.manifest.format };
        let payload = serde_json::to_vec(&Patch { base: self.offset, manifest, set }).ok()?;
        self.bytes_left = self.bytes_left.checked_sub(payload.len())?;
        Some(payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ErrorKind;
    use serde_json::json;

    /// Golden: users' ledgers hold these.
    #[test]
    fn a_patch_makes_one_checkpoint_of_another() {
        let old = json!({"same": 1, "a/b": {"~": 1}, "list": [1, 2], "longer": [1], "fewer": {"x": 1}});
        let new = json!({"same": 1, "a/b": {"~": 2, "new": null}, "list": [1, 3], "longer": [1, 2], "fewer": {}});
        let mut set = BTreeMap::new();
        compare(&old, &new, "", &mut set);
        let bytes = serde_json::to_string(&Patch { base: 7, manifest: StatedFormat { format: 2 }, set }).unwrap();
        let expected = r#"{"base":7,"manifest":{"format":2},"set":{"/a~1b/new":null,"/a~1b/~0":2,"/fewer":{},"/list/1":3,"/longer":[1,2]}}"#;
        assert_eq!(bytes, expected);
        assert!(is_patch(bytes.as_bytes()));
        let patched = Patch::decode(bytes.as_bytes()).unwrap().apply(old.to_string().as_bytes()).unwrap();
        assert_eq!(serde_json::from_slice::<Json>(&patched).unwrap(), new);
    }

    #[test]
    fn a_patch_of_a_later_format_is_refused_as_too_new_and_not_as_damaged() {
        let refusal = Patch::decode(br#"{"base":7,"manifest":{"format":99},"steps":[]}"#).err().unwrap();
        assert!(refusal.kind() != ErrorKind::Damaged && refusal.to_string().contains("99"), "{refusal}");
    }
}
