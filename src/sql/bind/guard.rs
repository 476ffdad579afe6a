//! Keeps a subquery from failing for the rows that never reach it.
//!
//! A subquery is joined to every row before its expression is worked out. So where `CASE`, `AND` or `OR` stand guard, the values
//! that it could fail on are made null for the other rows.

use crate::{
    base::Result,
    sql::{
        planner::Planner,
        relation::Relation,
        scalar::{binary, case, reference},
    },
};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr};

/// The condition under which a part of an expression is worked out. By default it always is.
#[derive(Clone, Default)]
pub(super) struct Guard(Option<Expr>);

impl Guard {
    pub fn and(&self, condition: Expr) -> Self {
        Self(Some(match &self.0 {
            Some(earlier) => binary(earlier.clone(), BinaryOperator::And, condition),
            None => condition,
        }))
    }

    pub fn and_not_true(&self, condition: &Expr) -> Self {
        self.and(Expr::IsNotTrue(Box::new(condition.clone())))
    }

    pub fn and_not_false(&self, condition: &Expr) -> Self {
        self.and(Expr::IsNotFalse(Box::new(condition.clone())))
    }
}

impl Planner<'_> {
    /// Guards a value that is compared with a subquery's rows.
    pub(super) fn guard_value(&self, value: &mut Expr, guard: &Guard) {
        if let Guard(Some(condition)) = guard
            && self.can_fail(&self.scalar(value.clone()))
        {
            *value = case([(condition.clone(), value.clone())], None);
        }
    }

    /// Guards the columns of `outer` that a subquery could fail on.
    pub(super) fn guard_subquery(
        &mut self,
        outer: &mut Relation,
        subquery: &mut Relation,
        guard: &Guard,
    ) -> Result<()> {
        let Guard(Some(condition)) = guard else { return Ok(()) };
        let risky = subquery.reads_where(&outer.columns(), |scalar| self.can_fail(scalar));
        let mut guarded = Vec::new();
        for column in &risky {
            guarded.push(self.compute(outer, case([(condition.clone(), reference(column))], None), &column.name)?);
        }
        subquery.replace(&risky, &guarded);
        Ok(())
    }
}
