//! The order in which a file's streams are added. They may stand in any order, and each must follow those that it reads.
//!
//! The ids of exchanges depend on this order, and those are stored, so it must never change.

use super::{
    grammar::Section,
    node::{Node, Spec},
    reading::Reading,
};

/// A stream of the file, with the spouts and streams that must be added before it.
pub(super) struct WaitingStream<'a> {
    pub name: &'a Node,
    pub body: &'a Node,
    /// Its `from`.
    pub from: &'a Node,
    inputs: Vec<&'a Node>,
}

/// The streams that have not been added yet.
pub(super) struct WaitingStreams<'a>(Vec<WaitingStream<'a>>);

impl<'a> WaitingStreams<'a> {
    /// Fails if a stream has a spout's name, or reads from a name that nothing has.
    pub fn new(streams: &'a [(Node, Node)], section: &'static Section, reading: &Reading<'a>) -> Spec<Self> {
        let mut names: Vec<&str> = reading.stream_names().collect();
        let mut waiting = Vec::new();
        for (name, body) in streams {
            if reading.stream(name).is_ok() {
                return Err(name.fault("a spout has this name already. Give the stream another"));
            }
            names.push(name.text()?);
            let from = body.entries(section)?.require("from")?;
            waiting.push(WaitingStream { name, body, from, inputs: inputs(from, body, streams) });
        }
        for input in waiting.iter().flat_map(|stream| &stream.inputs) {
            if !names.contains(&input.text()?) {
                return Err(input.unknown("spout or stream", names));
            }
        }
        Ok(Self(waiting))
    }

    /// Takes the first stream whose inputs have all been added. `None` once there is no stream left.
    pub fn take_ready(&mut self, reading: &Reading<'_>) -> Spec<Option<WaitingStream<'a>>> {
        let mut first_missing = None;
        for (index, stream) in self.0.iter().enumerate() {
            match stream.inputs.iter().find(|input| reading.stream(input).is_err()) {
                Some(&missing) => first_missing = first_missing.or(Some(missing)),
                None => return Ok(Some(self.0.remove(index))),
            }
        }
        match first_missing {
            Some(input) => Err(input.fault("streams read from each other in a circle. Start one of them at a spout")),
            None => Ok(None),
        }
    }
}

/// What a stream reads: its `from`, the `with` of each join, and each other stream whose table it reads `as_of`.
fn inputs<'a>(from: &'a Node, body: &'a Node, streams: &'a [(Node, Node)]) -> Vec<&'a Node> {
    let mut inputs: Vec<&Node> = from.items().iter().collect();
    for join in arguments_of("join", body) {
        inputs.extend(join.member("with"));
    }
    for query in arguments_of("state_query", body) {
        if query.member("as_of").is_none() {
            continue;
        }
        let writes_table = |other| arguments_of("partition_persist", other).any(|table| state(table) == state(query));
        let writer = streams.iter().find(|(_, other)| !std::ptr::eq(other, body) && writes_table(other));
        inputs.extend(writer.map(|(name, _)| name));
    }
    inputs
}

/// The arguments of a stream's steps of one kind.
fn arguments_of<'a>(operation: &'a str, body: &'a Node) -> impl Iterator<Item = &'a Node> {
    let steps = body.member("steps").map(Node::items).unwrap_or_default();
    steps.iter().filter_map(move |step| step.member(operation))
}

fn state(argument: &Node) -> Option<&str> {
    argument.member("state")?.text().ok()
}
