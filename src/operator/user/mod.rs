//! Operations that call a user's own code or store.
//!
//! Such code may fail or panic. Either fails the batch, which is tried a few times, unless `on_error` takes the row.

mod columns;
mod filter;
mod function;
mod multi_reduce;
mod persist_into;
mod selection;
mod state;
mod store;

pub use columns::ColumnFunction;
pub use filter::Filter;
pub use function::Function;
pub use multi_reduce::MultiReducer;
pub use store::UsersState;
