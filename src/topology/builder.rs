//! A topology that is being built, and its options.

use crate::{
    base::{Error, MAX_SHARDS, Result, check_name},
    logical::{
        FileDoubt, FilePlace, Graph, LedgerKind, Node, NodeId, NodeKind, Options, Preview, RowSchemas, Vocabulary,
        looks_ahead,
    },
    runtime::OnError,
};
use parking_lot::Mutex;
use std::{ops::RangeInclusive, path::PathBuf, sync::Arc, time::Duration};

/// A job under construction: its spouts, the streams that flow from them, and its options.
///
/// No call returns an error. The first mistake is kept, and [`Daemon::new`](crate::Daemon::new) reports it.
#[derive(Clone)]
pub struct Topology(Arc<Mutex<Building>>);

pub(super) struct Building {
    pub graph: Graph,
    /// The vocabulary of the nodes that are added from now on.
    pub vocabulary: Arc<Vocabulary>,
    /// The first mistake that a call could tell by itself. No node is added after it.
    mistake: Option<Error>,
    preview: Preview,
    /// Someone asked for a stream's fields while they depended on a state whose writer had yet to be added.
    has_guessed_fields: bool,
}

impl Topology {
    /// The name is also that of the job's ledger topic, its consumer group and its folder under the data dir.
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Mutex::new(Building {
            graph: Graph::new(name),
            vocabulary: Arc::default(),
            mistake: check_name("topology", name, 200).err(),
            preview: Preview::new(RowSchemas::new()),
            has_guessed_fields: false,
        })))
    }

    /// Allows a spout and a state that are not exactly-once together.
    pub fn at_least_once(&self) -> &Self {
        self.0.lock().graph.options.at_least_once = true;
        self
    }

    /// Sets the number of partitions of each stage. The default is the number of cores. It may change between runs.
    pub fn parallelism(&self, partitions: usize) -> &Self {
        self.set("parallelism", partitions, 1..=MAX_PARTITIONS, |options| options.parallelism = Some(partitions))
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
        self.edit_vocabulary(|vocabulary| vocabulary.base = folder.into());
        self
    }

    pub(super) fn edit_vocabulary(&self, edit: impl FnOnce(&mut Vocabulary)) {
        edit(Arc::make_mut(&mut self.0.lock().vocabulary));
    }

    fn set(&self, name: &str, value: usize, range: RangeInclusive<usize>, set: impl FnOnce(&mut Options)) -> &Self {
        self.edit(|building| {
            if !range.contains(&value) {
                let message = format!("{name} must be from {} to {}, not {value}", range.start(), range.end());
                return Err(Error::invalid(message));
            }
            set(&mut building.graph.options);
            Ok(())
        });
        self
    }

    /// Changes the topology, and keeps the error if that fails. `None` if there is a mistake, old or new.
    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Building) -> Result<T>) -> Option<T> {
        let mut building = self.0.lock();
        if building.mistake.is_some() {
            return None;
        }
        match edit(&mut building) {
            Ok(value) => Some(value),
            Err(mistake) => {
                building.mistake = Some(mistake);
                None
            }
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Fails if a call so far was wrong in itself. The mistakes of nodes are left to `derive_properties`.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.0.lock().mistake {
            Some(mistake) => Err(mistake.clone()),
            None => Ok(()),
        }
    }

    /// The nodes so far.
    pub(crate) fn graph(&self) -> Graph {
        self.0.lock().graph.clone()
    }

    /// Notes the place in a topology file of the nodes that have none yet. Gives the number of all nodes.
    pub(crate) fn place_new_nodes(&self, place: FilePlace) -> usize {
        let nodes = &mut self.0.lock().graph.nodes;
        for node in nodes.iter_mut().rev().take_while(|node| node.place.is_none()) {
            node.place = Some(place);
        }
        nodes.len()
    }

    /// Notes the file that the topology came from, and what is doubtful in its spelling.
    pub(crate) fn note_file(&self, name: &str, doubts: Vec<FileDoubt>) {
        let graph = &mut self.0.lock().graph;
        graph.file = Some(name.to_owned());
        graph.file_doubts = doubts;
    }

    /// Says what rows the states will have that are looked up before they are written. It must precede all nodes.
    pub(crate) fn expect_states(&self, schemas: RowSchemas) {
        self.0.lock().preview = Preview::new(schemas);
    }

    /// Whether some node so far has a mistake that no later node can mend.
    pub(crate) fn has_faulty_node(&self) -> bool {
        let Building { graph, preview, .. } = &mut *self.0.lock();
        preview.catch_up(graph);
        preview.has_mistake() && !looks_ahead(graph)
    }

    /// Whether an answer of [`Stream::output_fields`](crate::Stream::output_fields) rested on such a state.
    pub(crate) fn has_guessed_fields(&self) -> bool {
        self.0.lock().has_guessed_fields
    }
}

/// The most partitions of a stage.
pub(crate) const MAX_PARTITIONS: usize = 1024;

impl Building {
    /// Adds the node at which a stream or a query starts.
    pub fn add_start(&mut self, name: &str, kind: NodeKind) -> Result<NodeId> {
        self.graph.add(Node {
            kind,
            inputs: Vec::new(),
            stream: name.into(),
            label: name.into(),
            on_error: OnError::Stop,
            vocabulary: self.vocabulary.clone(),
            place: None,
        })
    }

    /// The names of a node's fields. There are none if the topology has a mistake.
    pub fn field_names(&mut self, node: NodeId) -> Vec<String> {
        let names = self.preview.fields(&self.graph, node).names().map(str::to_owned).collect();
        if looks_ahead(&self.graph) {
            // What seems a mistake may be none once the later nodes are there.
            self.has_guessed_fields = true;
        } else if self.preview.has_mistake() {
            return Vec::new();
        }
        names
    }
}
