//! The mistakes in an expression that deserve a better message than DataFusion's, or that it would accept.

use super::{functions::Functions, parse::Sql};
use crate::{
    base::{Result, excerpt, suggest},
    data::{Fields, Type},
};
use datafusion_expr::planner::ContextProvider;
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, Expr};
use std::ops::ControlFlow;

/// Refuses the first such mistake in an expression's syntax.
pub(super) fn check_syntax(sql: &Sql, input: &Fields, functions: &Functions) -> Result<()> {
    let walk = ast::visit_expressions(&sql.syntax, |part| match check_part(part, sql, input, functions) {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => ControlFlow::Break(error),
    });
    match walk {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(error),
    }
}

/// Checks one node of the syntax, without its children.
fn check_part(part: &Expr, sql: &Sql, input: &Fields, functions: &Functions) -> Result<()> {
    match part {
        Expr::Function(function) => check_function(function, sql, input, functions),
        Expr::Identifier(name) if name.quote_style.is_some() && input.index_of(&name.value).is_err() => {
            Err(sql.blame_word(&name.value, format!("{} (for text, use single quotes)", input.unknown(&name.value))))
        }
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
            Err(sql.blame("an expression has no subqueries. Use a `state_query` step"))
        }
        Expr::BinaryOp { left, op, right } => match cure_for_trap(left, op, right, input) {
            Some(cure) => Err(sql.blame(format!("{} does not do what it seems to. {cure}", excerpt(part.to_string())))),
            None => Ok(()),
        },
        Expr::CompoundIdentifier(path) => {
            let cure = "Give the value a field of its own with `from`, or use json_get";
            Err(sql.blame_word(&path[0].value, format!("unknown field {}. {cure}", excerpt(part.to_string()))))
        }
        _ => Ok(()),
    }
}

/// Refuses a call of a function that does not exist.
fn check_function(function: &ast::Function, sql: &Sql, input: &Fields, functions: &Functions) -> Result<()> {
    let name = function.name.to_string();
    let lowercase = name.to_lowercase();
    if function.over.is_some() {
        let cure = "For a key's row before, keep a table with `history`, and look it up `as_of` a time just before the \
                    row's. For a total over time, use a `window`";
        return Err(sql.blame_word(&name, format!("an expression sees one row, so it has no OVER. {cure}")));
    }
    if functions.has(&lowercase) {
        return Ok(());
    }
    let cure = match lowercase.as_str() {
        "unnest" => "It must be the whole expression of a field of `each` or `flat_map`".to_owned(),
        "random" | "rand" | "uuid" => "A replay must give the same rows, so there is none".to_owned(),
        "sign" => "Write signum".to_owned(),
        "mod" => "Write a % b".to_owned(),
        "count" | "sum" | "min" | "max" | "avg" => "An aggregate is a whole field of a step that aggregates".to_owned(),
        // The parser takes some bare words for calls, such as `user`, but a field was meant.
        _ if function.args == ast::FunctionArguments::None => return Err(sql.blame_word(&name, input.unknown(&name))),
        _ => suggest(&name, functions.udf_names()),
    };
    Err(sql.blame_word(&name, format!("unknown function {}. {cure}", excerpt(&name))))
}

/// The cure for an operation that SQL would accept, and silently take another way than most people mean it.
fn cure_for_trap(left: &Expr, operator: &BinaryOperator, right: &Expr, input: &Fields) -> Option<&'static str> {
    use BinaryOperator::{BitwiseXor, Eq, Gt, GtEq, Lt, LtEq, NotEq, PGOverlap};
    let is_number_and_text = |one, other| is_exact_number_field(one, input) && is_quoted_number(other);
    match operator {
        // This is `&&`.
        PGOverlap => Some("Write AND"),
        BitwiseXor => Some("For a power, write power(a, b). For an exclusive or of bits, write (a | b) - (a & b)"),
        Eq | NotEq if is_null_literal(left) || is_null_literal(right) => Some("Write IS NULL or IS NOT NULL"),
        Eq | NotEq | Lt | LtEq | Gt | GtEq if is_number_and_text(left, right) || is_number_and_text(right, left) => {
            Some("Write the number without quotes")
        }
        _ => None,
    }
}

fn is_null_literal(part: &Expr) -> bool {
    matches!(part, Expr::Value(literal) if literal.value == ast::Value::Null)
}

fn is_quoted_number(part: &Expr) -> bool {
    let Expr::Value(literal) = part else { return false };
    matches!(&literal.value, ast::Value::SingleQuotedString(text) if text.parse::<f64>().is_ok())
}

/// Whether this is the name of a field of ints or of decimals.
fn is_exact_number_field(part: &Expr, input: &Fields) -> bool {
    let Expr::Identifier(name) = part else { return false };
    input.iter().any(|field| field.name == name.value && matches!(field.ty, Type::Int | Type::Decimal(..)))
}
