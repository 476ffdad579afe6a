//! CSV as people and spreadsheets write it.
//!
//! A record's bytes become text (`charset`), the text is cut into cells (`dialect`), and each cell goes to the fields
//! that read its column (`header`). What can be read in two ways, such as `1,234`, is refused, and the message names
//! the option that settles it.

mod charset;
mod dialect;
mod header;
mod numbers;
mod options;
mod read;
mod write;

pub(crate) use dialect::Dialect;
pub(crate) use header::HEADER_LINES;
pub(super) use header::{Columns, WantedColumn};
pub use options::Csv;
pub(super) use read::CsvReader;
pub(super) use write::CsvWriter;
