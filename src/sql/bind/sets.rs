//! `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.

use super::scope::{Bound, Named, Names};
use crate::{
    base::Result,
    data::{Field, Type},
    expr::call,
    sql::{
        calls::{AggregateFunction, Call},
        planner::{Planner, common_type},
        relation::{Branch, Relation},
        scalar::{Scalar, binary, boolean, case, null, number, reference},
    },
};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, SetExpr, SetOperator, SetQuantifier, Value, Values};

/// Whether an expression has no type of its own.
pub(super) fn is_untyped(syntax: &Expr) -> bool {
    matches!(syntax, Expr::Value(literal) if matches!(literal.value, Value::Null | Value::SingleQuotedString(_)))
}

impl Planner<'_> {
    pub(super) fn set(&mut self, syntax: &SetExpr, names: Names<'_>) -> Result<Bound> {
        match syntax {
            SetExpr::Select(select) => Ok(self.select(select, &[], names)?.0),
            SetExpr::Query(query) => self.query(query, names),
            SetExpr::Values(values) => self.values(values, syntax, names),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let keeps_copies = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    _ => return Err(self.sql.refuse(&**right, format!("{op} goes by position. Remove BY NAME"))),
                };
                let sides = vec![self.set(left, names)?, self.set(right, names)?];
                if *op != SetOperator::Union {
                    return self.compare_sides(sides, *op, keeps_copies, right);
                }
                let mut union = self.union(sides, right)?;
                if !keeps_copies {
                    let columns = union.columns();
                    union.relation.wrap(|rows| rows.group(&columns, Vec::new()));
                }
                Ok(union)
            }
            _ => Err(self
                .sql
                .refuse(syntax, format!("a {} only reads, and changes no table. Write a SELECT", self.sql.purpose))),
        }
    }

    fn values(&mut self, values: &Values, syntax: &SetExpr, names: Names<'_>) -> Result<Bound> {
        let mut rows = Vec::new();
        for row in &values.rows {
            self.count_table(syntax)?;
            let mut bound = Bound { relation: Relation::Unit, outputs: Vec::new() };
            for (index, written) in row.iter().enumerate() {
                let name = format!("column{}", index + 1);
                let mut value = self.resolve(written, names)?;
                self.join_subqueries(&mut bound.relation, &mut value, names)?;
                let column = self.compute(&mut bound.relation, value, &name)?;
                bound.outputs.push(Named { name, column, is_untyped: is_untyped(written) });
            }
            rows.push(bound);
        }
        self.union(rows, syntax)
    }

    /// The rows of all parts, under the names of the first. `place` is to blame if they do not fit.
    fn union(&mut self, parts: Vec<Bound>, place: &SetExpr) -> Result<Bound> {
        let width = parts[0].outputs.len();
        if let Some(other) = parts.iter().find(|part| part.outputs.len() != width) {
            let message = format!("these rows have {} columns, and those before have {width}", other.outputs.len());
            return Err(self.sql.refuse(place, message).advise("Give all as many"));
        }
        let mut outputs = Vec::new();
        for (index, Named { name, .. }) in parts[0].outputs.iter().enumerate() {
            let ty = self.type_of_all(parts.iter().map(|part| &part.outputs[index]), place)?;
            let column = self.column(name, ty);
            let is_instant = |output: &Named| {
                *output.column.ty.innermost() == Type::Timestamp && !self.is_local_time(&output.column)
            };
            let has_instants = parts.iter().any(|part| is_instant(&part.outputs[index]));
            self.note_local_time(&column, !has_instants);
            outputs.push(Named::new(name, column));
        }
        let columns: Vec<Field> = outputs.iter().map(|output| output.column.clone()).collect();
        let mut branches = Vec::new();
        for part in parts {
            let own = part.columns();
            let mut branch = Branch { relation: part.relation, columns: Vec::new() };
            for (own, wanted) in own.iter().zip(&columns) {
                let value = Scalar::column(own);
                self.compile(&value, Some(&wanted.ty)).map_err(|error| self.sql.refuse(place, error.to_string()))?;
                branch.columns.push(self.as_column(&mut branch.relation, value, &wanted.ty, &own.name));
            }
            branches.push(branch);
        }
        Ok(Bound { relation: Relation::Union { columns, branches }, outputs })
    }

    fn type_of_all<'n>(&self, outputs: impl Iterator<Item = &'n Named>, place: &SetExpr) -> Result<Type> {
        let mut typed = outputs.filter(|output| !output.is_untyped);
        let mut ty = typed.next().map_or(Type::String, |first| first.column.ty.clone());
        for Named { name, column, .. } in typed {
            let message = format!("`{name}` is {}, and the rows before have {ty} there. Cast one of them", column.ty);
            ty = common_type(&ty, &column.ty).ok_or_else(|| self.sql.refuse(place, message))?;
        }
        Ok(ty)
    }

    /// `INTERSECT` and `EXCEPT` count how often each side has a row.
    fn compare_sides(
        &mut self,
        mut sides: Vec<Bound>,
        op: SetOperator,
        keeps_copies: bool,
        place: &SetExpr,
    ) -> Result<Bound> {
        for (index, side) in sides.iter_mut().enumerate() {
            for (counted, name) in ["in_left", "in_right"].into_iter().enumerate() {
                let flag = self.column(name, Type::Bool);
                let value = self.scalar(if counted == index { boolean(true) } else { null() });
                side.relation.wrap(|rows| rows.map(flag.clone(), value));
                side.outputs.push(Named::new(name, flag));
            }
        }
        let mut both = self.union(sides, place)?;
        let mut counts = Vec::new();
        for flag in both.outputs.split_off(both.outputs.len() - 2) {
            counts.push(Call::new(AggregateFunction::Count, Some(flag.column), self.column(&flag.name, Type::Int)));
        }
        let left = reference(&counts[0].output);
        let right = reference(&counts[1].output);
        let columns = both.columns();
        both.relation.wrap(|rows| rows.group(&columns, counts));

        let copies = match op {
            SetOperator::Intersect => call("least", [left, right]),
            _ if keeps_copies => binary(left, BinaryOperator::Minus, right),
            _ => case([(binary(right, BinaryOperator::Eq, number(0)), left)], None),
        };
        let times = self.compute(&mut both.relation, copies, "copies")?;
        let has_any = self.scalar(binary(reference(&times), BinaryOperator::Gt, number(0)));
        both.relation.wrap(|rows| rows.filter(vec![has_any]));
        if keeps_copies {
            both.relation.wrap(|rows| Relation::Repeat { input: Box::new(rows), times });
        }
        Ok(both)
    }
}
