//! Walks DataFusion's logical expression, whose types are not coerced yet, and has the rules make a term of each node.

use super::{
    functions::{Functions, HIDDEN},
    released::released_arrow_type,
    rules::{self, Author, Bound, Mistake, OnFailure, Scales, Target},
    term::{Connective, Exact, Numeric, SqlType, Term},
};
use crate::data::{Fields, Type};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{
    Between, BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, ScalarUDF,
    expr::{InList, ScalarFunction},
};
use std::{cell::RefCell, cmp::Ordering, collections::BTreeSet, sync::Arc};

/// How numbers are rounded and divided, where the first release differs from Postgres.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    /// Steps keep that release's way, since jobs rely on it.
    Released,
    Postgres,
}

#[derive(Clone, Copy)]
pub(super) struct Binder<'a> {
    input: &'a Fields,
    schema: &'a DFSchema,
    functions: &'a Functions,
    numbers: Numbers,
    scales: Scales,
    /// The columns that the terms so far read. The batch's time is the column after the input's.
    read: &'a RefCell<BTreeSet<usize>>,
}

impl<'a> Binder<'a> {
    /// `schema` has the input's fields.
    pub fn new(
        input: &'a Fields,
        schema: &'a DFSchema,
        functions: &'a Functions,
        numbers: Numbers,
        read: &'a RefCell<BTreeSet<usize>>,
    ) -> Self {
        Self { input, schema, functions, numbers, scales: Scales::Widen, read }
    }

    /// Each arm is one call, since an expression nests deeply and this frame is on the stack at every level.
    pub fn bind(&self, expr: &Expr) -> Bound {
        match expr {
            Expr::Column(column) => self.column(&column.name),
            // A call by another of its function's names is wrapped in that name.
            Expr::Alias(alias) => self.bind(&alias.expr),
            Expr::Literal(value, _) => literal(value),
            Expr::BinaryExpr(binary) => self.binary(binary),
            Expr::Negative(operand) => self.bind(operand).and_then(rules::negate),
            Expr::Not(operand) => self.test_truth(operand, |operand| !operand),
            Expr::IsTrue(operand) => self.test_truth(operand, Expr::is_true),
            Expr::IsNotTrue(operand) => self.test_truth(operand, Expr::is_not_true),
            Expr::IsFalse(operand) => self.test_truth(operand, Expr::is_false),
            Expr::IsNotFalse(operand) => self.test_truth(operand, Expr::is_not_false),
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => self.test_null(operand, Expr::is_null),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => self.test_null(operand, Expr::is_not_null),
            Expr::Between(between) => self.between(between),
            Expr::InList(list) => self.in_list(list),
            Expr::Like(like) => self.pattern_match(like, Expr::Like),
            Expr::SimilarTo(like) => self.pattern_match(like, Expr::SimilarTo),
            Expr::Case(case) => self.case(case),
            Expr::Cast(cast) => self.cast(&cast.expr, &Target::of_field(&cast.field), OnFailure::Fail),
            Expr::TryCast(cast) => self.cast(&cast.expr, &Target::of_field(&cast.field), OnFailure::Null),
            Expr::ScalarFunction(call) => self.call(call),
            other => Err(Mistake::Misfit(format!("{} can't stand in an expression", other.variant_name()))),
        }
    }

    fn bind_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Bound<Vec<Term>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    fn column(&self, name: &str) -> Bound {
        let index = self.input.index_of(name).map_err(|error| Mistake::Misfit(error.to_string()))?;
        self.read.borrow_mut().insert(index);
        Ok(Term::column(index, SqlType::of_field(&self.input[index].ty)))
    }

    fn now(&self) -> Term {
        self.read.borrow_mut().insert(self.input.len());
        Term::column(self.input.len(), SqlType::Instant)
    }

    fn binary(&self, binary: &BinaryExpr) -> Bound {
        if binary.op == Operator::Divide {
            return self.quotient(binary);
        }
        let mut left = self.bind(&binary.left)?;
        let right = self.bind(&binary.right)?;
        if self.numbers == Numbers::Postgres {
            rules::check_not_comparing_json(&left, binary.op, &right)?;
            if binary.op == Operator::Multiply && rules::crowds_out_whole_digits(&left, &right) {
                left = rules::cast(left, &SqlType::Numeric)?;
            }
        }
        apply_operator(left, binary.op, right)
    }

    fn quotient(&self, quotient: &BinaryExpr) -> Bound {
        let binder = Self { scales: Scales::Keep, ..*self };
        let mut dividend = binder.bind(&quotient.left)?;
        let divisor = binder.bind(&quotient.right)?;
        // The length of a list has always divided as a decimal does, and jobs rely on that for means.
        let was_decimal = || {
            released_arrow_type(&Expr::BinaryExpr(quotient.clone()), self.schema)
                .is_some_and(|arrow| arrow.is_decimal())
        };
        let is_decimal = || match self.numbers {
            Numbers::Released => was_decimal(),
            Numbers::Postgres => dividend.provenance.is_part_of_time || divisor.provenance.is_part_of_time,
        };
        if dividend.ty == SqlType::Int && divisor.ty == SqlType::Int && is_decimal() {
            dividend = rules::cast(dividend, &SqlType::Numeric)?;
        }
        apply_operator(dividend, Operator::Divide, divisor)
    }

    fn test_truth(&self, operand: &Expr, test: fn(Expr) -> Expr) -> Bound {
        apply_test(rules::condition(self.bind(operand)?)?, test)
    }

    fn test_null(&self, operand: &Expr, test: fn(Expr) -> Expr) -> Bound {
        apply_test(self.bind(operand)?, test)
    }

    fn between(&self, Between { expr, negated, low, high }: &Between) -> Bound {
        rules::between(self.bind(expr)?, self.bind(low)?, self.bind(high)?, *negated)
    }

    fn in_list(&self, InList { expr, list, negated }: &InList) -> Bound {
        rules::in_list(self.bind_all([&**expr].into_iter().chain(list))?, *negated)
    }

    fn pattern_match(&self, like: &Like, build: fn(Like) -> Expr) -> Bound {
        rules::pattern_match(self.bind(&like.expr)?, self.bind(&like.pattern)?, like, build)
    }

    fn case(&self, case: &Case) -> Bound {
        let whens = self.bind_all(case.when_then_expr.iter().map(|(when, _)| &**when))?;
        let mut values = self.bind_all(case.when_then_expr.iter().map(|(_, then)| &**then))?;
        values.push(match &case.else_expr {
            Some(otherwise) => self.bind(otherwise)?,
            None => Term::null(),
        });
        let Some(subject) = &case.expr else { return rules::case(whens, values, self.scales) };
        self.bind(subject)?.share(|subject| {
            let conditions = whens.into_iter().map(|when| rules::compare(subject.clone(), Operator::Eq, when));
            rules::case(conditions.collect::<Bound<_>>()?, values, self.scales)
        })
    }

    fn cast(&self, operand: &Expr, target: &Target, on_failure: OnFailure) -> Bound {
        let mut term = self.bind(operand)?;
        if self.numbers == Numbers::Postgres && target.ty() == SqlType::Int {
            term = rules::round_for_int(term)?;
        }
        let is_time = term.ty.is_time() || term.ty == SqlType::Span;
        let released = if is_time { released_arrow_type(operand, self.schema) } else { None };
        let cast = target.cast(term, released.as_ref(), on_failure)?;
        if on_failure == OnFailure::Fail && matches!(operand, Expr::Literal(..)) {
            rules::check_constant(&cast)?;
        }
        Ok(cast)
    }

    /// `AT TIME ZONE`. Only the text that `to_timestamp` reads can tell whether it has an offset, so that is kept.
    fn at_time_zone(&self, function: &Arc<ScalarUDF>, zone: &Expr, time: &Expr) -> Bound {
        let zone = self.bind(zone)?;
        let time = match time {
            Expr::ScalarFunction(call)
                if call.name() == "to_timestamp" && call.args.len() == 1 && self.was_text(&call.args[0]) =>
            {
                self.bind(&call.args[0])?
            }
            other => self.bind(other)?,
        };
        apply_function(function, vec![zone, time], self.scales)
    }

    /// `nvl` makes text of values of unlike kinds, so that `nvl(n, 'none')` works.
    fn nvl_of_text(&self, arguments: &[Expr]) -> Bound {
        let mut terms = self.bind_all(arguments)?;
        if terms.iter().all(|term| term.ty != SqlType::Json) {
            terms = terms.into_iter().map(|term| rules::cast(term, &SqlType::Text)).collect::<Bound<_>>()?;
        }
        rules::coalesce(terms, self.scales)
    }

    fn round(&self, function: &Arc<ScalarUDF>, arguments: &[Expr]) -> Bound {
        let mut terms = self.bind_all(arguments)?;
        match (&terms[0].ty, terms.len()) {
            (SqlType::Int | SqlType::Float, 1) => return rules::round_to_even(terms.remove(0)),
            (SqlType::Int, _) => terms[0] = rules::cast(terms[0].clone(), &SqlType::Decimal(19, 0))?,
            _ => {}
        }
        apply_function(function, terms, self.scales)
    }

    /// Whether the first release gave it the type of text.
    fn was_text(&self, expr: &Expr) -> bool {
        released_arrow_type(expr, self.schema).is_some_and(|arrow| arrow.is_string())
    }

    fn call(&self, ScalarFunction { func: function, args }: &ScalarFunction) -> Bound {
        if self.functions.is_users(function) {
            return rules::delegate_call(function, self.bind_all(args)?, Author::User);
        }
        match (function.name().trim_end_matches(HIDDEN), &args[..]) {
            ("timezone", [zone, time]) => self.at_time_zone(function, zone, time),
            ("arrow_cast" | "arrow_try_cast" | "cast_to_type" | "try_cast_to_type", [operand, _]) => {
                let on_failure = if function.name().contains("try") { OnFailure::Null } else { OnFailure::Fail };
                let arrow = function.call(args.clone()).get_type(self.schema)?;
                self.cast(operand, &Target::of_arrow(arrow), on_failure)
            }
            ("arrow_typeof" | "arrow_field" | "arrow_metadata", _) => {
                rules::describe_field(function, args, self.schema)
            }
            ("nvl", [_, _]) if self.was_text(&function.call(args.clone())) => self.nvl_of_text(args),
            ("round", [_] | [_, _]) if self.numbers == Numbers::Postgres => self.round(function, args),
            ("now", []) => Ok(self.now()),
            ("current_date", []) => rules::cast(self.now(), &SqlType::Date),
            ("current_time", []) => rules::cast(self.now(), &SqlType::Foreign(DataType::Time64(TimeUnit::Microsecond))),
            _ => apply_function(function, self.bind_all(args)?, self.scales),
        }
    }
}

fn literal(value: &ScalarValue) -> Bound {
    let number = match value {
        ScalarValue::UInt64(Some(whole)) => Numeric::new(*whole, 0),
        ScalarValue::Decimal128(Some(units), _, scale) => Numeric::new(*units, (*scale).into()),
        ScalarValue::Decimal256(Some(units), _, scale) => {
            Numeric::parse(&format!("{units}e{}", -i64::from(*scale))).map_err(Mistake::BadConstant)?
        }
        other => {
            let ty = SqlType::of_arrow(&other.data_type());
            return Ok(Term::constant(other.cast_to(&ty.arrow())?, ty));
        }
    };
    let (precision, scale) = number.digits();
    let constant = Term::int(0).map::<Exact, Exact>(SqlType::Numeric, move |_| Ok(number.clone()));
    if precision > Type::MAX_DIGITS.into() {
        return Ok(constant);
    }
    rules::cast(constant, &SqlType::Decimal(precision as u8, scale as u8))
}

fn apply_test(operand: Term, test: fn(Expr) -> Expr) -> Bound {
    Ok(rules::delegate(vec![operand], |mut children| test(children.remove(0)))?.infallible())
}

fn apply_operator(left: Term, operator: Operator, right: Term) -> Bound {
    use Operator as O;
    match operator {
        O::And => Ok(Term::logic(Connective::And, rules::condition(left)?, rules::condition(right)?)),
        O::Or => Ok(Term::logic(Connective::Or, rules::condition(left)?, rules::condition(right)?)),
        O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq | O::IsDistinctFrom | O::IsNotDistinctFrom => {
            rules::compare(left, operator, right)
        }
        O::Plus | O::Minus | O::Multiply | O::Divide | O::Modulo => {
            let is_number_or_null = |term: &Term| term.ty.is_number() || term.ty == SqlType::Null;
            if is_number_or_null(&left) && is_number_or_null(&right) && (left.ty.is_number() || right.ty.is_number()) {
                rules::arithmetic(left, operator, right)
            } else {
                rules::time_arithmetic(left, operator, right)
            }
        }
        O::StringConcat => rules::concatenate(left, right),
        O::Arrow
        | O::LongArrow
        | O::HashArrow
        | O::HashLongArrow
        | O::AtArrow
        | O::ArrowAt
        | O::AtQuestion
        | O::Question
        | O::QuestionAnd
        | O::QuestionPipe
        | O::HashMinus => Err(Mistake::Misfit(format!(
            "there is no {operator} on {}. For a value inside JSON, write json_get(x, 'path')",
            left.ty
        ))),
        _ => rules::delegate_operator(left, operator, right),
    }
}

fn apply_function(function: &Arc<ScalarUDF>, mut arguments: Vec<Term>, scales: Scales) -> Bound {
    let name = function.name().trim_end_matches(HIDDEN);
    match (name, arguments.len()) {
        ("not", 1) => return apply_test(rules::condition(arguments.remove(0))?, |operand| !operand),
        ("-", 1) => return rules::negate(arguments.remove(0)),
        ("*", 2) => return apply_operator(arguments.remove(0), Operator::Multiply, arguments.remove(0)),
        ("/", 2) => return apply_operator(arguments.remove(0), Operator::Divide, arguments.remove(0)),
        ("coalesce", 1..) | ("nvl", 2) => return rules::coalesce(arguments, scales),
        ("nvl2", 3) => {
            let is_set = apply_test(arguments.remove(0), Expr::is_not_null)?;
            return rules::case(vec![is_set], arguments, scales);
        }
        ("nullif", 2) => return rules::null_if(arguments, scales),
        ("greatest", 1..) => return rules::extreme(arguments, Ordering::Greater, scales),
        ("least", 1..) => return rules::extreme(arguments, Ordering::Less, scales),
        _ => {}
    }
    if let Some(term) = rules::json_function(name, &arguments)? {
        return Ok(term);
    }
    if let Some(term) = rules::math_function(name, &arguments)? {
        return Ok(term);
    }
    if let Some(term) = rules::time_function(name, function, &arguments)? {
        return Ok(term);
    }
    if let Some(term) = rules::text_function(function, &arguments)? {
        return Ok(term);
    }
    match rules::list_function(function, &arguments)? {
        Some(term) => Ok(term),
        None => rules::delegate_call(function, arguments, Author::DataFusion),
    }
}
