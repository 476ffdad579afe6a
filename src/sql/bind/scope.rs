//! What the names in a query stand for.

use crate::{
    base::{excerpt, unknown_name},
    data::Field,
    sql::relation::Relation,
};
use datafusion_sql::sqlparser::ast::Cte;

/// A column of the plan, under the name that the query has for it.
#[derive(Clone)]
pub(super) struct Named {
    pub name: String,
    pub column: Field,
    /// It is a bare `NULL` or a quoted text, which takes the type of its neighbour in a `UNION`.
    pub is_untyped: bool,
}

impl Named {
    pub fn new(name: &str, column: Field) -> Self {
        Self { name: name.to_owned(), column, is_untyped: false }
    }
}

/// A query that has been bound. Its relation may have more columns than its outputs.
pub(super) struct Bound {
    pub relation: Relation,
    pub outputs: Vec<Named>,
}

impl Bound {
    pub fn columns(&self) -> Vec<Field> {
        self.outputs.iter().map(|output| output.column.clone()).collect()
    }
}

/// One item of `FROM`.
#[derive(Clone)]
pub(super) struct Table {
    /// `None` for a subquery with no alias.
    pub name: Option<String>,
    pub columns: Vec<Named>,
    /// Its primary key, or else a view's key.
    pub key: Option<Vec<Field>>,
}

/// The columns of a `FROM`, or of a part of one.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub tables: Vec<Table>,
    /// What `*` and a bare name can mean.
    pub visible: Vec<Named>,
    /// Once the rows are grouped, the only columns that are left.
    pub grouped: Option<Vec<Field>>,
}

impl Scope {
    pub fn of(table: Table) -> Self {
        Self { visible: table.columns.clone(), tables: vec![table], grouped: None }
    }

    pub fn beside(&self, other: &Self) -> Self {
        let tables = [&self.tables[..], &other.tables].concat();
        Self { tables, visible: [&self.visible[..], &other.visible].concat(), grouped: None }
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name.as_deref() == Some(name))
    }
}

/// The column of a name, if there is one. An `Err` says that there are several.
pub(super) fn find<'a>(columns: &'a [Named], name: &str) -> Result<Option<&'a Named>, String> {
    let mut found = columns.iter().filter(|named| named.name == name);
    let first = found.next();
    if found.any(|other| Some(&other.column) != first.map(|named| &named.column)) {
        return Err(format!(
            "several columns are called {}. Put the table's name before it, or rename one",
            excerpt(name)
        ));
    }
    Ok(first)
}

pub(super) fn unknown_column(name: &str, known: &[Named]) -> String {
    unknown_name("column", name, known.iter().map(|named| &named.name))
}

pub(super) fn ungrouped(name: &str) -> String {
    format!("the column {} is neither in GROUP BY nor inside an aggregate. Put it in one of them", excerpt(name))
}

/// All that a name may mean at one place, from the innermost query outwards.
#[derive(Clone, Copy)]
pub(super) enum Names<'a> {
    None,
    Columns(&'a Scope, &'a Names<'a>),
    With(&'a [Cte], &'a Names<'a>),
}

impl<'a> Names<'a> {
    fn scopes(self) -> Vec<&'a Scope> {
        match self {
            Self::None => Vec::new(),
            Self::Columns(scope, outer) => [vec![scope], outer.scopes()].concat(),
            Self::With(_, outer) => outer.scopes(),
        }
    }

    pub fn has_column(self, name: &str) -> bool {
        self.scopes().iter().any(|scope| scope.visible.iter().any(|named| named.name == name))
    }

    /// An `Err` says why there is no such column.
    pub fn column(self, table: Option<&str>, name: &str) -> Result<&'a Field, String> {
        let scopes = self.scopes();
        for scope in &scopes {
            let found = match table.map(|table| scope.table(table)) {
                None => find(&scope.visible, name)?,
                Some(None) => None,
                Some(Some(table)) => {
                    Some(find(&table.columns, name)?.ok_or_else(|| unknown_column(name, &table.columns))?)
                }
            };
            match found {
                Some(named) if scope.grouped.as_ref().is_some_and(|keys| !keys.contains(&named.column)) => {
                    return Err(ungrouped(name));
                }
                Some(named) => return Ok(&named.column),
                None => {}
            }
        }
        let tables = scopes.iter().flat_map(|scope| &scope.tables).filter_map(|table| table.name.as_ref());
        Err(match table {
            Some(table) => unknown_name("table", table, tables),
            None => unknown_column(name, &scopes.iter().flat_map(|scope| scope.visible.clone()).collect::<Vec<_>>()),
        })
    }

    /// The query that a `WITH` gives a name, and what the names in that query mean.
    pub fn with_query(self, name: &str) -> Option<(&'a Cte, Self)> {
        match self {
            Self::None => None,
            Self::Columns(_, outer) => outer.with_query(name),
            Self::With(queries, outer) => match queries.iter().position(|query| query.alias.name.value == name) {
                Some(index) => Some((&queries[index], Self::With(&queries[..index], outer))),
                None => outer.with_query(name),
            },
        }
    }
}
