//! The `streams` and `queries` of a topology file.

use super::{
    grammar,
    node::{Fault, Node, Spec},
    sinks,
    steps::Steps,
};
use crate::topology::{Registry, Stream, Topology};

pub(super) struct Streams<'a> {
    pub topology: &'a Topology,
    pub registry: &'a Registry,
    /// The spouts, and the streams so far.
    pub built: Vec<(&'a str, Stream)>,
    /// In a draft, a step that fails is left out. This gathers each stream's likeliest cause.
    pub forgiven: Option<Vec<Fault>>,
}

/// The arguments of a stream's steps of one kind.
fn arguments<'a>(body: &'a Node, operation: &'a str) -> impl Iterator<Item = &'a Node> {
    body.member("steps").map_or(&[][..], Node::items).iter().filter_map(move |step| step.member(operation))
}

/// What a stream reads: its `from`, the `with` of each of its joins, and the other streams whose tables it reads `as_of`.
fn inputs<'a>(body: &'a Node, streams: &'a [(Node, Node)]) -> Spec<Vec<&'a Node>> {
    let joined = arguments(body, "join").filter_map(|join| join.member("with"));
    let state = |step: &'a Node| step.member("state")?.text().ok();
    let writer = |query: &'a Node| {
        let writes = |other| arguments(other, "partition_persist").any(|table| state(table) == state(query));
        streams.iter().find(|(_, other)| !std::ptr::eq(other, body) && writes(other)).map(|(name, _)| name)
    };
    let tables = arguments(body, "state_query").filter(|query| query.member("as_of").is_some()).filter_map(writer);
    Ok(body.table(&grammar::STREAM)?.require("from")?.items().iter().chain(joined).chain(tables).collect())
}

impl<'a> Streams<'a> {
    pub fn find(&self, name: &Node) -> Spec<&Stream> {
        let found = self.built.iter().find(|(known, _)| name.text().is_ok_and(|name| name == *known));
        found
            .map(|(_, stream)| stream)
            .ok_or_else(|| name.unknown("spout or stream", self.built.iter().map(|(known, _)| *known)))
    }

    /// Streams may stand in any order. Each is added once all that it reads from have been.
    pub fn add_streams(&mut self, streams: &'a Node) -> Spec<()> {
        let mut waiting = Vec::new();
        for (name, body) in streams.pairs()? {
            if self.find(name).is_ok() {
                return Err(name.fault("a spout has this name already. Give the stream another"));
            }
            waiting.push((name, body, inputs(body, streams.pairs()?)?));
        }
        let mut names: Vec<&str> = self.built.iter().map(|(name, _)| *name).collect();
        names.extend(waiting.iter().filter_map(|(name, ..)| name.text().ok()));
        for input in waiting.iter().flat_map(|(.., inputs)| inputs) {
            if !names.contains(&input.text()?) {
                return Err(input.unknown("spout or stream", names));
            }
        }
        while let Some((_, _, first)) = waiting.first() {
            let Some(index) =
                waiting.iter().position(|(.., inputs)| inputs.iter().all(|input| self.find(input).is_ok()))
            else {
                let input = first.iter().find(|input| self.find(input).is_err()).unwrap_or(&streams);
                return Err(input.fault("streams read from each other in a circle. Start one of them at a spout"));
            };
            let (name, body, _) = waiting.remove(index);
            let from = body.table(&grammar::STREAM)?.require("from")?;
            let start = match &from.items().iter().map(|input| self.find(input)).collect::<Spec<Vec<_>>>()?[..] {
                [] => return Err(from.fault("`from` needs a spout or a stream")),
                [only] => (*only).clone(),
                several => self.topology.merge(several),
            };
            from.check(self.topology)?;
            let start = start.name(name.text()?);
            name.check(self.topology)?;
            let stream = self.add_body(start, body)?;
            self.built.push((name.text()?, stream));
        }
        Ok(())
    }

    pub fn add_queries(&mut self, queries: &Node) -> Spec<()> {
        queries.pairs()?.iter().try_for_each(|(name, body)| {
            body.table(&grammar::QUERY)?;
            let start = self.topology.new_drpc_stream(name.text()?);
            name.check(self.topology)?;
            self.add_body(start, body).map(drop)
        })
    }

    fn add_body(&mut self, mut stream: Stream, body: &Node) -> Spec<Stream> {
        let body = body.table(&grammar::STREAM)?;
        if let Some(node) = body.get("on_error") {
            stream = stream.on_error(sinks::on_error(node)?);
            node.check(self.topology)?;
        }
        let (mut steps, mut cause, mut has_unknown_state) = (Steps::new(stream), None, false);
        for (index, step) in body.get("steps").map_or(&[][..], Node::items).iter().enumerate() {
            match steps.add(self, index, step) {
                Err(fault) if self.forgiven.is_some() => {
                    // After a query of a state that is not known yet, the writer's own fault says more.
                    cause = cause.filter(|_| !has_unknown_state);
                    has_unknown_state |= fault.is_unknown_state();
                    cause.get_or_insert(fault);
                    self.topology.forgive();
                }
                outcome => outcome?,
            }
        }
        if let Some(forgiven) = &mut self.forgiven {
            forgiven.extend(cause);
            return Ok(steps.stream);
        }
        body.get("to").map_or(&[][..], Node::items).iter().try_fold(steps.finish()?, |stream, node| {
            let stream = stream.to(sinks::sink(node)?);
            node.check(self.topology).map(|()| stream)
        })
    }
}
