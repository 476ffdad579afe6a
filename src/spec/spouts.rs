//! The `spouts` of a topology file.

use super::{
    formats, grammar,
    node::{Node, Spec},
    sinks,
};
use crate::{
    data::Type,
    format::{EpochUnit, Format, InputField},
    spout::{EventTime, KafkaSpout, Start},
    topology::{Source, Stream, Topology},
};

pub(super) fn add<'a>(topology: &Topology, spouts: &'a Node) -> Spec<Vec<(&'a str, Stream)>> {
    let add = |(name, body): &'a (Node, Node)| {
        let stream = topology.new_stream(name.text()?, source(body)?);
        body.check(topology).map(|()| (name.text().unwrap_or_default(), stream))
    };
    spouts.pairs()?.iter().map(add).collect()
}

fn source(node: &Node) -> Spec<Source> {
    let spout = node.table(&grammar::SPOUT)?;
    let mut format = spout.get("format").map_or(Ok(Format::json()), formats::input)?;
    for (name, body) in spout.get("fields").map_or(Ok(&[][..]), Node::pairs)? {
        format = format.with(field(name.text()?, body)?);
    }
    if spout.get("tombstones").map(|node| node.choice(&[("skip", false), ("keep", true)])).transpose()? == Some(true) {
        format = format.keep_tombstones();
    }
    if spout.get("envelope").map(|node| node.choice(&[("debezium", ())])).transpose()?.is_some() {
        format = format.debezium();
    }
    let mut source = match spout.one_of(&["kafka", "file"])? {
        ("kafka", body) => Source::kafka(kafka(body)?, format),
        (_, body) => Source::file(body.table(&grammar::FILE_SPOUT)?.require("path")?.text()?, format),
    };
    if let Some(node) = spout.get("event_time") {
        source = source.event_time(event_time(node)?);
    }
    if spout.get("load_first").map_or(Ok(false), Node::flag)? {
        source = source.load_first();
    }
    Ok(source.on_error(spout.get("on_error").map(sinks::on_error).transpose()?.unwrap_or_default()))
}

fn event_time(node: &Node) -> Spec<EventTime> {
    if node.is_text() {
        return node.text().map(EventTime::new);
    }
    let options = node.table(&grammar::EVENT_TIME)?;
    options.entries().try_fold(EventTime::new(options.require("field")?.text()?), |time, (key, value)| {
        Ok(match key {
            "delay" if value.text()? == "until_end" => time.until_end(),
            "delay" => {
                time.delay(value.duration().map_err(|fault| value.fault(fault.message + ". Or write until_end"))?)
            }
            "idle_after" => time.idle_after(value.duration()?),
            "max_future" => time.max_future(value.duration()?),
            _ => time,
        })
    })
}

fn kafka(node: &Node) -> Spec<KafkaSpout> {
    let options = node.table(&grammar::KAFKA_SPOUT)?;
    let mut spout = match options.one_of(&["topics", "pattern"])? {
        ("topics", topics) => KafkaSpout::topics(topics.texts()?),
        (_, pattern) => KafkaSpout::pattern(pattern.text()?),
    };
    if options.get("mode").map(|mode| mode.choice(&[("opaque", false), ("transactional", true)])).transpose()?
        == Some(true)
    {
        spout = spout.transactional();
    }
    Ok(spout.start(options.get("start").map_or(Ok(Start::Earliest), start)?))
}

fn start(node: &Node) -> Spec<Start> {
    let text = node.text()?;
    match Start::at(text) {
        Some(start) => Ok(start),
        _ if text.starts_with(|c: char| c.is_ascii_digit()) => {
            Err(node.fault("expected a timestamp such as 2025-03-01T10:00:00Z"))
        }
        _ => node.choice(&[("earliest", Start::Earliest), ("latest", Start::Latest)]),
    }
}

fn field(name: &str, node: &Node) -> Spec<InputField> {
    let ty = |node: &Node| node.text()?.parse::<Type>().map_err(|error| node.fault(error.to_string()));
    if node.is_text() {
        return Ok(InputField::new(name, ty(node)?));
    }
    let options = node.table(&grammar::FIELD)?;
    let units =
        [("s", EpochUnit::Seconds), ("ms", EpochUnit::Millis), ("us", EpochUnit::Micros), ("ns", EpochUnit::Nanos)];
    options.entries().try_fold(InputField::new(name, ty(options.require("type")?)?), |field, (key, value)| {
        Ok(match key {
            "from" => field.from(value.text()?),
            "required" if value.flag()? => field.required(),
            "round" if value.flag()? => field.round(),
            "unit" => field.unit(value.choice(&units)?),
            "format" => field.format(value.text()?),
            "timezone" => field.timezone(value.text()?),
            _ => field,
        })
    })
}
