//! Running an expression over a chunk, and finding the rows for which it fails.

use super::{
    errors::{check_is_row_fault, explain},
    field::Loss,
    parse::{Scope, Sql},
    planner::{self, Plan, Typing},
    term::{Rows, Term},
};
use crate::{
    base::{Error, Result},
    data::{Chunk, Fields, Type},
};
use arrow::{
    array::{Array, ArrayRef, TimestampMicrosecondArray, new_empty_array},
    compute::concat,
};
use datafusion_sql::sqlparser::ast::Expr;
use std::{collections::BTreeSet, sync::Arc};

/// An expression over a stream's fields, checked and ready to run.
#[derive(Clone)]
pub(crate) struct Expression {
    /// The type of the expression's value.
    pub ty: Type,
    /// The fields that the expression may name. They are the first columns of each chunk that it is given.
    pub input: Fields,
    /// How the value may differ from the exact answer, if it may.
    pub loss: Option<Loss>,
    /// Its values are local times, which its type holds as if they were in UTC.
    pub is_local: bool,
    pub text: Arc<str>,
    term: Term,
    /// The columns that it reads. The batch's time is the column after the input's.
    columns: BTreeSet<usize>,
}

impl Expression {
    pub fn new(sql: &Sql, scope: &Scope) -> Result<Self> {
        Self::typed(sql, scope, Typing::Released)
    }

    /// An expression of a view. No release has fixed the type of its value, so that has its own, or is cast to `ty`.
    pub fn of_view(syntax: Expr, scope: &Scope, ty: Option<&Type>) -> Result<Self> {
        let sql = Sql { text: syntax.to_string(), syntax };
        Self::typed(&sql, scope, ty.map_or(Typing::Own, Typing::Given))
    }

    fn typed(sql: &Sql, scope: &Scope, typing: Typing<'_>) -> Result<Self> {
        let Plan { ty, term, columns, loss, is_local } = planner::plan(sql, scope, typing)?;
        Ok(Self { ty, input: scope.fields.clone(), loss, is_local, text: sql.text.as_str().into(), term, columns })
    }

    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        Self::new(&Sql::parse(text, &scope.fields)?, scope)
    }

    /// Like [`Self::parse`], for an expression that must be true or false.
    pub fn condition(text: &str, scope: &Scope) -> Result<Self> {
        let condition = Self::parse(text, scope)?;
        if condition.ty != Type::Bool {
            let message =
                format!("a condition must be true or false, and this is {}. Compare it with something", condition.ty);
            return Err(Error::invalid(message).about(text));
        }
        Ok(condition)
    }

    /// Its text, in one spelling for all spacings and all cases of keywords.
    pub fn canonical_text(&self) -> String {
        Sql::parse(&self.text, &self.input).map_or_else(|_| self.text.to_string(), |sql| sql.syntax.to_string())
    }

    /// The names of the fields that it reads.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter_map(|&column| self.input.get(column)).map(|field| field.name.as_str())
    }

    /// False only if no row can make it fail.
    pub fn can_fail(&self) -> bool {
        self.term.can_fail
    }

    /// Whether it reads the batch's time, as `now()` does.
    pub fn reads_clock(&self) -> bool {
        self.columns.contains(&self.input.len())
    }

    /// Gives the rows for which the expression succeeds, and its values for them. `time_ms` is the batch's time.
    ///
    /// Each other row goes to `reject`, in order, with its index in the chunk and the cause.
    pub fn evaluate(
        &self,
        chunk: Chunk,
        time_ms: i64,
        mut reject: impl FnMut(&Chunk, usize, String) -> Result<()>,
    ) -> Result<(Chunk, ArrayRef)> {
        let mut columns = chunk.columns[..self.input.len()].to_vec();
        if self.reads_clock() {
            let now = TimestampMicrosecondArray::from_value(time_ms * 1000, chunk.len());
            columns.push(Arc::new(now.with_data_type(Type::Timestamp.arrow())));
        }
        match self.term.evaluate(&Rows::all(&columns, chunk.len())) {
            Ok(values) => return Ok((chunk, values)),
            Err(cause) => check_is_row_fault(&cause)?,
        }
        let mut keep = vec![true; chunk.len()];
        let values = self.evaluate_in_pieces(&columns, chunk.len(), |row, cause| {
            keep[row] = false;
            reject(&chunk, row, cause)
        })?;
        Ok((chunk.filter(&keep.into())?, values))
    }

    /// Gives the values of the rows that succeed, and hands each row that fails to `reject`, in order.
    ///
    /// A term fails for all its rows at once, so the rows at fault are found by halving.
    fn evaluate_in_pieces(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        mut reject: impl FnMut(usize, String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut pieces = vec![new_empty_array(&self.ty.arrow())];
        let all_rows = 0..rows;
        let mut waiting = vec![all_rows];
        while let Some(rows) = waiting.pop() {
            match self.term.evaluate(&Rows::some(columns, rows.clone())) {
                Ok(values) => pieces.push(values),
                Err(_) if rows.len() > 1 => {
                    let middle = rows.start + rows.len() / 2;
                    // The first half goes on top of the stack, so that rows are taken in order.
                    waiting.push(middle..rows.end);
                    waiting.push(rows.start..middle);
                }
                Err(cause) => {
                    check_is_row_fault(&cause)?;
                    reject(rows.start, explain(&cause))?;
                }
            }
        }
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        Ok(concat(&pieces)?)
    }
}
