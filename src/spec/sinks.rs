//! Sinks in a topology file, under `to` and under `dead_letter`.

use super::{
    formats, grammar,
    node::{Node, Spec},
};
use crate::{runtime::OnError, sink::Sink};

const KINDS: [&str; 4] = ["kafka", "file", "stdout", "postgres"];

pub(super) fn sink(node: &Node) -> Spec<Sink> {
    if node.is_text() {
        return match node.choice(&KINDS.map(|kind| (kind, kind)))? {
            "kafka" => Err(node.fault("a Kafka sink needs its topic. Write `kafka: {topic: NAME}`")),
            "file" => Err(node.fault("a file sink needs its path. Write `file: {path: PATH}`")),
            "postgres" => Err(node.fault("Postgres needs its table. Write `postgres: {url: URL, table: NAME}`")),
            _ => Ok(Sink::stdout()),
        };
    }
    // The form of the rows may stand beside the sink's kind, as a spout's does, or among its options.
    let outer = node.table(&grammar::SINK)?;
    let (sink, inner) = match outer.one_of(&KINDS)? {
        ("kafka", body) => {
            let options = body.table(&grammar::KAFKA_SINK)?;
            (Sink::kafka(options.require("topic")?.text()?), options)
        }
        ("file", body) => {
            let options = body.table(&grammar::FILE_SINK)?;
            (Sink::file(options.require("path")?.text()?), options)
        }
        ("postgres", body) => {
            let options = body.table(&grammar::POSTGRES_SINK)?;
            (Sink::postgres(options.require("url")?.text()?, options.require("table")?.text()?), options)
        }
        (_, body) => (Sink::stdout(), body.table(&grammar::STDOUT_SINK)?),
    };
    outer.entries().chain(inner.entries()).try_fold(sink, |sink, (key, value)| {
        Ok(match key {
            "key" => sink.key(value.texts()?),
            "delete_when" => sink.delete_when(value.text()?),
            "format" => formats::output(sink, value)?,
            "on_refusal" if value.choice(&[("stop", false), ("set_aside", true)])? => sink.set_refused_aside(),
            "decimals" if value.choice(&[("number", false), ("string", true)])? => sink.decimals_as_strings(),
            _ => sink,
        })
    })
}

pub(super) fn on_error(node: &Node) -> Spec<OnError> {
    if !node.is_text() {
        return sink(node.table(&grammar::DEAD_LETTER)?.require("dead_letter")?).map(OnError::DeadLetter);
    }
    let policy = node.choice(&[("stop", Some(OnError::Stop)), ("skip", Some(OnError::Skip)), ("dead_letter", None)])?;
    policy
        .ok_or_else(|| node.fault("dead letters need a sink. Write `on_error: {dead_letter: {kafka: {topic: NAME}}}`"))
}
