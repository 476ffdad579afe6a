//! The `spouts` of a topology file.

use super::{
    formats::{FORMAT, KEY_FORMAT, read_input_format, read_key_format},
    grammar::{
        NAMES, Section,
        ValueForm::{Duration, Either, Flag, Named, OneOf, Sql, Table, Text, Word},
        optional, required,
    },
    node::{Entries, Node, Spec},
    reading::Reading,
    sinks::{ON_ERROR, read_on_error},
};
use crate::{
    data::Type,
    format::{DecimalEncoding, EpochUnit, Format, InputField},
    spout::{EventTime, KafkaSpout, Start},
    topology::Source,
};

pub(super) const SPOUT: Section = Section {
    name: "spout",
    keys: &[
        optional("kafka", Table(&KAFKA_SPOUT), "The spout reads topics, and never ends"),
        optional("file", Table(&FILE_SPOUT), "The spout reads files, and then ends"),
        optional("format", OneOf(&FORMAT), "The records are written in this format. Default: `json`"),
        optional(
            "key_format",
            OneOf(&KEY_FORMAT),
            "The records' keys are written in this format. Default: `text`, and with an `envelope` that of the records",
        ),
        optional(
            "envelope",
            Word(&["debezium", "connect"]),
            "With `debezium`, the records are CDC events, of which the spout reads `after`, or for a delete `before`. With \
             `connect`, they are rows from Kafka Connect",
        ),
        optional(
            "fields",
            Named(&Either(&[Text, Table(&FIELD)])),
            "These fields are read from each record. Each has a type, or a type with options",
        ),
        optional(
            "tombstones",
            Word(&["skip", "keep"]),
            "A tombstone that is kept is a row whose payload's fields are null. \
             Default: `skip`, but in a table it deletes its key's row",
        ),
        optional(
            "primary_key",
            NAMES,
            "The spout is a table: each record replaces the row of its key. Views read tables",
        ),
        optional("delete_when", Sql, "A table's record that meets this condition deletes its key's row"),
        optional("version", Text, "A table ignores a record in which this field is lower than its key has had"),
        optional("event_time", Either(&[Text, Table(&EVENT_TIME)]), "Windows, joins and `ttl` go by this field"),
        optional(
            "load_first",
            Flag,
            "The spout catches up at each start before any other is read, as a table's spout should",
        ),
        optional("on_error", ON_ERROR, "It says what becomes of a record that can't be read. Default: `stop`"),
    ],
};

const FILE_SPOUT: Section = Section {
    name: "file spout",
    keys: &[required(
        "path",
        Text,
        "This glob matches plain or gzipped files, which are read in the order of their names",
    )],
};

pub(super) fn read_spouts<'a>(reading: &mut Reading<'a>, spouts: &'a Node) -> Spec<()> {
    for (name, body) in spouts.pairs()? {
        let name = name.text()?;
        let stream = reading.topology.new_stream(name, read_source(body)?);
        reading.ascribe(body)?;
        reading.add_stream(name, stream);
    }
    Ok(())
}

fn read_source(node: &Node) -> Spec<Source> {
    let spout = node.entries(&SPOUT)?;
    let format = read_records(&spout)?;
    let mut source = match spout.one_of(&[("kafka", SpoutKind::Kafka), ("file", SpoutKind::File)])? {
        (SpoutKind::Kafka, body) => Source::kafka(read_kafka_spout(body)?, format),
        (SpoutKind::File, body) => Source::file(body.entries(&FILE_SPOUT)?.require("path")?.text()?, format),
    };
    if let Some(node) = spout.get("primary_key") {
        source = source.primary_key(&node.texts()?);
    }
    if let Some(node) = spout.get("delete_when") {
        source = source.delete_when(node.text()?);
    }
    if let Some(node) = spout.get("version") {
        source = source.version(node.text()?);
    }
    if let Some(node) = spout.get("event_time") {
        source = source.event_time(read_event_time(node)?);
    }
    if spout.is_set("load_first")? {
        source = source.load_first();
    }
    if let Some(node) = spout.get("on_error") {
        source = source.on_error(read_on_error(node)?);
    }
    Ok(source)
}

#[derive(Clone, Copy)]
enum SpoutKind {
    Kafka,
    File,
}

/// Reads the keys of a spout that say how a record becomes a row.
fn read_records(spout: &Entries<'_>) -> Spec<Format> {
    let mut format = match spout.get("format") {
        Some(node) => read_input_format(node)?,
        None => Format::json(),
    };
    if let Some(fields) = spout.get("fields") {
        for (name, body) in fields.pairs()? {
            format = format.with(read_field(name.text()?, body)?);
        }
    }
    if let Some(node) = spout.get("key_format") {
        format = format.key_format(read_key_format(node)?);
    }
    if let Some(node) = spout.get("tombstones") {
        let is_kept = node.choice(&[("skip", false), ("keep", true)])?;
        format = if is_kept { format.keep_tombstones() } else { format.skip_tombstones() };
    }
    if let Some(node) = spout.get("envelope") {
        let is_event = node.choice(&[("debezium", true), ("connect", false)])?;
        format = if is_event { format.debezium() } else { format.connect() };
    }
    Ok(format)
}

const KAFKA_SPOUT: Section = Section {
    name: "kafka spout",
    keys: &[
        optional("topics", NAMES, "The spout reads these topics, which must exist"),
        optional("pattern", Text, "The spout reads each topic whose whole name matches this regular expression"),
        optional(
            "mode",
            Word(&["opaque", "transactional"]),
            "An opaque spout may replay a batch with other records. Both modes are exactly-once. Default: `opaque`",
        ),
        optional(
            "start",
            Either(&[Word(&["earliest", "latest"]), Text]),
            "The spout's very first start begins here. The text is a timestamp. Default: `earliest`",
        ),
    ],
};

fn read_kafka_spout(node: &Node) -> Spec<KafkaSpout> {
    let options = node.entries(&KAFKA_SPOUT)?;
    let (is_pattern, topics) = options.one_of(&[("topics", false), ("pattern", true)])?;
    let mut spout = if is_pattern { KafkaSpout::pattern(topics.text()?) } else { KafkaSpout::topics(topics.texts()?) };
    if let Some(mode) = options.get("mode")
        && mode.choice(&[("opaque", false), ("transactional", true)])?
    {
        spout = spout.transactional();
    }
    if let Some(start) = options.get("start") {
        spout = spout.start(read_start(start)?);
    }
    Ok(spout)
}

fn read_start(node: &Node) -> Spec<Start> {
    let text = node.text()?;
    if let Some(start) = Start::at(text) {
        return Ok(start);
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(node.fault("expected a timestamp such as 2025-03-01T10:00:00Z"));
    }
    node.choice(&[("earliest", Start::Earliest), ("latest", Start::Latest)])
}

const FIELD: Section = Section {
    name: "field",
    keys: &[
        required(
            "type",
            Text,
            "It is bool, int, float, string, bytes, date, timestamp, json, `decimal(p,s)` or `list<T>`",
        ),
        optional(
            "from",
            Text,
            "The value comes from a path such as `card.country`, `items[0].sku` or `[\"a.b\"]`, \
             or from `$key`, `$key.PATH`, `$value`, `$topic`, `$partition`, `$offset`, `$timestamp`, `$headers`, \
             `$headers.NAME` or `$op`",
        ),
        optional("required", Flag, "A null or missing value makes the record bad. Otherwise the field is null"),
        optional(
            "round",
            Flag,
            "Numbers are rounded, halves away from zero. Otherwise a number that would lose digits makes the record bad",
        ),
        optional("unit", Word(&["s", "ms", "us", "ns"]), "A time that is a number counts these. Default: `ms`"),
        optional("format", Text, "A date or timestamp is read by this strftime pattern"),
        optional("timezone", Text, "A time with no offset is in this zone. Default: UTC"),
        optional(
            "encoding",
            Word(&["text", "base64"]),
            "A decimal that is a string has its digits, or as from Kafka Connect its unscaled value in base64",
        ),
    ],
};

fn read_field(name: &str, node: &Node) -> Spec<InputField> {
    if node.is_text() {
        return Ok(InputField::new(name, read_type(node)?));
    }
    let options = node.entries(&FIELD)?;
    let mut field = InputField::new(name, read_type(options.require("type")?)?);
    if let Some(path) = options.get("from") {
        field = field.from(path.text()?);
    }
    if options.is_set("required")? {
        field = field.required();
    }
    if options.is_set("round")? {
        field = field.round();
    }
    if let Some(unit) = options.get("unit") {
        field = field.unit(unit.choice(&[
            ("s", EpochUnit::Seconds),
            ("ms", EpochUnit::Millis),
            ("us", EpochUnit::Micros),
            ("ns", EpochUnit::Nanos),
        ])?);
    }
    if let Some(pattern) = options.get("format") {
        field = field.format(pattern.text()?);
    }
    if let Some(zone) = options.get("timezone") {
        field = field.timezone(zone.text()?);
    }
    if let Some(encoding) = options.get("encoding") {
        field =
            field.encoding(encoding.choice(&[("text", DecimalEncoding::Text), ("base64", DecimalEncoding::Base64)])?);
    }
    Ok(field)
}

fn read_type(node: &Node) -> Spec<Type> {
    node.text()?.parse::<Type>().map_err(|error| node.fault(error.to_string()))
}

const EVENT_TIME: Section = Section {
    name: "event time",
    keys: &[
        required("field", Text, "This timestamp field has the event's time. A record that lacks it is bad"),
        optional(
            "delay",
            Either(&[Duration, Word(&["until_end"])]),
            "Rows may come so far out of order. The watermark trails the latest event by this. Default: 0",
        ),
        optional(
            "idle_after",
            Duration,
            "The watermark goes on without a partition that is caught up and quiet for so long",
        ),
        optional(
            "max_future",
            Duration,
            "A record that is so far past its batch's time is bad. Default: 1d, and for files no limit",
        ),
    ],
};

fn read_event_time(node: &Node) -> Spec<EventTime> {
    if node.is_text() {
        return Ok(EventTime::new(node.text()?));
    }
    let options = node.entries(&EVENT_TIME)?;
    let mut time = EventTime::new(options.require("field")?.text()?);
    if let Some(delay) = options.get("delay") {
        time = if delay.text()? == "until_end" {
            time.until_end()
        } else {
            time.delay(delay.duration().map_err(|fault| fault.advise("Or write until_end"))?)
        };
    }
    if let Some(node) = options.get("idle_after") {
        time = time.idle_after(node.duration()?);
    }
    if let Some(node) = options.get("max_future") {
        time = time.max_future(node.duration()?);
    }
    Ok(time)
}
