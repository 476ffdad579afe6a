//! Expected rows, and how they differ from those that came. Order does not count, nor do fields that are left out.

use crate::{
    data::{Fields, Type, Value},
    format::{Scalar, write_json},
    spec::{Node, Spec},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, HashMap};

/// The most missing rows that a diff shows, and the most unexpected ones.
const SHOWN_ROWS: usize = 20;
/// The relative error that floats may have, since the last digits of a sum depend on its order.
const TOLERANCE: f64 = 1e-12;

/// Each field's value as JSON text. `None` stands for a field that is left out, and a null is `Some("null")`.
type Row = Vec<Option<String>>;

/// The rows that a step expects.
pub(super) struct Expected {
    fields: Fields,
    rows: Vec<Row>,
}

impl Expected {
    pub fn read(node: &Node, fields: &Fields) -> Spec<Self> {
        let mut rows = Vec::new();
        for row in node.items() {
            rows.push(read_row(row, fields)?);
        }
        Ok(Self { fields: fields.clone(), rows })
    }

    /// The lines of a diff against the JSON objects that came, or `None` if those are as expected.
    pub fn diff(&self, objects: &[Vec<u8>]) -> Option<Vec<String>> {
        let actual: Vec<Row> = objects.iter().map(|json| self.parse_row(json)).collect();
        let mut partners = vec![None; actual.len()];
        let mut missing = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            let mut tried = vec![false; actual.len()];
            if !self.find_partner(index, &actual, &mut partners, &mut tried) {
                missing.push(row);
            }
        }
        let mut extra = Vec::new();
        for (row, partner) in actual.iter().zip(&partners) {
            if partner.is_none() {
                extra.push(row);
            }
        }
        if missing.is_empty() && extra.is_empty() {
            return None;
        }
        let matched = actual.len() - extra.len();
        let mut lines = vec![format!("  {} expected (-), {} came (+), {matched} alike", self.rows.len(), actual.len())];
        lines.extend(self.describe_unmatched(&missing, extra));
        Some(lines)
    }

    fn parse_row(&self, json: &[u8]) -> Row {
        let members: HashMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
        self.fields.names().map(|name| members.get(name).map(|value| value.get().to_owned())).collect()
    }

    /// Pairs the expected row of index `wanted` with an actual one, and says whether it could.
    ///
    /// A row that leaves fields out may fit several, so an earlier row gives up its partner if it can find another.
    /// This is the augmenting path of bipartite matching. For each actual row, `partners` has the index of its expected
    /// row, and `tried` says whether this search has been through it.
    fn find_partner(&self, wanted: usize, actual: &[Row], partners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        let fits = |index: usize| self.differences(&self.rows[wanted], &actual[index]).next().is_none();
        if let Some(free) = (0..actual.len()).find(|&index| partners[index].is_none() && fits(index)) {
            partners[free] = Some(wanted);
            return true;
        }
        for index in 0..actual.len() {
            if tried[index] || !fits(index) {
                continue;
            }
            tried[index] = true;
            if let Some(earlier) = partners[index]
                && self.find_partner(earlier, actual, partners, tried)
            {
                partners[index] = Some(wanted);
                return true;
            }
        }
        false
    }

    /// Shows each missing row with the extra row that is most like it, and then the extra rows that are left.
    fn describe_unmatched(&self, missing: &[&Row], mut extra: Vec<&Row>) -> Vec<String> {
        let mut lines = Vec::new();
        for wanted in missing.iter().take(SHOWN_ROWS) {
            lines.push(format!("  - {}", self.show(wanted)));
            let Some(index) = self.nearest(wanted, &extra) else { continue };
            let row = extra.remove(index);
            lines.push(format!("  + {}", self.show(row)));
            for field in self.differences(wanted, row) {
                let actual = row[field].as_deref().unwrap_or_default();
                let expected = wanted[field].as_deref().unwrap_or_default();
                lines.push(format!("      {} is {actual}, not {expected}", self.fields[field].name));
            }
        }
        for row in extra.iter().take(SHOWN_ROWS) {
            lines.push(format!("  + {}", self.show(row)));
        }
        if missing.len() > SHOWN_ROWS || extra.len() > SHOWN_ROWS {
            lines.push("  and more".to_owned());
        }
        lines
    }

    /// The index of the row that differs least from `wanted`, if it agrees in some field or differs in only one.
    fn nearest(&self, wanted: &Row, rows: &[&Row]) -> Option<usize> {
        let distance = |index: usize| self.differences(wanted, rows[index]).count();
        let nearest = (0..rows.len()).min_by_key(|&index| distance(index))?;
        let given_fields = wanted.iter().flatten().count();
        if distance(nearest) < given_fields.max(2) { Some(nearest) } else { None }
    }

    /// The indexes of the fields that `wanted` gives, and in which `actual` differs.
    fn differences<'a>(&'a self, wanted: &'a Row, actual: &'a Row) -> impl Iterator<Item = usize> + 'a {
        (0..self.fields.len()).filter(|&field| match (&wanted[field], &actual[field]) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(wanted), Some(actual)) => wanted != actual && !is_same(wanted, actual, &self.fields[field].ty),
        })
    }

    fn show(&self, row: &Row) -> String {
        let mut members = Vec::new();
        for (name, value) in self.fields.names().zip(row) {
            if let Some(value) = value {
                members.push(format!("{name}: {value}"));
            }
        }
        format!("{{{}}}", members.join(", "))
    }
}

/// Reads an expected row: a map of some fields, or a list with a value for each.
fn read_row(node: &Node, fields: &Fields) -> Spec<Row> {
    let mut given = Vec::new();
    if node.is_list() && node.items().len() == fields.len() {
        given.extend(node.items().iter().enumerate());
    } else if node.is_list() || node.is_text() {
        return Err(node.fault(format!("a row is a map, or a list with a value for each of [{fields}]")));
    } else {
        for (name, value) in node.pairs().unwrap_or_default() {
            let index = fields.index_of(name.text()?).map_err(|error| name.blame(&error))?;
            given.push((index, value));
        }
    }
    let mut row = vec![None; fields.len()];
    for (index, value) in given {
        let mut json = Vec::new();
        write_json(&mut json, &read_value(value, &fields[index].ty)?, false);
        row[index] = Some(String::from_utf8_lossy(&json).into_owned());
    }
    Ok(row)
}

fn read_value(node: &Node, ty: &Type) -> Spec<Value<'static>> {
    if node.is_null() {
        return Ok(Value::Null);
    }
    match ty {
        Type::Json => Ok(Value::Json(node.json_text().into())),
        Type::List(item) => {
            node.items().iter().map(|node| read_value(node, item)).collect::<Spec<_>>().map(Value::List)
        }
        scalar => {
            let reader = Scalar::of(scalar).map_err(|error| node.blame(&error))?;
            match reader.read(node.text()?) {
                Ok(value) => Ok(value.into_owned()),
                Err(cause) => Err(node.fault(format!("{cause}, so no row can have it"))),
            }
        }
    }
}

/// Whether two JSON texts are the same value of a type. It goes down through lists and objects by itself, since a JSON
/// library would take all numbers through floats.
fn is_same(wanted: &str, actual: &str, ty: &Type) -> bool {
    let inner = if let Type::List(item) = ty { item } else { ty };
    let is_alike = |a: &RawValue, b: &RawValue| is_same(a.get(), b.get(), inner);
    if let Some((a, b)) = parse_both::<Vec<&RawValue>>(wanted, actual) {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b))
    } else if let Some((a, b)) = parse_both::<BTreeMap<String, &RawValue>>(wanted, actual) {
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_alike(a, b))
    } else if *ty == Type::Float
        && let Some((a, b)) = parse_both::<f64>(wanted, actual)
    {
        (a - b).abs() <= TOLERANCE * a.abs()
    } else {
        wanted == actual
    }
}

fn parse_both<'a, T: Deserialize<'a>>(wanted: &'a str, actual: &'a str) -> Option<(T, T)> {
    Some((serde_json::from_str(wanted).ok()?, serde_json::from_str(actual).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_floats_are_compared_loosely() {
        assert!(is_same("[0.3]", "[0.30000000000000004]", &Type::List(Type::Float.into())));
        assert!(is_same(r#"{"a":[1],"b":2}"#, r#"{"b": 2, "a": [ 1 ]}"#, &Type::Json));
        assert!(!is_same("[12345678901234567890123]", "[12345678901234567890124]", &Type::Json));
        assert!(!is_same("1000000000000000.01", "1000000000000000.02", &Type::Decimal(38, 2)));
    }
}
