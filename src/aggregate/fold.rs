//! An accumulator from the state of one group, for the aggregates that gain nothing by working on whole columns.

use super::{Accumulator, Aggregate, Kind};
use crate::{
    base::Result,
    data::{Chunk, Column, Type, Value},
    state::key::{self, Direction},
};

/// One group's state. Saved bytes are part of the stored format.
pub(super) trait Fold: Clone + Send + Sync + 'static {
    const TAKES_NULLS: bool = false;

    /// `order` sorts as the row does under `ORDER BY`, and is empty without one. Gives the bytes by which it grew.
    fn add(&mut self, value: &Value<'_>, order: &[u8]) -> usize;
    fn merge(&mut self, saved: &[u8]) -> Result<()>;
    fn save(&self, out: &mut Vec<u8>);
    fn answer(&self, input: &Type) -> Result<Value<'static>>;

    fn take_elements(&mut self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn count_element(&mut self) {}
}

pub(super) fn aggregate<F: Fold>(
    kind: Kind,
    input: &Type,
    order: &[(Type, Direction)],
    output: Type,
    empty: F,
) -> Aggregate {
    let (input, order) = (input.clone(), order.to_vec());
    let start = move || Folds {
        input: input.clone(),
        order: order.clone(),
        empty: empty.clone(),
        groups: Vec::new(),
        grown: 0,
    };
    Aggregate::of(kind, vec![output], start)
}

pub(super) fn encoded(value: &Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    key::encode(&mut bytes, value);
    bytes
}

pub(super) fn as_float(value: &Value<'_>) -> f64 {
    match value {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Decimal(number) => number.units as f64 / 10_f64.powi(number.scale.into()),
        _ => f64::NAN,
    }
}

struct Folds<F> {
    input: Type,
    order: Vec<(Type, Direction)>,
    empty: F,
    groups: Vec<F>,
    grown: usize,
}

impl<F: Fold> Accumulator for Folds<F> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, self.empty.clone());
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let (values, mut order) = (Column::new(&arguments.columns[0], &self.input), Vec::new());
        let sorters: Vec<_> = arguments.columns[1..]
            .iter()
            .zip(&self.order)
            .map(|(array, (ty, way))| (Column::new(array, ty), *way))
            .collect();
        for (row, &group) in groups.iter().enumerate() {
            let value = values.get(row);
            if F::TAKES_NULLS || !value.is_null() {
                order.clear();
                sorters.iter().for_each(|(column, way)| key::encode_ordered(&mut order, &column.get(row), *way));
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
        self.groups[group].answer(&self.input).map(|value| out.push(value))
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
