//! Finds the format and the envelope of a sample of records, and reads their rows by those.

use super::fields::{Proposal, propose};
use crate::{
    base::{Error, Result},
    data::{Type, Value},
    format::{
        avro::Avro,
        connect::ConnectType,
        debezium::Event,
        field::InputField,
        hints::{self, is_binary},
        input::{Envelope, Format},
        json::array_items,
        json::is_json,
        key::SchemaCaches,
        mongodb,
        payload::PayloadReader,
        protobuf::Protobuf,
        raw::Raw,
        records::Records,
        registry::{Encoded, RegistryClient, SchemaKind, SchemaRegistry, Side},
        row::Slot,
        sources::Sources,
        text::without_byte_order_mark,
    },
};
use std::{collections::BTreeMap, path::Path};

/// What a sample shows of the spout that would read it.
pub(crate) struct SampledSpout {
    pub proposal: Proposal,
    /// Its `format` and any `key_format`, as YAML.
    pub format: String,
    pub key_format: Option<String>,
    pub envelope: Option<&'static str>,
    /// The columns that the records' keys have, if the records are rows of a table.
    pub key_columns: Vec<String>,
    /// How many records can't be read.
    pub bad_records: usize,
    /// The names of the topic's other Protobuf messages, whose records are among those.
    pub other_messages: Vec<String>,
    /// The records are JSON from Debezium, and no schema says which values are decimals and times.
    pub lacks_schema: bool,
}

/// The keys or the values of a sample, and what reads them.
struct Reading<'a> {
    all: Vec<Encoded<'a>>,
    reader: PayloadReader,
    /// The name of the format.
    name: &'static str,
    /// How many are of each Protobuf message that the reader leaves out.
    other_messages: BTreeMap<String, usize>,
}

/// What one payload holds.
#[derive(Default)]
struct Content {
    rows: Vec<Raw<'static>>,
    is_array: bool,
    is_event: bool,
    is_of_documents: bool,
    has_schema: bool,
}

impl SampledSpout {
    /// `registry` comes with its YAML. It blocks.
    pub fn of(sample: &Records, registry: Option<(&SchemaRegistry, &str)>) -> Result<Self> {
        let (registry, registry_yaml) = registry.unzip();
        let values = Reading::new(sample, Side::Value, registry)?;
        let contents: Vec<Content> = values.all.iter().filter_map(|&payload| values.content(payload)).collect();
        let mostly =
            |test: fn(&Content) -> bool| 2 * contents.iter().filter(|content| test(content)).count() > contents.len();
        let is_event = mostly(|content| content.is_event);
        let has_schema = mostly(|content| content.has_schema);
        let rows: Vec<_> = contents.iter().flat_map(|content| content.rows.clone()).collect();
        let mut spout = Self {
            proposal: propose(&rows),
            format: values.yaml(registry_yaml, mostly(|content| content.is_array)),
            key_format: None,
            envelope: None,
            key_columns: Vec::new(),
            bad_records: values.all.len() - contents.len(),
            other_messages: values.other_messages.keys().cloned().collect(),
            lacks_schema: false,
        };
        let meant = values.all.len() - values.other_messages.values().sum::<usize>();
        if 2 * contents.len() < meant || spout.proposal.fields.is_empty() {
            return spout.of_text(&values);
        }
        let is_flattened = spout.proposal.fields.iter().any(|field| field.name == "__deleted");
        spout.lacks_schema = (is_event || is_flattened)
            && !has_schema
            && values.name == "json"
            && !mostly(|content| content.is_of_documents);
        if is_event || is_flattened || has_schema {
            spout.envelope = Some(if is_event { "debezium" } else { "connect" });
        }
        if mostly(|content| content.is_of_documents) {
            spout.key_columns = vec![mongodb::ID.to_owned()];
        }
        if is_event || is_flattened {
            spout.read_keys(&Reading::new(sample, Side::Key, registry)?, &values, registry_yaml);
        }
        Ok(spout)
    }

    /// Proposes no fields, for a job that reads lines.
    fn of_text(mut self, values: &Reading<'_>) -> Result<Self> {
        if let Some(binary) = values.all.iter().find(|payload| is_binary(payload.bytes)) {
            let hint = hints::of_payload(binary.bytes, &Format::json()).unwrap_or_default();
            let message = format!("the topic's records are neither objects nor text. {hint}");
            let cure = "Run `tine init` with no --topic, and give its spout `kafka`, its fields, and that `format`";
            return Err(Error::failed(message.trim_end_matches(". ")).advise(cure));
        }
        self.proposal.fields.clear();
        Ok(Self { format: "text".to_owned(), bad_records: 0, ..self })
    }

    fn read_keys(&mut self, keys: &Reading<'_>, values: &Reading<'_>, registry_yaml: Option<&str>) {
        let first = keys.all.first().and_then(|&key| keys.content(key)?.rows.pop());
        let Some(key) = first else { return };
        if self.key_columns.is_empty() {
            self.key_columns = key.members().iter().map(|(name, _)| name.to_string()).collect();
        }
        if keys.name != values.name {
            self.key_format = Some(keys.yaml(registry_yaml, false));
        }
    }
}

impl<'a> Reading<'a> {
    fn new(sample: &'a Records, side: Side, registry: Option<&SchemaRegistry>) -> Result<Self> {
        let all: Vec<_> = sample.all_encoded(side).collect();
        let reader_of = |format: Format| {
            let reader = PayloadReader::new(&format, &Sources::default(), Path::new(""), false)?;
            reader.fetch_schemas(all.iter().copied())?;
            Ok::<_, Error>(reader)
        };
        let mut messages = BTreeMap::new();
        let (name, reader) = match registered_kind(&all, registry)? {
            Some((SchemaKind::Avro, registry)) => {
                ("avro", reader_of(Format::avro(Avro::default().registry(registry)))?)
            }
            Some((SchemaKind::Protobuf, registry)) => {
                // A topic may have several messages, and the job reads only the most frequent.
                let any = Protobuf::from_registry(registry);
                messages = message_counts(&reader_of(Format::protobuf(any.clone()))?, &all);
                let name = messages.iter().max_by_key(|(_, count)| **count).map(|(name, _)| name.clone());
                ("protobuf", reader_of(Format::protobuf(name.map_or(any.clone(), |name| any.message(name))))?)
            }
            Some((SchemaKind::Json, _)) | None => ("json", PayloadReader::Json),
        };
        if let PayloadReader::Protobuf(reader) = &reader {
            messages.retain(|name, _| reader.message_name() != Some(name));
        }
        Ok(Self { all, reader, name, other_messages: messages })
    }

    fn yaml(&self, registry: Option<&str>, has_arrays: bool) -> String {
        let registry = registry.unwrap_or_default();
        match &self.reader {
            PayloadReader::Avro(_) => format!("{{avro: {{registry: {registry}}}}}"),
            PayloadReader::Protobuf(reader) if let Some(name) = reader.message_name() => {
                format!("{{protobuf: {{registry: {registry}, message: {name}}}}}")
            }
            _ if has_arrays => "{json: {layout: documents}}".to_owned(),
            _ => self.name.to_owned(),
        }
    }

    /// `None` for a payload that no spout of this format would read.
    fn content(&self, payload: Encoded<'_>) -> Option<Content> {
        let bytes = self.reader.content(payload.bytes, false);
        let items = if self.name == "json" { array_items(bytes).ok()? } else { None };
        let mut content = Content { is_array: items.is_some(), ..Content::default() };
        let mut caches = SchemaCaches::default();
        for bytes in items.unwrap_or(vec![bytes]) {
            let described =
                self.reader.tree(Encoded { bytes, ..payload }, Some(Envelope::Connect), &mut caches).ok()?;
            content.has_schema = matches!(described.ty, ConnectType::Struct(_));
            content.is_event = ["op", "after"].iter().all(|name| described.value.member(name).is_some());
            if !content.is_event {
                let is_flattened = described.value.member("__deleted").is_some();
                content.rows.push(plain_row(&described.value, described.ty, is_flattened)?);
                continue;
            }
            let event = Event::new(described).ok()?;
            content.is_of_documents = event.is_of_documents();
            // A delete may have nothing but its key.
            if let Some((row, ty)) = event.row().ok()?
                && !event.is_delete
            {
                content.rows.push(plain_row(row, ty, true)?);
            }
        }
        Some(content)
    }
}

/// The language of the schemas that most of these name, unless they are JSON, which needs none.
fn registered_kind(
    all: &[Encoded<'_>],
    registry: Option<&SchemaRegistry>,
) -> Result<Option<(SchemaKind, SchemaRegistry)>> {
    let framed = all.iter().filter_map(|encoded| Some((encoded, encoded.framed()?)));
    let needing: Vec<_> = framed.filter(|(_, framed)| !is_json(without_byte_order_mark(framed.rest))).collect();
    if 2 * needing.len() <= all.len() {
        return Ok(None);
    }
    let (encoded, framed) = &needing[0];
    let Some(registry) = registry else {
        return Err(Error::failed("the topic's records name schemas of a schema registry. Pass its URL as --registry"));
    };
    match RegistryClient::new(registry, Path::new(""))?.kind_of(framed.id, &encoded.side.subject(encoded.topic))? {
        Some(kind) => Ok(Some((kind, registry.clone()))),
        None => Err(Error::failed(format!(
            "the registry has no schema {}, which a record names. Check --registry",
            framed.id
        ))),
    }
}

fn message_counts(reader: &PayloadReader, all: &[Encoded<'_>]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    if let PayloadReader::Protobuf(reader) = reader {
        for name in all.iter().filter_map(|&record| reader.message_of(record)) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts
}

/// A row with the values that its logical types stand for. `None` if it is no object.
fn plain_row(row: &Raw<'_>, ty: &ConnectType, is_of_debezium: bool) -> Option<Raw<'static>> {
    let Raw::Map(columns) = row else { return None };
    let any = Slot::new(&InputField::new("", Type::Json)).ok()?;
    let mut plain_columns = Vec::new();
    for (name, value) in columns {
        let mut decoded = ty.column(name).decode(value, &any).ok().flatten();
        // A `numeric` with no scale shows what it is even with no schema.
        if is_of_debezium && let Ok(Some(decimal)) = value.variable_scale_decimal() {
            decoded = Some(Raw::Value(Value::Decimal(decimal)));
        }
        plain_columns.push((name.to_string().into(), plain(decoded.as_ref().unwrap_or(value))));
    }
    Some(Raw::Map(plain_columns))
}

fn plain(value: &Raw<'_>) -> Raw<'static> {
    match value {
        Raw::Value(Value::Int(number)) => Raw::Value(Value::Json(number.to_string().into())),
        Raw::Value(single) => Raw::Value(single.clone().into_owned()),
        Raw::LocalTime(micros) => Raw::LocalTime(*micros),
        Raw::Counted(number, counting) => Raw::of_count(*number, *counting, &Type::Json).unwrap_or(Raw::NULL),
        Raw::List(items) => Raw::List(items.iter().map(plain).collect()),
        Raw::Map(_)
            if value.member("value").is_some_and(|value| matches!(value, Raw::Value(Value::Bytes(_))))
                && let Ok(Some(decimal)) = value.variable_scale_decimal() =>
        {
            Raw::Value(Value::Decimal(decimal))
        }
        Raw::Map(members) => {
            Raw::Map(members.iter().map(|(name, value)| (name.to_string().into(), plain(value))).collect())
        }
    }
}
