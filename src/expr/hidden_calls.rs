//! Gets the syntax that DataFusion would refuse past it, as calls of functions that only Tine's rules carry out.
//!
//! DataFusion takes a zone only as a literal, and none in `date_trunc`. It has no product of an interval and a number.
//! And it checks the operand of `NOT` or of a minus by its own rules, which refuse some that Tine's take.

use super::functions::HIDDEN;
use datafusion_sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    UnaryOperator,
};
use std::ops::ControlFlow;

pub(super) fn with_hidden_calls(syntax: &Expr) -> Expr {
    let mut syntax = syntax.clone();
    let _: ControlFlow<()> = ast::visit_expressions_mut(&mut syntax, |part| {
        if let Some(call) = hidden_call(part) {
            *part = call;
        }
        ControlFlow::Continue(())
    });
    syntax
}

fn hidden_call(part: &Expr) -> Option<Expr> {
    match part {
        Expr::AtTimeZone { timestamp, time_zone } if !is_text(time_zone) => {
            Some(call_of_rule("timezone", &[time_zone, timestamp]))
        }
        Expr::BinaryOp { left, op: operator @ (BinaryOperator::Multiply | BinaryOperator::Divide), right }
            if is_interval(left) || is_interval(right) =>
        {
            Some(call_of_rule(&operator.to_string(), &[left, right]))
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Some(call_of_rule("not", &[expr])),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !matches!(**expr, Expr::Value(_) | Expr::Interval(_)) => {
            Some(call_of_rule("-", &[expr]))
        }
        Expr::Function(function) => match (&*function.name.to_string().to_lowercase(), &plain_arguments(function)?[..])
        {
            ("timezone", arguments @ [zone, _]) if !is_text(zone) => Some(call_of_rule("timezone", arguments)),
            ("date_trunc" | "datetrunc", arguments @ [_, _, _]) => Some(call_of_rule("date_trunc", arguments)),
            _ => None,
        },
        _ => None,
    }
}

fn is_text(part: &Expr) -> bool {
    matches!(part, Expr::Value(literal) if matches!(literal.value, ast::Value::SingleQuotedString(_)))
}

/// Whether it is a literal of an interval, or a product of one that has become a call already.
fn is_interval(part: &Expr) -> bool {
    match part {
        Expr::Interval(_) => true,
        Expr::Nested(inner) => is_interval(inner),
        Expr::Function(function) => function.name.to_string().starts_with(['*', '/']),
        _ => false,
    }
}

fn plain_arguments(function: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let mut arguments = Vec::new();
    for argument in &list.args {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else { return None };
        arguments.push(argument);
    }
    Some(arguments)
}

fn call_of_rule(name: &str, arguments: &[&Expr]) -> Expr {
    call(&format!("{name}{HIDDEN}"), arguments.iter().copied().cloned())
}

/// The syntax of a plain call of a function.
pub(crate) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(ast::Function {
        name: Ident::new(function).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
