//! Gives each parameter the type that its place needs. It comes as a quoted text, which serves for texts, dates and times.

use crate::{
    data::Type,
    sql::{parse::plain_name, planner::Planner},
};
use datafusion_sql::sqlparser::{
    ast::{
        self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
        ValueWithSpan,
    },
    tokenizer::Span,
};
use regex::Regex;
use std::{ops::ControlFlow, sync::LazyLock};

impl Planner<'_> {
    pub(super) fn type_parameters(&self, syntax: &mut Expr) {
        if self.sql.parameters.is_empty() {
            return;
        }
        // The innermost parts come first, so those that are waiting at a part are its own operands.
        let mut waiting = Vec::new();
        let _: ControlFlow<()> = ast::visit_expressions_mut(syntax, |part| {
            if let Some(literal) = self.as_parameter(part) {
                waiting.push(literal.span);
            } else {
                let own = Vec::from_iter(waiting.extract_if(.., |span| has_literal_at(part, *span)));
                if let Some(typed) = self.with_typed(part, &own) {
                    *part = typed;
                }
            }
            ControlFlow::Continue(())
        });
    }

    /// The boolean that a condition stands for, if it is just a parameter.
    pub(super) fn as_truth(&self, condition: &Expr) -> Option<Expr> {
        self.as_parameter(condition).filter(|literal| literal.value != Value::Null).and_then(spelled)
    }

    fn as_parameter<'e>(&self, part: &'e Expr) -> Option<&'e ValueWithSpan> {
        let Expr::Value(literal) = part else { return None };
        self.sql.parameters.contains(&literal.span).then_some(literal)
    }

    pub(super) fn type_of(&self, part: &Expr) -> Option<Type> {
        self.compile(&self.scalar(part.clone()), None).ok().map(|expression| expression.ty)
    }

    /// A part with some of the parameters at `spans` as values other than texts. `None` if texts will do, or nothing will.
    fn with_typed(&self, part: &Expr, spans: &[Span]) -> Option<Expr> {
        if spans.is_empty() {
            return None;
        }
        // An interval has no type as a field, so a product with one can't be tried out.
        if matches!(part, Expr::BinaryOp { op: BinaryOperator::Multiply | BinaryOperator::Divide, .. }) {
            return Some(unquoted(part, spans));
        }
        let is_no_text = |peer: &&Expr| {
            self.as_parameter(peer).is_none()
                && matches!(self.type_of(peer), Some(Type::Int | Type::Float | Type::Decimal(..) | Type::Bool))
        };
        let is_plain_number = |peer: &&Expr| self.as_parameter(peer).is_some_and(is_plain_number);
        let peers = peers(part);
        let choices = if peers.iter().any(is_no_text) || (!peers.is_empty() && peers.iter().all(is_plain_number)) {
            vec![spans]
        } else if self.type_of(part).is_none() {
            spans.chunks(1).take(MOST_TRIED).chain([spans]).collect()
        } else {
            return None;
        };
        choices.into_iter().map(|spans| unquoted(part, spans)).find(|typed| self.type_of(typed).is_some())
    }
}

/// Of a call that does not take texts, so many parameters are tried one by one.
const MOST_TRIED: usize = 4;

/// Whether it is null or a number that nobody would mean as a text, as they might `007`.
fn is_plain_number(literal: &ValueWithSpan) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$").expect("the pattern is valid")
    });
    match &literal.value {
        Value::SingleQuotedString(text) => PLAIN.is_match(text),
        other => *other == Value::Null,
    }
}

fn has_literal_at(part: &Expr, span: Span) -> bool {
    let look = |inner: &Expr| match inner {
        Expr::Value(literal) if literal.span == span => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    ast::visit_expressions(part, look).is_break()
}

/// The operands of a part that must be of one kind.
fn peers(part: &Expr) -> Vec<&Expr> {
    match part {
        Expr::BinaryOp { op: BinaryOperator::StringConcat, .. } => Vec::new(),
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::InList { expr, list, .. } => [&**expr].into_iter().chain(list).collect(),
        Expr::Case { conditions, else_result, .. } => {
            conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref()).collect()
        }
        Expr::Function(call)
            if let FunctionArguments::List(list) = &call.args
                && ["coalesce", "greatest", "least", "nullif"].contains(&plain_name(&call.name).as_str()) =>
        {
            let value = |argument| match argument {
                &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref value)) => Some(value),
                _ => None,
            };
            list.args.iter().filter_map(value).collect()
        }
        _ => Vec::new(),
    }
}

/// A part with each literal at `spans` as the number or the boolean that its text spells, if it does.
fn unquoted(part: &Expr, spans: &[Span]) -> Expr {
    let mut typed = part.clone();
    let _: ControlFlow<()> = ast::visit_expressions_mut(&mut typed, |inner| {
        if let Expr::Value(literal) = inner
            && spans.contains(&literal.span)
            && let Some(value) = spelled(literal)
        {
            *inner = value;
        }
        ControlFlow::Continue(())
    });
    typed
}

fn spelled(ValueWithSpan { value, span }: &ValueWithSpan) -> Option<Expr> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([+-]?)((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)$").expect("the pattern is valid")
    });
    let literal = |value: Value| Expr::Value(value.with_span(*span));
    let text = match value {
        // `= NULL` is refused as a slip of the pen, which a null parameter is not.
        Value::Null => return Some(Expr::Nested(Box::new(literal(Value::Null)))),
        Value::SingleQuotedString(text) => text,
        _ => return None,
    };
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" => return Some(literal(Value::Boolean(true))),
        "false" | "f" => return Some(literal(Value::Boolean(false))),
        _ => {}
    }
    let (_, [sign, digits]) = NUMBER.captures(text)?.extract();
    let number = literal(Value::Number(digits.to_owned(), false));
    Some(if sign == "-" { Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(number) } } else { number })
}
