//! An accumulator from the state of one group, for the aggregates that gain nothing by working on whole columns.

use super::{
    accumulator::Accumulator,
    function::{Aggregate, Kind},
};
use crate::{
    base::Result,
    data::{Chunk, Column, Type, Value},
    state::key::{self, Direction},
};

/// One group's state. Each method but `add` does for that group what the [`Accumulator`] method of its name does.
///
/// Saved bytes are part of the stored format.
pub(super) trait Fold: Clone + Send + Sync + 'static {
    /// Folds in one row, and gives the bytes by which the state grew.
    ///
    /// `order` sorts as the row does under the call's `ORDER BY`, and is empty without one.
    fn add(&mut self, value: &Value<'_>, order: &[u8]) -> usize;

    fn merge(&mut self, saved: &[u8]) -> Result<()>;

    fn save(&self, out: &mut Vec<u8>);

    /// `input` is the type of the values that were added.
    fn answer(&self, input: &Type) -> Result<Value<'static>>;

    fn take_elements(&mut self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn count_element(&mut self) {}
}

/// An aggregate whose groups each start as a clone of `empty`.
pub(super) fn aggregate<F: Fold>(
    kind: Kind,
    input: &Type,
    order: &[(Type, Direction)],
    output: Type,
    empty: F,
) -> Aggregate {
    let input = input.clone();
    let order = order.to_vec();
    let start = move || Folds {
        input: input.clone(),
        order: order.clone(),
        empty: empty.clone(),
        groups: Vec::new(),
        grown: 0,
    };
    Aggregate::new(kind, vec![output], start)
}

/// A value as a key's field.
pub(super) fn encoded(value: &Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    key::encode(&mut bytes, value);
    bytes
}

/// A number of any type as a float. Any other value is NaN.
pub(super) fn as_float(value: &Value<'_>) -> f64 {
    match value {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Decimal(number) => number.units as f64 / 10_f64.powi(number.scale.into()),
        _ => f64::NAN,
    }
}

/// The accumulator that holds one [`Fold`] for each group.
struct Folds<F> {
    input: Type,
    order: Vec<(Type, Direction)>,
    empty: F,
    groups: Vec<F>,
    /// About how many bytes the groups hold on the heap.
    grown: usize,
}

impl<F: Fold> Accumulator for Folds<F> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, self.empty.clone());
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let values = Column::new(&arguments.columns[0], &self.input);
        let mut sort_columns = Vec::new();
        for (array, (ty, direction)) in arguments.columns[1..].iter().zip(&self.order) {
            sort_columns.push((Column::new(array, ty), *direction));
        }
        let mut order = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let value = values.get(row);
            if !value.is_null() {
                order.clear();
                for (column, direction) in &sort_columns {
                    key::encode_ordered(&mut order, &column.get(row), *direction);
                }
                self.grown += self.groups[group as usize].add(&value, &order);
            }
        }
        Ok(())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        self.grown += saved.len();
        self.groups[group].merge(saved)
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        self.groups[group].save(out);
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        out.push(self.groups[group].answer(&self.input)?);
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups) + self.grown
    }

    fn take_elements(&mut self, group: usize) -> Vec<Vec<u8>> {
        self.groups[group].take_elements()
    }

    fn count_element(&mut self, group: usize) {
        self.groups[group].count_element();
    }
}
