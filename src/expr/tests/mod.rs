//! Expressions from text to values, and the messages for their mistakes.

mod postgres;

use super::*;
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Column, Decimal, Field, Fields, Value},
    format::write_json,
};

fn fields() -> Fields {
    let fields = [("n", "int"), ("Amount", "decimal(18,2)"), ("user", "string"), ("doc", "json"), ("end", "timestamp")];
    Fields::new(fields.map(|(name, ty)| Field::new(name, ty.parse().unwrap()))).unwrap()
}

/// The values as JSON, and the rows that failed.
fn evaluate(text: &str, numbers: &[i64]) -> Result<(Vec<String>, Vec<usize>)> {
    let expression = Expression::parse(text, &Scope::of(fields()))?;
    let mut chunk = ChunkBuilder::new(&fields(), 1);
    let amount = Decimal { units: 1999, scale: 2 };
    let doc = r#"{"a": {"b": ["x", 2]}}"#;
    for &n in numbers {
        chunk.push(&[
            Value::Int(n),
            Value::Decimal(amount),
            " a  b".into(),
            Value::Json(doc.into()),
            Value::Timestamp(0),
        ])?;
    }
    let mut failed = Vec::new();
    let reject = |_: &Chunk, row, _| {
        failed.push(row);
        Ok(())
    };
    let (kept, values) = expression.evaluate(chunk.finish()?, 86_400_500, reject)?;
    let json = |row| {
        let mut json = Vec::new();
        write_json(&mut json, &Column::new(&values, &expression.ty).get(row), false);
        String::from_utf8(json).unwrap()
    };
    Ok(((0..kept.len()).map(json).collect(), failed))
}

#[test]
fn values() {
    let cases = [
        ("0.1 + 0.2", "0.3"),
        ("Amount * 0.015", "0.29985"),
        ("round(Amount * 0.015, 2)", "0.30"),
        ("Amount > 0 AND n IN (1, 7)", "true"),
        ("-n / 2", "-3"),
        ("UPPER(trim(user)) || '!'", r#""A  B!""#),
        ("substring(user FROM 2 FOR 1)", r#""a""#),
        ("split(user, ' ')", r#"["a","b"]"#),
        ("split('a,b', ',')[2]", r#""b""#),
        ("length(user)", "5"),
        ("json_get(doc, 'a.b[0]')", r#""x""#),
        ("cast(json_get(doc, '$.a.b[1]') AS int) + 1", "3"),
        ("json_get(doc, 'missing')", "null"),
        (
            "json_build_object('a', 1.50, 2, json_build_array('\"', NULL, 1 / 3.0 > 0))",
            r#"{"a":1.50,"2":["\"",null,true]}"#,
        ),
        (
            "json_build_array(json_build_object(), to_json('1'), CAST('1' AS json), 1 / 4.0)",
            r#"[{},"1",1,0.25000000000000000000]"#,
        ),
        ("to_json(timestamp '2025-03-01 10:00:00')", r#""2025-03-01T10:00:00""#),
        ("doc", r#"{"a": {"b": ["x", 2]}}"#),
        ("coalesce(NULL, n)", "7"),
        ("nvl2(user, 1, 2)", "1"),
        ("CASE WHEN n > 5 THEN 'big' ELSE 'small' END", r#""big""#),
        ("now()", r#""1970-01-02T00:00:00.500Z""#),
        ("current_date", r#""1970-01-02""#),
        ("end + interval '1 hour'", r#""1970-01-01T01:00:00Z""#),
        ("extract(year FROM end)", "1970"),
        ("date_trunc('day', now()) > '1970-01-01T12:00:00Z'", "true"),
    ];
    for (text, expected) in cases {
        assert_eq!(evaluate(text, &[7]).unwrap(), (vec![expected.to_owned()], vec![]), "{text}");
    }
}

#[test]
fn only_the_rows_at_fault_fail() {
    let numbers = [1, i64::MAX, 0, i64::MIN, 2];
    let cases: [(_, &[usize]); 7] = [
        ("n + 1", &[1]),
        ("-n", &[3]),
        ("abs(n * 2)", &[1, 3]),
        ("10 / n", &[2]),
        ("CASE WHEN n <> 0 THEN 10 / n END", &[]),
        ("9223372036854775807 + 1", &[0, 1, 2, 3, 4]),
        ("cast(n AS decimal(38,0)) * 11000000000000000000", &[1, 3]),
    ];
    for (text, expected) in cases {
        let (values, failed) = evaluate(text, &numbers).unwrap();
        assert_eq!(failed, expected, "{text}");
        assert_eq!(values.len(), numbers.len() - expected.len(), "{text}");
    }
}

#[test]
fn mistakes_name_their_cure_and_place() {
    let cases = [
        ("1 + amount", "Did you mean `Amount`?", 4),
        ("uper(user)", "Did you mean `upper`?", 0),
        ("n + random()", "same rows", 4),
        ("doc.a", "json_get", 0),
        ("n >", "found nothing more", 3),
        ("n n", "expected the end", 2),
        ("user + end", "does not fit", 0),
        ("end - end", "can't hold", 0),
        (&["n"; 600].join("+"), "at most 500 operators", 0),
    ];
    for (text, expected, offset) in cases {
        let error = evaluate(text, &[]).unwrap_err();
        assert!(error.to_string().contains(expected), "{text}: {error}");
        assert_eq!(error.subject(), Some((text, offset)));
    }
}

/// The manifest holds these, so a change would refuse users' stores.
#[test]
fn aggregate_calls_have_one_spelling() {
    let canonical = |text| Sql::parse(text, &fields()).unwrap().aggregate_call().unwrap().canonical;
    assert_eq!(canonical("COUNT( * )"), "count(*)");
    assert_eq!(canonical("sum(n*2) filter(where user<>'a')"), "sum(n * 2) FILTER (WHERE user <> 'a')");
}
