//! Tine is an exactly-once stream processor for Kafka, on Storm Trident's model.
//!
//! Build a [`Topology`], and hand it to a [`Daemon`]. A topology file makes the same calls, so the manual in `docs/`
//! holds for both.
//!
//! ```
//! use tine::{Daemon, Format, Settings, Sink, Source, Topology, Type};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("payments.jsonl", "{\"merchant\":\"m1\",\"amount\":0.10}\n{\"merchant\":\"m1\",\"amount\":0.20}")?;
//! let format = Format::json().field("merchant", Type::String).field("amount", Type::Decimal(18, 2));
//! let topology = Topology::new("payments");
//! topology
//!     .new_stream("payments", Source::file("payments.jsonl", format))
//!     .filter_sql("amount > 0")
//!     .group_by(&["merchant"])
//!     .persistent_aggregate("totals", [("count", "count(*)"), ("total", "sum(amount)")])
//!     .new_values_stream()
//!     .to(Sink::file("totals.jsonl"));
//!
//! let mut settings = Settings::default();
//! settings.listen = None;
//! Daemon::new(&topology, settings)?.run(std::future::pending()).await?;
//!
//! assert_eq!(std::fs::read_to_string("totals.jsonl")?, "{\"merchant\":\"m1\",\"count\":2,\"total\":0.30}\n");
//! # Ok(()) }
//! ```
//!
//! [`Stream`] has the operations, and `docs/trident.md` sets each beside Trident's. `examples/` has whole programs.
//!
//! For Kafka, use [`Source::kafka`] and [`Sink::kafka`]. The `tine` binary sets mimalloc as its allocator, and a program
//! that wants its speed should too.
//!
//! The default feature `cli` builds that binary and the module `cli`. A program that needs neither can leave them and
//! their dependencies out with `default-features = false`.

#![deny(unsafe_code)]
#![warn(missing_docs)]
// Backups, the inspector and other inner parts have no caller but the command line. Allowing them to lie unused saves
// a `cfg` on each, and the default build still finds what nothing uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod admin;
mod aggregate;
mod base;
#[doc(hidden)]
pub mod bench;
pub mod builtin;
#[cfg(feature = "cli")]
pub mod cli;
mod cluster;
mod data;
mod engine;
mod expr;
mod external;
mod format;
mod kafka;
mod ledger;
mod logical;
mod operator;
mod plan;
mod replay;
mod runtime;
mod server;
mod sink;
mod spec;
mod spout;
mod sql;
mod state;
#[cfg(feature = "cli")]
mod testkit;
mod topology;

// The model that the simulation shares with the integration tests names this crate as they do.
#[cfg(test)]
extern crate self as tine;

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub use admin::Reset;
pub use aggregate::{Aggregator, CombinerAggregator, ReducerAggregator, Storable};
pub use base::{Error, ErrorKind, Result};
pub use data::{Collector, Decimal, FieldKey, FromValue, Row, Tuple, Type, Value};
pub use external::{
    BackingMap, CachedMap, MapState, MemoryMap, MicroBatchMap, NonTransactionalMap, OpaqueMap, QueryFunction,
    Snapshottable, State, StateUpdater, TransactionalMap, Transactionality, Updater,
};
pub use format::{Avro, Csv, DecimalEncoding, EpochUnit, Format, InputField, KeyFormat, Protobuf, SchemaRegistry};
pub use logical::LedgerKind;
pub use operator::{
    Agg, ColumnFunction, Filter, Function, JoinSide, KeyMap, KeyState, KeyValue, MapKey, MultiReducer, OnMiss,
    ProcessFunction, StateQuery, UsersState, View, ViewOptions, WindowConfig, WindowSize,
};
pub use runtime::{Late, OnError, OnFailure, Partitioner, Time};
pub use server::{Client, Daemon, Settings};
pub use sink::{BatchSink, Sink, SinkBatch};
pub use spout::{
    BatchRequest, BatchSpout, EventTime, FeederSpout, FixedBatchSpout, KafkaSpout, OpaquePartitionedSpout,
    PartitionedSpout, RichSpout, Spout, Start,
};
pub use topology::{GroupedStream, Registry, Source, StateOptions, Stream, Topology, TridentState};

/// The Arrow whose arrays a [`ColumnFunction`] takes and gives.
pub use arrow;
/// The values of a [`MapState`], and the argument of a registered step.
pub use serde_json::Value as Json;
