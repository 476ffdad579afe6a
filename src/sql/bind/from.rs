//! `FROM`: tables, subqueries, `unnest` and joins.

use super::{
    rewrite::has_part,
    scope::{Bound, Named, Names, Scope, Table, find, unknown_column},
    subquery::is_subquery,
};
use crate::{
    base::{Result, excerpt},
    data::{Field, Type},
    expr::call,
    sql::{
        parse::{WindowCall, plain_name},
        planner::{Planner, common_type},
        relation::{JoinKind, Relation},
        scalar::{binary, reference},
    },
};
use datafusion_sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, JoinConstraint, JoinOperator, Spanned, TableAlias,
    TableFactor, TableWithJoins,
};

/// Each use of a `WITH` is planned anew, so a short text could else ask for any number of operators.
const MAX_TABLES: usize = 100;

/// Some of a `FROM`.
#[derive(Default)]
pub(super) struct Rows {
    pub relation: Relation,
    pub scope: Scope,
}

/// How a query asks for a join.
#[derive(Clone, Copy, PartialEq)]
enum Joining {
    Inner,
    Left,
    Right,
    Full,
}

impl Planner<'_> {
    pub(super) fn count_table(&mut self, place: &impl Spanned) -> Result<()> {
        self.tables += 1;
        if self.tables > MAX_TABLES {
            let message = format!(
                "a {} reads at most {MAX_TABLES} tables and rows of VALUES, counting each use of a WITH. Make a view \
                 or a spout of a part",
                self.sql.purpose
            );
            return Err(self.sql.refuse(place, message));
        }
        Ok(())
    }

    pub(super) fn from(&mut self, items: &[TableWithJoins], names: Names<'_>) -> Result<Rows> {
        let Some((first, others)) = items.split_first() else { return Ok(Rows::default()) };
        let mut rows = self.joined_tables(first, &Scope::default(), names)?;
        for item in others {
            let next = self.joined_tables(item, &rows.scope, names)?;
            rows.scope = self.both_scopes(&rows.scope, &next.scope, item)?;
            rows.relation.wrap(|left| left.join(JoinKind::Inner, next.relation, Vec::new()));
        }
        Ok(rows)
    }

    fn both_scopes(&self, left: &Scope, right: &Scope, place: &impl Spanned) -> Result<Scope> {
        let mut names = right.tables.iter().filter_map(|table| table.name.as_deref());
        if let Some(name) = names.find(|name| left.table(name).is_some()) {
            return Err(self.sql.refuse(place, format!("FROM has {} twice. Give one an alias", excerpt(name))));
        }
        Ok(left.beside(right))
    }

    /// `before` has the columns that a lateral item may read.
    fn joined_tables(&mut self, item: &TableWithJoins, before: &Scope, names: Names<'_>) -> Result<Rows> {
        let mut rows = self.table(&item.relation, before, names)?;
        for join in &item.joins {
            let (joining, constraint) = self.joining(join)?;
            let lateral = match joining {
                Joining::Inner | Joining::Left => before.beside(&rows.scope),
                Joining::Right | Joining::Full => before.clone(),
            };
            let right = self.table(&join.relation, &lateral, names)?;
            rows = self.join(rows, right, joining, constraint, join, names)?;
        }
        Ok(rows)
    }

    fn joining<'j>(&self, join: &'j ast::Join) -> Result<(Joining, &'j JoinConstraint)> {
        let (joining, constraint) = match &join.join_operator {
            JoinOperator::CrossJoin(constraint) => return Ok((Joining::Inner, constraint)),
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (Joining::Inner, constraint),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (Joining::Left, constraint),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (Joining::Right, constraint),
            JoinOperator::FullOuter(constraint) => (Joining::Full, constraint),
            _ => {
                let message =
                    "Tine has inner, left, right, full and cross joins. For another kind, use EXISTS or LATERAL";
                return Err(self.sql.refuse(join, message));
            }
        };
        if *constraint == JoinConstraint::None {
            return Err(self.sql.refuse(join, "this join has no condition. Add ON, or write CROSS JOIN"));
        }
        Ok((joining, constraint))
    }

    fn join(
        &mut self,
        left: Rows,
        right: Rows,
        joining: Joining,
        constraint: &JoinConstraint,
        place: &ast::Join,
        names: Names<'_>,
    ) -> Result<Rows> {
        let mut scope = self.both_scopes(&left.scope, &right.scope, place)?;
        let shared = self.shared_columns(&left.scope, &right.scope, constraint, place)?;
        let (kept, mut other) =
            if joining == Joining::Right { (right.relation, left.relation) } else { (left.relation, right.relation) };
        let mut conditions = Vec::new();
        for [left, right] in &shared {
            let are_equal = binary(reference(&left.column), BinaryOperator::Eq, reference(&right.column));
            conditions.push(self.condition(are_equal).map_err(|error| self.sql.refuse(place, error.to_string()))?);
        }
        if let JoinConstraint::On(written) = constraint {
            let names = Names::Columns(&scope, &names);
            let condition = self.resolve(written, names)?;
            if !has_part(&condition, is_subquery) {
                conditions.push(self.condition(condition)?);
            } else if joining == Joining::Full {
                return Err(self
                    .sql
                    .refuse(written, "a full join's condition has no subquery. Put that in one of its sides"));
            } else {
                // The other side then reads the columns of the kept one, as a lateral subquery does.
                self.filter(&mut other, &condition, names)?;
            }
        }
        let kind = match joining {
            Joining::Inner => JoinKind::Inner,
            Joining::Left | Joining::Right => JoinKind::Left,
            Joining::Full => JoinKind::Full,
        };
        let mut relation = kept.join(kind, other, conditions);

        scope.visible.retain(|named| shared.iter().all(|[left, _]| left.name != named.name));
        for (index, [left, right]) in shared.into_iter().enumerate() {
            let value = match joining {
                Joining::Inner | Joining::Left => reference(&left.column),
                Joining::Right => reference(&right.column),
                Joining::Full => call("coalesce", [reference(&left.column), reference(&right.column)]),
            };
            let ty = common_type(&left.column.ty, &right.column.ty).unwrap_or(left.column.ty);
            let column = self.as_column(&mut relation, self.check(value)?.0, &ty, &left.name);
            scope.visible.insert(index, Named::new(&left.name, column));
        }
        Ok(Rows { relation, scope })
    }

    /// The columns of both sides that `USING` or `NATURAL` makes one.
    fn shared_columns(
        &self,
        left: &Scope,
        right: &Scope,
        constraint: &JoinConstraint,
        place: &ast::Join,
    ) -> Result<Vec<[Named; 2]>> {
        let names: Vec<String> = match constraint {
            JoinConstraint::Using(names) => names.iter().map(plain_name).collect(),
            JoinConstraint::Natural => {
                let is_in_right = |name: &String| right.visible.iter().any(|named| named.name == *name);
                left.visible.iter().map(|named| named.name.clone()).filter(is_in_right).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let column = |side: &Scope, name: &str| {
            let found =
                find(&side.visible, name).and_then(|found| found.ok_or_else(|| unknown_column(name, &side.visible)));
            found.cloned().map_err(|cause| self.sql.refuse(place, cause))
        };
        names.iter().map(|name| Ok([column(left, name)?, column(right, name)?])).collect()
    }

    fn table(&mut self, item: &TableFactor, before: &Scope, names: Names<'_>) -> Result<Rows> {
        self.count_table(item)?;
        if let Some(call) = WindowCall::of(item) {
            return self.windows(&call, item, names);
        }
        let lateral = Names::Columns(before, &names);
        let (bound, alias) = match item {
            TableFactor::Table { name, alias, args: None, version: None, sample: None, with_hints, .. }
                if with_hints.is_empty() =>
            {
                return self.named_table(&plain_name(name), alias.as_ref(), names);
            }
            TableFactor::Derived { lateral: is_lateral, subquery, alias, sample: None } => {
                (self.query(subquery, if *is_lateral { lateral } else { names })?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let rows = self.joined_tables(table_with_joins, before, names)?;
                if alias.is_none() {
                    return Ok(rows);
                }
                (Bound { relation: rows.relation, outputs: rows.scope.visible }, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_ordinality, with_offset: false, .. }
                if array_exprs.len() == 1 =>
            {
                (self.items_of(&array_exprs[0], *with_ordinality, alias.as_ref(), lateral)?, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. }
                if plain_name(name).eq_ignore_ascii_case("unnest")
                    && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] = &args[..] =>
            {
                (self.items_of(list, *with_ordinality, alias.as_ref(), lateral)?, alias)
            }
            _ => {
                let message = format!(
                    "{} can't stand in FROM, which takes names, subqueries, TUMBLE, HOP, SESSION, \
                     and unnest of one list, as in unnest(generate_series(1, 5))",
                    excerpt(item.to_string())
                );
                return Err(self.sql.refuse(item, message));
            }
        };
        self.derived(bound, None, alias.as_ref())
    }

    /// The rows that a name stands for: those of a `WITH`, or else of an input.
    pub(super) fn named_table(&mut self, name: &str, alias: Option<&TableAlias>, names: Names<'_>) -> Result<Rows> {
        let Some((with, its_names)) = names.with_query(name) else { return self.input(name, alias) };
        let mut bound = self.query(&with.query, its_names)?;
        self.rename(&mut bound.outputs, &with.alias)?;
        self.derived(bound, Some(name.to_owned()), alias)
    }

    pub(super) fn derived(&self, bound: Bound, name: Option<String>, alias: Option<&TableAlias>) -> Result<Rows> {
        let columns = bound.outputs.iter().map(|output| Named::new(&output.name, output.column.clone())).collect();
        self.aliased(bound.relation, Table { name, columns, key: None }, alias)
    }

    fn input(&mut self, name: &str, alias: Option<&TableAlias>) -> Result<Rows> {
        let inputs = self.inputs;
        let index = inputs.iter().position(|input| input.name == name).expect("each name that no WITH has is an input");
        let input = &inputs[index];
        let written_name = alias.map_or(name, |alias| &alias.name.value);
        let columns: Vec<Field> = input.fields.iter().map(|field| self.column_of_table(written_name, field)).collect();
        for &position in &input.local_times {
            self.note_local_time(&columns[position], true);
        }
        let table = Table {
            name: Some(name.to_owned()),
            columns: input
                .fields
                .names()
                .zip(&columns)
                .map(|(name, column)| Named::new(name, column.clone()))
                .collect(),
            key: input.key.as_ref().map(|key| key.iter().map(|&position| columns[position].clone()).collect()),
        };
        self.aliased(Relation::Scan { input: index, positions: (0..columns.len()).collect(), columns }, table, alias)
    }

    pub(super) fn aliased(&self, relation: Relation, mut table: Table, alias: Option<&TableAlias>) -> Result<Rows> {
        if let Some(alias) = alias {
            table.name = Some(alias.name.value.clone());
            self.rename(&mut table.columns, alias)?;
        }
        Ok(Rows { relation, scope: Scope::of(table) })
    }

    /// Gives the first columns the names that an alias lists.
    fn rename(&self, columns: &mut [Named], alias: &TableAlias) -> Result<()> {
        if alias.columns.len() > columns.len() {
            let message = format!("the alias names {} columns, and there are {}", alias.columns.len(), columns.len());
            return Err(self.sql.refuse(alias, message).advise("Remove the others"));
        }
        for (column, new) in columns.iter_mut().zip(&alias.columns) {
            column.name.clone_from(&new.name.value);
        }
        Ok(())
    }

    /// `unnest` in `FROM`.
    fn items_of(
        &mut self,
        list: &Expr,
        has_position: bool,
        alias: Option<&TableAlias>,
        names: Names<'_>,
    ) -> Result<Bound> {
        let mut relation = Relation::Unit;
        let mut list = self.resolve(list, names)?;
        self.join_subqueries(&mut relation, &mut list, names)?;
        let position = has_position.then(|| self.column("ordinality", Type::Int));
        let item = self.unnest(&mut relation, list, position.clone())?;
        let mut outputs = vec![Named::new(alias.map_or("unnest", |alias| &alias.name.value), item)];
        outputs.extend(position.map(|position| Named::new("ordinality", position)));
        Ok(Bound { relation, outputs })
    }

    /// Makes a row of each item of a list. Gives the item's column.
    pub(super) fn unnest(&mut self, relation: &mut Relation, list: Expr, position: Option<Field>) -> Result<Field> {
        let (value, ty) = self.check(list)?;
        let Type::List(item_type) = &ty else {
            return Err(self.sql.refuse(&value.syntax, format!("unnest takes a list, and this is {ty}")));
        };
        let item = self.column("item", (**item_type).clone());
        let list = self.as_column(relation, value, &ty, "list");
        self.note_local_time(&item, self.is_local_time(&list));
        relation.wrap(|rows| Relation::Unnest {
            input: Box::new(rows),
            list,
            keeps_list: true,
            item: item.clone(),
            position,
        });
        Ok(item)
    }
}
