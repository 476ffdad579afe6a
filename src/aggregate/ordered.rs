//! The aggregates that depend on order: `first_value`, `last_value` and `array_agg`. Ties keep the order of arrival.

use super::{
    Aggregate, Kind,
    fold::{self, Fold},
};
use crate::{
    base::Result,
    data::{Type, Value},
    state::{
        Reader,
        key::{self, Direction},
        put_bytes,
    },
};

pub(super) fn aggregate(name: &str, input: &Type, order: &[(Type, Direction)]) -> Aggregate {
    let keeping = |keep| Ordered { keep, items: Vec::new() };
    match name {
        "first_value" => fold::aggregate(Kind::Combiner, input, order, input.clone(), keeping(Keep::First)),
        "last_value" => fold::aggregate(Kind::Combiner, input, order, input.clone(), keeping(Keep::Last)),
        _ => fold::aggregate(Kind::Collection, input, order, Type::List(Box::new(input.clone())), keeping(Keep::All)),
    }
}

pub(super) fn latest(input: &Type) -> Aggregate {
    fold::aggregate(Kind::Reducer, input, &[], input.clone(), Latest(fold::encoded(&Value::Null)))
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    First,
    Last,
    All,
}

#[derive(Clone)]
struct Ordered {
    keep: Keep,
    /// Each item's order and value, as they arrived.
    items: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Ordered {
    fn offer(&mut self, order: &[u8], value: impl FnOnce() -> Vec<u8>) -> usize {
        let replaces = match (self.keep, self.items.first()) {
            (Keep::All, _) | (_, None) => false,
            (Keep::First, Some((best, _))) if order < &best[..] => true,
            (Keep::Last, Some((best, _))) if order >= &best[..] => true,
            _ => return 0,
        };
        let item = (order.to_vec(), value());
        let bytes = size_of_val(&item) + item.0.len() + item.1.len();
        if replaces {
            self.items.clear();
        }
        self.items.push(item);
        if replaces { 0 } else { bytes }
    }
}

impl Fold for Ordered {
    fn add(&mut self, value: &Value<'_>, order: &[u8]) -> usize {
        self.offer(order, || fold::encoded(value))
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        while !reader.is_empty() {
            let (order, value) = (reader.bytes()?, reader.bytes()?);
            self.offer(order, || value.to_vec());
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        self.items.iter().flat_map(|(order, value)| [order, value]).for_each(|bytes| put_bytes(out, bytes));
    }

    fn answer(&self, input: &Type) -> Result<Value<'static>> {
        let mut items: Vec<_> = self.items.iter().collect();
        items.sort_by_key(|(order, _)| order);
        let mut values =
            items.iter().map(|(_, value)| key::decode(&mut Reader(value), input)).collect::<Result<Vec<_>>>()?;
        Ok(if self.keep == Keep::All && !values.is_empty() { Value::List(values) } else { values.pop().into() })
    }
}

#[derive(Clone)]
struct Latest(Vec<u8>);

impl Fold for Latest {
    const TAKES_NULLS: bool = true;

    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let before = self.0.capacity();
        self.0.clear();
        key::encode(&mut self.0, value);
        self.0.capacity() - before
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        saved.clone_into(&mut self.0);
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }

    fn answer(&self, input: &Type) -> Result<Value<'static>> {
        key::decode(&mut Reader(&self.0), input)
    }
}
