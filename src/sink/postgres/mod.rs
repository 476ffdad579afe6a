//! The Postgres sink, which appends to a table, or with a key upserts and deletes.
//!
//! - A batch's rows and its txid go in one transaction, so the table takes each batch once. The txid is a row of the
//!   table `tine_sinks`.
//! - Each value is checked against its column before its batch commits. Only a constraint can refuse a row after that.
//! - A batch in the outbox names its own columns and key, so it can still be applied after the topology was edited.
//! - No error, nor its source, holds the URL, since that may have a password.

mod apply;
mod columns;
mod connect;
mod connection;
mod errors;
mod layout;
mod names;
mod one_host;
mod parameters;
mod passfile;
mod record;
mod rows;
mod table;
mod target;
mod tls;

pub(super) use table::Change;
pub(super) use target::PostgresTarget;
