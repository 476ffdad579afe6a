//! From the errors of DataFusion and of its SQL parser to Tine's.
//!
//! Both libraries put some facts only into an error's text, such as the column of a syntax error. All reading of that
//! text is in this file, and it decides nothing but the wording of a message and the place that it points at.

use crate::base::{Error, ErrorKind, Result, excerpt};
use datafusion_common::DataFusionError;
use datafusion_sql::sqlparser::parser::ParserError;

/// What DataFusion and Arrow put before a message, once for each layer that it passes.
const LAYER_PREFIXES: [&str; 6] = [
    "Error during planning: ",
    "Arrow error: ",
    "Execution error: ",
    "Internal error: ",
    "Compute error: ",
    "External error: ",
];
const MAX_MESSAGE_CHARS: usize = 300;

/// DataFusion's message on one line, without the names of its layers.
pub(super) fn explain(error: &DataFusionError) -> String {
    let text = error.find_root().strip_backtrace();
    let mut text = text.lines().next().unwrap_or_default();
    while let Some(rest) = LAYER_PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)) {
        text = rest;
    }
    text.trim_end_matches('.').chars().filter(|c| !c.is_control()).take(MAX_MESSAGE_CHARS).collect()
}

/// Passes if rows are to blame for an error. If a function said that its server is away, or that there are too many
/// rows at once, no row is, and this fails with that function's own error.
pub(super) fn check_is_row_fault(error: &DataFusionError) -> Result<()> {
    if let DataFusionError::External(cause) = error.find_root()
        && let Some(own) = cause.downcast_ref::<Error>()
        && matches!(own.kind(), ErrorKind::Unavailable | ErrorKind::OutOfMemory)
    {
        return Err(own.clone());
    }
    Ok(())
}

/// The error for a text that does not parse, pointing at where the parser stopped.
pub(super) fn syntax_error(text: &str, error: ParserError) -> Error {
    let message = match &error {
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
        ParserError::RecursionLimitExceeded => "it nests too deeply",
    };
    let (cause, place) = message.split_once(" at Line: ").unwrap_or((message, ""));
    let offset = fault_offset(text, cause, place);
    let cause = cause
        .replace("Expected: ", "expected ")
        .replace("found: EOF", "found nothing more")
        .replace("found: ", "found ");
    Error::invalid(format!("{} is not a SQL expression: {cause}", excerpt(text)))
        .about_part(text, offset)
        .caused_by(error)
}

/// How many characters into `text` the parser stopped. `place` is the end of its message, such as `1, Column: 7`.
fn fault_offset(text: &str, cause: &str, place: &str) -> usize {
    if let Some(column) = place.strip_prefix("1, Column: ")
        && let Ok(column) = column.parse::<usize>()
    {
        return column.saturating_sub(1);
    }
    if cause.ends_with("EOF") { text.chars().count() } else { 0 }
}
