//! Resolves a query's names, checks its types, and builds a relation clause by clause. The meaning is Postgres's.
//!
//! Each file adds the methods for one part of the grammar to the [`Planner`](super::planner::Planner). Whatever they do not
//! know is refused, at its place in the text. A subquery becomes a join whose right side may read the left's columns.

mod aggregate;
mod expression;
mod frames;
mod from;
mod guard;
mod over;
mod parameters;
mod query;
mod rewrite;
mod scope;
mod select;
mod sets;
mod subquery;
mod windows;
