//! One distinct row of a partition, while a batch has it in hand.

use super::plan::OverPlan;
use crate::{
    base::Result,
    data::{MICROS_A_DAY, Value},
    operator::view::deltas::Delta,
    runtime::BagEntry,
    state::{
        Bytes, Reader,
        key::{self, Direction},
    },
};

pub(super) struct Row {
    /// It is encoded without its partition.
    pub bytes: Bytes,
    /// So many of those bytes are the order's.
    order_bytes: usize,
    pub values: Vec<Value<'static>>,
    /// Where it lies along the order's first column, if distances in that can be measured. It never falls from row to row.
    pub position: i128,
    /// As it is stored, and as it is to be.
    pub old: Stored,
    pub new: Stored,
}

/// A bag's entry is a row's bytes, and then its note. No row is the start of another, so notes never change the order.
#[derive(Clone, Default)]
pub(super) struct Stored {
    pub weight: i64,
    /// The running value of each function that has one. A row with no positive weight has none.
    pub note: Bytes,
}

/// The positions of a null, which is at no distance from any value.
pub(super) const NULLS: [i128; 2] = [i128::MIN, i128::MAX];

impl Row {
    pub fn of_entry(plan: &OverPlan, partition: &[u8], entry: BagEntry<'_>) -> Result<Self> {
        let mut values = Vec::with_capacity(plan.output.len());
        let mut key = Reader(partition);
        for field in &plan.coding.fields[..plan.coding.key_len] {
            values.push(key::decode(&mut key, &field.ty)?);
        }
        let mut reader = Reader(entry.row);
        plan.coding.decode_next(&mut reader, plan.directions.len(), &mut values)?;
        let order_bytes = entry.row.len() - reader.0.len();
        plan.coding.decode_next(&mut reader, usize::MAX, &mut values)?;
        let (bytes, note) = entry.row.split_at(entry.row.len() - reader.0.len());
        let position = plan.directions.first().map_or(0, |&first| position_of(&values[plan.coding.key_len], first));
        let old = Stored { weight: entry.weight, note: Bytes::from_slice(note) };
        Ok(Self { bytes: Bytes::from_slice(bytes), order_bytes, values, position, new: old.clone(), old })
    }

    /// A row that is not stored yet.
    pub fn of_delta(plan: &OverPlan, delta: Delta<'_>) -> Result<Self> {
        let mut row = Self::of_entry(plan, delta.key, BagEntry { row: delta.rest, weight: 0, matches: 0 })?;
        row.new.weight = delta.weight;
        Ok(row)
    }

    /// The bytes that it shares with its peers.
    pub fn order(&self) -> &[u8] {
        &self.bytes[..self.order_bytes]
    }

    /// The value of a column of timestamps that are never null.
    pub fn time_at(&self, column: usize) -> i64 {
        let Value::Timestamp(time) = self.values[column] else { unreachable!("a row closes by a time that it has") };
        time
    }

    pub fn has_null_position(&self) -> bool {
        NULLS.contains(&self.position)
    }

    /// The position at some distance from its own.
    pub fn position_at(&self, distance: i128) -> i128 {
        if self.has_null_position() {
            return self.position;
        }
        self.position.saturating_add(distance).clamp(NULLS[0] + 1, NULLS[1] - 1)
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + 2 * (self.bytes.len() + self.old.note.len())
            + self.values.capacity() * size_of::<Value<'_>>()
    }
}

impl Stored {
    /// A negative weight only waits for its insert.
    pub fn copies(&self) -> usize {
        self.weight.max(0) as usize
    }
}

fn position_of(value: &Value<'_>, direction: Direction) -> i128 {
    let position = match *value {
        Value::Null => return NULLS[usize::from(!direction.nulls_first)],
        Value::Int(number) | Value::Timestamp(number) => number.into(),
        Value::Date(days) => i128::from(days) * i128::from(MICROS_A_DAY),
        Value::Decimal(decimal) => decimal.units,
        _ => 0,
    };
    if direction.descending { -position } else { position }
}
