//! `row_number`, `rank` and `dense_rank`. Each becomes a top-N, which gets its limit from a later condition.

use crate::{
    base::Result,
    data::{Field, Type},
    expr::direction,
    sql::{
        calls::{Ranking, SortKey},
        parse::plain_name,
        planner::Planner,
        relation::{Relation, Top},
    },
};
use datafusion_sql::sqlparser::ast::{Expr, Function, FunctionArguments, Spanned, WindowType};

pub(super) fn is_window(part: &Expr) -> bool {
    matches!(part, Expr::Function(Function { over: Some(_), .. }))
}

impl Planner<'_> {
    /// Gives the column of a window function's value.
    pub(super) fn rank(
        &mut self,
        relation: &mut Relation,
        part: &Expr,
        tie_breakers: &[Field],
        hint: &str,
    ) -> Result<Field> {
        let Expr::Function(call) = part else { unreachable!("a window function is a call") };
        let name = plain_name(&call.name);
        let Some(ranking) = Ranking::ALL.into_iter().find(|ranking| ranking.name() == name) else {
            let message = format!(
                "{name} with OVER is not built yet. A view has row_number, rank and dense_rank for a top-N. For a total \
                 beside each row, join a GROUP BY. For a running total or an earlier row, write a subquery that reads the outer row"
            );
            return Err(self.sql.refuse(part, message));
        };
        let has_no_arguments = matches!(&call.args, FunctionArguments::List(list) if list.args.is_empty());
        let window = match &call.over {
            Some(WindowType::WindowSpec(window))
                if has_no_arguments && call.filter.is_none() && window.window_name.is_none() =>
            {
                window
            }
            _ => return Err(self.sql.refuse(part, format!("write it as {name}() OVER (PARTITION BY … ORDER BY …)"))),
        };
        self.check_order(&window.order_by)?;
        let mut partition = Vec::new();
        for value in &window.partition_by {
            partition.push(self.compute(relation, value.clone(), "partition")?);
        }
        let mut order = Vec::new();
        for item in &window.order_by {
            order.push(SortKey {
                column: self.compute(relation, item.expr.clone(), "order")?,
                direction: direction(item),
            });
        }
        let rank = self.column(hint, Type::Int);
        let top = Top {
            input: std::mem::take(relation),
            partition,
            order,
            tie_breakers: tie_breakers.to_vec(),
            ranking,
            limit: None,
            rank: Some(rank.clone()),
            span: part.span(),
        };
        *relation = Relation::Top(Box::new(top));
        Ok(rank)
    }
}
