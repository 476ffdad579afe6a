//! One `SELECT`, clause by clause in the order in which SQL works them out.

use super::{
    from::Rows,
    over::is_window,
    rewrite::{has_part, rewrite},
    scope::{Bound, Named, Names, Scope},
    sets::is_untyped,
};
use crate::{
    base::{Result, excerpt, unknown_name},
    data::Field,
    expr::direction,
    sql::{
        calls::{Ranking, SortKey},
        parse::plain_name,
        planner::Planner,
        relation::{Relation, Top},
        scalar::reference,
    },
};
use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, OrderByExpr, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, WildcardAdditionalOptions,
};

/// As in Postgres. Without a limit, a few nested `*` would make billions.
const MAX_COLUMNS: usize = 1664;

/// One expression of the list, with its name.
struct Item {
    name: String,
    value: Expr,
}

/// The expressions that are worked out after grouping. Their names are resolved.
struct Clauses {
    items: Vec<Item>,
    order: Vec<Expr>,
    distinct_on: Vec<Expr>,
    having: Option<Expr>,
}

impl Clauses {
    fn all(&mut self) -> Vec<&mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value);
        items.chain(&mut self.order).chain(&mut self.distinct_on).chain(&mut self.having).collect()
    }

    /// Those that may have window functions.
    fn all_but_having(&mut self) -> Vec<&mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value);
        items.chain(&mut self.order).chain(&mut self.distinct_on).collect()
    }
}

/// The expressions of a `SELECT` that have a column so far. One that stands twice is worked out once.
#[derive(Default)]
struct Computed {
    columns: Vec<(Expr, Field)>,
    has_unnest: bool,
}

impl Planner<'_> {
    /// Also gives the columns of `order`, which is its query's `ORDER BY`.
    pub(super) fn select(
        &mut self,
        select: &Select,
        order: &[OrderByExpr],
        outer: Names<'_>,
    ) -> Result<(Bound, Vec<SortKey>)> {
        if !select.named_window.is_empty() {
            let (select, order) = self.with_windows_written_out(select, order)?;
            return self.select(&select, &order, outer);
        }
        self.check_clauses(select)?;
        let Rows { mut relation, scope } = self.from(&select.from, outer)?;
        let names = Names::Columns(&scope, &outer);
        for condition in select.selection.iter().chain(&select.having) {
            self.check_no_alias(condition, select, names)?;
        }
        if let Some(condition) = &select.selection {
            self.filter(&mut relation, &self.resolve(condition, names)?, names)?;
        }
        let mut clauses = self.clauses(select, order, &scope, names)?;
        let keys = self.group_by(select, &clauses.items, &scope, names)?;
        let has_having = clauses.having.is_some();
        let grouped = self.group(&mut relation, keys, clauses.all(), has_having, &scope, names)?;

        let scope = Scope { grouped, ..scope.clone() };
        let names = Names::Columns(&scope, &outer);
        if let Some(condition) = &clauses.having {
            self.filter(&mut relation, condition, names)?;
        }
        // A window function breaks its ties by the other items, so those come first.
        let mut computed = Computed::default();
        let mut tie_breakers = Vec::new();
        for Item { name, value } in clauses.items.iter().filter(|item| !has_part(&item.value, is_window)) {
            tie_breakers.push(self.item(&mut relation, value, name, &mut computed, names)?);
        }
        if !computed.has_unnest {
            self.window_functions(&mut relation, clauses.all_but_having(), &tie_breakers, names)?;
        }
        let mut column_of = |value: &Expr, hint: &str| self.item(&mut relation, value, hint, &mut computed, names);
        let mut outputs = Vec::new();
        for Item { name, value } in &clauses.items {
            outputs.push(Named { name: name.clone(), column: column_of(value, name)?, is_untyped: is_untyped(value) });
        }
        let mut sort_keys = Vec::new();
        for (value, written) in clauses.order.iter().zip(order) {
            sort_keys.push(SortKey { column: column_of(value, "order")?, direction: direction(written) });
        }
        let distinct_on =
            clauses.distinct_on.iter().map(|value| column_of(value, "distinct")).collect::<Result<_>>()?;

        let mut bound = Bound { relation, outputs };
        self.distinct(select, &mut bound, distinct_on, &sort_keys)?;
        Ok((bound, sort_keys))
    }

    fn check_clauses(&self, select: &Select) -> Result<()> {
        let has_placement =
            !select.cluster_by.is_empty() || !select.distribute_by.is_empty() || !select.sort_by.is_empty();
        let others = [
            (select.top.is_some(), "TOP", "Write LIMIT"),
            (select.qualify.is_some(), "QUALIFY", "Put the window function in a subquery, and its condition in WHERE"),
            (select.into.is_some(), "INTO", "Remove it. A view writes to its `to`"),
            (select.exclude.is_some(), "EXCLUDE", "List the columns"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW", "Put unnest in FROM"),
            (select.prewhere.is_some(), "PREWHERE", "Write WHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY", "Write a join for each level"),
            (has_placement, "CLUSTER BY, DISTRIBUTE BY or SORT BY", "Remove it"),
        ];
        match others.into_iter().find(|(is_there, ..)| *is_there) {
            Some((_, clause, cure)) => {
                Err(self.sql.refuse(select, format!("a {} has no {clause}. {cure}", self.sql.purpose)))
            }
            None => Ok(()),
        }
    }

    /// Other databases let `WHERE` or `HAVING` use an item's alias, and Postgres does not.
    fn check_no_alias(&self, condition: &Expr, select: &Select, names: Names<'_>) -> Result<()> {
        rewrite(&mut condition.clone(), |part| {
            let Expr::Identifier(name) = part else { return Ok(None) };
            for item in &select.projection {
                if let SelectItem::ExprWithAlias { expr, alias } = item
                    && alias.value == name.value
                    && !names.has_column(&name.value)
                {
                    let message = format!(
                        "{} is an alias, which WHERE and HAVING can't see. Write {} in its place",
                        excerpt(&name.value),
                        excerpt(expr.to_string())
                    );
                    return Err(self.sql.refuse(part, message));
                }
            }
            Ok(None)
        })
    }

    fn clauses(&self, select: &Select, order: &[OrderByExpr], scope: &Scope, names: Names<'_>) -> Result<Clauses> {
        let mut items = Vec::new();
        for item in &select.projection {
            items.extend(self.items(item, scope, names)?);
            if items.len() > MAX_COLUMNS {
                return Err(self.sql.refuse(item, format!("a SELECT has at most {MAX_COLUMNS} columns. List fewer")));
            }
        }
        let resolve = |syntax: &Expr| self.item_named(syntax, &items)?.map_or_else(|| self.resolve(syntax, names), Ok);
        let distinct_on = if let Some(Distinct::On(values)) = &select.distinct { &values[..] } else { &[] };
        Ok(Clauses {
            order: order.iter().map(|item| resolve(&item.expr)).collect::<Result<_>>()?,
            distinct_on: distinct_on.iter().map(resolve).collect::<Result<_>>()?,
            having: select.having.as_ref().map(|condition| self.resolve(condition, names)).transpose()?,
            items,
        })
    }

    fn items(&self, item: &SelectItem, scope: &Scope, names: Names<'_>) -> Result<Vec<Item>> {
        let columns = match item {
            SelectItem::UnnamedExpr(value) => {
                return Ok(vec![Item { name: default_name(value), value: self.resolve(value, names)? }]);
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                return Ok(vec![Item { name: alias.value.clone(), value: self.resolve(expr, names)? }]);
            }
            SelectItem::Wildcard(options) if *options == WildcardAdditionalOptions::default() => &scope.visible,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if *options == WildcardAdditionalOptions::default() =>
            {
                let name = plain_name(name);
                let known = scope.tables.iter().filter_map(|table| table.name.as_ref());
                &scope.table(&name).ok_or_else(|| self.sql.refuse(item, unknown_name("table", &name, known)))?.columns
            }
            _ => {
                return Err(self
                    .sql
                    .refuse(item, format!("{} is not built. List the columns", excerpt(item.to_string()))));
            }
        };
        Ok(columns.iter().map(|named| Item { name: named.name.clone(), value: reference(&named.column) }).collect())
    }

    /// The value of the item that a number or a bare name stands for, as in `ORDER BY`.
    fn item_named(&self, syntax: &Expr, items: &[Item]) -> Result<Option<Expr>> {
        if let Some(index) = self.ordinal(syntax, items.len())? {
            return Ok(Some(items[index].value.clone()));
        }
        let Expr::Identifier(name) = syntax else { return Ok(None) };
        let mut values = items.iter().filter(|item| item.name == name.value).map(|item| &item.value);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(self
                .sql
                .refuse(syntax, format!("several columns are called {}. Rename one", excerpt(&name.value))));
        }
        Ok(first.cloned())
    }

    /// In `GROUP BY`, a name means a column of the input if there is one, and else an item.
    fn group_by(&self, select: &Select, items: &[Item], scope: &Scope, names: Names<'_>) -> Result<Vec<Expr>> {
        let written = match &select.group_by {
            GroupByExpr::Expressions(written, modifiers) if modifiers.is_empty() => written,
            _ => return Err(self.sql.refuse(select, "GROUP BY takes a list of expressions. Write each out")),
        };
        let mut keys = Vec::new();
        for key in written {
            let item = match key {
                Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) | Expr::Tuple(_) => {
                    let message = "GROUPING SETS, ROLLUP and CUBE are not built. Write a UNION ALL of each grouping";
                    return Err(self.sql.refuse(key, message));
                }
                Expr::Identifier(name) if scope.visible.iter().any(|named| named.name == name.value) => None,
                _ => self.item_named(key, items)?,
            };
            keys.push(item.map_or_else(|| self.resolve(key, names), Ok)?);
        }
        Ok(keys)
    }

    /// The column of an expression that may have subqueries and an `unnest`.
    fn item(
        &mut self,
        relation: &mut Relation,
        written: &Expr,
        hint: &str,
        computed: &mut Computed,
        names: Names<'_>,
    ) -> Result<Field> {
        if let Some((_, column)) = computed.columns.iter().find(|(known, _)| known == written) {
            return Ok(column.clone());
        }
        let mut value = written.clone();
        self.join_subqueries(relation, &mut value, names)?;
        rewrite(&mut value, |part| {
            if let Some(list) = unnested(part)
                && !computed.has_unnest
            {
                computed.has_unnest = true;
                return Ok(Some(reference(&self.unnest(relation, list.clone(), None)?)));
            }
            Ok(None)
        })?;
        let column = self.compute(relation, value, hint)?;
        computed.columns.push((written.clone(), column.clone()));
        Ok(column)
    }

    fn distinct(&self, select: &Select, bound: &mut Bound, on: Vec<Field>, order: &[SortKey]) -> Result<()> {
        let columns = bound.columns();
        match &select.distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) if order.iter().all(|key| columns.contains(&key.column)) => {
                bound.relation.wrap(|rows| rows.group(&columns, Vec::new()));
            }
            Some(Distinct::Distinct) => {
                return Err(self
                    .sql
                    .refuse(select, "with DISTINCT, ORDER BY takes only what is selected. Select that too"));
            }
            Some(Distinct::On(_)) if !starts_with_all(order, &on) => {
                let message = "with DISTINCT ON, ORDER BY must start with the same expressions. Put those first";
                return Err(self.sql.refuse(select, message));
            }
            Some(Distinct::On(_)) => {
                let top = Top {
                    input: std::mem::take(&mut bound.relation),
                    partition: on,
                    order: order.to_vec(),
                    tie_breakers: columns,
                    ranking: Ranking::RowNumber,
                    limit: 1,
                    rank: None,
                    closing: None,
                };
                bound.relation = Relation::Top(Box::new(top));
            }
        }
        Ok(())
    }
}

/// Whether an order has all these columns before any other, or no other at all.
fn starts_with_all(order: &[SortKey], columns: &[Field]) -> bool {
    let Some(first_other) = order.iter().position(|key| !columns.contains(&key.column)) else { return true };
    columns.iter().all(|column| order[..first_other].iter().any(|key| key.column == *column))
}

/// The list, if this is `unnest(LIST)`.
fn unnested(part: &Expr) -> Option<&Expr> {
    let Expr::Function(call) = part else { return None };
    let FunctionArguments::List(arguments) = &call.args else { return None };
    match &arguments.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] if plain_name(&call.name) == "unnest" => Some(list),
        _ => None,
    }
}

/// The name that Postgres gives an item with no alias.
fn default_name(value: &Expr) -> String {
    const UNNAMED: &str = "?column?";
    let name = match value {
        Expr::Identifier(name) => &name.value,
        Expr::CompoundIdentifier(path) => path.last().map_or(UNNAMED, |name| &name.value),
        Expr::Function(call) => return plain_name(&call.name),
        Expr::Cast { expr: inner, .. } | Expr::CompoundFieldAccess { root: inner, .. } => return default_name(inner),
        Expr::Subquery(query) if let SetExpr::Select(select) = &*query.body => match select.projection.first() {
            Some(SelectItem::UnnamedExpr(inner)) => return default_name(inner),
            Some(SelectItem::ExprWithAlias { alias, .. }) => &alias.value,
            _ => UNNAMED,
        },
        Expr::Case { .. } => "case",
        Expr::Exists { .. } => "exists",
        Expr::Extract { .. } => "extract",
        Expr::Substring { .. } => "substring",
        Expr::Array(_) => "array",
        _ => UNNAMED,
    };
    name.to_owned()
}
