use super::*;
use crate::{
    data::{ChunkBuilder, Field, Fields},
    format::{Scalar, write_json},
};

/// Aggregates each value apart, as separate batches would, and merges them. Gives the answer and its stored bytes.
fn run(name: &str, ty: &str, values: &[&str]) -> Result<(String, Vec<u8>)> {
    let ty: Type = ty.parse()?;
    let (aggregate, scalar) = (Aggregate::builtin(name, Some(&ty))?, Scalar::of(&ty)?);
    let (fields, mut total) = (Fields::new([Field::new("x", ty)])?, aggregate.start());
    total.resize(1);
    for &text in values {
        let (mut chunk, mut part, mut saved) = (ChunkBuilder::new(&fields, 1), aggregate.start(), Vec::new());
        chunk.push(&[if text == "null" { Value::Null } else { scalar.read(text).unwrap() }])?;
        part.resize(1);
        part.update(&[0], &chunk.finish()?)?;
        part.save(0, &mut saved);
        total.merge(0, &saved)?;
    }
    let (mut answer, mut saved) = (Vec::new(), Vec::new());
    write_json(&mut answer, &total.value(0)?, false);
    total.save(0, &mut saved);
    Ok((String::from_utf8(answer).unwrap(), saved))
}

/// The bytes are golden: users' cells hold them.
#[test]
fn answers_and_stored_bytes() {
    let cases: [(_, _, &[&str], _, &[u8]); 8] = [
        ("count", "string", &["a", "null", "b"], "2", &[2]),
        ("sum", "int", &["5", "null", "-7"], "-2", &[3]),
        ("sum", "decimal(4,2)", &["99.99", "0.02"], "100.01", &[0xA2, 0x9C, 1]),
        ("sum", "float", &["0.5", "1"], "1.5", &[0x3F, 0xF8, 0, 0, 0, 0, 0, 0]),
        ("avg", "int", &["1", "2", "null"], "1.5", &[6, 2]),
        ("avg", "decimal(4,2)", &["0.01", "0.01", "0"], "0.006667", &[4, 3]),
        ("min", "string", &["b", "null", "a"], "\"a\"", &[1, b'a', 0, 0]),
        ("max", "int", &["-3", "null", "-2"], "-2", &[1, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFE]),
    ];
    for (name, ty, values, answer, saved) in cases {
        assert_eq!(run(name, ty, values).unwrap(), (answer.to_owned(), saved.to_vec()), "{name} of {ty}");
    }
}

#[test]
fn over_nothing_counts_and_sums_are_zero_and_the_rest_null() {
    let answers = Aggregate::NAMES.map(|name| run(name, "decimal(4,2)", &["null"]).unwrap().0);
    assert_eq!(answers, ["0", "0.00", "null", "null", "null"]);
}

#[test]
fn an_overflow_is_an_error() {
    let nines = "9".repeat(38);
    for (ty, large) in [("int", "9223372036854775807"), ("decimal(38,0)", &nines), ("float", "1e308")] {
        assert!(run("sum", ty, &[large, large]).unwrap_err().to_string().contains("too large"), "{ty}");
    }
}

#[test]
fn keys_of_every_length_are_told_apart() {
    let fields = Fields::new([Field::new("k", Type::String)]).unwrap();
    let keys: Vec<String> = (0..20).flat_map(|length| ["a", "b", "\0"].map(|last| "a".repeat(length) + last)).collect();
    let mut chunk = ChunkBuilder::new(&fields, 0);
    keys.iter().chain(&keys).for_each(|key| chunk.push(&[key.as_str().into()]).unwrap());
    let (chunk, mut groups, mut assigned) = (chunk.finish().unwrap(), Groups::default(), Vec::new());
    groups.assign(&chunk.views(&fields), chunk.len(), &mut assigned);
    assert_eq!(assigned, (0..60).chain(0..60).collect::<Vec<_>>());
    assert!((0..60).all(|group| groups.intern(&Vec::from(groups.key(group))) == group as u32));
}
