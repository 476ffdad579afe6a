//! `count(*)` and `count(x)`.

use super::Accumulator;
use crate::{
    base::Result,
    data::{Chunk, Value},
    state::{Reader, put_unsigned},
};

#[derive(Clone, Default)]
pub(super) struct Count(Vec<u64>);

impl Accumulator for Count {
    fn resize(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        match arguments.columns.first().and_then(|column| column.nulls()) {
            None => groups.iter().for_each(|&group| self.0[group as usize] += 1),
            Some(nulls) => nulls.valid_indices().for_each(|row| self.0[groups[row] as usize] += 1),
        }
        Ok(())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        self.0[group] = self.0[group].checked_add(Reader(saved).unsigned()?).ok_or_else(Reader::damaged)?;
        Ok(())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        put_unsigned(out, self.0[group]);
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        self.0[group].try_into().map(|count| out.push(Value::Int(count))).map_err(|_| Reader::damaged())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.0)
    }
}
