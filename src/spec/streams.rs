//! The `streams` of a topology file, and their steps.

use super::{
    node::{Node, Spec},
    sinks,
};
use crate::topology::{GroupedStream, Stream, Topology};

const STEPS: [&str; 5] = ["each", "filter", "project", "group_by", "persistent_aggregate"];

/// Streams may stand in any order. Each is added once all that it reads from have been.
pub(super) fn add<'a>(topology: &Topology, streams: &'a Node, mut built: Vec<(&'a str, Stream)>) -> Spec<()> {
    let mut waiting = Vec::new();
    for (name, body) in streams.pairs()? {
        if built.iter().any(|(spout, _)| name.text().is_ok_and(|name| name == *spout)) {
            return Err(name.fault("a spout has this name already. Give the stream another"));
        }
        let from = body.table(&["from", "steps", "to", "on_error"])?.require("from")?;
        waiting.push((name.text()?, name, body, from));
    }
    if waiting.is_empty() {
        return Err(streams.fault("a topology needs at least one stream"));
    }
    let names: Vec<&str> = built.iter().map(|(name, _)| *name).chain(waiting.iter().map(|(name, ..)| *name)).collect();
    for input in waiting.iter().flat_map(|(.., from)| from.items()) {
        if !names.contains(&input.text()?) {
            return Err(input.unknown("spout or stream", names));
        }
    }
    while let Some(&(.., first_from)) = waiting.first() {
        let find = |input: &Node| built.iter().find(|(name, _)| input.text().is_ok_and(|input| input == *name));
        let inputs =
            |from: &Node| from.items().iter().map(|input| Some(find(input)?.1.clone())).collect::<Option<Vec<_>>>();
        let Some((index, inputs)) =
            waiting.iter().enumerate().find_map(|(index, (.., from))| Some((index, inputs(from)?)))
        else {
            return Err(first_from.fault("streams read from each other in a circle. Start one of them at a spout"));
        };
        let (name, name_node, body, from) = waiting.remove(index);
        let merged = inputs.into_iter().reduce(|all, next| all.merge(&next));
        let merged = merged.ok_or_else(|| from.fault("`from` needs a spout or a stream"))?;
        from.check(topology)?;
        let named = merged.name(name);
        name_node.check(topology)?;
        built.push((name, stream(topology, named, body)?));
    }
    Ok(())
}

fn stream(topology: &Topology, mut stream: Stream, body: &Node) -> Spec<Stream> {
    let body = body.table(&["from", "steps", "to", "on_error"])?;
    if let Some(node) = body.get("on_error") {
        stream = stream.on_error(sinks::on_error(node)?);
        node.check(topology)?;
    }
    let mut grouped: Option<(GroupedStream, &Node)> = None;
    for step in body.get("steps").map_or(&[][..], Node::items) {
        let (operation, argument) = operation(step)?;
        match (operation, grouped.take()) {
            ("persistent_aggregate", group) => {
                stream = persistent_aggregate(&stream, group.map(|(group, _)| group), argument)?
            }
            (_, Some(unused)) => {
                grouped = Some(unused);
                break;
            }
            ("each", None) => stream = stream.each(named_texts(argument)?),
            ("filter", None) => stream = stream.filter(argument.text()?),
            ("project", None) => stream = stream.project(argument.texts()?),
            (_, None) => grouped = Some((stream.group_by(argument.texts()?), step)),
        }
        argument.check(topology)?;
    }
    if let Some((_, step)) = grouped {
        return Err(step.fault("`group_by` groups the next step, which must be a `persistent_aggregate`"));
    }
    for node in body.get("to").map_or(&[][..], Node::items) {
        stream = stream.to(sinks::sink(node)?);
        node.check(topology)?;
    }
    Ok(stream)
}

fn operation(step: &Node) -> Spec<(&str, &Node)> {
    let (name, argument) = match step.pairs() {
        Ok([(name, argument)]) => (name, Some(argument)),
        Ok([_, (second, _), ..]) => {
            return Err(second.fault("a step has one operation. Start this line with `- `, or indent it further"));
        }
        _ => (step, None),
    };
    match (name.text()?, argument) {
        (operation, _) if !STEPS.contains(&operation) => Err(name.unknown("step", STEPS)),
        (operation, None) => Err(name.fault(format!("`{operation}` needs its argument, after a colon"))),
        (operation, Some(argument)) => Ok((operation, argument)),
    }
}

fn named_texts(node: &Node) -> Spec<Vec<(&str, &str)>> {
    node.pairs()?.iter().map(|(name, text)| Ok((name.text()?, text.text()?))).collect()
}

fn persistent_aggregate(stream: &Stream, grouped: Option<GroupedStream>, node: &Node) -> Spec<Stream> {
    let options = node.table(&["state", "fields", "emit"])?;
    let (name, fields) = (options.require("state")?.text()?, named_texts(options.require("fields")?)?);
    let is_final = options.get("emit").map_or(Ok(false), |emit| emit.choice(&[("updates", false), ("final", true)]))?;
    let state = match grouped {
        Some(grouped) => grouped.persistent_aggregate(name, fields),
        None => stream.persistent_aggregate(name, fields),
    };
    Ok(if is_final { state.final_values_stream() } else { state.new_values_stream() })
}
