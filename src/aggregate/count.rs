//! `count(*)` and `count(x)`.

use super::accumulator::Accumulator;
use crate::{
    base::Result,
    data::{Chunk, Value},
    state::{Reader, put_unsigned},
};

#[derive(Clone, Default)]
pub(super) struct Count {
    counts: Vec<u64>,
}

impl Accumulator for Count {
    fn resize(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        // `count(*)` has no column, and so no nulls to leave out.
        if let Some(nulls) = arguments.columns.first().and_then(|column| column.nulls()) {
            for row in nulls.valid_indices() {
                self.counts[groups[row] as usize] += 1;
            }
        } else {
            for &group in groups {
                self.counts[group as usize] += 1;
            }
        }
        Ok(())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let more = Reader(saved).unsigned()?;
        self.counts[group] = self.counts[group].checked_add(more).ok_or_else(Reader::damaged)?;
        Ok(())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        put_unsigned(out, self.counts[group]);
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        // No job counts 2^63 rows, so a greater count came from damaged bytes.
        let count = i64::try_from(self.counts[group]).map_err(|_| Reader::damaged())?;
        out.push(Value::Int(count));
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.counts)
    }
}
