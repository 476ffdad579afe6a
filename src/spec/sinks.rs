//! Sinks in a topology file, under `to`, `dead_letter` and `late`.

use super::{
    formats::{FORMAT, KEY_FORMAT, read_key_format, read_output_format},
    grammar::{
        Key, NAMES, Section, ValueForm,
        ValueForm::{Either, Named, OneOf, Sql, Table, Text, Word},
        optional, required,
    },
    node::{Entries, Node, Spec},
};
use crate::{
    runtime::{Late, OnError},
    sink::Sink,
};

pub(super) const A_SINK: ValueForm = Either(&[Word(&["stdout"]), Table(&SINK)]);

const SINK_FORMAT: Key = optional("format", OneOf(&FORMAT), "Rows are written in this format. Default: `json`");
const DECIMALS: Key = optional(
    "decimals",
    Word(&["number", "string"]),
    "With `string`, JSON has its decimals in quotes. Default: `number`",
);

const SINK: Section = Section {
    name: "sink",
    keys: &[
        optional("kafka", Table(&KAFKA_SINK), "The sink writes in the batch's transaction"),
        optional("file", Table(&FILE_SINK), "The sink appends each batch once, after its commit"),
        optional(
            "stdout",
            Table(&STDOUT_SINK),
            "The sink prints each batch after its commit. After a crash, one batch may be printed again",
        ),
        optional("postgres", Table(&POSTGRES_SINK), "The sink applies each batch once, after its commit"),
        SINK_FORMAT,
        DECIMALS,
    ],
};

#[derive(Clone, Copy)]
enum SinkKind {
    Kafka,
    File,
    Stdout,
    Postgres,
}

const KINDS: [(&str, SinkKind); 4] = [
    ("kafka", SinkKind::Kafka),
    ("file", SinkKind::File),
    ("stdout", SinkKind::Stdout),
    ("postgres", SinkKind::Postgres),
];

pub(super) fn read_sink(node: &Node) -> Spec<Sink> {
    if node.is_text() {
        return match node.choice(&KINDS)? {
            SinkKind::Kafka => Err(node.fault("a Kafka sink needs its topic. Write `kafka: {topic: NAME}`")),
            SinkKind::File => Err(node.fault("a file sink needs its path. Write `file: {path: PATH}`")),
            SinkKind::Stdout => Ok(Sink::stdout()),
            SinkKind::Postgres => {
                Err(node.fault("Postgres needs its table. Write `postgres: {url: URL, table: NAME}`"))
            }
        };
    }
    // The format may stand beside the sink's kind, as a spout's does, or among its options, which then win.
    let outer = node.entries(&SINK)?;
    match outer.one_of(&KINDS)? {
        (SinkKind::Kafka, body) => read_kafka_sink(body, &outer),
        (SinkKind::File, body) => read_file_sink(body, &outer),
        (SinkKind::Stdout, body) => read_encoding(Sink::stdout(), &[&outer, &body.entries(&STDOUT_SINK)?]),
        (SinkKind::Postgres, body) => read_postgres_sink(body, &outer),
    }
}

const KAFKA_SINK: Section = Section {
    name: "kafka sink",
    keys: &[
        required(
            "topic",
            Either(&[Text, Table(&TOPIC_BY_FIELD)]),
            "The topic must exist. A field may choose among several",
        ),
        optional(
            "key",
            NAMES,
            "These fields are a record's key. As text, that is one field, or a JSON array of several",
        ),
        optional("key_format", OneOf(&KEY_FORMAT), "Keys are written in this format. Default: `text`"),
        optional("value", Text, "This field is the whole payload, and a null makes a tombstone. Default: all fields"),
        optional(
            "headers",
            Either(&[Text, Named(&Sql)]),
            "It is a field that was read `from: $headers`, or an expression for each header's name",
        ),
        optional("timestamp", Text, "This field is a record's timestamp. Default: the time at which it is sent"),
        optional("delete_when", Sql, "Rows that meet this condition become tombstones"),
        SINK_FORMAT,
        DECIMALS,
    ],
};

const TOPIC_BY_FIELD: Section = Section {
    name: "topic by field",
    keys: &[
        required("field", Text, "This field names each row's topic"),
        required("among", NAMES, "These topics must exist. A row that names any other follows `on_error`"),
    ],
};

fn read_kafka_sink(body: &Node, outer: &Entries<'_>) -> Spec<Sink> {
    let options = body.entries(&KAFKA_SINK)?;
    let mut sink = read_topic(options.require("topic")?)?;
    if let Some(node) = options.get("key_format") {
        sink = sink.key_format(read_key_format(node)?);
    }
    if let Some(field) = options.get("value") {
        sink = sink.value(field.text()?);
    }
    if let Some(field) = options.get("timestamp") {
        sink = sink.timestamp(field.text()?);
    }
    match options.get("headers") {
        Some(field) if field.is_text() => sink = sink.headers(field.text()?),
        Some(headers) => {
            for (name, sql) in headers.named_texts()? {
                sink = sink.header(name, sql);
            }
        }
        None => {}
    }
    read_key(read_encoding(sink, &[outer, &options])?, &options)
}

fn read_topic(node: &Node) -> Spec<Sink> {
    if node.is_list() || node.is_text() || node.is_null() {
        return Ok(Sink::kafka(node.text()?));
    }
    let options = node.entries(&TOPIC_BY_FIELD)?;
    Ok(Sink::kafka_by_field(options.require("field")?.text()?, options.require("among")?.texts()?))
}

const FILE_SINK: Section = Section {
    name: "file sink",
    keys: &[required("path", Text, "Lines that the file has already stay there"), SINK_FORMAT, DECIMALS],
};

fn read_file_sink(body: &Node, outer: &Entries<'_>) -> Spec<Sink> {
    let options = body.entries(&FILE_SINK)?;
    read_encoding(Sink::file(options.require("path")?.text()?), &[outer, &options])
}

const STDOUT_SINK: Section = Section { name: "stdout sink", keys: &[SINK_FORMAT, DECIMALS] };

const POSTGRES_SINK: Section = Section {
    name: "postgres sink",
    keys: &[
        required("url", Text, "It is a connection string, as libpq takes it"),
        required("table", Text, "Tine creates the table if it is missing"),
        optional("key", NAMES, "Rows are upserted on these fields. With no key they are appended"),
        optional("delete_when", Sql, "Rows that meet this condition delete their key"),
        optional(
            "on_refusal",
            Word(&["stop", "set_aside"]),
            "It says what becomes of a row that a constraint refuses. Default: `stop`",
        ),
    ],
};

fn read_postgres_sink(body: &Node, outer: &Entries<'_>) -> Spec<Sink> {
    let options = body.entries(&POSTGRES_SINK)?;
    let sink = Sink::postgres(options.require("url")?.text()?, options.require("table")?.text()?);
    let mut sink = read_key(read_encoding(sink, &[outer])?, &options)?;
    if let Some(node) = options.get("on_refusal")
        && node.choice(&[("stop", false), ("set_aside", true)])?
    {
        sink = sink.set_refused_aside();
    }
    Ok(sink)
}

/// Reads `format` and `decimals` from each place in turn.
fn read_encoding(mut sink: Sink, places: &[&Entries<'_>]) -> Spec<Sink> {
    for options in places {
        if let Some(node) = options.get("format") {
            sink = read_output_format(sink, node)?;
        }
        if let Some(node) = options.get("decimals")
            && node.choice(&[("number", false), ("string", true)])?
        {
            sink = sink.decimals_as_strings();
        }
    }
    Ok(sink)
}

/// Reads `key` and `delete_when`.
fn read_key(mut sink: Sink, options: &Entries<'_>) -> Spec<Sink> {
    if let Some(key) = options.get("key") {
        sink = sink.key(key.texts()?);
    }
    if let Some(condition) = options.get("delete_when") {
        sink = sink.delete_when(condition.text()?);
    }
    Ok(sink)
}

pub(super) const ON_ERROR: ValueForm = Either(&[Word(&["stop", "skip"]), Table(&DEAD_LETTER)]);

const DEAD_LETTER: Section = Section {
    name: "on_error",
    keys: &[required("dead_letter", A_SINK, "This sink takes each bad record, with its place and the cause")],
};

pub(super) fn read_on_error(node: &Node) -> Spec<OnError> {
    if !node.is_text() {
        let sink = read_sink(node.entries(&DEAD_LETTER)?.require("dead_letter")?)?;
        return Ok(OnError::DeadLetter(sink));
    }
    match node.choice(&[("stop", Some(OnError::Stop)), ("skip", Some(OnError::Skip)), ("dead_letter", None)])? {
        Some(policy) => Ok(policy),
        None => Err(node.fault("dead letters need a sink. Write `on_error: {dead_letter: {kafka: {topic: NAME}}}`")),
    }
}

pub(super) const A_LATE: ValueForm = Either(&[Word(&["stop", "drop"]), A_SINK]);

pub(super) fn read_late(node: &Node) -> Spec<Late> {
    let is_sink = !node.is_text() || matches!(node.text()?, "kafka" | "file" | "stdout");
    if is_sink {
        return Ok(Late::To(read_sink(node)?));
    }
    let choice = node.choice(&[("stop", Late::Stop), ("drop", Late::Drop)]);
    choice.map_err(|fault| fault.advise("It may also be a sink, such as {kafka: {topic: NAME}}"))
}
