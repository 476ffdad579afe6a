//! The builder: Trident's operations, each checked against its stream's fields as it is added.

mod aggregates;
mod graph;
mod grouped;
mod local;
mod lookups;
mod options;
mod registry;
mod repartition;
mod several;
mod source;
mod states;
mod stream;
mod tables;
mod timing;
mod users_states;
mod windows;

use crate::{
    base::{Error, MAX_SHARDS, Result, check_name},
    data::{Fields, Type},
};
pub use aggregates::Agg;
pub(crate) use graph::{Addition, Graph, Node, NodeKind, Options, SpoutNode};
pub use grouped::GroupedStream;
pub use lookups::StateQuery;
pub use options::StateOptions;
pub use registry::Registry;
pub use several::JoinSide;
pub use source::Source;
pub use states::TridentState;
pub use stream::Stream;
pub use users_states::UsersState;

use parking_lot::Mutex;
use std::{ops::RangeInclusive, path::PathBuf, sync::Arc, time::Duration};

/// Where batches become committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LedgerKind {
    /// A compacted topic, from which a lost disk is rebuilt. The default where Kafka is used.
    Kafka,
    /// The store itself. It serves topologies with no Kafka sink, on one machine.
    Local,
}

/// A job under construction: its spouts, the streams that flow from them, and its options.
///
/// No call returns an error. The first mistake is kept, and [`Daemon::new`](crate::Daemon::new) reports it.
#[derive(Clone)]
pub struct Topology(Arc<Mutex<Draft>>);

struct Draft {
    graph: Graph,
    mistake: Option<Error>,
}

impl Topology {
    /// The name is also that of the job's ledger topic, its consumer group and its folder under the data dir.
    pub fn new(name: &str) -> Self {
        let mistake = check_name("topology", name, 200).err();
        Self(Arc::new(Mutex::new(Draft { graph: Graph::new(name), mistake })))
    }

    /// Starts a stream at a spout. The name keys the spout's stored position, so it must not change between runs.
    pub fn new_stream(&self, name: &str, source: Source) -> Stream {
        Stream::start(self, name, |graph| {
            source.add_to(graph, name).map_err(|error| error.within(format!("spout {name}")))
        })
    }

    /// Starts a query: a stream of one row for each request, with the string field `args`.
    ///
    /// It reads one committed batch. The rows of the last step that is added to it, on any branch, are the answer.
    pub fn new_drpc_stream(&self, name: &str) -> Stream {
        Stream::start(self, name, |graph| {
            check_name("query", name, 200)?;
            if graph.queries.iter().any(|known| known == name) {
                return Err(Error::invalid(format!("there is already a query `{name}`")).about(name));
            }
            graph.queries.push(name.to_owned());
            graph.add(
                NodeKind::Request(graph.queries.len() - 1),
                Vec::new(),
                Fields::declared([("args", Type::String)])?,
            )
        })
    }

    /// Allows a spout and a state that are not exactly-once together.
    pub fn at_least_once(&self) -> &Self {
        self.0.lock().graph.options.at_least_once = true;
        self
    }

    /// Lets the SQL of the steps that are added from now on use a program's own functions and aggregators.
    pub fn registry(&self, registry: &Registry) -> &Self {
        self.0.lock().graph.registry = registry.clone();
        self
    }

    /// Sets the number of partitions of each stage. The default is the number of cores. It may change between runs.
    pub fn parallelism(&self, partitions: usize) -> &Self {
        self.set("parallelism", partitions, 1..=1024, |options| options.parallelism = Some(partitions))
    }

    /// Divides the job into shards, which daemons share out among themselves. The default is 1.
    ///
    /// It is fixed at the first start. [`Daemon::reshard`](crate::Daemon::reshard) changes it.
    pub fn shards(&self, shards: usize) -> &Self {
        self.set("shards", shards, 1..=MAX_SHARDS, |options| options.shards = shards as u32)
    }

    /// Sets the most records that a batch takes from each spout. By default, the size follows the load.
    pub fn max_records(&self, records: usize) -> &Self {
        self.set("max_records", records, 1..=100_000_000, |options| options.max_records = Some(records))
    }

    /// Sets the bytes of input from a spout at which a batch is full. By default, it follows the memory budget.
    pub fn max_bytes(&self, bytes: usize) -> &Self {
        self.set("max_bytes", bytes, 1..=1 << 31, |options| options.max_bytes = Some(bytes))
    }

    /// Sets how long a batch that is not full waits for more. The default is 100 ms.
    pub fn interval(&self, interval: Duration) -> &Self {
        let millis = interval.as_millis().try_into().unwrap_or(usize::MAX);
        self.set("interval, in ms,", millis, 1..=86_400_000, |options| options.interval = interval)
    }

    /// Sets how many batches may be under way at once. The default is 2.
    pub fn max_pending(&self, batches: usize) -> &Self {
        self.set("max_pending", batches, 1..=64, |options| options.max_pending = batches)
    }

    /// Chooses the ledger.
    pub fn ledger(&self, ledger: LedgerKind) -> &Self {
        self.0.lock().graph.options.ledger = Some(ledger);
        self
    }

    /// Sets where relative paths of the spouts and sinks that are added from now on start.
    pub fn relative_to(&self, folder: impl Into<PathBuf>) -> &Self {
        self.0.lock().graph.base = folder.into();
        self
    }

    fn set(&self, name: &str, value: usize, range: RangeInclusive<usize>, set: impl FnOnce(&mut Options)) -> &Self {
        self.edit(|graph| {
            if !range.contains(&value) {
                return Err(Error::invalid(format!(
                    "{name} must be from {} to {}, not {value}",
                    range.start(),
                    range.end()
                )));
            }
            set(&mut graph.options);
            Ok(())
        });
        self
    }

    /// Changes the graph, unless a mistake has been made.
    fn edit<T>(&self, edit: impl FnOnce(&mut Graph) -> Result<T>) -> Option<T> {
        let mut draft = self.0.lock();
        if draft.mistake.is_some() {
            return None;
        }
        edit(&mut draft.graph).map_err(|mistake| draft.mistake = Some(mistake)).ok()
    }

    /// Fails with the first mistake so far.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.lock().mistake.clone().map_or(Ok(()), Err)
    }

    /// Forgets the mistake, so that building can go on to find out more.
    pub(crate) fn forgive(&self) {
        self.0.lock().mistake = None;
    }

    /// Declares the states that another draft of this topology writes.
    pub(crate) fn declare_states_of(&self, draft: &Self) {
        self.0.lock().graph.layouts = draft.0.lock().graph.layouts.clone();
    }

    pub(crate) fn has_states_of(&self, draft: &Self) -> bool {
        self.0.lock().graph.layouts == draft.0.lock().graph.layouts
    }

    pub(crate) fn graph(&self) -> Result<Graph> {
        self.check().map(|()| self.0.lock().graph.clone())
    }
}

fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
