//! The `streams` and `queries` of a topology file.

use super::{
    grammar::{
        Key, Section,
        ValueForm::{Either, List, OneOf, Table, Text, Word},
        optional, required,
    },
    node::{Entries, Node, Spec},
    reading::Reading,
    sinks::{A_SINK, ON_ERROR, read_on_error, read_sink},
    steps::{STEP, read_steps},
    stream_order::{Kind, Waiting, WaitingStreams},
    views::{VIEW, read_view},
};
use crate::{logical::DoubtKind, topology::Stream};

const MEANING_OF_ON_ERROR: &str = "It says what becomes of a row that a step fails on. Default: `stop`";

const ALLOW: Key = optional("allow", List(&Word(&DoubtKind::NAMES)), "These warnings are silenced for its steps");

pub(super) const STREAM: Section = Section {
    name: "stream",
    keys: &[
        required(
            "from",
            List(&Either(&[Text, Table(&CHANGES)])),
            "The stream starts at this spout or stream, or at a view that only appends. \
             Several are merged by position, under the first one's names",
        ),
        optional("steps", List(&OneOf(&STEP)), "The steps run in order"),
        optional("to", List(&A_SINK), "The stream's rows are written to each of these sinks"),
        optional("on_error", ON_ERROR, MEANING_OF_ON_ERROR),
        ALLOW,
    ],
};

const CHANGES: Section = Section {
    name: "changes",
    keys: &[required(
        "changes",
        Text,
        "The stream gets each row that this table or view inserts or deletes, with the field `diff`: 1 or -1",
    )],
};

pub(super) const QUERY: Section = Section {
    name: "query",
    keys: &[
        optional(
            "steps",
            List(&OneOf(&STEP)),
            "The steps start from one row with the field `args`. The last step's rows are the answer",
        ),
        optional(
            "sql",
            Text,
            "In the place of steps, this `SELECT` over the job's states is the answer. Its `$1` is `args`",
        ),
        optional("on_error", Word(&["stop", "skip"]), MEANING_OF_ON_ERROR),
        ALLOW,
    ],
};

/// Reads the streams and the views, each after what it reads.
pub(super) fn read_streams<'a>(
    reading: &mut Reading<'a>,
    streams: &'a [(Node, Node)],
    views: &'a [(Node, Node)],
) -> Spec<()> {
    let mut waiting = WaitingStreams::new((streams, &STREAM), (views, &VIEW), reading)?;
    while let Some(Waiting { kind, name, body, .. }) = waiting.take_ready(reading)? {
        match kind {
            Kind::Stream => read_stream(reading, name, body)?,
            Kind::View => read_view(reading, name, body)?,
        }
    }
    Ok(())
}

fn read_stream<'a>(reading: &mut Reading<'a>, name: &'a Node, body: &'a Node) -> Spec<()> {
    let body = body.entries(&STREAM)?;
    let start = read_from(reading, body.require("from")?)?.name(name.text()?);
    reading.ascribe(name)?;
    let mut stream = read_body(reading, start, &body)?;
    for sink in body.items("to") {
        stream = stream.to(read_sink(sink)?);
        reading.ascribe(sink)?;
    }
    reading.add_stream(name.text()?, stream);
    Ok(())
}

pub(super) fn read_queries<'a>(reading: &mut Reading<'a>, queries: &'a Node) -> Spec<()> {
    for (name, body) in queries.pairs()? {
        let body = body.entries(&QUERY)?;
        if let Some(sql) = body.get("sql") {
            if let Some(other) = ["steps", "on_error", "allow"].into_iter().find(|key| body.get(key).is_some()) {
                return Err(sql.fault(format!("a query that has `sql` takes no `{other}`. Remove one of them")));
            }
            reading.topology.sql_query(name.text()?, sql.text()?);
            reading.ascribe(name)?;
            continue;
        }
        let start = reading.topology.new_drpc_stream(name.text()?);
        reading.ascribe(name)?;
        read_body(reading, start, &body)?;
    }
    Ok(())
}

fn read_from<'a>(reading: &mut Reading<'a>, from: &'a Node) -> Spec<Stream> {
    let mut inputs = Vec::new();
    for input in from.items() {
        if input.member("changes").is_some() {
            inputs.push(reading.stream(input.entries(&CHANGES)?.require("changes")?)?.changes());
        } else {
            inputs.push(reading.stream(input)?.clone());
        }
    }
    let start = match &inputs[..] {
        [] => return Err(from.fault("`from` needs a spout or a stream")),
        [only] => only.clone(),
        _ => reading.topology.merge(&Vec::from_iter(&inputs)),
    };
    reading.ascribe(from)?;
    Ok(start)
}

/// Reads the keys that streams and queries share.
fn read_body<'a>(reading: &mut Reading<'a>, mut stream: Stream, body: &Entries<'a>) -> Spec<Stream> {
    if let Some(node) = body.get("on_error") {
        stream = stream.on_error(read_on_error(node)?);
        reading.ascribe(node)?;
    }
    for warning in body.items("allow") {
        stream = stream.allow(warning.text()?);
        reading.ascribe(warning)?;
    }
    read_steps(reading, stream, body.items("steps"))
}
