//! Window functions. Those of one `SELECT` that share a partition and an order become one operator.

use super::{
    aggregate::{WrittenCall, names_aggregate},
    rewrite::rewrite,
    scope::Names,
    sets::is_untyped,
};
use crate::{
    base::{Result, excerpt, unknown_name},
    data::{Field, Type},
    expr::direction,
    sql::{
        calls::{Ranking, SortKey},
        over::{FrameBound, OverCall, OverFunction},
        parse::plain_name,
        planner::{Planner, common_type},
        relation::{Over, Relation},
        scalar::{Scalar, null, reference},
    },
};
use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, Function, FunctionArguments, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, Select,
    SelectItem, Value, WindowSpec, WindowType,
};

pub(super) fn is_window(part: &Expr) -> bool {
    matches!(part, Expr::Function(Function { over: Some(_), .. }))
}

/// The window functions of a `SELECT` so far.
#[derive(Default)]
struct Found {
    /// Each operator lacks its input, and has the window that its first call wrote.
    operators: Vec<(WindowSpec, Over)>,
    /// A call that stands twice is worked out once.
    columns: Vec<(Expr, Field)>,
}

impl Planner<'_> {
    /// In each of `expressions`, the window functions give way to their columns.
    pub(super) fn window_functions(
        &mut self,
        relation: &mut Relation,
        expressions: Vec<&mut Expr>,
        tie_breakers: &[Field],
        names: Names<'_>,
    ) -> Result<()> {
        let mut found = Found::default();
        for value in expressions {
            rewrite(value, |part| {
                if !is_window(part) {
                    return Ok(None);
                }
                Ok(Some(reference(&self.window_function(relation, part, &mut found, names)?)))
            })?;
        }
        for (_, over) in found.operators {
            let tie_breakers = tie_breakers.to_vec();
            relation.wrap(|input| Relation::Over(Box::new(Over { input, tie_breakers, ..over })));
        }
        Ok(())
    }

    fn window_function(
        &mut self,
        relation: &mut Relation,
        part: &Expr,
        found: &mut Found,
        names: Names<'_>,
    ) -> Result<Field> {
        if let Some((_, column)) = found.columns.iter().find(|(known, _)| known == part) {
            return Ok(column.clone());
        }
        let Expr::Function(syntax) = part else { unreachable!("a window function is a call") };
        let window = self.written_out(syntax.over.as_ref().expect("it has a window"), &[])?;
        let is_same = |(known, _): &(WindowSpec, Over)| {
            known.partition_by == window.partition_by && known.order_by == window.order_by
        };
        let index = found.operators.iter().position(is_same).unwrap_or(found.operators.len());
        if index == found.operators.len() {
            found.operators.push((window.clone(), self.over(relation, &window, names)?));
        }
        let over = &mut found.operators[index].1;
        let call = self.over_call(relation, part, &window, &over.order, names)?;
        let is_range = |bound| matches!(bound, FrameBound::Range(_));
        if call.function.frame().is_some_and(|frame| is_range(frame.start) || is_range(frame.end)) {
            self.set_order_apart(relation, over);
        }
        let column = call.output.clone();
        over.calls.push(call);
        found.columns.push((part.clone(), column.clone()));
        Ok(column)
    }

    /// An operator with no input and no calls yet.
    fn over(&mut self, relation: &mut Relation, window: &WindowSpec, names: Names<'_>) -> Result<Over> {
        self.check_order(&window.order_by)?;
        let mut partition = Vec::new();
        for value in &window.partition_by {
            partition.push(self.argument(relation, value.clone(), "partition", names)?);
        }
        let mut order = Vec::new();
        for item in &window.order_by {
            let column = self.argument(relation, item.expr.clone(), "order", names)?;
            order.push(SortKey { column, direction: direction(item) });
        }
        Ok(Over::new(partition, order))
    }

    /// Copies the order's first column if the partition has it too, since rows are stored with each column once.
    pub(super) fn set_order_apart(&mut self, relation: &mut Relation, over: &mut Over) {
        let first = &mut over.order[0].column;
        if over.partition.contains(first) {
            let copy = self.column(&first.name, first.ty.clone());
            relation.wrap(|rows| rows.map(copy.clone(), Scalar::column(first)));
            *first = copy;
        }
    }

    fn over_call(
        &mut self,
        relation: &mut Relation,
        part: &Expr,
        window: &WindowSpec,
        order: &[SortKey],
        names: Names<'_>,
    ) -> Result<OverCall> {
        let Expr::Function(syntax) = part else { unreachable!("a window function is a call") };
        let name = plain_name(&syntax.name);
        let frame = self.frame(window.window_frame.as_ref(), order, part)?;
        let arguments = self.plain_arguments(syntax, part)?;
        let ranking = Ranking::ALL.into_iter().find(|ranking| ranking.name() == name);
        let function = match (name.as_str(), &arguments[..], ranking) {
            (_, [], Some(ranking)) => OverFunction::Rank(ranking),
            ("lag" | "lead", [value, others @ ..], _) if others.len() <= 2 => {
                self.offset(relation, value, others, name == "lag", names)?
            }
            ("first_value", [value], _) => {
                OverFunction::First { value: self.argument(relation, (*value).clone(), "value", names)?, frame }
            }
            ("last_value", [value], _) => {
                OverFunction::Last { value: self.argument(relation, (*value).clone(), "value", names)?, frame }
            }
            _ if let Some(form) = form_of(&name) => {
                return Err(self
                    .sql
                    .refuse(part, format!("write it as {name}({form}) OVER (PARTITION BY … ORDER BY …)")));
            }
            _ if names_aggregate(&name) => {
                let input = relation.columns();
                let call = self.call(relation, part, &input, names)?;
                return Ok(OverCall { output: call.output.clone(), function: OverFunction::Aggregate { call, frame } });
            }
            _ => return Err(self.sql.refuse(part, unknown_function(&name))),
        };
        let value = function.reads().first().copied().cloned();
        let hint = value.as_ref().map_or(name.clone(), |value| format!("{name}({})", value.name));
        let output = self.column(&hint, value.as_ref().map_or(Type::Int, |value| value.ty.clone()));
        self.note_local_time(&output, value.is_some_and(|value| self.is_local_time(&value)));
        Ok(OverCall { function, output })
    }

    /// Refuses what Postgres does not take inside a window function either.
    fn plain_arguments<'c>(&self, syntax: &'c Function, part: &Expr) -> Result<Vec<&'c Expr>> {
        let name = plain_name(&syntax.name);
        let message = match WrittenCall::of(syntax) {
            _ if syntax.filter.is_some() && form_of(&name).is_some() => {
                "only an aggregate takes FILTER. Put the condition in WHERE"
            }
            _ if syntax.null_treatment.is_none()
                && matches!(&syntax.args, FunctionArguments::List(list) if list.args.is_empty()) =>
            {
                return Ok(Vec::new());
            }
            Some(WrittenCall { is_distinct: true, .. }) => {
                "a window function takes no DISTINCT. Use a subquery that reads the outer row"
            }
            Some(WrittenCall { order: [_, ..], .. }) => {
                "a window function goes by the order of its window. Put ORDER BY after OVER"
            }
            Some(call) => return Ok(call.arguments),
            None => {
                "a window function takes plain values, and no IGNORE NULLS. For the last value that is not null, use a subquery"
            }
        };
        Err(self.sql.refuse(part, message))
    }

    /// `others` may have the number of rows, and then the default.
    fn offset(
        &mut self,
        relation: &mut Relation,
        value: &Expr,
        others: &[&Expr],
        goes_back: bool,
        names: Names<'_>,
    ) -> Result<OverFunction> {
        let rows = match others.first() {
            None => 1,
            Some(Expr::Value(literal))
                if let Value::Number(digits, _) | Value::SingleQuotedString(digits) = &literal.value
                    && let Ok(rows) = digits.parse::<i32>() =>
            {
                i64::from(rows)
            }
            Some(other) => return Err(self.sql.refuse(*other, "lag and lead go by a whole number of rows. Write one")),
        };
        let mut value = self.argument(relation, value.clone(), "value", names)?;
        let mut default = None;
        if let Some(&written) = others.get(1).filter(|written| ***written != null()) {
            let own = self.argument(relation, written.clone(), "default", names)?;
            let ty = if is_untyped(written) { Some(value.ty.clone()) } else { common_type(&value.ty, &own.ty) };
            let message = format!("the default is {}, and the value is {}. Cast one of them", own.ty, value.ty);
            let ty = ty.ok_or_else(|| self.sql.refuse(written, message))?;
            default = Some(self.as_column(relation, Scalar::column(&own), &ty, "default"));
            value = self.as_column(relation, Scalar::column(&value), &ty, "value");
        }
        Ok(OverFunction::Offset { value, rows: if goes_back { -rows } else { rows }, default })
    }

    /// A `SELECT` and its order with no `WINDOW` clause, and each window written where it is used.
    pub(super) fn with_windows_written_out(
        &self,
        select: &Select,
        order: &[OrderByExpr],
    ) -> Result<(Select, Vec<OrderByExpr>)> {
        let mut select = select.clone();
        let mut order = order.to_vec();
        let mut known = Vec::new();
        for NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other),
                NamedWindowExpr::WindowSpec(window) => WindowType::WindowSpec(window),
            };
            known.push((name, self.written_out(&window, &known)?));
        }
        let mut values: Vec<&mut Expr> = order.iter_mut().map(|item| &mut item.expr).collect();
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                values.push(expr);
            }
        }
        if let Some(Distinct::On(on)) = &mut select.distinct {
            values.extend(on);
        }
        for value in values {
            rewrite(value, |part| {
                let Expr::Function(call @ Function { over: Some(window), .. }) = part else { return Ok(None) };
                let over = Some(WindowType::WindowSpec(self.written_out(window, &known)?));
                Ok(Some(Expr::Function(Function { over, ..call.clone() })))
            })?;
        }
        Ok((select, order))
    }

    /// A window with the clauses of the one that it names, if it names any.
    fn written_out(&self, window: &WindowType, known: &[(Ident, WindowSpec)]) -> Result<WindowSpec> {
        let find = |name: &Ident| match known.iter().find(|(other, _)| other.value == name.value) {
            Some((_, window)) => Ok(window.clone()),
            None => {
                let message = unknown_name("window", &name.value, known.iter().map(|(other, _)| &other.value));
                Err(self.sql.refuse_at(name.span, message))
            }
        };
        let own = match window {
            WindowType::NamedWindow(name) => return find(name),
            WindowType::WindowSpec(own) => own,
        };
        let Some(name) = &own.window_name else { return Ok(own.clone()) };
        let mut base = find(name)?;
        let has_two_orders = !own.order_by.is_empty() && !base.order_by.is_empty();
        if has_two_orders || !own.partition_by.is_empty() || base.window_frame.is_some() {
            let message =
                format!("this window would replace a clause of {}. Write it out in full", excerpt(&name.value));
            return Err(self.sql.refuse_at(name.span, message));
        }
        base.order_by.extend(own.order_by.clone());
        Ok(WindowSpec { window_frame: own.window_frame.clone(), ..base })
    }
}

/// The arguments of a window function that is no aggregate.
fn form_of(name: &str) -> Option<&'static str> {
    match name {
        "row_number" | "rank" | "dense_rank" => Some(""),
        "lag" | "lead" => Some("VALUE [, ROWS [, DEFAULT]]"),
        "first_value" | "last_value" => Some("VALUE"),
        _ => None,
    }
}

fn unknown_function(name: &str) -> String {
    format!(
        "there is no window function {}. Tine has row_number, rank, dense_rank, lag, lead, first_value, last_value and the \
         aggregates",
        excerpt(name)
    )
}
