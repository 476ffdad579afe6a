use super::*;
use crate::{
    data::{ChunkBuilder, Field, Fields},
    format::{Scalar, write_json},
};

/// A name with `!` is DISTINCT. Aggregates each value apart, as separate batches would, and merges them. Gives the answer and its stored bytes.
fn run(name: &str, ty: &str, values: &[&str]) -> Result<(String, Vec<u8>)> {
    let ty: Type = ty.parse()?;
    let (aggregate, scalar) = (
        Aggregate::builtin(&Call {
            name: name.trim_end_matches('!'),
            value: Some(ty.clone()),
            is_distinct: name.ends_with('!'),
            fraction: Some(0.9),
            order: Vec::new(),
        })?,
        Scalar::of(&ty)?,
    );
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
    let mut values = Vec::new();
    total.answer(0, &mut values)?;
    write_json(&mut answer, &values[0], false);
    total.save(0, &mut saved);
    Ok((String::from_utf8(answer).unwrap(), saved))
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
        assert_eq!(run(name, ty, values).unwrap(), (answer.to_owned(), saved.to_vec()), "{name} of {ty}");
    }
}

#[test]
fn over_nothing_counts_and_sums_are_zero_and_the_rest_null() {
    let answers = Aggregate::NAMES.map(|name| run(name, "decimal(4,2)", &["null"]).unwrap().0);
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
    keys.iter().chain(&keys).for_each(|key| chunk.push(&[key.as_str().into()]).unwrap());
    let (chunk, mut groups, mut assigned) = (chunk.finish().unwrap(), Groups::default(), Vec::new());
    groups.assign(&chunk.views(&fields), chunk.len(), &mut assigned);
    assert_eq!(assigned, (0..60).chain(0..60).collect::<Vec<_>>());
    assert!((0..60).all(|group| groups.intern(&Vec::from(groups.key(group))) == group as u32));
}

#[test]
fn sketches_are_within_their_stated_error() {
    for count in [100, 9_000, 50_000] {
        let numbers: Vec<String> = (1..=count).map(|number| number.to_string()).collect();
        let numbers: Vec<&str> = numbers.iter().map(String::as_str).collect();
        let error =
            |name, exact: f64| (run(name, "int", &numbers).unwrap().0.parse::<f64>().unwrap() / exact - 1.0).abs();
        assert!(
            error("approx_distinct", count.into()) < 0.05 && error("approx_percentile", 0.9 * f64::from(count)) < 0.008
        );
    }
}

#[test]
fn fuzz_stored_totals() {
    let types = ["int", "float", "decimal(4,2)"].map(|name| name.parse::<Type>().unwrap());
    let calls = Aggregate::NAMES
        .iter()
        .flat_map(|name| types.iter().flat_map(move |ty| [false, true].map(|is_distinct| (name, ty, is_distinct))));
    let call = |(name, ty, is_distinct): (&&str, &Type, _)| {
        Aggregate::builtin(&Call { name, value: Some(ty.clone()), is_distinct, fraction: Some(0.5), order: Vec::new() })
            .ok()
    };
    let aggregates: Vec<_> = calls.filter_map(call).collect();
    let samples = ["avg", "stddev", "approx_distinct", "approx_percentile", "array_agg"]
        .map(|name| run(name, "int", &["1", "300"]).unwrap().1);
    crate::base::fuzz(&samples.each_ref().map(Vec::as_slice), |saved| {
        let is_taken = |aggregate: &&Aggregate| {
            let mut total = aggregate.start();
            total.resize(1);
            total
                .merge(0, saved)
                .and_then(|()| total.merge(0, saved))
                .and_then(|()| total.answer(0, &mut Vec::new()))
                .is_ok()
        };
        aggregates.iter().filter(is_taken).count() > 0
    });
}
