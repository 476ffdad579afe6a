//! The built-ins' answers, and their stored bytes.

use super::*;
use crate::{
    base::Result,
    data::{ChunkBuilder, Field, Fields, Type, Value},
    format::{Scalar, write_json},
};

#[derive(Debug)]
struct Outcome {
    /// The answer, as JSON.
    answer: String,
    saved: Vec<u8>,
}

/// Aggregates each value apart, as separate batches would, and merges them. A name that ends in `!` is DISTINCT.
fn run(name: &str, ty: &str, values: &[&str]) -> Result<Outcome> {
    let ty: Type = ty.parse()?;
    let aggregate = Aggregate::builtin(&Call {
        name: name.trim_end_matches('!'),
        value: Some(ty.clone()),
        is_distinct: name.ends_with('!'),
        fraction: Some(0.9),
        order: Vec::new(),
    })?;
    let scalar = Scalar::of(&ty)?;
    let fields = Fields::new([Field::new("x", ty)])?;
    let mut total = aggregate.start();
    total.resize(1);
    for &text in values {
        let mut chunk = ChunkBuilder::new(&fields, 1);
        chunk.push(&[if text == "null" { Value::Null } else { scalar.read(text).unwrap() }])?;
        let mut part = aggregate.start();
        part.resize(1);
        part.update(&[0], &chunk.finish()?)?;
        let mut saved = Vec::new();
        part.save(0, &mut saved);
        total.merge(0, &saved)?;
    }
    let mut values = Vec::new();
    total.answer(0, &mut values)?;
    let mut answer = Vec::new();
    write_json(&mut answer, &values[0], false);
    let mut saved = Vec::new();
    total.save(0, &mut saved);
    Ok(Outcome { answer: String::from_utf8(answer).unwrap(), saved })
}

/// The bytes are golden: users' cells hold them.
#[test]
fn answers_and_stored_bytes() {
    let cases: [(_, _, &[&str], _, &[u8]); 15] = [
        ("count!", "bool", &["true", "true"], "1", &[0, 2, 1, 1]),
        ("first_value", "bool", &["null", "true", "false"], "true", &[0, 2, 1, 1]),
        ("last_value", "bool", &["true", "false", "null"], "false", &[0, 2, 1, 0]),
        ("array_agg", "bool", &["true", "null", "false"], "[true,false]", &[0, 2, 1, 1, 0, 2, 1, 0]),
        ("stddev", "int", &["1", "3"], "1.4142135623730951", b"@\0\0\0\0\0\0\0@\0\0\0\0\0\0\0@\0\0\0\0\0\0\0"),
        ("approx_distinct", "bool", &["true", "true"], "1", &[112, 1]),
        ("approx_percentile", "int", &["1", "0"], "1.0078125", &[0, 1, 0x80, 0xFF, 0x07, 1]),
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
        let outcome = run(name, ty, values).unwrap();
        assert_eq!(outcome.answer, answer, "{name} of {ty}");
        assert_eq!(outcome.saved, saved, "{name} of {ty}");
    }
}

#[test]
fn over_nothing_counts_and_sums_are_zero_and_the_rest_null() {
    let answers = Aggregate::NAMES.map(|name| run(name, "decimal(4,2)", &["null"]).unwrap().answer);
    assert_eq!(answers, ["0", "0.00", "null", "null", "null", "null", "null", "null", "null", "0", "null"]);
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
    for key in keys.iter().chain(&keys) {
        chunk.push(&[key.as_str().into()]).unwrap();
    }
    let chunk = chunk.finish().unwrap();
    let mut groups = Groups::default();
    let mut assigned = Vec::new();
    groups.assign(&chunk.views(&fields), chunk.len(), &mut assigned);
    assert_eq!(assigned, (0..60).chain(0..60).collect::<Vec<_>>());
    for group in 0..60 {
        let key = groups.key(group).to_vec();
        assert_eq!(groups.intern(&key), group as u32);
    }
}

#[test]
fn sketches_are_within_their_stated_error() {
    for count in [100, 9_000, 50_000] {
        let numbers: Vec<String> = (1..=count).map(|number| number.to_string()).collect();
        let numbers: Vec<&str> = numbers.iter().map(String::as_str).collect();
        let error = |name, exact: f64| {
            let estimate: f64 = run(name, "int", &numbers).unwrap().answer.parse().unwrap();
            (estimate / exact - 1.0).abs()
        };
        assert!(error("approx_distinct", count.into()) < 0.05);
        assert!(error("approx_percentile", 0.9 * f64::from(count)) < 0.008);
    }
}

/// Every built-in, over each type of number.
fn aggregates_of_numbers() -> Vec<Aggregate> {
    let mut aggregates = Vec::new();
    for name in Aggregate::NAMES {
        for ty in [Type::Int, Type::Float, Type::Decimal(4, 2)] {
            for is_distinct in [false, true] {
                let call = Call { name, value: Some(ty.clone()), is_distinct, fraction: Some(0.5), order: Vec::new() };
                if let Ok(aggregate) = Aggregate::builtin(&call) {
                    aggregates.push(aggregate);
                }
            }
        }
    }
    aggregates
}

fn merge_twice_and_answer(aggregate: &Aggregate, saved: &[u8]) -> Result<()> {
    let mut total = aggregate.start();
    total.resize(1);
    total.merge(0, saved)?;
    total.merge(0, saved)?;
    total.answer(0, &mut Vec::new())
}

#[test]
fn fuzz_stored_totals() {
    let aggregates = aggregates_of_numbers();
    let samples = ["avg", "stddev", "approx_distinct", "approx_percentile", "array_agg"]
        .map(|name| run(name, "int", &["1", "300"]).unwrap().saved);
    crate::base::fuzz(&samples.each_ref().map(Vec::as_slice), |saved| {
        let mut is_accepted = false;
        for aggregate in &aggregates {
            is_accepted |= merge_twice_and_answer(aggregate, saved).is_ok();
        }
        is_accepted
    });
}
