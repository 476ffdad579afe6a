//! Looks at a table before anything is written to it, and creates it if it is missing.
//!
//! A field is written only to a column that keeps each of its values unchanged, or refuses it. Postgres must never be
//! left to round a value or to cut it short.

use super::{
    connection::{Connection, Parameter::Text},
    errors::classify,
    names::quote,
    rows::{ColumnKind, Rule},
    table::Table,
};
use crate::{
    base::{Error, Result, suggest},
    data::{Field, Type},
};
use tokio_postgres::Row;

/// Creates `tine_sinks` and `tine_refused`.
const OWN_TABLES: &str = include_str!("../../../migrations/postgres/0001_sinks.sql");

/// A table's columns, as [`Column`] reads them. A domain is looked through, and an array is given by its items.
const COLUMNS: &str = "
    SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), item.typname::text, base.typcategory = 'A',
           greatest(a.atttypmod, own.typtypmod), a.attnotnull OR own.typnotnull, a.atthasdef OR a.attidentity <> '',
           array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = item.oid), a.attgenerated <> ''
    FROM pg_attribute a JOIN pg_type own ON own.oid = a.atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    JOIN pg_type item ON item.oid = CASE base.typcategory WHEN 'A' THEN base.typelem ELSE base.oid END
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// The indexes that ON CONFLICT can use, as [`UniqueIndex`] reads them.
const KEYS: &str = "
    SELECT array(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])),
           coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false)
    FROM pg_index i WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL";

/// Whether `tine_sinks` is missing, whether the table is, and whether the server is Postgres 15 or later.
const WHAT_IS_MISSING: &str = "SELECT to_regclass('tine_sinks') IS NULL, to_regclass($1) IS NULL, current_setting('server_version_num')::int >= 150000";

/// What Postgres adds to a length, or to a precision and a scale, to make a type's modifier.
const MODIFIER_OFFSET: i32 = 4;

/// A column that the table has.
struct Column {
    name: String,
    /// The column's type as SQL writes it, for messages.
    sql_type: String,
    /// The name in `pg_type` of the column's type, or for an array of its items' type.
    item_type: String,
    is_array: bool,
    /// What the type has in brackets, in Postgres's encoding. It is -1 for nothing.
    modifier: i32,
    is_not_null: bool,
    has_default: bool,
    /// The labels of an enum. Any other type has none.
    labels: Vec<String>,
    is_generated: bool,
}

struct UniqueIndex {
    columns: Vec<String>,
    /// The index takes two nulls for the same, so an upsert finds the row of a key that has one.
    has_nulls_not_distinct: bool,
}

/// Whether a field may be null, whatever its column allows.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Allowed,
    Refused,
}

/// Creates what is missing, and gives each field that is written with its rule. Fails if the table can't take them.
pub(super) async fn inspect(table: &Table, connection: &Connection) -> Result<Vec<(usize, Rule)>> {
    create_missing(table, connection).await.map_err(classify)?;
    rules_of(table, connection).await
}

/// Fails if the table is there, and can't take the fields. It changes nothing.
pub(super) async fn check(table: &Table, connection: &Connection) -> Result<()> {
    let found = connection.query_one(WHAT_IS_MISSING, &[Text(&table.quoted)]).await.map_err(classify)?;
    let lacks_table: bool = found.get(1);
    if lacks_table { Ok(()) } else { rules_of(table, connection).await.map(drop) }
}

async fn rules_of(table: &Table, connection: &Connection) -> Result<Vec<(usize, Rule)>> {
    let rows = connection.query(COLUMNS, &[Text(&table.quoted)]).await.map_err(classify)?;
    let columns: Vec<Column> = rows.iter().map(Column::from_row).collect();
    check_required_columns(table, &columns)?;
    let rows = connection.query(KEYS, &[Text(&table.quoted)]).await.map_err(classify)?;
    let indexes: Vec<UniqueIndex> = rows.iter().map(UniqueIndex::from_row).collect();
    let nulls_in_key = check_key(table, &indexes)?;
    let mut rules = Vec::new();
    for (index, field) in table.fields.iter().enumerate() {
        let nulls = if table.layout.key.contains(&index) { nulls_in_key } else { Nulls::Allowed };
        let column = column_for(table, field, &columns);
        // A column that has a default is the user's own, whatever its name.
        let has_default = column.as_ref().is_ok_and(|column| column.has_default);
        let rule = column.and_then(|column| column.rule_for(field, nulls));
        if index < table.needed {
            rules.push((index, rule?));
        } else if let Ok(rule) = rule
            && rule.takes_all_values()
            && !has_default
        {
            rules.push((index, rule));
        }
    }
    Ok(rules)
}

/// The type that a new column gets for a field.
fn column_type(ty: &Type) -> String {
    match ty {
        Type::Bool => "boolean".to_owned(),
        Type::Int => "bigint".to_owned(),
        Type::Float => "double precision".to_owned(),
        Type::String => "text".to_owned(),
        Type::Bytes => "bytea".to_owned(),
        Type::Date => "date".to_owned(),
        Type::Timestamp => "timestamptz".to_owned(),
        Type::Decimal(precision, scale) => format!("numeric({precision},{scale})"),
        Type::List(item) if !matches!(**item, Type::List(_)) => format!("{}[]", column_type(item)),
        Type::Json | Type::List(_) => "jsonb".to_owned(),
    }
}

async fn create_missing(table: &Table, connection: &Connection) -> Result<(), tokio_postgres::Error> {
    let found = connection.query_one(WHAT_IS_MISSING, &[Text(&table.quoted)]).await?;
    let lacks_own_tables: bool = found.get(0);
    let lacks_table: bool = found.get(1);
    // Only since Postgres 15 can a unique index take two nulls for the same.
    let is_15_or_later: bool = found.get(2);
    if lacks_own_tables {
        connection.run(OWN_TABLES).await?;
    }
    if lacks_table {
        let nulls_in_key = if is_15_or_later { Nulls::Allowed } else { Nulls::Refused };
        connection.run(&create_table_sql(table, nulls_in_key)).await?;
        tracing::info!("Created the table {}", table.quoted);
    }
    Ok(())
}

fn create_table_sql(table: &Table, nulls_in_key: Nulls) -> String {
    let mut definitions: Vec<String> =
        table.fields.iter().map(|field| format!("{} {}", quote(&field.name), column_type(&field.ty))).collect();
    if table.layout.has_key() {
        let constraint = match nulls_in_key {
            Nulls::Allowed => "UNIQUE NULLS NOT DISTINCT",
            Nulls::Refused => "PRIMARY KEY",
        };
        definitions.push(format!("{constraint} ({})", table.layout.key_list()));
    }
    let create = format!("CREATE TABLE IF NOT EXISTS {} ({})", table.quoted, definitions.join(", "));
    if table.layout.has_one_row || (table.layout.has_key() && nulls_in_key == Nulls::Allowed) {
        // With no primary key, a database that publishes its tables would refuse every delete and update.
        return format!("{create}; ALTER TABLE {} REPLICA IDENTITY FULL", table.quoted);
    }
    create
}

/// Fails if a column needs a value, and no field gives it one.
fn check_required_columns(table: &Table, columns: &[Column]) -> Result<()> {
    for Column { name, is_not_null, has_default, .. } in columns {
        if *is_not_null && !has_default && table.fields.names().take(table.needed).all(|field| field != name) {
            return Err(Error::invalid(format!(
                "its column `{name}` is NOT NULL, and the stream lacks it. Add the field, or give the column a default"
            )));
        }
    }
    Ok(())
}

/// Fails if the sink has a key, and no index to upsert by. Gives whether the key's fields may be null.
fn check_key(table: &Table, indexes: &[UniqueIndex]) -> Result<Nulls> {
    let layout = &table.layout;
    let is_on_key = |index: &&UniqueIndex| {
        index.columns.len() == layout.key.len()
            && layout.key.iter().all(|&column| index.columns.contains(&layout.columns[column]))
    };
    let on_key: Vec<&UniqueIndex> = indexes.iter().filter(is_on_key).collect();
    if layout.has_key() && on_key.is_empty() {
        let cure = format!("Run CREATE UNIQUE INDEX ON {} ({})", table.quoted, layout.key_list());
        return Err(Error::invalid("no unique index of the table has exactly the sink's `key`").advise(&cure));
    }
    if on_key.iter().any(|index| index.has_nulls_not_distinct) { Ok(Nulls::Allowed) } else { Ok(Nulls::Refused) }
}

/// The column of a field's name, if there is one that can be written.
fn column_for<'a>(table: &Table, field: &Field, columns: &'a [Column]) -> Result<&'a Column> {
    let name = &field.name;
    let Some(column) = columns.iter().find(|column| column.name == *name) else {
        let nearest = suggest(name, columns.iter().map(|column| &column.name));
        let cure = format!("Or run ALTER TABLE {} ADD {} {}", table.quoted, quote(name), column_type(&field.ty));
        return Err(Error::invalid(format!("the table has no column `{name}` to write. {nearest}")).advise(&cure));
    };
    if column.is_generated {
        let cause = format!("its column `{name}` is generated, so it can't be written");
        return Err(Error::invalid(cause).advise("Leave the field out with `project`, or rename it"));
    }
    Ok(column)
}

impl UniqueIndex {
    fn from_row(row: &Row) -> Self {
        Self { columns: row.get(0), has_nulls_not_distinct: row.get(1) }
    }
}

impl Column {
    fn from_row(row: &Row) -> Self {
        Self {
            name: row.get(0),
            sql_type: row.get(1),
            item_type: row.get(2),
            is_array: row.get(3),
            modifier: row.get(4),
            is_not_null: row.get(5),
            has_default: row.get(6),
            labels: row.get(7),
            is_generated: row.get(8),
        }
    }

    fn rule_for(&self, field: &Field, nulls: Nulls) -> Result<Rule> {
        let kind = match &field.ty {
            Type::List(item) if self.is_array => self.kind_for(item),
            _ if self.is_array => None,
            ty => self.kind_for(ty),
        };
        let Some(kind) = kind else {
            let theirs = &self.sql_type;
            let ours = column_type(&field.ty);
            return Err(Error::invalid(format!(
                "the field `{field}` does not fit its column, which is {theirs}. Cast it, or make the column {ours}"
            )));
        };
        Ok(Rule { kind, is_array: self.is_array, is_required: self.is_not_null || nulls == Nulls::Refused })
    }

    /// How a type is written to this column or its items. `None` if some value of it would be changed on the way.
    fn kind_for(&self, ty: &Type) -> Option<ColumnKind> {
        let kind = match (ty, self.item_type.as_str()) {
            (Type::Bytes, "bytea") => ColumnKind::Bytes,
            (Type::Bytes, _) => return None,
            (_, "text" | "varchar" | "bpchar" | "citext") => ColumnKind::Text { max_chars: self.max_chars() },
            (Type::Json | Type::List(_), "json" | "jsonb") => ColumnKind::Json,
            (Type::String, "uuid") => ColumnKind::Uuid,
            (Type::String, _) if !self.labels.is_empty() => ColumnKind::Enum { labels: self.labels.clone() },
            (Type::Int, "int2") => ColumnKind::Int { max: i16::MAX.into() },
            (Type::Int, "int4") => ColumnKind::Int { max: i32::MAX.into() },
            (Type::Int, "int8") | (Type::Bool, "bool") | (Type::Float, "float8") => ColumnKind::Plain,
            (Type::Int, "numeric") => self.numeric_kind(Some(0))?,
            (Type::Decimal(_, scale), "numeric") => self.numeric_kind(Some(i32::from(*scale)))?,
            (Type::Float, "numeric") => self.numeric_kind(None)?,
            (Type::Date, "date") => ColumnKind::Time { step_micros: 1 },
            (Type::Timestamp, "timestamptz" | "timestamp") => ColumnKind::Time { step_micros: self.step_micros() },
            _ => return None,
        };
        Some(kind)
    }

    /// The length of a `varchar` or a `char`, if it has one.
    fn max_chars(&self) -> Option<usize> {
        usize::try_from(self.modifier - MODIFIER_OFFSET).ok()
    }

    /// How numbers with so many digits after the point are written to a `numeric`. A float has no such bound.
    fn numeric_kind(&self, fraction_digits: Option<i32>) -> Option<ColumnKind> {
        let packed = self.modifier - MODIFIER_OFFSET;
        if packed < 0 {
            // A `numeric` with no precision keeps any number.
            return Some(ColumnKind::Plain);
        }
        // The precision is the upper half, and the scale is the lowest 11 bits, with a sign.
        let precision = packed >> 16;
        let scale = i32::from(((packed as i16) << 5) >> 5);
        if fraction_digits? > scale {
            return None;
        }
        Some(ColumnKind::Numeric { max_whole_digits: precision - scale })
    }

    /// The finest step of a timestamp. Its modifier is how many digits of a second it keeps.
    fn step_micros(&self) -> i64 {
        match u32::try_from(self.modifier) {
            Ok(digits) => 10_i64.pow(6 - digits.min(6)),
            Err(_) => 1,
        }
    }
}
