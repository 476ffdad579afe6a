//! The handle of one of Tine's own states.

use super::{builder::Topology, stream::Stream};
use crate::{
    base::Error,
    data::{Fields, Type},
    logical::{ForwardDeclaration, RowSchema},
};

/// One of Tine's own states, to query or to stream from.
#[derive(Clone)]
pub struct TridentState {
    pub(crate) name: String,
    topology: Topology,
    /// What its writer passes on. `None` if the state is only declared here.
    stream: Option<Stream>,
}

impl TridentState {
    pub(crate) fn written(name: &str, stream: Stream) -> Self {
        Self { name: name.to_owned(), topology: stream.topology().clone(), stream: Some(stream) }
    }

    /// After each batch, a row for each key that it touched: the key's fields, then its new values.
    pub fn new_values_stream(&self) -> Stream {
        if let Some(stream) = &self.stream {
            return stream.clone();
        }
        let name = &self.name;
        let message = format!("the stream of `{name}` comes from the step that writes it, not from its declaration");
        self.topology.refuse(name, Error::invalid(message))
    }
}

impl Topology {
    /// Names a state that a later step will write, so that a step upstream of that one can query it.
    pub fn declare_state(&self, name: &str, key: &[(&str, Type)], values: &[(&str, Type)]) -> TridentState {
        self.edit(|building| {
            let key = Fields::declared(key.to_vec())?;
            let values = Fields::declared(values.to_vec())?;
            let schema = RowSchema { fields: key.with(values.iter().cloned())?, key };
            let graph = &mut building.graph;
            graph.declarations.push(ForwardDeclaration { from: graph.nodes.len(), state: name.to_owned(), schema });
            Ok(())
        });
        TridentState { name: name.to_owned(), topology: self.clone(), stream: None }
    }
}
