//! Puts a query's parameters and its time into its syntax.
//!
//! A parameter becomes a quoted text, and is never parsed as SQL. Binding makes it a number or a boolean where its place
//! needs one.

use super::parse::{ViewSql, plain_name};
use crate::{
    base::{Result, excerpt},
    data::show_time,
};
use datafusion_sql::sqlparser::{
    ast::{
        self, CastKind, DataType, Expr, FunctionArguments, Ident, SelectItem, SetExpr, TimezoneInfo, Value,
        ValueWithSpan,
    },
    tokenizer::Span,
};
use std::ops::ControlFlow;

/// The value of `$1`, `$2` or a later one. `None` is null.
pub(crate) type Parameter = Option<String>;

/// What was put into a query.
#[derive(Default)]
pub(crate) struct Substitutions {
    /// The place of each use of a parameter, and that parameter's index.
    pub uses: Vec<(Span, usize)>,
    pub(super) has_time: bool,
}

impl Substitutions {
    /// How many parameters the query takes.
    pub fn count(&self) -> usize {
        self.uses.iter().map(|(_, index)| index + 1).max().unwrap_or(0)
    }

    /// The index of the parameter that a literal has come of, if any.
    pub(super) fn parameter_of(&self, literal: &ValueWithSpan) -> Option<usize> {
        self.uses.iter().find(|(span, _)| *span == literal.span).map(|(_, index)| *index)
    }
}

impl ViewSql {
    pub fn substitute(&mut self, parameters: &[Parameter], now_ms: i64) -> Result<Substitutions> {
        self.name_clocks();
        let mut done = Substitutions::default();
        let unknown = ast::visit_expressions_mut(&mut self.query, |part| {
            if let Expr::Value(literal) = part
                && let Value::Placeholder(name) = &literal.value
            {
                let index = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let Some(index) = index.filter(|&index| index < parameters.len()) else {
                    return ControlFlow::Break((literal.span, name.clone()));
                };
                literal.value = parameters[index].clone().map_or(Value::Null, Value::SingleQuotedString);
                done.uses.push((literal.span, index));
            } else if let Some(data_type) = clock_type(part) {
                *part = time_as(now_ms, data_type);
                done.has_time = true;
            }
            ControlFlow::Continue(())
        });
        if let ControlFlow::Break((span, name)) = unknown {
            let message = format!(
                "{} has no value. Parameters are written $1, $2 and so on, and the query was given {}",
                excerpt(name),
                parameters.len()
            );
            return Err(self.refuse_at(span, message));
        }
        self.parameters = done.uses.iter().map(|(span, _)| *span).collect();
        Ok(done)
    }

    /// Gives each column that is a call of the clock its name, which the time in its place would not have.
    fn name_clocks(&mut self) {
        let SetExpr::Select(select) = &mut *self.query.body else { return };
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ Expr::Function(call)) = &*item
                && clock_type(expr).is_some()
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(plain_name(&call.name)) };
            }
        }
    }
}

/// The type of a call that reads the clock.
fn clock_type(part: &Expr) -> Option<DataType> {
    let Expr::Function(call) = part else { return None };
    if matches!(&call.args, FunctionArguments::List(list) if !list.args.is_empty()) {
        return None;
    }
    match plain_name(&call.name).as_str() {
        "now" | "current_timestamp" => Some(DataType::Timestamp(None, TimezoneInfo::WithTimeZone)),
        "localtimestamp" => Some(DataType::Timestamp(None, TimezoneInfo::None)),
        "current_date" | "today" => Some(DataType::Date),
        _ => None,
    }
}

fn time_as(time_ms: i64, data_type: DataType) -> Expr {
    let cast = |value, data_type| Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None };
    let text = Expr::value(Value::SingleQuotedString(show_time(time_ms * 1000)));
    cast(cast(text, DataType::Timestamp(None, TimezoneInfo::WithTimeZone)), data_type)
}
