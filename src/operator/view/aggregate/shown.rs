//! Reads the cells of groups as the rows of their view, where that is no more than those groups.

use super::{
    plan::{AggregatePlan, Keeps},
    slice::value_of_first,
    totals::Totals,
};
use crate::{base::Result, data::Value, runtime::ValueDecoder, state::Reader};
use std::sync::Arc;

pub(in crate::operator::view) struct ShownGroups {
    /// None of its calls needs a bag for its answer.
    plan: Arc<AggregatePlan>,
    /// For each field after the key's, the index of its call.
    calls: Vec<usize>,
    /// By call, the totals and the answer of the group in hand.
    totals: Vec<Option<Box<dyn Totals>>>,
    answers: Vec<Value<'static>>,
}

impl ShownGroups {
    pub fn new(plan: &Arc<AggregatePlan>, calls: &[usize]) -> Self {
        let answers = vec![Value::Null; plan.calls.len()];
        Self { plan: plan.clone(), calls: calls.to_vec(), totals: plan.new_totals(), answers }
    }

    /// Works out the answer of each call. Gives false if the group has no rows, or a call fails.
    fn answer(&mut self, stored: &[u8]) -> Result<bool> {
        let mut reader = Reader(stored);
        if reader.time()? <= 0 {
            return Ok(false);
        }
        for (totals, answer) in self.totals.iter_mut().zip(&mut self.answers) {
            let Some(totals) = totals else { continue };
            totals.resize(0);
            totals.resize(1);
            totals.merge(0, reader.bytes()?)?;
            let Ok(value) = totals.answer(0)? else { return Ok(false) };
            *answer = value;
        }
        for (call, answer) in self.plan.calls.iter().zip(&mut self.answers) {
            if call.keeps == Keeps::First {
                *answer = value_of_first(call, reader.bytes()?)?;
            }
        }
        Ok(true)
    }
}

impl ValueDecoder for ShownGroups {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        if self.decode_copies(stored, row)? == 0 { Err(Reader::damaged()) } else { Ok(()) }
    }

    fn copies(&mut self, stored: &[u8]) -> Result<u64> {
        self.answer(stored).map(u64::from)
    }

    fn decode_copies(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<u64> {
        if !self.answer(stored)? {
            return Ok(0);
        }
        row.extend(self.calls.iter().map(|&call| self.answers[call].clone()));
        Ok(1)
    }
}
