//! An expression over the columns of a plan.

use crate::{
    base::Result,
    data::{Field, Fields, Type},
    expr::{Expression, FieldTypes, Functions, Scope},
};
use datafusion_sql::sqlparser::ast::{
    self, BinaryOperator, CaseWhen, Expr, Ident, helpers::attached_token::AttachedToken,
};
use std::{fmt, ops::ControlFlow};

/// Marks a name that is a column of the plan. No query can quote a name so.
const RESOLVED: char = '`';

/// An expression with no subquery, aggregate or window function, whose names are all columns of the plan.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scalar {
    pub(super) syntax: Expr,
    /// The columns that it reads, each once.
    pub(super) columns: Vec<Field>,
}

/// The two sides of `=` or of `IS NOT DISTINCT FROM`.
pub(super) struct Equality {
    pub sides: [Scalar; 2],
    pub are_nulls_equal: bool,
}

/// The syntax that stands for a column of the plan.
pub(super) fn reference(column: &Field) -> Expr {
    Expr::Identifier(Ident::with_quote(RESOLVED, &column.name))
}

/// The name of the column that a [`reference`] stands for.
pub(super) fn referenced(part: &Expr) -> Option<&str> {
    match part {
        Expr::Identifier(name) if name.quote_style == Some(RESOLVED) => Some(&name.value),
        _ => None,
    }
}

/// The names of the columns that an expression refers to, each once.
pub(super) fn references(syntax: &Expr) -> Vec<String> {
    let mut names = Vec::<String>::new();
    let _: ControlFlow<()> = ast::visit_expressions(syntax, |part| {
        if let Some(name) = referenced(part)
            && names.iter().all(|known| known != name)
        {
            names.push(name.to_owned());
        }
        ControlFlow::Continue(())
    });
    names
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

pub(super) fn boolean(value: bool) -> Expr {
    Expr::value(ast::Value::Boolean(value))
}

pub(super) fn number(value: u64) -> Expr {
    Expr::value(ast::Value::Number(value.to_string(), false))
}

pub(super) fn null() -> Expr {
    Expr::value(ast::Value::Null)
}

/// A column of timestamps, or of lists of those, as local times.
pub(super) fn as_local_time(column: &Field) -> Expr {
    let mut data_type = ast::DataType::Timestamp(None, ast::TimezoneInfo::None);
    let mut ty = &column.ty;
    while let Type::List(item) = ty {
        data_type = ast::DataType::Array(ast::ArrayElemTypeDef::SquareBracket(Box::new(data_type), None));
        ty = item;
    }
    Expr::Cast { kind: ast::CastKind::Cast, expr: Box::new(reference(column)), data_type, format: None }
}

/// `CASE`, of each condition and its value.
pub(super) fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: branches.into_iter().map(|(condition, result)| CaseWhen { condition, result }).collect(),
        else_result: otherwise.map(Box::new),
    }
}

/// The operands of a chain of one operator, in order.
pub(super) fn operands<'a>(syntax: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut found = Vec::new();
    let mut waiting = vec![syntax];
    while let Some(part) = waiting.pop() {
        match part {
            Expr::BinaryOp { left, op, right } if op == operator => waiting.extend([&**right, &**left]),
            other => found.push(other),
        }
    }
    found
}

impl Scalar {
    /// `known` has the columns that the syntax refers to, and maybe others.
    pub(super) fn new(syntax: Expr, known: &[Field]) -> Self {
        let find =
            |name: &String| known.iter().find(|column| column.name == *name).expect("the column is known").clone();
        Self { columns: references(&syntax).iter().map(find).collect(), syntax }
    }

    pub(super) fn column(column: &Field) -> Self {
        Self { syntax: reference(column), columns: vec![column.clone()] }
    }

    /// `left IS NOT DISTINCT FROM right`.
    pub(super) fn is_same(left: &Field, right: &Field) -> Self {
        let syntax = Expr::IsNotDistinctFrom(Box::new(reference(left)), Box::new(reference(right)));
        Self::new(syntax, &[left.clone(), right.clone()])
    }

    /// The conditions, of which there must be one, joined by `AND`. Each guards those after it.
    pub(crate) fn all(conditions: &[Self]) -> Self {
        let known: Vec<Field> = conditions.iter().flat_map(|condition| condition.columns.clone()).collect();
        let parts = conditions.iter().map(|condition| condition.syntax.clone());
        let syntax = parts.reduce(|all, next| binary(all, BinaryOperator::And, next));
        Self::new(syntax.expect("there is a condition"), &known)
    }

    /// The column, if it is no more than that.
    pub(super) fn as_column(&self) -> Option<&Field> {
        referenced(&self.syntax).and(self.columns.first())
    }

    pub(super) fn part(&self, syntax: &Expr) -> Self {
        Self::new(syntax.clone(), &self.columns)
    }

    /// The operands of its outermost chain of one operator.
    pub(super) fn split(&self, operator: &BinaryOperator) -> Vec<Self> {
        operands(&self.syntax, operator).into_iter().map(|operand| self.part(operand)).collect()
    }

    pub(super) fn as_equality(&self) -> Option<Equality> {
        let (left, right, are_nulls_equal) = match &self.syntax {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => (left, right, false),
            Expr::IsNotDistinctFrom(left, right) => (left, right, true),
            _ => return None,
        };
        Some(Equality { sides: [self.part(left), self.part(right)], are_nulls_equal })
    }

    pub(super) fn reads_only(&self, columns: &[Field]) -> bool {
        self.columns.iter().all(|column| columns.contains(column))
    }

    pub(super) fn reads_any(&self, columns: &[Field]) -> bool {
        self.columns.iter().any(|column| columns.contains(column))
    }

    /// Has it read each column of `new` in the place of the one of `old` with the same index.
    pub(super) fn replace(&mut self, old: &[Field], new: &[Field]) {
        let syntax = self.with_columns_as(|column| {
            reference(old.iter().position(|known| known == column).map_or(column, |index| &new[index]))
        });
        *self = Self::new(syntax, &[&self.columns, new].concat());
    }

    fn with_columns_as(&self, syntax_of: impl Fn(&Field) -> Expr) -> Expr {
        let mut syntax = self.syntax.clone();
        let _: ControlFlow<()> = ast::visit_expressions_mut(&mut syntax, |part| {
            if let Some(column) = self.columns.iter().find(|column| referenced(part) == Some(&column.name)) {
                *part = syntax_of(column);
            }
            ControlFlow::Continue(())
        });
        syntax
    }

    fn plain_syntax(&self) -> Expr {
        // With no quotes, a name that starts with @ is a variable.
        let name = |name: &str| if name.starts_with('@') { Ident::with_quote('"', name) } else { Ident::new(name) };
        with_brackets(self.with_columns_as(|column| Expr::Identifier(name(&column.name))))
    }

    /// Its text with each column as its position in `input`, and so the same under any aliases.
    pub(super) fn by_position(&self, input: &[Field]) -> String {
        let position =
            |column: &Field| input.iter().position(|known| known == column).expect("its input has the column");
        with_brackets(self.with_columns_as(|column| Expr::Identifier(Ident::new(format!("${}", position(column))))))
            .to_string()
    }

    /// The expression over rows of the columns `input`. With `ty`, its value is cast to that.
    pub(crate) fn compile(&self, input: &[Field], functions: &Functions, ty: Option<&Type>) -> Result<Expression> {
        let fields = Fields::new(input.iter().cloned())?;
        let scope = Scope { fields, functions: functions.clone(), field_types: FieldTypes::Free };
        Expression::of_view(self.plain_syntax(), &scope, ty)
    }
}

/// Puts the operands of operators in brackets, where the text would otherwise not say what belongs together.
fn with_brackets(mut syntax: Expr) -> Expr {
    let _: ControlFlow<()> = ast::visit_expressions_mut(&mut syntax, |part| {
        for operand in open_operands(part) {
            if !open_operands(operand).is_empty() {
                *operand = Expr::Nested(Box::new(std::mem::replace(operand, null())));
            }
        }
        ControlFlow::Continue(())
    });
    syntax
}

/// The operands that an operator's own words do not enclose.
fn open_operands(part: &mut Expr) -> Vec<&mut Expr> {
    match part {
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::Like { expr: left, pattern: right, .. }
        | Expr::ILike { expr: left, pattern: right, .. }
        | Expr::SimilarTo { expr: left, pattern: right, .. }
        | Expr::AtTimeZone { timestamp: left, time_zone: right } => vec![left, right],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::UnaryOp { expr, .. }
        | Expr::InList { expr, .. }
        | Expr::AnyOp { left: expr, .. }
        | Expr::AllOp { left: expr, .. }
        | Expr::Cast { kind: ast::CastKind::DoubleColon, expr, .. }
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr)
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr)
        | Expr::IsUnknown(expr)
        | Expr::IsNotUnknown(expr) => vec![expr],
        _ => Vec::new(),
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plain_syntax().fmt(f)
    }
}
