//! A field keeps the type that the first release gave it.
//!
//! Each line of `released_types.txt` has the type that the released binary printed for an expression of the grammar, a tab,
//! and that expression. The file is never written again.

use super::values::{fields, read_beside};
use crate::expr::{Expression, FieldTypes, Scope};

#[test]
fn a_stored_field_has_its_released_type() {
    let scope = Scope { field_types: FieldTypes::Pinned, ..Scope::of(fields()) };
    let mut mistakes = Vec::new();
    let lines = read_beside("released_types.txt");
    for (released, sql) in lines.lines().map(|line| line.split_once('\t').unwrap()) {
        match Expression::parse(sql, &scope) {
            Ok(expression) if expression.ty.to_string() == released => {}
            Ok(expression) => mistakes.push(format!("{sql} was {released}, and is {}", expression.ty)),
            Err(error) => mistakes.push(format!("{sql} was {released}, and is refused: {error}")),
        }
    }
    assert!(lines.lines().count() > 500 && mistakes.is_empty(), "{}", mistakes.join("\n"));
}
