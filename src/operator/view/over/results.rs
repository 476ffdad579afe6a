//! Where rows go with their answers.

use super::{functions::Answers, plan::OverPlan, region::Region, row::Row};
use crate::{
    base::Result,
    operator::view::{emitter::ChangeEmitter, failures::Failures},
    runtime::Output,
    state::Bytes,
};

/// Appends to a row's values the answers of its copy with this index. If one has failed, notes that and gives false.
pub(super) fn add_answers(
    plan: &OverPlan,
    row: &mut Row,
    answers: &[Answers],
    index: usize,
    weight: i64,
    failures: &mut Failures,
) -> Result<bool> {
    row.values.truncate(plan.input.len());
    for (call, answers) in plan.calls.iter().zip(answers) {
        match &answers.values[index] {
            Ok(value) => row.values.push(value.clone()),
            Err(cause) => {
                let cause = format!("its {}: {cause}", call.name);
                failures.add_values(&plan.input, &row.values[..plan.input.len()], cause, weight)?;
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Emits how the rows of a region have changed, and gives them their new notes.
pub(super) fn correct(
    plan: &OverPlan,
    region: &mut Region<'_>,
    rows: &mut ChangeEmitter,
    failures: &mut Failures,
    out: &mut Output<'_>,
) -> Result<()> {
    let old = region.answers(|row| &row.old)?;
    let new = region.answers(|row| &row.new)?;
    let mut old_copies = 0..0;
    let mut new_copies = 0..0;
    for row in &mut region.rows {
        old_copies = old_copies.end..old_copies.end + row.old.copies();
        new_copies = new_copies.end..new_copies.end + row.new.copies();
        let is_same = |&(before, after): &(usize, usize)| {
            old.iter().zip(&new).all(|(old, new)| old.values[before] == new.values[after])
        };
        let same = old_copies.clone().zip(new_copies.clone()).take_while(is_same).count();
        for (answers, copies, weight) in [(&old, &old_copies, -1), (&new, &new_copies, 1)] {
            for index in copies.clone().skip(same) {
                if add_answers(plan, row, answers, index, weight, failures)? {
                    rows.push(&row.values, weight)?;
                    rows.flush_if_full(out)?;
                }
            }
        }
        row.new.note = if new_copies.is_empty() { Bytes::new() } else { Region::note(&new, new_copies.start) };
    }
    Ok(())
}
