//! Looks at a table before anything is written to it, and creates it if it is missing.

use super::{
    Table,
    connect::classify,
    quote,
    record::DURABLE,
    rows::{Form, Rule},
};
use crate::{
    base::{Error, Result, suggest},
    data::Type,
};
use tokio_postgres::{Client, Row};

const OWN_TABLES: &str = include_str!("../../../migrations/postgres/0001_sinks.sql");

/// A domain is looked through, and an array is given by its items.
const COLUMNS: &str = "
    SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), item.typname::text, base.typcategory = 'A',
           greatest(a.atttypmod, own.typtypmod), a.attnotnull OR own.typnotnull, a.atthasdef OR a.attidentity <> '',
           array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = item.oid), a.attgenerated <> ''
    FROM pg_attribute a JOIN pg_type own ON own.oid = a.atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    JOIN pg_type item ON item.oid = CASE base.typcategory WHEN 'A' THEN base.typelem ELSE base.oid END
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// The columns of each index that ON CONFLICT can use, and whether it takes two nulls for the same.
const KEYS: &str = "
    SELECT array(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])),
           coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false)
    FROM pg_index i WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL";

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

/// How a type is written to a column, if no value of it would be changed on the way.
fn form(ty: &Type, name: &str, modifier: i32, labels: Vec<String>) -> Option<Form> {
    let size = usize::try_from(modifier - 4).ok();
    let digits = size.map(|size| (size as i32 >> 16, i32::from((size as i16) << 5 >> 5)));
    Some(match (ty, name) {
        (Type::Bytes, "bytea") => Form::Bytes,
        (Type::Bytes, _) => return None,
        (_, "text" | "varchar" | "bpchar" | "citext") => Form::Text(size),
        (Type::Json | Type::List(_), "json" | "jsonb") => Form::Json,
        (Type::String, "uuid") => Form::Uuid,
        (Type::String, _) if !labels.is_empty() => Form::Label(labels),
        (Type::Int, "int2") => Form::Int(i16::MAX.into()),
        (Type::Int, "int4") => Form::Int(i32::MAX.into()),
        (Type::Int, "int8") | (Type::Bool, "bool") | (Type::Float, "float8") => Form::Plain,
        (Type::Int | Type::Float | Type::Decimal(..), "numeric") => match (ty, digits) {
            (_, None) => Form::Plain,
            (Type::Int, Some((precision, scale @ 0..))) => Form::Digits(precision - scale),
            (Type::Decimal(_, own), Some((precision, scale))) if i32::from(*own) <= scale => {
                Form::Digits(precision - scale)
            }
            _ => return None,
        },
        (Type::Date, "date") => Form::Time(1),
        (Type::Timestamp, "timestamptz" | "timestamp") => {
            Form::Time(u32::try_from(modifier).map_or(1, |digits| 10_i64.pow(6 - digits.min(6))))
        }
        _ => return None,
    })
}

async fn create(table: &Table, client: &Client) -> Result<(), tokio_postgres::Error> {
    let sql = "SELECT to_regclass('tine_sinks') IS NULL, to_regclass($1) IS NULL, current_setting('server_version_num')::int >= 150000";
    let found = client.query_one(sql, &[&table.quoted]).await?;
    if found.get(0) {
        client.batch_execute(&format!("{DURABLE}; {OWN_TABLES}")).await?;
    }
    if found.get(1) {
        let mut parts: Vec<_> =
            table.fields.iter().map(|field| format!("{} {}", quote(&field.name), column_type(&field.ty))).collect();
        let (key, kind) = (
            table.layout.list(table.layout.key.clone()),
            if found.get(2) { "UNIQUE NULLS NOT DISTINCT" } else { "PRIMARY KEY" },
        );
        parts.extend((!key.is_empty()).then(|| format!("{kind} ({key})")));
        let mut sql = format!("{DURABLE}; CREATE TABLE IF NOT EXISTS {} ({})", table.quoted, parts.join(", "));
        // With no primary key, a database that publishes its tables would refuse every delete and update.
        sql.extend(
            (!key.is_empty() && found.get(2)).then(|| format!("; ALTER TABLE {} REPLICA IDENTITY FULL", table.quoted)),
        );
        client.batch_execute(&sql).await?;
        tracing::info!("Created the table {}", table.quoted);
    }
    Ok(())
}

pub(super) async fn inspect(table: &Table, client: &Client) -> Result<Vec<Rule>> {
    create(table, client).await.map_err(classify)?;
    let columns = client.query(COLUMNS, &[&table.quoted]).await.map_err(classify)?;
    let (name_of, key) = (|column: &Row| column.get::<_, String>(0), &table.layout.key);
    let is_needed = |column: &&Row| column.get(5) && !column.get::<_, bool>(6);
    if let Some(name) = columns.iter().filter(is_needed).map(name_of).find(|name| table.fields.index_of(name).is_err())
    {
        return Err(Error::invalid(format!(
            "its column `{name}` is NOT NULL, and the stream lacks it. Add the field, or give the column a default"
        )));
    }
    let is_key = |index: &Row| {
        let names: Vec<String> = index.get(0);
        names.len() == key.len() && key.iter().all(|&column| names.contains(&table.layout.columns[column]))
    };
    let indices = client.query(KEYS, &[&table.quoted]).await.map_err(classify)?;
    let takes_null_keys = indices.iter().filter(|index| is_key(index)).map(|index| index.get::<_, bool>(1)).max();
    if !key.is_empty() && takes_null_keys.is_none() {
        let cure = format!("Run CREATE UNIQUE INDEX ON {} ({})", table.quoted, table.layout.list(key.clone()));
        return Err(Error::invalid("no unique index of the table has exactly the sink's `key`").advise(&cure));
    }
    let rule = |(index, field): (usize, &crate::data::Field)| {
        let Some(column) = columns.iter().find(|column| name_of(column) == field.name) else {
            let cure =
                format!("Or run ALTER TABLE {} ADD {} {}", table.quoted, quote(&field.name), column_type(&field.ty));
            let nearest = suggest(&field.name, columns.iter().map(name_of));
            return Err(
                Error::invalid(format!("the table has no column `{}` to write. {nearest}", field.name)).advise(&cure)
            );
        };
        let is_generated: bool = column.get(8);
        if is_generated {
            let cause = format!("its column `{}` is generated, so it can't be written", field.name);
            return Err(Error::invalid(cause).advise("Leave the field out with `project`, or rename it"));
        }
        let (is_array, modifier): (bool, _) = (column.get(3), column.get(4));
        let item = if let (Type::List(item), true) = (&field.ty, is_array) {
            Some(&**item)
        } else {
            (!is_array).then_some(&field.ty)
        };
        let form = item.and_then(|ty| form(ty, column.get(2), modifier, column.get(7))).ok_or_else(|| {
            let (theirs, ours) = (column.get::<_, &str>(1), column_type(&field.ty));
            Error::invalid(format!(
                "the field `{field}` does not fit its column, which is {theirs}. Cast it, or make the column {ours}"
            ))
        })?;
        Ok(Rule {
            form,
            is_array,
            is_required: column.get(5) || (key.contains(&index) && takes_null_keys == Some(false)),
        })
    };
    table.fields.iter().enumerate().map(rule).collect()
}
