//! Reads the cells of groups as the rows of their view, where that is no more than those groups.

use super::{
    plan::{AggregatePlan, Keeps},
    slice::value_of_first,
};
use crate::{base::Result, data::Value, runtime::ValueDecoder, state::Reader};
use std::sync::Arc;

#[derive(Clone)]
pub(in crate::operator::view) struct ShownGroups {
    /// None of its calls needs a bag for its answer.
    pub plan: Arc<AggregatePlan>,
    /// For each field after the key's, the index of its call.
    pub calls: Vec<usize>,
}

impl ShownGroups {
    /// The answer of each call. `None` if the group has no rows, or a call fails.
    fn answers(&self, stored: &[u8]) -> Result<Option<Vec<Value<'static>>>> {
        let mut reader = Reader(stored);
        if reader.time()? <= 0 {
            return Ok(None);
        }
        let mut answers = vec![Value::Null; self.plan.calls.len()];
        for (totals, answer) in self.plan.new_totals().into_iter().zip(&mut answers) {
            let Some(mut totals) = totals else { continue };
            totals.resize(1);
            totals.merge(0, reader.bytes()?)?;
            let Ok(value) = totals.answer(0)? else { return Ok(None) };
            *answer = value;
        }
        for (call, answer) in self.plan.calls.iter().zip(&mut answers) {
            if call.keeps == Keeps::First {
                *answer = value_of_first(call, reader.bytes()?)?;
            }
        }
        Ok(Some(answers))
    }
}

impl ValueDecoder for ShownGroups {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        let answers = self.answers(stored)?.ok_or_else(Reader::damaged)?;
        row.extend(self.calls.iter().map(|&call| answers[call].clone()));
        Ok(())
    }

    fn copies(&self, stored: &[u8]) -> Result<u64> {
        Ok(self.answers(stored)?.is_some().into())
    }
}
