//! What operators run on, whatever they do.
//!
//! A **step** is one link of a dataflow, and a **stage** is a run of steps that are fused. For each batch, each
//! **partition** of a stage is a **task**, which starts an [`Operator`] for each step and pushes chunks through that
//! chain. An operator changes nothing outside its batch: it sets cells, and leaves [`Effects`] for the commit.
//!
//! | files | job |
//! | --- | --- |
//! | `dataflow`, `access`, `spout_node`, `exchanged_rows` | what a logical plan is lowered to |
//! | `chain`, `task`, `batch`, `effects`, `probe` | running a stage |
//! | `route`, `lookup_key`, `key_text` | keys, and dealing rows to partitions and shards |
//! | `on_error`, `late`, `row_limit`, `complaints`, `to_sink` | rows that leave the stream |
//! | `check`, `check_rows` | views that must be empty |
//! | `state`, `keyed`, `ttl`, `sweep` | declared state, and its expiry |
//! | `spill`, `timeline`, `bags`, `bag_edits`, `paged_map` | values that grow |
//! | `time`, `clock`, `timer`, `timer_service` | event time and timers |
//! | `grid`, `windows`, `time_of` | where windows lie in time, for steps and views alike |

mod access;
mod bag_edits;
mod bags;
mod batch;
mod chain;
mod check;
mod check_rows;
mod clock;
mod complaints;
mod dataflow;
mod dead_letter;
mod effects;
mod exchanged_rows;
mod grid;
mod key_text;
mod keyed;
mod late;
mod lookup_key;
mod map_node;
mod map_pages;
mod on_error;
mod paged_map;
mod probe;
mod route;
mod row_limit;
mod scan;
mod spill;
mod spout_node;
mod state;
mod sweep;
mod task;
mod time;
mod time_of;
mod timeline;
mod timer;
mod timer_service;
mod to_sink;
mod ttl;
mod windows;

pub(crate) use access::{Access, Wait};
pub(crate) use bag_edits::{BagEdits, KeyedBag};
pub(crate) use bags::{BagChange, BagEntry, Bags};
pub(crate) use batch::{Batch, BatchKind, FinalPage, Patience, SampleSize, StreamBatch};
pub(crate) use chain::{Chain, Operator, Output, RowEmitter, Step, rows_a_chunk};
pub(crate) use check::Check;
pub use check::OnFailure;
pub(crate) use check_rows::CheckRows;
pub(crate) use clock::{EventClock, FanOut, OutputClock, TimerSpec};
pub(crate) use complaints::{Example, Gist};
pub(crate) use dataflow::{Dataflow, FlowExchange, FlowInput, FlowKind, FlowNode, FlowSink, FlowView, SinkInput};
pub(crate) use effects::{Counter, Effects, RowFailure};
pub(crate) use exchanged_rows::{ExchangedRows, PlainRows, exchange_id};
pub(crate) use grid::{Calendar, Grid, MAX_LENGTH, MAX_MONTHS, MAX_SLIDES, WEEK};
pub(crate) use key_text::encode_key_field;
pub(crate) use keyed::{GroupedChunk, KeyedInput};
pub use late::Late;
pub(crate) use late::LateRows;
pub(crate) use lookup_key::{LookupKey, NO_KEY};
pub use on_error::OnError;
pub(crate) use on_error::{ErrorPolicy, values_as_json};
pub(crate) use paged_map::{MapEntry, Seek};
pub(crate) use probe::Probe;
pub use route::Partitioner;
pub(crate) use route::{Outlet, Routing};
pub(crate) use row_limit::{RowLimit, too_large};
pub(crate) use scan::{InnerScan, RowScan, StartScan, Wanted};
pub(crate) use spill::{Spill, SpillingValues, has_spilled, is_piece, read_spilled};
pub(crate) use spout_node::SpoutNode;
pub(crate) use state::{
    FormerKind, KeyspaceId, Layout, MakeDecoder, MapCells, Placement, ROWS_THAT_WAIT, RowReader, SortedMapState, Span,
    StateDef, StateKey, StoredPart, TIMES, TtlSince, ValueCells, ValueDecoder, ValueState, ViewInput, ViewState,
    show_key,
};
pub(crate) use task::Task;
pub use time::Time;
pub(crate) use time::{GroupStamps, StepTime};
pub(crate) use time_of::{TimeOf, Times};
pub(crate) use timeline::{Timeline, Timelines};
pub(crate) use timer::{NextTimers, Timer, TimerAction, TimerCell, split_page};
pub(crate) use timer_service::TimerService;
pub(crate) use to_sink::ToSink;
pub(crate) use ttl::{Expiry, TtlSegments, TtlTracker};
pub(crate) use windows::{Slice, Slicer, Windows};
