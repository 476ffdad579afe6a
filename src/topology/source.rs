//! A spout together with the fields of its rows.

use super::graph::{Graph, NodeKind, SpoutNode};
use crate::{
    base::{Error, Result, check_name},
    data::{Fields, Type},
    format::{Decoder, Format},
    runtime::{ErrorPolicy, OnError},
    spout::{
        BatchSpout, Batched, EventTime, FileSpout, KafkaFactory, KafkaSpout, OpaquePartitionedSpout, Partitioned,
        PartitionedSpout, Rich, RichSpout, Spout, SpoutFactory, UsersSpout,
    },
};
use std::{path::Path, sync::Arc};

type MakeSpout = Box<dyn FnOnce(&Path, &Arc<Decoder>) -> Result<Arc<dyn SpoutFactory>>>;

enum Input {
    /// A format, whether it is of files, and a spout of bytes. That is given the folder where relative paths start.
    Records(Format, bool, MakeSpout),
    Rows(Result<(Arc<dyn SpoutFactory>, Fields)>),
}

/// Where a stream's rows come from.
pub struct Source {
    input: Input,
    on_error: OnError,
    event_time: Option<EventTime>,
    loads_first: bool,
}

impl Source {
    fn new(input: Input) -> Self {
        Self { input, on_error: OnError::Stop, event_time: None, loads_first: false }
    }

    /// Reads Kafka topics, without end.
    pub fn kafka(spout: KafkaSpout, format: Format) -> Self {
        Self::decoded(format, false, |_, decoder| {
            spout.check().map(|()| Arc::new(KafkaFactory(spout, decoder.clone())) as _)
        })
    }

    /// Reads the lines of the files that a glob matches, plain or gzipped, and then ends.
    pub fn file(glob: impl Into<String>, format: Format) -> Self {
        let glob = glob.into();
        Self::decoded(format, true, move |base, decoder| {
            let extras = decoder.extras();
            if extras.key || extras.timestamp || !extras.headers.is_empty() {
                return Err(Error::invalid("the lines of a file have no $key, $timestamp or $headers"));
            }
            Ok(Arc::new(FileSpout::new(base, &glob, decoder.clone())?))
        })
    }

    pub(crate) fn decoded(
        format: Format,
        is_file: bool,
        spout: impl FnOnce(&Path, &Arc<Decoder>) -> Result<Arc<dyn SpoutFactory>> + 'static,
    ) -> Self {
        Self::new(Input::Records(format, is_file, Box::new(spout)))
    }

    /// A general spout, and the fields of the rows that it emits.
    pub fn spout(spout: impl Spout, fields: &[(&str, Type)]) -> Self {
        let fields = Fields::declared(fields.to_vec());
        Self::new(Input::Rows(fields.map(|fields| (Arc::new(UsersSpout::new(spout, fields.clone())) as _, fields))))
    }

    /// A non-transactional spout that emits a few rows a call.
    pub fn rich(spout: impl RichSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Rich(spout, Default::default()), fields)
    }

    /// A non-transactional spout that emits a batch a call.
    pub fn batch(spout: impl BatchSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Batched(spout), fields)
    }

    /// A transactional spout of partitions.
    pub fn partitioned<S: PartitionedSpout>(spout: S, fields: &[(&str, Type)]) -> Self {
        Self::spout(Partitioned(spout, Some(S::replay_partition_batch)), fields)
    }

    /// An opaque spout of partitions.
    pub fn opaque_partitioned(spout: impl OpaquePartitionedSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Partitioned(spout, None), fields)
    }

    /// Sets what becomes of a record that can't be read.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.on_error = on_error;
        self
    }

    /// Gives its rows an event time, which windows, joins and a `ttl` downstream then go by.
    pub fn event_time(mut self, event_time: EventTime) -> Self {
        self.event_time = Some(event_time);
        self
    }

    /// Has it catch up before any other spout starts, as the spout of a table should.
    pub fn load_first(mut self) -> Self {
        self.loads_first = true;
        self
    }

    pub(super) fn add_to(self, graph: &mut Graph, name: &str) -> Result<usize> {
        check_name("spout", name, 200)?;
        if graph.spouts.iter().any(|spout| *spout.name == *name) {
            return Err(Error::invalid("there is already a spout of this name"));
        }
        let fit = |fields: &Fields, is_finite| {
            self.event_time.as_ref().map(|time| time.fit(fields, is_finite, graph.timing.clocks.len())).transpose()
        };
        let (factory, fields, decoder, time) = match self.input {
            Input::Rows(made) => {
                let (factory, fields) = made?;
                let time = fit(&fields, factory.kind().is_finite)?;
                (factory, fields, None, time)
            }
            Input::Records(format, is_file, make) => {
                let mut decoder = Decoder::new(&format, &graph.base, is_file)?;
                let time = fit(&decoder.fields, is_file)?;
                decoder.event_time = time.map(|time| (time.column, time.max_future));
                let decoder = Arc::new(decoder);
                (make(&graph.base, &decoder)?, decoder.fields.clone(), Some(decoder), time)
            }
        };
        let (rejects, loads_first) = (ErrorPolicy::new(name, &self.on_error, &graph.base)?, self.loads_first);
        graph.timing.clocks.extend(time.map(|_| vec![graph.spouts.len()]));
        let node =
            SpoutNode { name: name.into(), factory, fields: fields.clone(), decoder, rejects, time, loads_first };
        graph.spouts.push(Arc::new(node));
        graph.add(NodeKind::Spout(graph.spouts.len() - 1), Vec::new(), fields)
    }
}
