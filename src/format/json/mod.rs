//! JSON. A record is read in one of three ways, from the fastest to the most general:
//!
//! - `layout` checks a record against the layout of the records before it, with no tokenizer.
//! - `read` tokenizes any record, and appends the wanted values straight to their columns.
//! - `tree` builds the whole record, for Debezium's envelopes and for looking at samples.
//!
//! A number is never read through a float, so a decimal keeps every digit.

mod documents;
mod get;
mod layout;
mod read;
mod scan;
mod schema;
mod tree;
mod write;

pub(super) use documents::{DOCUMENTS, array_items, is_json};
pub(crate) use documents::{Documents, check_is_lines};
pub(crate) use get::json_get;
pub(super) use layout::FastPath;
pub(super) use read::read_list;
pub(super) use schema::json_schema;
pub(super) use tree::{parse_tree, read_tree};
pub(crate) use write::JsonEncoder;
