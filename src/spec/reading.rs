//! One pass over a topology file: the topology so far, and where in the file each of its nodes came from.

use super::node::{Fault, Node, Spec};
use crate::{
    logical::{Graph, Mistake, derive_properties},
    topology::{Registry, Stream, Topology},
};

/// The state of one pass over a file.
pub(super) struct Reading<'a> {
    pub topology: Topology,
    pub registry: &'a Registry,
    /// The spouts, and the streams that have been read.
    streams: Vec<(&'a str, Stream)>,
    /// By node of the logical plan, the part of the file that made it.
    sources: Vec<&'a Node>,
    /// The first fault of a registered step that was told of guessed fields. Better guesses may end it.
    pub doubtful_fault: Option<Fault>,
}

impl<'a> Reading<'a> {
    pub fn new(topology: Topology, registry: &'a Registry) -> Self {
        Self { topology, registry, streams: Vec::new(), sources: Vec::new(), doubtful_fault: None }
    }

    /// Ascribes the builder's latest calls to a part of the file. Fails if one of them was wrong in itself.
    pub fn ascribe(&mut self, source: &'a Node) -> Spec<()> {
        let nodes = self.topology.place_new_nodes(source.place);
        self.sources.resize(nodes, source);
        self.topology.check().map_err(|error| source.blame(&error))
    }

    /// Checks the nodes so far, and points at the first mistake.
    pub fn check_nodes(&self, graph: &Graph) -> Spec<()> {
        match derive_properties(graph) {
            Ok(_) => Ok(()),
            Err(Mistake { node, error }) => Err(self.sources[node].blame(&error)),
        }
    }

    pub fn add_stream(&mut self, name: &'a str, stream: Stream) {
        self.streams.push((name, stream));
    }

    pub fn stream_names(&self) -> impl Iterator<Item = &'a str> {
        self.streams.iter().map(|(name, _)| *name)
    }

    /// The spout or the stream that a value of the file names.
    pub fn stream(&self, name: &Node) -> Spec<&Stream> {
        let wanted = name.text()?;
        match self.streams.iter().find(|(known, _)| *known == wanted) {
            Some((_, stream)) => Ok(stream),
            None => Err(name.unknown("spout or stream", self.stream_names())),
        }
    }
}
