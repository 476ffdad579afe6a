//! Expected rows, and how they differ from those that came. Order does not count, nor do fields that are left out.

use crate::{
    data::{Fields, Type, Value},
    format::{Scalar, write_json},
    spec::{Node, Spec},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, HashMap};

/// Of each kind, in a diff.
const SHOWN_ROWS: usize = 20;
/// The last digits of a float's sum depend on its order.
const TOLERANCE: f64 = 1e-12;

/// Each field's value as JSON, if it has one.
type Row = Vec<Option<String>>;

pub(super) struct Expected {
    fields: Fields,
    rows: Vec<Row>,
}

impl Expected {
    pub fn read(rows: &Node, fields: &Fields) -> Spec<Self> {
        let read = |node: &Node| {
            let (mut row, mut given) = (vec![None; fields.len()], Vec::new());
            if node.is_list() && node.items().len() == fields.len() {
                given.extend(node.items().iter().enumerate());
            } else if node.is_list() || node.is_text() {
                return Err(node.fault(format!("a row is a map, or a list with a value for each of [{fields}]")));
            }
            for (name, value) in node.pairs().unwrap_or_default() {
                given.push((fields.index_of(name.text()?).map_err(|error| name.blame(&error))?, value));
            }
            for (index, node) in given {
                let mut json = Vec::new();
                write_json(&mut json, &value(node, &fields[index].ty)?, false);
                row[index] = Some(String::from_utf8_lossy(&json).into_owned());
            }
            Ok(row)
        };
        Ok(Self { fields: fields.clone(), rows: rows.items().iter().map(read).collect::<Spec<_>>()? })
    }

    /// `came` has JSON objects. `None` if they are as expected.
    pub fn diff(&self, came: &[Vec<u8>]) -> Option<Vec<String>> {
        let parse = |json: &Vec<u8>| {
            let members: HashMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
            self.fields.names().map(|name| members.get(name).map(|value| value.get().to_owned())).collect()
        };
        let came: Vec<Row> = came.iter().map(parse).collect();
        let mut partners = vec![None; came.len()];
        let is_missing = |&wanted: &usize| !self.pair(wanted, &came, &mut partners, &mut vec![false; came.len()]);
        let missing: Vec<usize> = (0..self.rows.len()).filter(is_missing).collect();
        let mut extra: Vec<&Row> =
            came.iter().zip(&partners).filter(|(_, partner)| partner.is_none()).map(|(row, _)| row).collect();
        if missing.is_empty() && extra.is_empty() {
            return None;
        }
        let matched = came.len() - extra.len();
        let mut lines = vec![format!("  {} expected (-), {} came (+), {matched} alike", self.rows.len(), came.len())];
        for wanted in missing.iter().take(SHOWN_ROWS).map(|&index| &self.rows[index]) {
            lines.push(format!("  - {}", self.show(wanted)));
            let given = wanted.iter().flatten().count();
            let nearest = (0..extra.len()).min_by_key(|&index| self.differences(wanted, extra[index]).count());
            if let Some(index) = nearest.filter(|&index| self.differences(wanted, extra[index]).count() < given.max(2))
            {
                let row = extra.remove(index);
                let text = |row: &Row, field: usize| row[field].clone().unwrap_or_default();
                let explain = |field: usize| {
                    format!("      {} is {}, not {}", self.fields[field].name, text(row, field), text(wanted, field))
                };
                lines.push(format!("  + {}", self.show(row)));
                lines.extend(self.differences(wanted, row).map(explain));
            }
        }
        lines.extend(extra.iter().take(SHOWN_ROWS).map(|row| format!("  + {}", self.show(row))));
        lines.extend((missing.len().max(extra.len()) > SHOWN_ROWS).then(|| "  and more".to_owned()));
        Some(lines)
    }

    /// Finds a partner for an expected row. One that leaves fields out may fit several, so earlier ones move aside if they can.
    fn pair(&self, wanted: usize, came: &[Row], partners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        let fits = |index: &usize| self.differences(&self.rows[wanted], &came[*index]).next().is_none();
        let free = (0..came.len()).filter(|&index| partners[index].is_none()).find(fits);
        let found = free.or_else(|| {
            (0..came.len()).filter(fits).find(|&index| {
                !std::mem::replace(&mut tried[index], true)
                    && partners[index].is_some_and(|other| self.pair(other, came, partners, tried))
            })
        });
        found.inspect(|&index| partners[index] = Some(wanted)).is_some()
    }

    fn differences<'a>(&'a self, wanted: &'a Row, came: &'a Row) -> impl Iterator<Item = usize> + 'a {
        (0..self.fields.len()).filter(|&field| match (&wanted[field], &came[field]) {
            (Some(wanted), Some(came)) => wanted != came && !is_same(wanted, came, &self.fields[field].ty),
            (wanted, _) => wanted.is_some(),
        })
    }

    fn show(&self, row: &Row) -> String {
        let members =
            self.fields.names().zip(row).filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?)));
        format!("{{{}}}", Vec::from_iter(members).join(", "))
    }
}

fn value(node: &Node, ty: &Type) -> Spec<Value<'static>> {
    match ty {
        _ if node.is_null() => Ok(Value::Null),
        Type::Json => Ok(Value::Json(node.json_text().into())),
        Type::List(item) => node.items().iter().map(|node| value(node, item)).collect::<Spec<_>>().map(Value::List),
        _ => {
            let read = Scalar::of(ty).map_err(|error| node.blame(&error))?.read(node.text()?);
            // The cure for a record is no cure here.
            let cause = |cause: String| cause.split(". Widen").next().unwrap_or_default().to_owned();
            read.map(Value::into_owned).map_err(|why| node.fault(format!("{}, so no row can have it", cause(why))))
        }
    }
}

fn is_same(wanted: &str, came: &str, ty: &Type) -> bool {
    fn both<'a, T: Deserialize<'a>>(wanted: &'a str, came: &'a str) -> Option<(T, T)> {
        serde_json::from_str(wanted).ok().zip(serde_json::from_str(came).ok())
    }
    // A JSON library would take numbers through floats, so this goes down by itself.
    let inner = if let Type::List(item) = ty { item } else { ty };
    let is_alike = |a: &RawValue, b: &RawValue| is_same(a.get(), b.get(), inner);
    if let Some((a, b)) = both::<Vec<&RawValue>>(wanted, came) {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b))
    } else if let Some((a, b)) = both::<BTreeMap<String, &RawValue>>(wanted, came) {
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_alike(a, b))
    } else if let Some((a, b)) = both::<f64>(wanted, came).filter(|_| *ty == Type::Float) {
        (a - b).abs() <= TOLERANCE * a.abs()
    } else {
        wanted == came
    }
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
