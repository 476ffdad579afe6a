//! `min` and `max` of any type. Values are kept as keys are, so comparing their bytes compares them.

use super::Accumulator;
use crate::{
    base::Result,
    data::{Chunk, Column, Type, Value},
    state::{Bytes, Reader, key},
};

#[derive(Clone)]
pub(super) struct Extreme {
    ty: Type,
    wants_greatest: bool,
    /// Empty until a group has seen a value.
    best: Vec<Bytes>,
    /// An upper bound on the bytes that `best` holds on the heap.
    spilled: usize,
}

impl Extreme {
    pub fn new(ty: &Type, wants_greatest: bool) -> Self {
        Self { ty: ty.clone(), wants_greatest, best: Vec::new(), spilled: 0 }
    }

    fn offer(&mut self, group: usize, candidate: &[u8]) {
        let best = &mut self.best[group];
        if best.is_empty() || if self.wants_greatest { candidate > &best[..] } else { candidate < &best[..] } {
            self.spilled += candidate.len().saturating_sub(best.capacity());
            best.clear();
            best.extend_from_slice(candidate);
        }
    }
}

impl Accumulator for Extreme {
    fn resize(&mut self, groups: usize) {
        self.best.resize(groups, Bytes::new());
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let (column, mut encoded) = (Column::new(&arguments.columns[0], &self.ty), Vec::new());
        for (row, &group) in groups.iter().enumerate() {
            let value = column.get(row);
            if !matches!(value, Value::Null) {
                encoded.clear();
                key::encode(&mut encoded, &value);
                self.offer(group as usize, &encoded);
            }
        }
        Ok(())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        if !saved.is_empty() {
            self.offer(group, saved);
        }
        Ok(())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.best[group]);
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        out.push(match &self.best[group][..] {
            [] => Value::Null,
            best => key::decode(&mut Reader(best), &self.ty)?,
        });
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.best) + self.spilled
    }
}
