//! The stored bytes. If one of these fails, stores that users have can't be read: write a migration instead.

use super::*;
use crate::{
    base::Txid,
    data::{Decimal, Value},
};
use std::sync::Arc;

fn hex(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn keys() {
    let cases = [
        (Value::Null, "00"),
        (Value::Bool(true), "0101"),
        (Value::Int(-2), "017ffffffffffffffe"),
        (Value::Float(-1.5), "014007ffffffffffff"),
        (Value::Float(-f64::NAN), "01fff8000000000000"),
        (Value::from("a\0b"), "016100ff620000"),
        (Value::Bytes(vec![0xFF].into()), "01ff0000"),
        (Value::Date(1), "0180000001"),
        (Value::Timestamp(1), "018000000000000001"),
        (Value::Decimal(Decimal { units: 1999, scale: 2 }), "01800000000000000000000000000007cf"),
        (Value::Json("1".into()), "01310000"),
        (Value::List(vec![Value::Null, Value::Bool(false)]), "01010001010000"),
    ];
    for (value, expected) in cases {
        assert_eq!(hex(|out| key::encode(out, &value)), expected, "{value:?}");
    }
    assert_eq!(&StateId::FIRST_USER.key(b"k")[..], b"\0\0\0\x10k");
}

#[test]
fn routing() {
    // The published XXH3-64 of no bytes is 0x2d06800538d394c2.
    assert_eq!(key::route(b"", 1 << 16), 0x94c2);
    assert_eq!([&b""[..], b"a"].map(|key| key::shard_of(key, 1 << 16)), [0, 0x32b6]);
}

#[test]
fn numbers() {
    let put_all = |out: &mut Vec<u8>| {
        for number in [0, -1, 1, 150] {
            put_signed(out, number);
        }
    };
    assert_eq!(hex(put_all), "000102ac02");
    for number in [i128::MIN, -1, i128::MAX] {
        let mut bytes = Vec::new();
        put_signed(&mut bytes, number);
        assert_eq!(Reader(&bytes).signed().unwrap(), number);
    }
}

#[test]
fn cells() {
    let previous = Some(Versioned { txid: Txid(7), value: b"p" });
    let cases = [
        (Cell { txid: Txid(300), value: Some(b"v"), previous }, "03ac0201760770"),
        (Cell { txid: Txid(8), value: None, previous }, "02080770"),
        (Cell { txid: Txid(8), value: Some(b""), previous: None }, "010800"),
    ];
    for (cell, expected) in cases {
        assert_eq!(hex(|out| cell.encode(out)), expected);
        let mut bytes = Vec::new();
        cell.encode(&mut bytes);
        assert_eq!(Cell::decode(&bytes).unwrap(), cell);
    }
}

const CHECKPOINT: &str = concat!(
    r#"{"txid":2,"attempt":77,"time_ms":1000,"ledger_offset":5,"changes":3,"positions":{"s":[1]},"#,
    r#""planned":[{"txid":3,"time_ms":1100,"until":{"s":[2]},"records":{"s":1}}],"#,
    r#""closing":{"emitting":{"state":16,"after":[0,0,0,16,0]}},"dropped":[15],"needed_from":4,"#,
    r#""manifest":{"format":1,"lineage":9,"identity":{"shards":1,"deployment":"default","#,
    r#""ledger":{"kafka":{"cluster":"c","topic":"t"}}},"states":{"totals":{"id":16,"key":[["k","string"]],"#,
    r#""aggregates":[{"field":"n","call":"count(*)","type":"int"}]}},"next_state":17}}"#
);

#[test]
fn checkpoints() {
    let mut bytes = Vec::new();
    Checkpoint::decode(CHECKPOINT.as_bytes()).unwrap().encode(&mut bytes);
    assert_eq!(String::from_utf8(bytes).unwrap(), CHECKPOINT);
    let newer = Checkpoint::decode(br#"{"manifest":{"format":3}}"#).unwrap_err();
    assert!(newer.to_string().contains("has format 3"), "{newer}");
}

#[test]
fn a_batch_in_the_store() {
    let checkpoint = Checkpoint::decode(CHECKPOINT.as_bytes()).unwrap();
    let mut cells = CellList::default();
    cells.push(b"k", Cell { txid: Txid(2), value: Some(b"v"), previous: None });
    cells.push(b"gone", Cell { txid: Txid(2), value: None, previous: Some(Versioned { txid: Txid(1), value: b"p" }) });
    let cells = Arc::new(ChangedCells::new(vec![cells]));
    let earlier_json = CHECKPOINT.replacen(r#""txid":2"#, r#""txid":1"#, 1);
    let earlier = Checkpoint::decode(earlier_json.as_bytes()).unwrap();
    let write = journal::BatchWriter::default().batch(cells, &checkpoint, &earlier);
    let expected: [(&[u8], Option<&[u8]>); 6] = [
        (b"\0\0\0\0undo\0\0\0\0", Some(b"\x02\x04gone\x04\x02\x02\x01p\x01\x01k")),
        (b"\0\0\0\0undo", Some(b"\x01")),
        (b"\0\0\0\0checkpoint", Some(CHECKPOINT.as_bytes())),
        (b"\0\0\0\0earlier", Some(earlier_json.as_bytes())),
        (b"gone", None),
        (b"k", Some(b"\x01\x02\x01v")),
    ];
    assert_eq!(write.iter().collect::<Vec<_>>(), expected);
}

#[test]
fn fuzz_cells_keys_and_checkpoints() {
    let types = ["string", "list<list<float>>", "decimal(38,2)", "timestamp", "date"].map(|name| name.parse().unwrap());
    crate::base::fuzz(
        &[CHECKPOINT.as_bytes(), b"\x03\xAC\x02\x01v\x07p", b"\x01a\0\xFFb\0\0", b"\x01\x01\x01\x01\0\0\0"],
        |bytes| {
            let mut shown = Vec::new();
            for ty in &types {
                if let Ok(value) = key::decode(&mut Reader(bytes), ty) {
                    shown.push(format!("{value:?}"));
                }
            }
            let is_checkpoint = Checkpoint::decode(bytes).is_ok();
            let is_cell = Cell::decode(bytes).is_ok();
            is_checkpoint || is_cell || !shown.is_empty()
        },
    );
}

/// An early version keeps only `field`, `call` and `type`, so those alone must say what a retired part is.
#[test]
fn widened_and_removed_parts() {
    let mut manifest = (*Checkpoint::decode(CHECKPOINT.as_bytes()).unwrap().manifest).clone();
    let sum = r#"{"field":"s","call":"sum(x)","type":"int","input":"int"}"#;
    let cast = concat!(
        r#"{"field":"s","call":"sum(x::DECIMAL(38,2))","type":"decimal(38,2)","#,
        r#""input":"decimal(38,2)","uncast":"sum(x)"}"#
    );
    for part in [sum, cast] {
        let shape = serde_json::from_str(&format!(r#"{{"key":[["k","string"]],"aggregates":[{part}]}}"#)).unwrap();
        manifest = manifest.edited(&[("totals".to_owned(), shape)].into()).unwrap();
    }
    let removed = r#"{"field":"n (removed)","call":"removed: count(*)","type":"int"}"#;
    let widened = r#"{"field":"s (widened)","call":"widened: sum(x)","type":"int","input":"int"}"#;
    let parts = serde_json::to_string(&manifest.states["totals"].shape.aggregates).unwrap();
    assert_eq!(parts, format!("[{removed},{widened},{cast}]"));
}

#[test]
fn a_shape_agrees_with_itself_as_an_early_version_sends_it() {
    let shape = |more: &str| -> StateShape {
        let part = format!(r#"{{"field":"m","call":"avg(x)","type":"float"{more}}}"#);
        serde_json::from_str(&format!(r#"{{"key":[],"aggregates":[{part}]}}"#)).unwrap()
    };
    let of_ints = shape(r#","input":"int""#);
    assert!(of_ints.agrees_with(&shape("")) && shape("").agrees_with(&of_ints));
    assert!(!of_ints.agrees_with(&shape(r#","input":"float""#)));
}
