//! The names of tables and columns. Every name that goes into SQL is quoted here.

use crate::base::{Error, Result, excerpt};

/// Postgres would cut a longer name short.
const MAX_NAME_BYTES: usize = 63;

/// Fails if Postgres would refuse a name, or change it.
pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        let name = excerpt(name);
        return Err(Error::invalid(format!("{name} can't be a name in Postgres. Use 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(())
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `table` may be `schema.table`.
pub(super) fn quote_table(table: &str) -> String {
    match table.split_once('.') {
        Some((schema, table)) => format!("{}.{}", quote(schema), quote(table)),
        None => quote(table),
    }
}
