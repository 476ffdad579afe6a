//! What operators run on: the chain of a stage, a batch's context, routing, `on_error`, declared state and timers.

mod chain;
mod context;
mod heads;
mod on_error;
mod placement;
mod probe;
mod route;
mod row_limit;
mod state_def;
mod time;
mod to_sink;

pub(crate) use chain::{Access, Chain, Operator, Output, Step, Wait};
pub(crate) use context::{Batch, Complaint, Counter, Effects, FinalPage, HeldMemory, Task};
pub(crate) use heads::Heads;
pub(crate) use on_error::ErrorPolicy;
pub use on_error::OnError;
pub(crate) use placement::Placement;
pub(crate) use probe::Probe;
pub use route::Partitioner;
pub(crate) use route::{Outlet, Routing};
pub(crate) use row_limit::{RowLimit, too_large};
pub(crate) use state_def::{Holds, StateDef};
pub(crate) use time::{
    EventClock, GroupStamps, LateRows, NextTimers, OutputClock, Timer, TimerCell, TimerService, TimerSpec, Ttl,
    TtlTracker, split_page,
};
pub use time::{Late, Time};
pub(crate) use to_sink::ToSink;
