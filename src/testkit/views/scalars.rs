//! Random expressions and aggregates. They are plain and never fail, since expressions have a test of their own.

use super::{dialects::time_at, queries::Generator};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Int,
    Decimal,
    Float,
    Text,
    Bool,
    Time,
    /// A list of ints.
    List,
}

impl Kind {
    pub fn column_type(self) -> &'static str {
        match self {
            Self::Int => "bigint",
            Self::Decimal => "numeric(8,2)",
            Self::Float => "double precision",
            Self::Text => "text",
            Self::Bool => "boolean",
            Self::Time => "timestamptz",
            Self::List => "bigint[]",
        }
    }
}

/// An expression, which is most often a column.
#[derive(Clone, PartialEq)]
pub(super) struct Column {
    pub sql: String,
    pub kind: Kind,
}

impl Generator<'_> {
    pub fn kind(&mut self) -> Kind {
        use Kind::{Bool, Decimal, Float, Int, List, Text, Time};
        self.pick(&[Int, Int, Int, Int, Int, Text, Text, Decimal, Decimal, Float, Bool, List, Time, Time])
    }

    fn literal(&mut self, kind: Kind) -> String {
        match kind {
            Kind::Int => format!("CAST({} AS bigint)", self.random.u8(..4)),
            Kind::Decimal => format!("CAST({} AS numeric(8,2))", self.pick(&["0", "1", "0.1"])),
            Kind::Float => format!("CAST({} AS double precision)", self.pick(&["0", "0.5", "1"])),
            Kind::Text => format!("CAST('{}' AS text)", self.pick(&["", "a", "b"])),
            Kind::Bool => format!("({} = 1)", self.random.u8(..2)),
            Kind::Time => format!("CAST('{}' AS timestamptz)", time_at(self.random.i64(20..30))),
            Kind::List => format!("ARRAY[{}]", self.literal(Kind::Int)),
        }
    }

    /// One of these columns, or a constant if none is of that kind.
    pub fn column(&mut self, kind: Kind, columns: &[Column]) -> String {
        let fitting: Vec<&Column> = columns.iter().filter(|column| column.kind == kind).collect();
        self.random.choice(fitting).map_or_else(|| self.literal(kind), |column| column.sql.clone())
    }

    pub fn scalar(&mut self, kind: Kind, columns: &[Column]) -> String {
        let one = self.column(kind, columns);
        let other = self.column(kind, columns);
        match (self.random.u8(..14), kind) {
            (0, _) => format!("coalesce({one}, {other})"),
            (1, _) => format!("CASE WHEN {} THEN {one} END", self.comparison(columns, columns)),
            (2, Kind::Int | Kind::Float) => format!("({one} {} {other})", self.pick(&["+", "-"])),
            (3, Kind::Int) => format!("({one} % 2)"),
            (5, Kind::Int) => {
                let fraction = self.pick(&[Kind::Decimal, Kind::Float]);
                format!("CAST({} AS bigint)", self.column(fraction, columns))
            }
            (6, Kind::Int) => format!("CAST(cardinality({}) / 2 AS bigint)", self.column(Kind::List, columns)),
            (3, Kind::Float) => format!("round({one})"),
            (3, Kind::Decimal) => format!("round({one} / 3, 2)"),
            (2, Kind::Text) => format!("({one} || {other})"),
            (2, Kind::Bool) => format!("({})", self.condition(columns)),
            (4, _) if self.has_room() => self.scalar_subquery(kind, columns),
            _ => one,
        }
    }

    /// Compares a column of each side.
    pub fn comparison(&mut self, left: &[Column], right: &[Column]) -> String {
        let operator = self.pick(&["=", "<>", "<", "<=", ">=", "<>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]);
        self.compare(left, operator, right)
    }

    pub fn compare(&mut self, left: &[Column], operator: &str, right: &[Column]) -> String {
        use Kind::{Decimal, Float, Int, Text};
        let pairs = [[Text, Text], [Decimal, Decimal], [Int, Decimal], [Float, Int], [Kind::List; 2], [Kind::Time; 2]];
        let [left_kind, right_kind] = if self.chance(70) { [Int, Int] } else { self.pick(&pairs) };
        let one = self.column(left_kind, left);
        let others: Vec<Column> = right.iter().filter(|column| column.sql != one).cloned().collect();
        format!("{one} {operator} {}", self.column(right_kind, &others))
    }

    pub fn condition(&mut self, columns: &[Column]) -> String {
        match self.random.u8(..16) {
            0 => format!("({} AND {})", self.condition(columns), self.condition(columns)),
            1 | 2 => format!("({} OR {})", self.condition(columns), self.condition(columns)),
            3 => format!("NOT ({})", self.condition(columns)),
            4 => format!("{} IS {}", self.column(Kind::Int, columns), self.pick(&["NULL", "NOT NULL", "NOT NULL"])),
            5 => self.column(Kind::Bool, columns),
            6..=11 if self.has_room() => self.subquery_condition(columns),
            6..=8 => self.comparison(columns, &[]),
            _ => self.comparison(columns, columns),
        }
    }

    /// An aggregate that gives this kind. `own` are the columns of its own query's rows.
    pub fn aggregate(&mut self, kind: Kind, own: &[Column]) -> String {
        let distinct = if self.chance(25) { "DISTINCT " } else { "" };
        let filter =
            if self.chance(20) { format!(" FILTER (WHERE {})", self.comparison(own, own)) } else { String::new() };
        let value = self.column(kind, own);
        let any_kind = self.kind();
        let exact_kind = self.pick(&[Kind::Int, Kind::Decimal]);
        let call = match (kind, self.random.u8(..4)) {
            (Kind::Int, 0) => "count(*)".to_owned(),
            (Kind::Int, 1) => format!("count({distinct}{})", self.column(any_kind, own)),
            (Kind::Decimal, 0 | 1) => format!("sum({distinct}{})", self.column(exact_kind, own)),
            (Kind::Decimal, 2) if self.allows_means => {
                return format!(
                    "«round(»avg({distinct}{}«::numeric(60,30)»){filter}«, 18)»",
                    self.column(exact_kind, own)
                );
            }
            (Kind::Float, 0 | 1) => format!("sum({distinct}{value})"),
            (Kind::Text, 0 | 1) => {
                format!("string_agg({distinct}{value}, ','{})", self.aggregate_order(&value, distinct, own))
            }
            (Kind::List, 1..) => {
                let item = self.column(Kind::Int, own);
                format!("array_agg({distinct}{item}{})", self.aggregate_order(&item, distinct, own))
            }
            (Kind::Bool, _) => format!("{}({value})", self.pick(&["bool_and", "bool_or"])),
            _ => format!("{}({distinct}{value})", self.pick(&["min", "max"])),
        };
        call + &filter
    }

    /// An aggregate whose last digits may differ from Postgres's, so that nothing may be worked out from it.
    pub fn inexact_aggregate(&mut self, own: &[Column]) -> String {
        let function = self.pick(&["stddev", "stddev_pop", "variance", "var_pop", "avg"]);
        let kind = if function == "avg" { Kind::Float } else { self.pick(&[Kind::Int, Kind::Decimal, Kind::Float]) };
        format!("{function}({}«::numeric(60,30)»)", self.column(kind, own))
    }

    fn aggregate_order(&mut self, value: &str, distinct: &str, own: &[Column]) -> String {
        if self.chance(25) {
            format!("« ORDER BY {value}»")
        } else if distinct.is_empty() {
            let kind = self.kind();
            format!(" ORDER BY {}{}«, {value}»", self.column(kind, own), self.direction())
        } else {
            format!(" ORDER BY {value}{}", self.direction())
        }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    fn scalar_subquery(&mut self, kind: Kind, outer: &[Column]) -> String {
        let (from, own) = self.from(outer);
        let link = self.link(&own, outer);
        match self.random.u8(..3) {
            0 => {
                let value = self.column(kind, &own);
                format!("(SELECT {value} FROM {from}{link} ORDER BY 1{} LIMIT 1)", self.direction())
            }
            1 => {
                let keyed = self.random.usize(..2);
                let (table, columns) = self.table(keyed);
                let id = self.column(Kind::Int, outer);
                format!("(SELECT {} FROM {table} WHERE {} = {id})", self.column(kind, &columns), columns[0].sql)
            }
            _ => format!("(SELECT {} FROM {from}{link})", self.aggregate(kind, &own)),
        }
    }

    /// A subquery's `WHERE`, which most often reads the outer row.
    fn link(&mut self, own: &[Column], outer: &[Column]) -> String {
        match self.random.u8(..6) {
            0 => String::new(),
            1 => format!(" WHERE {}", self.condition(&[own, outer].concat())),
            2 => format!(" WHERE {} AND {}", self.compare(own, "=", outer), self.comparison(own, outer)),
            3 => format!(" WHERE {}", self.comparison(own, outer)),
            _ => format!(" WHERE {}", self.compare(own, "=", outer)),
        }
    }

    fn subquery_condition(&mut self, outer: &[Column]) -> String {
        let not = self.pick(&["", "NOT "]);
        let kind = self.pick(&[Kind::Int, Kind::Int, Kind::Text, Kind::Decimal]);
        let value = self.column(kind, outer);
        let visible = if self.chance(50) { outer } else { &[] };
        match self.random.u8(..8) {
            0 | 1 => {
                let (from, own) = self.from(outer);
                format!("{not}EXISTS (SELECT 1 FROM {from}{})", self.link(&own, outer))
            }
            2 => format!("{not}EXISTS ({})", self.query(&[kind], outer)),
            3 | 4 => format!("{value} {not}IN ({})", self.query(&[kind], visible)),
            5 => {
                let second = self.column(Kind::Int, outer);
                format!("({value}, {second}) {not}IN ({})", self.query(&[kind, Kind::Int], visible))
            }
            6 => {
                let operator = self.pick(&["= ANY", "< ANY", ">= ALL", "<> ALL"]);
                format!("{value} {operator} (SELECT * FROM ({}) AS compared)", self.query(&[kind], visible))
            }
            _ => format!("{value} {} {}", self.pick(&["<=", "<>", ">="]), self.scalar_subquery(kind, outer)),
        }
    }
}
