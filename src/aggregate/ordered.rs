//! The aggregates that depend on order: `first_value`, `last_value` and `array_agg`. Ties keep the order of arrival.

use super::{
    fold::{self, Fold},
    function::{Aggregate, Kind},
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

pub(super) fn aggregate(input: &Type, order: &[(Type, Direction)], pick: Pick) -> Aggregate {
    let empty = Ordered { pick, items: Vec::new() };
    match pick {
        Pick::First | Pick::Last => fold::aggregate(Kind::Combiner, input, order, input.clone(), empty),
        Pick::All => fold::aggregate(Kind::Collection, input, order, Type::List(Box::new(input.clone())), empty),
    }
}

/// Which of a group's values the answer has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pick {
    First,
    Last,
    All,
}

#[derive(Clone)]
struct Ordered {
    pick: Pick,
    /// The items in the order of their arrival. There is at most one, unless all are picked.
    items: Vec<Item>,
}

#[derive(Clone)]
struct Item {
    /// Bytes that sort as the row does under the `ORDER BY`.
    order: Vec<u8>,
    /// The value, as a key's field.
    value: Vec<u8>,
}

impl Ordered {
    /// Keeps an item if it may be part of the answer, and only then calls `value`. Gives the bytes by which this grew.
    fn offer(&mut self, order: &[u8], value: impl FnOnce() -> Vec<u8>) -> usize {
        if self.pick != Pick::All
            && let Some(best) = self.items.first_mut()
        {
            // Of two that tie, the newcomer is the later.
            let is_better = if self.pick == Pick::First { order < &best.order[..] } else { order >= &best.order[..] };
            if is_better {
                *best = Item { order: order.to_vec(), value: value() };
            }
            return 0;
        }
        let item = Item { order: order.to_vec(), value: value() };
        let bytes = size_of::<Item>() + item.order.len() + item.value.len();
        self.items.push(item);
        bytes
    }
}

impl Fold for Ordered {
    fn add(&mut self, value: &Value<'_>, order: &[u8]) -> usize {
        self.offer(order, || fold::encoded(value))
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        while !reader.is_empty() {
            let order = reader.bytes()?;
            let value = reader.bytes()?;
            self.offer(order, || value.to_vec());
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        for item in &self.items {
            put_bytes(out, &item.order);
            put_bytes(out, &item.value);
        }
    }

    fn answer(&self, input: &Type) -> Result<Value<'static>> {
        if self.items.is_empty() {
            return Ok(Value::Null);
        }
        let decode = |item: &Item| key::decode(&mut Reader(&item.value), input);
        match self.pick {
            Pick::First | Pick::Last => decode(&self.items[0]),
            Pick::All => {
                let mut items: Vec<&Item> = self.items.iter().collect();
                // The sort is stable, so ties stay in the order of their arrival.
                items.sort_by_key(|item| &item.order);
                let values = items.into_iter().map(decode).collect::<Result<_>>()?;
                Ok(Value::List(values))
            }
        }
    }
}
