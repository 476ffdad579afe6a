//! A spout together with the fields of its rows.

use super::{Graph, NodeKind, SpoutNode};
use crate::{
    data::{Error, Fields, Result, Type, check_name},
    format::{Decoder, Format},
    operator::{OnError, Rejects},
    spout::{
        BatchSpout, Batched, FileSpout, KafkaFactory, KafkaSpout, OpaquePartitionedSpout, Partitioned,
        PartitionedSpout, Rich, RichSpout, Spout, SpoutFactory, UsersSpout,
    },
};
use std::{path::Path, sync::Arc};

/// The spout, its fields, and its decoder if it gives bytes.
type Made = (Arc<dyn SpoutFactory>, Fields, Option<Arc<Decoder>>);

/// Takes the folder where relative paths start.
type Make = Box<dyn FnOnce(&Path) -> Result<Made>>;

/// Where a stream's rows come from.
pub struct Source {
    make: Make,
    on_error: OnError,
}

impl Source {
    /// Reads Kafka topics, without end.
    pub fn kafka(spout: KafkaSpout, format: Format) -> Self {
        Self::decoded(format, |_, decoder| spout.check().map(|()| Arc::new(KafkaFactory(spout, decoder.clone())) as _))
    }

    /// Reads the lines of the files that a glob matches, plain or gzipped, and then ends.
    pub fn file(glob: impl Into<String>, format: Format) -> Self {
        let glob = glob.into();
        Self::decoded(format, move |base, decoder| {
            if decoder.extras.key || decoder.extras.timestamp || !decoder.extras.headers.is_empty() {
                return Err(Error::invalid("the lines of a file have no $key, $timestamp or $headers"));
            }
            Ok(Arc::new(FileSpout::new(base, &glob, decoder.reads_blank_lines())?))
        })
    }

    pub(crate) fn decoded(
        format: Format,
        spout: impl FnOnce(&Path, &Arc<Decoder>) -> Result<Arc<dyn SpoutFactory>> + 'static,
    ) -> Self {
        let make = move |base: &Path| {
            let decoder = Arc::new(Decoder::new(&format)?);
            Ok((spout(base, &decoder)?, decoder.fields.clone(), Some(decoder)))
        };
        Self { make: Box::new(make), on_error: OnError::Stop }
    }

    /// A general spout, and the fields of the rows that it emits.
    pub fn spout(spout: impl Spout, fields: &[(&str, Type)]) -> Self {
        let fields = Fields::declared(fields.to_vec());
        let make =
            |_: &Path| fields.map(|fields| (Arc::new(UsersSpout::new(spout, fields.clone())) as _, fields, None));
        Self { make: Box::new(make), on_error: OnError::Stop }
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

    pub(super) fn add_to(self, graph: &mut Graph, name: &str) -> Result<usize> {
        check_name("spout", name, 200)?;
        if graph.spouts.iter().any(|spout| *spout.name == *name) {
            return Err(Error::invalid("there is already a spout of this name"));
        }
        let ((factory, fields, decoder), rejects) =
            ((self.make)(&graph.base)?, Rejects::new(name, &self.on_error, &graph.base)?);
        graph.spouts.push(Arc::new(SpoutNode { name: name.into(), factory, fields: fields.clone(), decoder, rejects }));
        graph.add(NodeKind::Spout(graph.spouts.len() - 1), Vec::new(), fields)
    }
}
