//! What a real Postgres answers for an expression.

use super::values::{COLUMNS, Cell, read_beside};
use crate::{
    base::{PostgresServer, PostgresSession},
    data::Type,
};

/// Parts the items of a list, and stands for a null one.
pub const SEPARATOR: &str = "\u{1}";
pub const NULL_ITEM: &str = "\u{2}";

/// A row's value as text, or why it failed.
pub type Answer = Result<Option<String>, String>;

/// A server that has the grammar's helpers.
pub struct Server(PostgresServer);

impl Server {
    pub fn start(port: u16) -> Self {
        let server = PostgresServer::start(port);
        server.session().run(&read_beside("helpers.sql"));
        Self(server)
    }

    /// A session with a table `input` of its own.
    pub fn session(&self) -> Session {
        let session = self.0.session();
        let columns = COLUMNS.map(|(name, _, _, ty)| format!("{name} {ty}")).join(", ");
        session.run(&format!("CREATE TEMPORARY TABLE input (id int, {columns})"));
        Session(session)
    }
}

pub struct Session(PostgresSession);

impl Session {
    /// Replaces the rows of `input`.
    pub fn load(&self, rows: &[Vec<Cell>]) {
        let mut tuples = Vec::new();
        for (id, row) in rows.iter().enumerate() {
            let values: Vec<String> = row.iter().zip(COLUMNS).map(|(cell, (.., ty))| literal(cell, ty)).collect();
            tuples.push(format!("({id}, {})", values.join(", ")));
        }
        self.0.run(&format!("TRUNCATE input; INSERT INTO input VALUES {}", tuples.join(", ")));
    }

    /// The answers for some rows, in their order, once the expression's value is cast to a field's type.
    ///
    /// It fails if Postgres refuses the expression itself, which is a fault of the grammar.
    pub fn answers(&self, expression: &str, ty: &Type, rows: &[usize]) -> Result<Vec<Answer>, String> {
        use tokio_postgres::types::Type as Wire;
        let ids: Vec<i32> = rows.iter().map(|&row| row as i32).collect();
        let text = as_text(expression, ty);
        let query = "SELECT value, failure FROM tine_values($1, $2) ORDER BY id";
        let parameters = [(&text as _, Wire::TEXT), (&ids as _, Wire::INT4_ARRAY)];
        let found = self.0.runtime.block_on(self.0.client.query_typed(query, &parameters));
        let found = found.map_err(|error| error.as_db_error().map_or(error.to_string(), ToString::to_string))?;
        Ok(found.iter().map(|row| row.get::<_, Option<String>>(1).map_or_else(|| Ok(row.get(0)), Err)).collect())
    }
}

fn literal(cell: &Cell, ty: &str) -> String {
    let scalar = |text: &Option<String>| match text {
        Some(hex) if ty == "bytea" => format!("'\\x{hex}'"),
        Some(text) => format!("'{}'", text.replace('\'', "''")),
        None => "NULL".to_owned(),
    };
    match cell {
        Cell::Scalar(text) => scalar(text),
        Cell::List(None) => "NULL".to_owned(),
        Cell::List(Some(items)) => format!("ARRAY[{}]::{ty}", items.iter().map(scalar).collect::<Vec<_>>().join(", ")),
    }
}

/// The SQL that casts a value to a field's type, and writes it as `show` does.
fn as_text(value: &str, ty: &Type) -> String {
    let name = |ty: &Type| match ty {
        Type::Int => "bigint".to_owned(),
        Type::Float => "float8".to_owned(),
        Type::String => "text".to_owned(),
        other => other.to_string(),
    };
    match ty {
        Type::Bytes => format!("encode({value}, 'hex')"),
        Type::Date => format!("({value}::date - DATE '1970-01-01')::text"),
        Type::Timestamp => format!("(extract(epoch FROM {value}::timestamptz) * 1000000)::bigint::text"),
        // By way of its text, a float keeps all its digits.
        Type::Decimal(..) => format!("{value}::text::{ty}::text"),
        Type::List(item) => format!("array_to_string({value}::{}[], '{SEPARATOR}', '{NULL_ITEM}')", name(item)),
        other => format!("{value}::{}::text", name(other)),
    }
}
