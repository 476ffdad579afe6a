//! Rows as a table for a terminal. No value can move the cursor, or pass for another.

use crate::{
    data::{Chunk, Fields, Type, Value},
    format::{write_json, write_plain},
};
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

/// Rows wait until there are so many, or so many bytes of them, so that their columns line up.
const WAITING_ROWS: usize = 10_000;
const WAITING_BYTES: usize = 8 << 20;
/// A longer value pushes the rest of its own row aside, and does not widen its column.
const MAX_WIDTH: usize = 60;
const NULL: &str = "null";

pub(super) struct Table {
    fields: Fields,
    widths: Vec<usize>,
    waiting: Vec<Vec<String>>,
    has_printed_header: bool,
    pub rows: usize,
}

impl Table {
    pub fn new(fields: &Fields) -> Self {
        let header = fields.names().map(|name| cell(&name.into())).collect();
        Self {
            fields: fields.clone(),
            widths: vec![0; fields.len()],
            waiting: vec![header],
            has_printed_header: false,
            rows: 0,
        }
    }

    /// Gives the lines that are due.
    pub fn add(&mut self, chunk: &Chunk) -> Vec<String> {
        let columns = chunk.views(&self.fields);
        self.waiting.extend((0..chunk.len()).map(|row| columns.iter().map(|column| cell(&column.get(row))).collect()));
        self.rows += chunk.len();
        let bytes: usize = self.waiting.iter().flatten().map(String::len).sum();
        if self.waiting.len() < WAITING_ROWS && bytes < WAITING_BYTES { Vec::new() } else { self.flush() }
    }

    /// The lines of all rows that wait.
    pub fn flush(&mut self) -> Vec<String> {
        let rows = std::mem::take(&mut self.waiting);
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, MAX_WIDTH);
            }
        }
        let mut lines: Vec<String> = rows.iter().map(|row| self.line(row)).collect();
        if !std::mem::replace(&mut self.has_printed_header, true) {
            lines.insert(1, self.widths.iter().map(|&width| "-".repeat(width)).join("  "));
        }
        lines
    }

    fn line(&self, row: &[String]) -> String {
        let mut cells = row.iter().zip(&self.widths).zip(self.fields.iter()).map(|((cell, width), field)| {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            let is_number = matches!(field.ty, Type::Int | Type::Float | Type::Decimal(..));
            if is_number { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.join("  ").trim_end().to_owned()
    }
}

/// A text is in quotes where it would else be taken for a null or for another text.
fn cell(value: &Value<'_>) -> String {
    let mut bytes = Vec::new();
    match value {
        Value::String(text) if !needs_quotes(text) => return text.to_string(),
        Value::Null | Value::String(_) | Value::Bytes(_) => write_json(&mut bytes, value, false),
        _ => write_plain(&mut bytes, value),
    }
    let mut shown = String::new();
    for character in String::from_utf8_lossy(&bytes).chars() {
        if is_unseen(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn needs_quotes(text: &str) -> bool {
    text.is_empty() || text == NULL || text.trim() != text || text.starts_with('"') || text.contains(is_unseen)
}

/// Whether a character controls the terminal, or the direction of the text around it.
fn is_unseen(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}
