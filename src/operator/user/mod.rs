//! Operations that call a user's own code or store.

mod function;
mod multi_reduce;
mod users_state;

pub(super) use function::append;
pub(crate) use function::{Call, CallColumns, Emits, Keep};
pub use function::{ColumnFunction, Filter, Function};
pub(crate) use multi_reduce::MultiReduce;
pub use multi_reduce::MultiReducer;
pub(crate) use users_state::{Blocking, BlockingPlan, PersistInto, StateCall, query_call, update_call};
