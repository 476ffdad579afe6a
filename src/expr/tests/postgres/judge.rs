//! Runs one expression in Tine and in Postgres, and says how the two compare for each row.

use super::{
    grammar::Sample,
    server::{Answer, NULL_ITEM, SEPARATOR, Session},
    values::{COLUMNS, Cell, cell, fields},
};
use crate::{
    data::{Chunk, ChunkBuilder, Column, Type, Value},
    expr::{Expression, FieldTypes, Scope},
    format::Scalar,
};
use fastrand::Rng;

const ROWS: usize = 8;

/// What Tine refuses and Postgres works out: a part of Tine's message, and the start of the docs' example.
pub const LIMITS: [(&str, &str); 6] = [
    ("more than 38 digits", "9e37 * 100 / 100"),
    ("too large for decimal(38,", "9e37 * 100 / 100"),
    ("a decimal can't be", "CAST('NaN' AS decimal)"),
    ("fails whatever the row", "CASE WHEN false"),
    ("interval is out of range", "to_timestamp(0) + INTERVAL"),
    ("time is out of range", "to_timestamp(0) + INTERVAL"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Verdict {
    SameValue,
    BothNull,
    BothFail,
    /// Postgres gives Tine's answer once the documented differences are made up for.
    Difference,
    /// Tine fails at one of its documented limits.
    Limit,
}

/// Random rows, in Tine and in a session's table.
pub struct Input {
    cells: Vec<Vec<Cell>>,
    chunk: Chunk,
}

impl Input {
    pub fn new(random: &mut Rng, session: &Session) -> Self {
        let mut row = || COLUMNS.iter().map(|(_, kind, ty, _)| cell(kind, ty, random)).collect();
        let cells: Vec<Vec<Cell>> = (0..ROWS).map(|_| row()).collect();
        session.load(&cells);
        let fields = fields();
        let mut chunk = ChunkBuilder::new(&fields, ROWS);
        for row in &cells {
            let values: Vec<Value<'_>> =
                row.iter().zip(fields.iter()).map(|(cell, field)| read(cell, &field.ty)).collect();
            chunk.push(&values).unwrap();
        }
        Self { cells, chunk: chunk.finish().unwrap() }
    }

    /// The values that an expression reads of a row.
    fn describe(&self, row: usize, expression: &str) -> String {
        let words: Vec<&str> = expression.split(|c: char| !c.is_alphanumeric()).collect();
        let mut values = Vec::new();
        for (cell, (name, ..)) in self.cells[row].iter().zip(COLUMNS).filter(|(_, (name, ..))| words.contains(name)) {
            values.push(match cell {
                Cell::Scalar(value) => format!("{name} = {value:?}"),
                Cell::List(items) => format!("{name} = {items:?}"),
            });
        }
        values.join(", ")
    }
}

fn read(cell: &Cell, ty: &Type) -> Value<'static> {
    let scalar = |text: &Option<String>| match text {
        Some(hex) if *ty == Type::Bytes => {
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
            Value::Bytes(bytes.collect())
        }
        Some(text) => Scalar::of(ty).unwrap().read(text).unwrap().into_owned(),
        None => Value::Null,
    };
    match cell {
        Cell::Scalar(text) => scalar(text),
        Cell::List(None) => Value::Null,
        Cell::List(Some(items)) => Value::List(items.iter().map(scalar).collect()),
    }
}

fn show(value: &Value<'_>) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) | Value::Timestamp(number) => number.to_string(),
        Value::Date(days) => days.to_string(),
        Value::Float(float) => float.to_string(),
        Value::Decimal(decimal) => decimal.to_string(),
        Value::String(text) | Value::Json(text) => text.to_string(),
        Value::Bytes(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        Value::List(items) => {
            items.iter().map(|item| show(item).unwrap_or(NULL_ITEM.to_owned())).collect::<Vec<_>>().join(SEPARATOR)
        }
    })
}

fn tines_answers(expression: &Expression, chunk: &Chunk) -> Result<Vec<Answer>, String> {
    let mut failures = vec![None; chunk.len()];
    let reject = |_: &Chunk, row: usize, cause| {
        failures[row] = Some(cause);
        Ok(())
    };
    let (_, values) =
        expression.evaluate(chunk.clone(), 0, reject).map_err(|error| format!("no row is at fault: {error}"))?;
    let column = Column::new(&values, &expression.ty);
    let mut values = (0..values.len()).map(|row| show(&column.get(row)));
    Ok(failures.into_iter().map(|failure| failure.map_or_else(|| Ok(values.next().unwrap()), Err)).collect())
}

/// A float may be off by `tolerance` times its size.
fn agree(tine: &Answer, postgres: &Answer, ty: &Type, tolerance: f64) -> bool {
    match (tine, postgres) {
        (Ok(Some(tine)), Ok(Some(postgres))) if *ty == Type::Float => {
            let tine: f64 = tine.parse().unwrap();
            let postgres: f64 = postgres.parse().unwrap();
            tine == postgres
                || (tine - postgres).abs() < tolerance * postgres.abs()
                || (tine.is_nan() && postgres.is_nan())
        }
        (Ok(tine), Ok(postgres)) => tine == postgres,
        (tine, postgres) => tine.is_err() && postgres.is_err(),
    }
}

fn is_at_limit(cause: &str) -> bool {
    LIMITS.iter().any(|(words, _)| cause.contains(words))
}

/// Gives a verdict for each row, or says what is wrong.
pub fn judge(
    kind: &str,
    sample: &Sample,
    types: FieldTypes,
    input: &Input,
    session: &Session,
) -> Result<Vec<Verdict>, String> {
    let expression = match Expression::parse(&sample.tine, &Scope { field_types: types, ..Scope::of(fields()) }) {
        Ok(expression) => expression,
        Err(refusal) if is_at_limit(&refusal.to_string()) => return Ok(vec![Verdict::Limit; ROWS]),
        Err(refusal) => return Err(format!("Tine refuses it: {refusal}")),
    };
    let ty = &expression.ty;
    let is_plainly_wrong =
        types == FieldTypes::Free && matches!((kind, ty), ("json", Type::String) | ("float", Type::Decimal(..)));
    if is_plainly_wrong {
        return Err(format!("its field is {ty}"));
    }
    let tolerance = if kind == "nearly" { 1e-15 } else { 0.0 };
    let agree = |tine: &Answer, other: &Answer| agree(tine, other, ty, tolerance);
    let tines = tines_answers(&expression, &input.chunk)?;
    let all_rows: Vec<usize> = (0..ROWS).collect();
    let ask = |sql: &str, rows: &[usize]| {
        session.answers(sql, ty, rows).map_err(|cause| format!("Postgres refuses {sql}: {cause}"))
    };
    let mut verdicts = Vec::new();
    for (row, (tine, postgres)) in tines.iter().zip(ask(&sample.postgres, &all_rows)?).enumerate() {
        let fault = |what: String| format!("as {ty}, with {}: {what}", input.describe(row, &sample.tine));
        let alone = tines_answers(&expression, &input.chunk.take(&vec![row as u32].into()).unwrap())?.remove(0);
        if !agree(tine, &alone) {
            return Err(fault(format!("{tine:?} among other rows, and {alone:?} alone")));
        }
        verdicts.push(match tine {
            Ok(Some(_)) if agree(tine, &postgres) => Verdict::SameValue,
            Ok(None) if agree(tine, &postgres) => Verdict::BothNull,
            Err(_) if postgres.is_err() => Verdict::BothFail,
            _ if sample.adjusted != sample.postgres && agree(tine, &ask(&sample.adjusted, &[row])?[0]) => {
                Verdict::Difference
            }
            Err(cause) if is_at_limit(cause) => Verdict::Limit,
            _ => return Err(fault(format!("Tine gives {tine:?}, and Postgres {postgres:?}"))),
        });
    }
    Ok(verdicts)
}
