//! Typed expressions, and how they run over columns.
//!
//! A [`Term`] is a tree in which every cast is explicit. Its inner nodes are **kernels**, which make one column of
//! others, and the conditionals, which choose the rows that their operands see.
//!
//! # Invariants
//!
//! - A row's value depends on that row alone, and so does whether it fails.
//! - An operand that a guard protects never sees the rows that the guard has settled.
//! - A kernel's column has exactly the Arrow type of its [`SqlType`].

mod evaluate;
mod kernel;
mod numeric;
mod provenance;
mod tree;
mod types;

pub(super) use evaluate::Rows;
pub(super) use kernel::{Bytes, Date, Exact, ExactList, Float, Int, Interval, Micros, RowResult, Span, Text, Units};
pub(super) use numeric::{DIVISION_BY_ZERO, Numeric, Rounding};
pub(crate) use provenance::Ambiguity;
pub(super) use provenance::Provenance;
pub(super) use tree::{Call, Connective, Term};
pub(super) use types::SqlType;
