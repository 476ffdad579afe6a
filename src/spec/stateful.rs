//! The steps of a topology file that write or read a state.

use super::{
    grammar,
    node::{Node, Spec, Table},
    sinks,
    steps::named_texts,
    streams::Streams,
};
use crate::{
    operator::{OnMiss, WindowConfig},
    runtime::{Late, Time},
    topology::{GroupedStream, JoinSide, StateOptions, StateQuery, Stream},
};
use std::time::Duration;

fn state(options: &Table<'_>) -> Spec<StateOptions> {
    options.entries().try_fold(StateOptions::new(options.require("state")?.text()?), |state, (key, value)| {
        Ok(match key {
            "ttl" => state.ttl(value.duration()?),
            "history" if value.flag().is_ok_and(|keeps| !keeps) => state,
            "history" if value.flag().is_ok() => state.history(Duration::MAX),
            "history" => state.history(value.duration()?),
            "time" => state.time(value.choice(&[("event", Time::Event), ("processing", Time::Processing)])?),
            "late" => state.late(late(value)?),
            _ => state,
        })
    })
}

fn late(node: &Node) -> Spec<Late> {
    match node.text() {
        Ok("kafka" | "file" | "stdout") | Err(_) => sinks::sink(node).map(Late::To),
        Ok(_) => node
            .choice(&[("stop", Late::Stop), ("drop", Late::Drop)])
            .map_err(|fault| node.fault(fault.message + ". It may also be a sink, such as {kafka: {topic: NAME}}")),
    }
}

pub(super) fn persistent_aggregate(grouped: &GroupedStream, node: &Node) -> Spec<Stream> {
    let options = node.table(&grammar::PERSISTENT_AGGREGATE)?;
    let is_final = options.get("emit").map_or(Ok(false), |emit| emit.choice(&[("updates", false), ("final", true)]))?;
    let state = grouped.persistent_aggregate(state(&options)?, named_texts(options.require("fields")?)?);
    Ok(if is_final { state.final_values_stream() } else { state.new_values_stream() })
}

pub(super) fn partition_persist(stream: &Stream, node: &Node) -> Spec<Stream> {
    let options = node.table(&grammar::PARTITION_PERSIST)?;
    let (key, delete_when) =
        (options.require("key")?.texts()?, options.get("delete_when").map(Node::text).transpose()?);
    Ok(stream.partition_persist(state(&options)?, &key, delete_when).new_values_stream())
}

pub(super) fn dedup(stream: &Stream, node: &Node) -> Spec<Stream> {
    let options = node.table(&grammar::DEDUP)?;
    Ok(stream.dedup(state(&options)?, &options.require("key")?.texts()?))
}

fn sliding(length: &Node, slide: &Node) -> Spec<WindowConfig> {
    match (length.count(), slide.count()) {
        (Ok(length), Ok(slide)) => Ok(WindowConfig::sliding_count(length, slide)),
        (Err(_), Err(_)) => Ok(WindowConfig::sliding_time(length.duration()?, slide.duration()?)),
        _ => Err(slide.fault("length and slide must both be numbers of rows, or both be durations such as 10s")),
    }
}

pub(super) fn window(grouped: &GroupedStream, node: &Node) -> Spec<Stream> {
    let options = node.table(&grammar::WINDOW)?;
    let mut config = match options.one_of(&["tumbling", "sliding", "session"])? {
        ("tumbling", size) => sliding(size, size)?,
        ("sliding", sizes) => {
            let sizes = sizes.table(&grammar::SLIDING)?;
            sliding(sizes.require("length")?, sizes.require("slide")?)?
        }
        (_, gap) if gap.is_text() => WindowConfig::session(gap.duration()?),
        (_, sizes) => {
            let sizes = sizes.table(&grammar::SESSION)?;
            let session = WindowConfig::session(sizes.require("gap")?.duration()?);
            sizes.get("max_length").map(Node::duration).transpose()?.into_iter().fold(session, WindowConfig::max_length)
        }
    };
    if let Some(zone) = options.get("timezone") {
        config = config.timezone(zone.text()?);
    }
    Ok(grouped.window(state(&options)?, config, named_texts(options.require("fields")?)?))
}

pub(super) fn state_query(group_key: &[&str], node: &Node) -> Spec<StateQuery> {
    let options = node.table(&grammar::STATE_QUERY)?;
    let key = options.get("key").map_or(Ok(group_key.to_vec()), Node::texts)?;
    let mut query = StateQuery::new(options.require("state")?.text()?, key.into_iter().map(str::to_owned).collect());
    if let Some(fields) = options.get("fields") {
        let same_names = |_| fields.texts().map(|names| names.into_iter().map(|name| (name, name)).collect());
        query = named_texts(fields)
            .or_else(same_names)?
            .into_iter()
            .fold(query, |query, (name, field)| query.field(field, name));
    }
    if let Some(field) = options.get("as_of") {
        query = query.as_of(field.text()?);
    }
    let choices = [("keep", OnMiss::Keep), ("drop", OnMiss::Drop), ("error", OnMiss::Error)];
    Ok(query.on_miss(options.get("on_miss").map_or(Ok(OnMiss::Keep), |node| node.choice(&choices))?))
}

pub(super) fn join(streams: &Streams<'_>, stream: &Stream, node: &Node) -> Spec<Stream> {
    let options = node.table(&grammar::JOIN)?;
    let (key, other) = (options.require("key")?, streams.find(options.require("with")?)?);
    // Whether a joined row may lack this stream's side, and the other's.
    let types = [("inner", [false, false]), ("left", [false, true]), ("right", [true, false]), ("full", [true, true])];
    let outer = options.get("type").map_or(Ok([false, false]), |node| node.choice(&types))?;
    let side = |stream, key: &Node, is_outer| {
        Ok(if is_outer { JoinSide::outer } else { JoinSide::inner }(stream, &key.texts()?))
    };
    let sides = [side(stream, key, outer[0])?, side(other, options.get("with_key").unwrap_or(key), outer[1])?];
    let names = options.get("as").map_or(Ok(Vec::new()), Node::texts)?;
    match (options.get("within"), ["state", "late", "time"].into_iter().find_map(|key| options.get(key))) {
        (Some(within), _) => Ok(streams.topology.join_within(state(&options)?, within.duration()?, &sides, &names)),
        (None, Some(option)) => {
            Err(option.fault("this is for a join across batches. Add `within`, such as `within: 10m`"))
        }
        (None, None) => Ok(streams.topology.join(&sides, &names)),
    }
}
