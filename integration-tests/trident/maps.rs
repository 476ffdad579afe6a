//! Trident's scenarios 9 to 12, on the maps themselves, and its hole 5.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};
use tine::{
    BackingMap, CachedMap, Error, Json, MapState, MemoryMap, MicroBatchMap, NonTransactionalMap, OpaqueMap, Result,
    Snapshottable, State, TransactionalMap, Value,
};

pub fn key(name: &str) -> Vec<Vec<Value<'_>>> {
    vec![vec![name.into()]]
}

fn add(map: &impl MapState, amount: i64) -> Result<Json> {
    Ok(map.multi_update(&key("a"), &mut |_, value| Ok((value.as_i64().unwrap_or(0) + amount).into()))?.remove(0))
}

/// Runs an attempt: gives what it first reads, then the value after each addition.
fn attempt(map: &impl MapState, txid: u64, amounts: &[i64]) -> String {
    map.begin_commit(txid).unwrap();
    let mut seen = map.multi_get(&key("a"), txid).unwrap();
    seen.extend(amounts.iter().map(|&amount| add(map, amount).unwrap()));
    map.commit(txid).unwrap();
    Json::from(seen).to_string()
}

#[test]
fn scenario_9_an_opaque_value() {
    let backing = MemoryMap::default();
    let map = OpaqueMap::new(backing.clone());
    let stored = || backing.multi_get(&[r#"["a"]"#.into()]).unwrap().remove(0).unwrap();
    let put = |txid, value: &str| {
        map.begin_commit(txid)?;
        map.multi_put(&key("a"), &[value.into()])
    };
    put(3, "v0").unwrap();
    put(8, "v1").unwrap();
    assert_eq!([8, 99, 7].map(|as_of| map.multi_get(&key("a"), as_of).unwrap().remove(0)), ["v1", "v1", "v0"]);
    assert!(put(7, "older").unwrap_err().to_string().contains("holds batch 8"));
    put(8, "v2").unwrap();
    assert_eq!(stored(), r#"{"txid":8,"value":"v2","previous":[3,"v0"]}"#);
    put(9, "v3").unwrap();
    assert_eq!(stored(), r#"{"txid":9,"value":"v3","previous":[8,"v2"]}"#);
}

#[test]
fn a_query_from_before_an_undone_key_is_told_to_try_again() {
    let map = OpaqueMap::new(MemoryMap::default());
    for (txid, amounts) in [(1, &[1][..]), (2, &[1]), (3, &[1]), (3, &[])] {
        attempt(&map, txid, amounts);
    }
    assert_eq!(map.multi_get(&key("a"), 2).unwrap(), [2]);
    assert_eq!(map.multi_get(&key("a"), 1).unwrap_err().kind(), tine::ErrorKind::Unavailable);
}

#[test]
fn scenario_10_an_opaque_map() {
    let map = OpaqueMap::new(MicroBatchMap::new(MemoryMap::default(), 1));
    assert_eq!(
        [attempt(&map, 1, &[1, 2]), attempt(&map, 1, &[2]), attempt(&map, 2, &[3, 1])],
        ["[null,1,3]", "[null,2]", "[2,5,6]"]
    );
}

#[test]
fn scenario_11_a_transactional_map() {
    let map = TransactionalMap::new(CachedMap::new(MemoryMap::default(), 2));
    assert_eq!(
        [attempt(&map, 1, &[1, 2]), attempt(&map, 1, &[1, 2]), attempt(&map, 2, &[3, 1])],
        ["[null,1,3]", "[3,3,3]", "[3,6,7]"]
    );
    map.begin_commit(1).unwrap();
    assert!(add(&map, 1).is_err(), "a txid went back");
}

#[test]
fn scenario_12_removal() {
    let map = OpaqueMap::new(MemoryMap::default());
    let both = [key("a"), key("b")].concat();
    map.begin_commit(1).unwrap();
    map.multi_put(&both, &[1.into(), 2.into()]).unwrap();
    for _attempt in 0..2 {
        assert_eq!(attempt(&map, 2, &[]), "[1]");
        map.begin_commit(2).unwrap();
        map.multi_put(&key("a"), &[Json::Null]).unwrap();
        assert_eq!(map.multi_get(&key("a"), 2).unwrap(), [Json::Null]);
    }
    map.begin_commit(3).unwrap();
    assert_eq!(map.multi_get(&both, 3).unwrap(), [Json::Null, 2.into()]);
}

#[test]
fn a_non_transactional_map_counts_a_replay_and_any_map_is_a_snapshot() {
    let map = NonTransactionalMap::new(MemoryMap::default());
    assert_eq!([attempt(&map, 1, &[1]), attempt(&map, 1, &[1])], ["[null,1]", "[1,2]"]);
    map.begin_commit(2).unwrap();
    map.set(5.into()).unwrap();
    map.update(|value| Ok((value.as_i64().unwrap() + 1).into())).unwrap();
    assert_eq!(map.get(2).unwrap(), 6);
}

/// A store that refuses writes while it is down.
#[derive(Clone, Default)]
pub struct Flaky {
    entries: MemoryMap,
    is_down: Arc<AtomicBool>,
}

impl Flaky {
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }
}

impl BackingMap for Flaky {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        self.entries.multi_get(keys)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        if self.is_down.load(Relaxed) {
            Err(Error::unavailable("the store is down"))
        } else {
            self.entries.multi_put(entries)
        }
    }
}

#[test]
fn hole_5_a_cache_never_runs_ahead_of_its_store() {
    let store = Flaky::default();
    let map = TransactionalMap::new(CachedMap::new(store.clone(), 100));
    store.set_down(true);
    map.begin_commit(1).unwrap();
    add(&map, 1).unwrap_err();
    store.set_down(false);
    assert_eq!(attempt(&map, 1, &[1]), "[null,1]");
    assert_eq!(attempt(&TransactionalMap::new(store), 2, &[]), "[1]");
}
