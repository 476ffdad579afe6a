//! Runs a term over columns.

use super::tree::{Call, Connective, Node, Term};
use crate::base::planted;
use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array},
    buffer::BooleanBuffer,
    compute::{and_kleene, filter, interleave, is_not_null, kernels::zip::zip, or_kleene, take},
};
use datafusion_common::Result;
use std::{ops::Range, sync::Arc};

/// The rows that a term is run for. A column is gathered only when a term reads it.
#[derive(Clone)]
pub(crate) struct Rows<'a> {
    columns: &'a [ArrayRef],
    /// Which of the columns' rows these are. `None` stands for all.
    selection: Option<UInt32Array>,
    len: usize,
    /// The value of the nearest [`Node::Share`], for just these rows.
    shared: Option<ArrayRef>,
    is_lenient: bool,
}

impl<'a> Rows<'a> {
    pub fn all(columns: &'a [ArrayRef], len: usize) -> Self {
        Self { columns, selection: None, len, shared: None, is_lenient: false }
    }

    /// Some rows of the columns. They are copied, since a slice of lists would still hold the other rows' items.
    pub fn some(columns: &'a [ArrayRef], rows: Range<usize>) -> Self {
        let selection = UInt32Array::from_iter_values(rows.start as u32..rows.end as u32);
        Self { selection: Some(selection), ..Self::all(columns, rows.len()) }
    }

    /// The items of some lists, which a term has as [`Term::item`].
    pub fn of_items(items: ArrayRef, is_lenient: bool) -> Self {
        Self { is_lenient, len: items.len(), shared: Some(items), ..Self::all(&[], 0) }
    }

    /// Those of these rows that are set in `keep`.
    fn narrowed(&self, keep: &BooleanBuffer) -> Result<Self> {
        let len = keep.count_set_bits();
        if len == self.len {
            return Ok(self.clone());
        }
        let selection = match &self.selection {
            Some(selection) => UInt32Array::from_iter_values(keep.set_indices().map(|row| selection.value(row))),
            None => UInt32Array::from_iter_values(keep.set_indices_u32()),
        };
        let shared = match &self.shared {
            Some(shared) => Some(filter(shared, &BooleanArray::new(keep.clone(), None))?),
            None => None,
        };
        Ok(Self { selection: Some(selection), len, shared, ..*self })
    }
}

impl Term {
    /// Gives a value for each row, or fails if any row does. With no rows it never fails.
    pub fn evaluate(&self, rows: &Rows<'_>) -> Result<ArrayRef> {
        if rows.len == 0 {
            return Ok(new_empty_array(&self.ty.arrow()));
        }
        match &*self.node {
            Node::Column(index) => match &rows.selection {
                Some(selection) => Ok(take(&rows.columns[*index], selection, None)?),
                None => Ok(rows.columns[*index].clone()),
            },
            Node::Constant(value) => value.to_array_of_size(rows.len),
            Node::Call(kernel, operands) => {
                let mut arguments = Vec::with_capacity(operands.len());
                for operand in operands {
                    arguments.push(operand.evaluate(rows)?);
                }
                kernel(&Call { arguments: &arguments, rows: rows.len, output: &self.ty, is_lenient: rows.is_lenient })
            }
            Node::Logic(connective, left, right) => logic(*connective, left, right, rows),
            Node::Case { branches, otherwise } if self.can_fail => guarded_case(branches, otherwise, rows),
            Node::Case { branches, otherwise } => plain_case(branches, otherwise, rows),
            Node::Coalesce(operands) => coalesce(operands, rows),
            Node::Share { value, body, is_lenient } => {
                let shared = Some(value.evaluate(rows)?);
                body.evaluate(&Rows { shared, is_lenient: *is_lenient, ..rows.clone() })
            }
            Node::Shared => Ok(rows.shared.clone().expect("a shared value is used only below its own node")),
        }
    }
}

/// The rows for which a condition is neither null nor the opposite of `wanted`.
fn rows_that_are(wanted: bool, condition: &BooleanArray) -> BooleanBuffer {
    let matching = if wanted { condition.values().clone() } else { !condition.values() };
    match condition.nulls() {
        Some(nulls) => &matching & nulls.inner(),
        None => matching,
    }
}

/// Runs a term for the rows in `open`, and gives nulls for the others.
fn evaluate_where(term: &Term, open: &BooleanBuffer, rows: &Rows<'_>) -> Result<ArrayRef> {
    if !term.can_fail || planted!(GuardIgnored) {
        return term.evaluate(rows);
    }
    let values = term.evaluate(&rows.narrowed(open)?)?;
    if values.len() == rows.len {
        return Ok(values);
    }
    let mut places = vec![None; rows.len];
    for (place, row) in open.set_indices().enumerate() {
        places[row] = Some(place as u32);
    }
    Ok(take(&values, &UInt32Array::from(places), None)?)
}

fn logic(connective: Connective, left: &Term, right: &Term, rows: &Rows<'_>) -> Result<ArrayRef> {
    let left = left.evaluate(rows)?;
    let left = left.as_boolean();
    let settled = rows_that_are(connective == Connective::Or, left);
    let right = evaluate_where(right, &!&settled, rows)?;
    Ok(Arc::new(match connective {
        Connective::And => and_kleene(left, right.as_boolean())?,
        Connective::Or => or_kleene(left, right.as_boolean())?,
    }))
}

fn coalesce(operands: &[Term], rows: &Rows<'_>) -> Result<ArrayRef> {
    let mut values = operands[0].evaluate(rows)?;
    for operand in &operands[1..] {
        if values.logical_null_count() == 0 {
            break;
        }
        let is_known = is_not_null(&values)?;
        let next = evaluate_where(operand, &!is_known.values(), rows)?;
        values = zip(&is_known, &values, &next)?;
    }
    Ok(values)
}

/// A `CASE` that can't fail works out every branch for all rows, which is faster than choosing rows.
fn plain_case(branches: &[(Term, Term)], otherwise: &Term, rows: &Rows<'_>) -> Result<ArrayRef> {
    let mut values = otherwise.evaluate(rows)?;
    for (condition, value) in branches.iter().rev() {
        let is_taken = BooleanArray::new(rows_that_are(true, condition.evaluate(rows)?.as_boolean()), None);
        values = zip(&is_taken, &value.evaluate(rows)?, &values)?;
    }
    Ok(values)
}

fn guarded_case(branches: &[(Term, Term)], otherwise: &Term, rows: &Rows<'_>) -> Result<ArrayRef> {
    // The values of each branch for its own rows, and for each row its branch and its place there.
    let mut pieces = Vec::new();
    let mut places = vec![(0, 0); rows.len];
    let mut add_piece = |value: &Term, taken: &BooleanBuffer| -> Result<()> {
        for (place, row) in taken.set_indices().enumerate() {
            places[row] = (pieces.len(), place);
        }
        pieces.push(value.evaluate(&rows.narrowed(taken)?)?);
        Ok(())
    };
    let mut open = BooleanBuffer::new_set(rows.len);
    for (condition, value) in branches {
        let taken = &open & &rows_that_are(true, evaluate_where(condition, &open, rows)?.as_boolean());
        add_piece(value, &taken)?;
        open = &open & &!&taken;
    }
    add_piece(otherwise, &open)?;
    let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&pieces, &places)?)
}
