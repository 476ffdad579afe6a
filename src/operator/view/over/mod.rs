//! Window functions and sessions. Each partition keeps a bag of its rows, in order.
//!
//! A batch reads a **region** around its changes: the rows whose values may change, and those that their frames hold. It works
//! out all values of the region twice, as it was and as it is, and emits the difference. A row at the region's edge lacks a part
//! of its frame. It lacks the same part both times, so that makes no difference.
//!
//! A function over all earlier rows has a **running value**, which is stored after each row, as that row's **note**. So a row
//! at the end of its partition reads only the one before it.

mod functions;
mod operator;
mod plan;
mod region;
mod results;
mod row;
mod settle;

pub(super) use operator::Over;
pub(super) use plan::OverPlan;
