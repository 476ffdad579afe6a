//! What all passes over one view's query share.

use super::{
    parse::ViewSql,
    relation::Relation,
    scalar::{Scalar, referenced, references},
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type, Value},
    expr::{Expression, Functions},
    runtime::TimeOf,
};
use datafusion_sql::sqlparser::ast::Expr;
use foldhash::{HashMap, HashSet};

/// A function that is true for a count of at most one row, and else fails. No query can write its name.
pub(super) const IS_SINGLE_ROW: &str = "is a single row";

/// A spout, a stream or a view, as a query sees it.
#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    pub fields: Fields,
    /// The positions of the fields in which no two rows agree, if any are known.
    pub key: Option<Vec<usize>>,
    /// The positions of the fields that hold local times, which only a view can have.
    pub local_times: Vec<usize>,
    /// The positions of the fields from which each row's event time follows, and how it does.
    pub time_fields: Vec<(usize, TimeOf)>,
    /// No row of it is ever deleted.
    pub appends: bool,
    /// The fingerprint of its query, if it is a view.
    pub definition: Option<u64>,
}

pub(super) struct Planner<'a> {
    pub sql: &'a ViewSql,
    pub inputs: &'a [Input],
    pub functions: Functions,
    /// The relations that the plan reads more than once. Each reads only those before it.
    pub shared: Vec<Relation>,
    /// How many tables and rows of `VALUES` have been bound, counting each use of a `WITH`.
    pub tables: usize,
    /// The type of every column so far, by its name.
    types: HashMap<String, Type>,
    /// The names of the columns that hold local times. Their type is that of instants, so each use must say what they are.
    local_times: HashSet<String>,
}

impl<'a> Planner<'a> {
    pub fn new(sql: &'a ViewSql, inputs: &'a [Input], functions: &Functions) -> Self {
        let mut functions = functions.clone();
        functions.register(IS_SINGLE_ROW, Fields::unnamed([Type::Int]), Type::Bool, |arguments| {
            match arguments.get::<Option<i64>>(0)? {
                Some(rows @ 2..) => {
                    Err(Error::failed(format!("a subquery that stands for one value gives {rows} rows")))
                }
                _ => Ok(Value::Bool(true)),
            }
        });
        Self {
            sql,
            inputs,
            functions,
            shared: Vec::new(),
            tables: 0,
            types: HashMap::default(),
            local_times: HashSet::default(),
        }
    }

    /// A column that the plan does not have yet. Its name is like `hint`, for messages and for `validate --plan`.
    pub fn column(&mut self, hint: &str, ty: Type) -> Field {
        let mut name = hint.to_owned();
        let mut number = 1;
        while name.is_empty() || self.types.contains_key(&name) {
            number += 1;
            name = format!("{hint}#{number}");
        }
        self.types.insert(name.clone(), ty.clone());
        Field::new(name, ty)
    }

    /// A new column for a field of a table. It has the table's name before it, if another has the field's name already.
    pub fn column_of_table(&mut self, table: &str, field: &Field) -> Field {
        let is_taken = self.types.contains_key(&field.name);
        let name = if is_taken { format!("{table}.{}", field.name) } else { field.name.clone() };
        self.column(&name, field.ty.clone())
    }

    /// A new column for each of these.
    pub fn copies(&mut self, columns: &[Field]) -> Vec<Field> {
        columns.iter().map(|column| self.column(&column.name, column.ty.clone())).collect()
    }

    pub fn is_local_time(&self, column: &Field) -> bool {
        self.local_times.contains(&column.name)
    }

    pub fn note_local_time(&mut self, column: &Field, is_local: bool) {
        if is_local && *column.ty.innermost() == Type::Timestamp {
            self.local_times.insert(column.name.clone());
        }
    }

    /// Whether some row may make an expression fail.
    pub fn can_fail(&self, scalar: &Scalar) -> bool {
        !self.compile(scalar, None).is_ok_and(|expression| !expression.can_fail())
    }

    /// The columns that some syntax refers to.
    pub fn columns_of(&self, syntax: &Expr) -> Vec<Field> {
        references(syntax).into_iter().map(|name| Field::new(&name, self.types[&name].clone())).collect()
    }

    pub fn scalar(&self, syntax: Expr) -> Scalar {
        Scalar { columns: self.columns_of(&syntax), syntax }
    }

    /// Checks an expression. With `ty`, its value is cast to that.
    pub fn compile(&self, scalar: &Scalar, ty: Option<&Type>) -> Result<Expression> {
        scalar.compile(&scalar.columns, &self.functions, ty)
    }

    /// A column of the relation that has an expression's value, as the type `ty`. It is added, unless it is there already.
    pub fn as_column(&mut self, relation: &mut Relation, value: Scalar, ty: &Type, hint: &str) -> Field {
        if let Some(column) = value.as_column()
            && column.ty == *ty
            && relation.columns().contains(column)
        {
            return column.clone();
        }
        let column = self.column(referenced(&value.syntax).unwrap_or(hint), ty.clone());
        let is_local = match value.as_column() {
            Some(original) => self.is_local_time(original),
            None => *ty.innermost() == Type::Timestamp && self.compile(&value, None).is_ok_and(|value| value.is_local),
        };
        self.note_local_time(&column, is_local);
        relation.wrap(|input| input.map(column.clone(), value));
        column
    }
}

/// The type that holds the values of two others, as in a `UNION`. `None` if they are of unlike kinds.
pub(super) fn common_type(left: &Type, right: &Type) -> Option<Type> {
    const INT_DIGITS: u8 = 19;
    let digits = |ty: &Type| match *ty {
        Type::Int => Some((INT_DIGITS, 0)),
        Type::Decimal(precision, scale) => Some((precision - scale, scale)),
        _ => None,
    };
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Type::Float, other) | (other, Type::Float) => digits(other).map(|_| Type::Float)?,
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        (Type::List(left), Type::List(right)) => Type::List(Box::new(common_type(left, right)?)),
        _ => {
            let (left_whole, left_scale) = digits(left)?;
            let (right_whole, right_scale) = digits(right)?;
            let scale = left_scale.max(right_scale);
            Type::Decimal(Type::MAX_DIGITS.min(left_whole.max(right_whole) + scale), scale)
        }
    })
}
