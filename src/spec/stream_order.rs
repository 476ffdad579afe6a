//! The order in which a file's streams and views are added. They may stand in any order, and each must follow those that it reads.
//!
//! The ids of exchanges depend on this order, and those are stored, so it must never change.

use super::{
    grammar::Section,
    node::{Node, Spec},
    reading::Reading,
};
use crate::{
    base::unknown_name,
    sql::{Purpose, ViewSql},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Stream,
    View,
}

/// A stream or a view of the file, with the names that must be added before it.
pub(super) struct Waiting<'a> {
    pub kind: Kind,
    pub name: &'a Node,
    pub body: &'a Node,
    inputs: Vec<Input<'a>>,
}

struct Input<'a> {
    name: String,
    /// The value that names it.
    source: &'a Node,
}

/// The streams and views that have not been added yet.
pub(super) struct WaitingStreams<'a>(Vec<Waiting<'a>>);

impl<'a> WaitingStreams<'a> {
    /// Fails if a name is taken, or if a stream reads from a name that nothing has. Each map comes with its section.
    pub fn new(
        (streams, of_stream): (&'a [(Node, Node)], &'static Section),
        (views, of_view): (&'a [(Node, Node)], &'static Section),
        reading: &Reading<'a>,
    ) -> Spec<Self> {
        let mut names: Vec<&str> = reading.stream_names().collect();
        for (name, _) in streams {
            if reading.stream(name).is_ok() {
                return Err(name.fault("a spout has this name already. Give the stream another"));
            }
            names.push(name.text()?);
        }
        for (name, _) in views {
            if names.contains(&name.text()?) {
                return Err(name.fault("a spout or a stream has this name already. Give the view another"));
            }
            names.push(name.text()?);
        }
        let mut waiting = Vec::new();
        for (name, body) in streams {
            let mut own = Vec::new();
            for source in inputs(body.entries(of_stream)?.require("from")?, body, streams) {
                if !names.contains(&source.text()?) {
                    return Err(source.unknown("spout or stream", names));
                }
                own.push(Input { name: source.text()?.to_owned(), source });
            }
            waiting.push(Waiting { kind: Kind::Stream, name, body, inputs: own });
        }
        for (name, body) in views {
            let inputs = view_inputs(body.entries(of_view)?.require("sql")?, &names)?;
            waiting.push(Waiting { kind: Kind::View, name, body, inputs });
        }
        Ok(Self(waiting))
    }

    /// Takes the first whose inputs have all been added. `None` once there is none left.
    pub fn take_ready(&mut self, reading: &Reading<'_>) -> Spec<Option<Waiting<'a>>> {
        let mut first_missing = None;
        for (index, waiting) in self.0.iter().enumerate() {
            match waiting.inputs.iter().find(|input| reading.stream_names().all(|name| name != input.name)) {
                Some(missing) => first_missing = first_missing.or(Some((waiting.kind, missing.source))),
                None => return Ok(Some(self.0.remove(index))),
            }
        }
        match first_missing {
            Some((Kind::Stream, input)) => {
                Err(input.fault("streams read from each other in a circle. Start one of them at a spout"))
            }
            Some((Kind::View, sql)) => {
                Err(sql.fault("views read from each other in a circle, and recursion can't be kept up"))
            }
            None => Ok(None),
        }
    }
}

fn view_inputs<'a>(source: &'a Node, names: &[&str]) -> Spec<Vec<Input<'a>>> {
    let sql = ViewSql::parse(source.text()?, Purpose::View).map_err(|error| source.blame(&error))?;
    let mut inputs = Vec::new();
    for input in sql.inputs() {
        if !names.contains(&input.name.as_str()) {
            let message = unknown_name("spout, stream or view", &input.name, names);
            return Err(source.blame(&sql.refuse_input(&input, message)));
        }
        inputs.push(Input { name: input.name, source });
    }
    Ok(inputs)
}

/// What a stream reads: its `from`, the `with` of each join, and each other stream whose table it reads `as_of`.
fn inputs<'a>(from: &'a Node, body: &'a Node, streams: &'a [(Node, Node)]) -> Vec<&'a Node> {
    let mut inputs: Vec<&Node> = from.items().iter().map(|input| input.member("changes").unwrap_or(input)).collect();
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
