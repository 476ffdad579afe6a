//! `min` and `max` of any type. Values are kept as keys are, so comparing their bytes compares them.

use super::{accumulator::Accumulator, function::Aggregate};
use crate::{
    base::Result,
    data::{Chunk, Column, Type, Value},
    state::{Bytes, Reader, key},
};

/// Which end of the values' order is wanted.
#[derive(Clone, Copy)]
pub(super) enum End {
    Least,
    Greatest,
}

pub(super) fn aggregate(input: &Type, end: End) -> Aggregate {
    Aggregate::combiner(input.clone(), Extreme { ty: input.clone(), end, best: Vec::new(), spilled: 0 })
}

#[derive(Clone)]
struct Extreme {
    ty: Type,
    end: End,
    /// Each group's best value so far. It is empty until the group has seen a value.
    best: Vec<Bytes>,
    /// An upper bound on the bytes that `best` holds on the heap.
    spilled: usize,
}

impl End {
    #[inline]
    fn prefers(self, candidate: &[u8], best: &[u8]) -> bool {
        match self {
            Self::Least => candidate < best,
            Self::Greatest => candidate > best,
        }
    }
}

impl Extreme {
    fn offer(&mut self, group: usize, candidate: &[u8]) {
        let best = &mut self.best[group];
        if best.is_empty() || self.end.prefers(candidate, best) {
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
        let column = Column::new(&arguments.columns[0], &self.ty);
        let mut encoded = Vec::new();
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
        let best = &self.best[group];
        let answer = if best.is_empty() { Value::Null } else { key::decode(&mut Reader(best), &self.ty)? };
        out.push(answer);
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.best) + self.spilled
    }
}
