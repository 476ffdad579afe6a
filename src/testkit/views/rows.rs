//! Bags of rows, as Tine and Postgres write them in JSON, made comparable.

use crate::data::{Fields, Type};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// A row's exact values as text, and its floats. A null float counts among the exact values.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
struct Row {
    exact: Vec<String>,
    floats: Vec<f64>,
}

impl Row {
    /// Floats must agree to 12 digits.
    fn is_like(&self, other: &Self) -> bool {
        let are_near = |(one, other): (&f64, &f64)| (one - other).abs() <= 1e-12 * one.abs().max(other.abs());
        self.exact == other.exact && self.floats.iter().zip(&other.floats).all(are_near)
    }
}

/// Each row with its weight.
#[derive(Default)]
pub(super) struct Bag(Vec<(Row, i64)>);

impl Bag {
    pub fn of(objects: &[impl AsRef<[u8]>], fields: &Fields) -> Self {
        let mut bag = Self::default();
        bag.add_all(objects, fields);
        bag
    }

    /// An object that has a `diff` counts so many times.
    pub fn add_all(&mut self, objects: &[impl AsRef<[u8]>], fields: &Fields) {
        for object in objects {
            let members: BTreeMap<&str, &RawValue> = serde_json::from_slice(object.as_ref()).unwrap();
            let mut row = Row { exact: Vec::new(), floats: Vec::new() };
            for field in fields.iter() {
                let text = members[field.name.as_str()].get();
                match (&field.ty, text.parse::<f64>()) {
                    (Type::Float, Ok(float)) => {
                        row.floats.push(float);
                        row.exact.push("~".to_owned());
                    }
                    (Type::Decimal(..), _) if text.contains('.') => {
                        row.exact.push(text.trim_end_matches('0').trim_end_matches('.').to_owned());
                    }
                    (Type::Timestamp, _) => row.exact.push(text.replace("+00:00", "Z")),
                    _ => row.exact.push(text.to_owned()),
                }
            }
            self.add(row, members.get("diff").map_or(1, |diff| diff.get().parse().unwrap()));
        }
    }

    fn add(&mut self, row: Row, weight: i64) {
        let start = self.0.partition_point(|(known, _)| known.exact < row.exact);
        let mut same_exact = self.0[start..].iter().take_while(|(known, _)| known.exact == row.exact);
        match same_exact.position(|(known, _)| known.is_like(&row)).map(|offset| start + offset) {
            Some(index) if self.0[index].1 + weight == 0 => drop(self.0.remove(index)),
            Some(index) => self.0[index].1 += weight,
            None => self.0.insert(start, (row, weight)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has no row more often than another has.
    pub fn is_within(&self, other: &Self) -> bool {
        let mut rest = Self(other.0.clone());
        for (row, weight) in &self.0 {
            rest.add(row.clone(), -weight);
        }
        rest.0.iter().all(|&(_, weight)| weight > 0)
    }

    /// Some rows that it has more often than `expected`, or less often. `None` if there are none.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        let mut rest = Self(self.0.clone());
        for (row, weight) in &expected.0 {
            rest.add(row.clone(), -weight);
        }
        let show = |(row, weight): &(Row, i64)| format!("{weight:+} of [{}] {:?}", row.exact.join(", "), row.floats);
        (!rest.is_empty()).then(|| rest.0.iter().take(5).map(show).collect::<Vec<_>>().join("; "))
    }
}
