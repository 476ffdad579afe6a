//! A spout together with the format of its records.

use super::{Graph, NodeKind, SpoutNode};
use crate::{
    data::{Error, Result, check_name},
    format::{Decoder, Format},
    operator::{OnError, Rejects},
    spout::{FileSpout, KafkaSpout, SpoutFactory},
};
use std::sync::Arc;

/// Where a stream's records come from, and how they become rows.
pub struct Source {
    spout: Kind,
    format: Format,
    on_error: OnError,
}

enum Kind {
    Kafka(KafkaSpout),
    File(String),
    #[cfg(test)]
    Custom(Arc<dyn SpoutFactory>),
}

impl Source {
    /// Reads Kafka topics, without end.
    pub fn kafka(spout: KafkaSpout, format: Format) -> Self {
        Self { spout: Kind::Kafka(spout), format, on_error: OnError::Stop }
    }

    /// Reads the lines of the files that a glob matches, plain or gzipped, and then ends.
    pub fn file(glob: impl Into<String>, format: Format) -> Self {
        Self { spout: Kind::File(glob.into()), format, on_error: OnError::Stop }
    }

    #[cfg(test)]
    pub(crate) fn custom(spout: Arc<dyn SpoutFactory>, format: Format) -> Self {
        Self { spout: Kind::Custom(spout), format, on_error: OnError::Stop }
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
        let decoder = Decoder::new(&self.format)?;
        let factory: Arc<dyn SpoutFactory> = match self.spout {
            Kind::Kafka(spout) => spout.check().map(|()| Arc::new(spout))?,
            Kind::File(_) if decoder.extras.key || decoder.extras.timestamp || !decoder.extras.headers.is_empty() => {
                return Err(Error::invalid("the lines of a file have no $key, $timestamp or $headers"));
            }
            Kind::File(glob) => Arc::new(FileSpout::new(&graph.base, &glob)?),
            #[cfg(test)]
            Kind::Custom(spout) => spout,
        };
        let (fields, rejects) = (decoder.fields.clone(), Rejects::new(name, &self.on_error, &graph.base)?);
        graph.spouts.push(Arc::new(SpoutNode { name: name.into(), factory, decoder, rejects }));
        graph.add(NodeKind::Spout(graph.spouts.len() - 1), Vec::new(), fields)
    }
}
