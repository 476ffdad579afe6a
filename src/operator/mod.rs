//! The operations of a stream, one a file, and the chain that pushes chunks through them.

mod aggregate;
mod join;
mod stateless;
mod table;
mod user;
pub(crate) mod window;

pub(crate) use aggregate::{
    Aggregation, Argument, Combine, EmitsZero, Feed, Member, PerBatch, Persist, Prepare, SavedPart, Totals,
    describe_row,
};
pub(crate) use join::{Join, JoinInput, JoinPlan, JoinWithin, WithinPlan};
pub(crate) use stateless::{Best, Each, FirstN, Project, Ranking, SqlFilter};
pub use table::OnMiss;
pub(crate) use table::{AsOf, Dedup, EmitFinal, HEAD, History, Lookup, LookupPlan, Scan};
pub(crate) use user::{
    Blocking, BlockingPlan, Call, CallColumns, Emits, Keep, MultiReduce, PersistInto, StateCall, query_call,
    update_call,
};
pub use user::{ColumnFunction, Filter, Function, MultiReducer};
pub(crate) use window::{
    BUCKET, CombineSlices, CountWindow, SessionWindow, Slice, TimeWindow, WINDOW_HEAD, WindowShape,
};
pub use window::{WindowConfig, WindowSize};
