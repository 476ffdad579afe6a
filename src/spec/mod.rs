//! Topology files: the front end that reads YAML.
//!
//! A reader only calls the builder, so YAML can do nothing that Rust can't. Each part of a file has its **section** of
//! the grammar beside the function that reads it. The sections also make `tine schema` and the reference.
//!
//! | files | job |
//! | --- | --- |
//! | `file`, `yaml`, `variables`, `node` | from text to YAML values that know their place |
//! | `grammar`, `schema` | how a section is written down, and its JSON Schema |
//! | `document`, `reading` | reading a whole file, and pointing at a mistake in it |
//! | `top_level`, `spouts`, `streams`, `views`, `stream_order`, `steps`, `sinks`, `formats` | each part's keys and reader |

mod checks;
mod document;
mod file;
mod formats;
pub(crate) mod grammar;
mod node;
mod reading;
mod schema;
mod sinks;
mod slips;
mod spouts;
mod steps;
mod stream_order;
mod streams;
#[cfg(test)]
mod tests;
mod top_level;
mod variables;
mod views;
mod yaml;

pub(crate) use document::Document;
pub(crate) use file::{YamlFile, folder_of};
pub(crate) use node::{Fault, Node, Spec};
pub(crate) use schema::json_schema;
pub(crate) use top_level::TOPOLOGY;
