//! The operations of a stream, a folder for each family.
//!
//! An operation's file has three parts, in this order:
//!
//! 1. its methods of [`Stream`](crate::Stream), which only add a node to the logical plan;
//! 2. that node, whose name ends in `Node`. It holds the user's arguments, and implements
//!    [`Operation`](crate::logical::Operation): it checks them, derives its rows' properties, and lowers itself to steps;
//! 3. the [`Operator`](crate::runtime::Operator) that each such step starts, for one partition of one batch.
//!
//! Where the operators are large, they have files of their own beside the node's.

mod aggregate;
mod join;
pub(crate) mod mirror;
mod process;
mod stateless;
mod table;
pub(crate) mod trace;
mod user;
mod view;
mod window;

pub use aggregate::Agg;
pub use join::JoinSide;
pub use process::{KeyMap, KeyState, KeyValue, MapKey, ProcessFunction};
pub use table::{OnMiss, StateQuery};
pub use user::{ColumnFunction, Filter, Function, MultiReducer, UsersState};
pub(crate) use view::lower_query;
pub use view::{View, ViewOptions};
pub(crate) use window::WEEKDAYS;
pub use window::{WindowConfig, WindowSize};
