//! `count(distinct x)`. Across batches the set lives in cells of its own, and only its size is here.

use super::{
    fold::{self, Fold},
    function::{Aggregate, Kind},
};
use crate::{
    base::Result,
    data::{Type, Value},
    state::{Reader, put_bytes, put_unsigned},
};
use std::collections::BTreeSet;

pub(super) fn aggregate(input: &Type) -> Aggregate {
    fold::aggregate(Kind::Collection, input, &[], Type::Int, Distinct::default())
}

#[derive(Clone, Default)]
struct Distinct {
    /// How many elements have been taken out and stored, each in a cell of its own.
    in_cells: u64,
    /// The elements that are still here, each as a key's field.
    elements: BTreeSet<Vec<u8>>,
}

impl Fold for Distinct {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let element = fold::encoded(value);
        let bytes = 2 * size_of::<Vec<u8>>() + element.len();
        if self.elements.insert(element) { bytes } else { 0 }
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        self.in_cells = self.in_cells.saturating_add(reader.unsigned()?);
        while !reader.is_empty() {
            self.elements.insert(reader.bytes()?.to_vec());
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.in_cells);
        for element in &self.elements {
            put_bytes(out, element);
        }
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        Ok(Value::Int(self.in_cells as i64 + self.elements.len() as i64))
    }

    fn take_elements(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.elements).into_iter().collect()
    }

    fn count_element(&mut self) {
        self.in_cells += 1;
    }
}
