//! Makes a Kafka record of each row: its topic, key, payload, headers and timestamp.

use super::{
    options::{RecordOptions, Sink},
    outputs::Outputs,
};
use crate::{
    base::{Error, Result, check_name, excerpt},
    data::{Fields, Type, Value, put_header, show_time},
    format::{Content, Encoder, Encoding, Side, put_json_headers, write_json, write_plain},
    kafka::{Limits, MAX_TOPIC_NAME, Record, RecordLimits},
};
use std::{path::Path, sync::Arc};

/// One topic of a sink. It has encoders of its own, since a registry has its schemas under its name.
struct Route {
    topic: Arc<str>,
    /// With none, keys are plain text.
    key: Option<Encoder>,
    payload: Encoder,
}

/// A Kafka sink, fitted to a stream's fields. It knows each field by its index.
pub(super) struct RecordWriter {
    fields: Fields,
    routes: Vec<Route>,
    topic: Option<usize>,
    key: Vec<usize>,
    value: Option<usize>,
    timestamp: Option<usize>,
    headers: Option<usize>,
    /// The names of the headers whose values follow a row's fields.
    computed_headers: Vec<String>,
    /// The headers that would name the schema of the input's key or payload, where the sink writes its own.
    stale_headers: Vec<&'static str>,
    is_of_view: bool,
    quotes_decimals: bool,
}

/// The index of a field that has a part of each record, if the sink names one.
fn part(fields: &Fields, option: &str, name: Option<&String>, types: &[Type]) -> Result<Option<usize>> {
    let Some(name) = name else { return Ok(None) };
    let index = fields.index_of(name)?;
    if types.is_empty() || types.contains(&fields[index].ty) {
        return Ok(Some(index));
    }
    Err(Error::invalid(format!("`{option}` needs a field of the type {}, and not `{}`", types[0], fields[index]))
        .about(name))
}

impl RecordWriter {
    pub fn new(sink: &Sink, topics: &[String], fields: &Fields, base: &Path) -> Result<Self> {
        let RecordOptions { value, timestamp, headers, computed_headers, .. } = &*sink.record;
        if topics.is_empty() {
            return Err(Error::invalid("`among` needs at least one topic"));
        }
        let (_, key) = fields.select(&sink.key)?;
        let mut writer = Self {
            fields: fields.clone(),
            routes: Vec::new(),
            topic: part(fields, "topic", sink.topic_field(), &[Type::String])?,
            key,
            value: part(fields, "value", value.as_ref(), &[])?,
            timestamp: part(fields, "timestamp", timestamp.as_ref(), &[Type::Timestamp, Type::Int])?,
            headers: part(fields, "headers", headers.as_ref(), &[Type::Json, Type::String])?,
            computed_headers: computed_headers.iter().map(|(name, _)| name.clone()).collect(),
            stale_headers: Vec::new(),
            is_of_view: sink.is_of_view,
            quotes_decimals: sink.quotes_decimals,
        };
        for topic in topics {
            check_name("topic", topic, MAX_TOPIC_NAME)?;
            let key = key_encoder(sink, fields, topic, base).map_err(|error| error.within("key_format"))?;
            writer.routes.push(Route {
                topic: topic.as_str().into(),
                key,
                payload: payload_encoder(sink, fields, topic, base)?,
            });
        }
        let is_bytes = |field: usize| fields[field].ty == Type::Bytes;
        if writer.routes[0].key.is_some() || !matches!(writer.key[..], [only] if is_bytes(only)) {
            writer.stale_headers.push(Side::Key.id_header());
        }
        if !matches!(*sink.encoding, Encoding::Json | Encoding::Text) || !writer.value.is_some_and(is_bytes) {
            writer.stale_headers.push(Side::Value.id_header());
        }
        Ok(writer)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.routes.iter().map(|route| &route.topic)
    }

    fn encoders(&self) -> impl Iterator<Item = &Encoder> {
        self.routes.iter().flat_map(|route| route.key.iter().chain([&route.payload]))
    }

    /// Whether [`Self::prepare`] must still succeed before a record is written.
    pub fn needs_ids(&self) -> bool {
        self.encoders().any(Encoder::needs_id)
    }

    /// Gets the ids of the schemas from their registries. It blocks.
    pub fn prepare(&self) -> Result<()> {
        self.encoders().filter(|encoder| encoder.needs_id()).try_for_each(Encoder::prepare)
    }

    /// Starts on the rows of one chunk, in a batch whose time is `time_ms`.
    pub fn start<'a>(&'a self, limits: &Limits, time_ms: i64, outputs: &'a mut Outputs) -> ChunkWriter<'a> {
        ChunkWriter {
            sink: self,
            limits: self.topics().map(|topic| limits.of_record(topic)).collect(),
            time_ms,
            outputs,
            memory: 0,
            key: Vec::new(),
            payload: Vec::new(),
            headers: Vec::new(),
        }
    }

    /// The index of a row's route.
    #[inline]
    fn route_of(&self, row: &[Value<'_>]) -> Result<usize, String> {
        let Some(field) = self.topic else { return Ok(0) };
        let Value::String(name) = &row[field] else {
            return Err(self.in_field(field, "it is null, and so names no topic"));
        };
        let route = self.topics().position(|topic| **topic == **name);
        route.ok_or_else(|| self.in_field(field, &format!("the topic {} is not `among` the sink's", excerpt(&**name))))
    }

    /// A row's key. With no format it is the plain text of one field, or a JSON array of several.
    ///
    /// No field, or one that is null, gives no key. A view needs one to delete by, and so gets `[]` or `[null]`.
    #[inline]
    fn encode_key<'b>(
        &self,
        route: &Route,
        buffer: &'b mut Vec<u8>,
        row: &[Value<'_>],
    ) -> Result<Option<&'b [u8]>, String> {
        buffer.clear();
        let values = || Vec::from_iter(self.key.iter().map(|&index| row[index].clone()));
        match (&self.key[..], &route.key) {
            (&[only], None) if !row[only].is_null() => write_plain(buffer, &row[only]),
            (&[], _) if !self.is_of_view => return Ok(None),
            (&[only], _) if !self.is_of_view && row[only].is_null() => return Ok(None),
            (_, None) => write_json(buffer, &Value::List(values()), self.quotes_decimals),
            (_, Some(encoder)) => encoder.write(buffer, &values()).map_err(|cause| format!("its key: {cause}"))?,
        }
        Ok(Some(buffer))
    }

    #[inline]
    fn encode_payload<'b>(
        &self,
        route: &Route,
        buffer: &'b mut Vec<u8>,
        row: &[Value<'_>],
    ) -> Result<Option<&'b [u8]>, String> {
        let values = match self.value {
            Some(field) if row[field].is_null() => return Ok(None),
            Some(field) => &row[field..=field],
            None => &row[..self.fields.len()],
        };
        buffer.clear();
        route.payload.write(buffer, values)?;
        Ok(Some(buffer))
    }

    #[inline]
    fn pack_headers(&self, packed: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        packed.clear();
        if let Some(field) = self.headers
            && let Value::Json(json) | Value::String(json) = &row[field]
        {
            let is_kept = |name: &str| !self.stale_headers.contains(&name);
            put_json_headers(packed, json, is_kept).map_err(|cause| self.in_field(field, &cause))?;
        }
        for (name, value) in self.computed_headers.iter().zip(&row[self.fields.len()..]) {
            if !value.is_null() {
                let mut text = Vec::new();
                write_plain(&mut text, value);
                put_header(packed, name.as_bytes(), Some(&text));
            }
        }
        Ok(())
    }

    #[inline]
    fn timestamp_ms(&self, row: &[Value<'_>]) -> Option<i64> {
        match row[self.timestamp?] {
            Value::Timestamp(micros) => Some(micros.div_euclid(1000)),
            Value::Int(millis) => Some(millis),
            _ => None,
        }
    }

    #[cold]
    fn in_field(&self, field: usize, cause: &str) -> String {
        format!("field `{}`: {cause}", self.fields[field].name)
    }
}

fn key_encoder(sink: &Sink, fields: &Fields, topic: &str, base: &Path) -> Result<Option<Encoder>> {
    let encoding = sink.record.key_format.as_ref().map_or(Encoding::Text, Encoding::of_keys);
    if matches!(encoding, Encoding::Text) {
        return Ok(None);
    }
    if sink.key.is_empty() && !sink.is_of_view {
        return Err(Error::invalid("it needs a `key`, which says what to write"));
    }
    let (key_fields, _) = fields.select(&sink.key)?;
    let is_whole = matches!(&key_fields[..], [only] if only.ty == Type::Json);
    let content = Content { fields: &key_fields, is_whole, spare: &[], side: Side::Key };
    Encoder::new(&encoding, content, sink.quotes_decimals, Some(topic), base).map(Some)
}

fn payload_encoder(sink: &Sink, fields: &Fields, topic: &str, base: &Path) -> Result<Encoder> {
    let RecordOptions { value, timestamp, headers, .. } = &*sink.record;
    let (whole, _) = fields.select(value.as_slice())?;
    let elsewhere = sink.key.iter().chain(sink.topic_field()).chain(timestamp).chain(headers);
    let spare: Vec<String> = elsewhere.cloned().collect();
    let is_whole = value.is_some();
    let content =
        Content { fields: if is_whole { &whole } else { fields }, is_whole, spare: &spare, side: Side::Value };
    Encoder::new(&sink.encoding, content, sink.quotes_decimals, Some(topic), base)
}

/// Writes the rows of one chunk.
pub(super) struct ChunkWriter<'a> {
    sink: &'a RecordWriter,
    /// What each route's topic asks of a record.
    limits: Vec<RecordLimits>,
    time_ms: i64,
    outputs: &'a mut Outputs,
    /// How much memory the records so far take.
    pub memory: usize,
    key: Vec<u8>,
    payload: Vec<u8>,
    headers: Vec<u8>,
}

impl ChunkWriter<'_> {
    /// Adds the record of a row, whose fields are followed by its computed headers. An `Err` is why its topic would refuse it.
    #[inline]
    pub fn write(&mut self, row: &[Value<'_>], is_delete: bool) -> Result<(), String> {
        let sink = self.sink;
        let index = sink.route_of(row)?;
        let route = &sink.routes[index];
        sink.pack_headers(&mut self.headers, row)?;
        let record = Record {
            key: sink.encode_key(route, &mut self.key, row)?,
            payload: if is_delete { None } else { sink.encode_payload(route, &mut self.payload, row)? },
            headers: &self.headers,
            timestamp_ms: sink.timestamp_ms(row),
        };
        let limits = self.limits[index];
        // A sink with no `key` is at fault itself. Kafka refuses it, rather than `on_error` taking every row.
        if let [only] = sink.key[..]
            && limits.needs_key
            && record.key.is_none()
        {
            let field = &sink.fields[only].name;
            return Err(format!(
                "its key `{field}` is null, and kafka:{} is compacted, so it needs a key",
                route.topic
            ));
        }
        check_record(&record, &route.topic, limits, self.time_ms)?;
        self.memory += self.outputs.add_record(&route.topic, record);
        Ok(())
    }
}

/// An `Err` is why a topic would refuse a record of a batch whose time is `time_ms`.
#[inline]
fn check_record(record: &Record<'_>, topic: &str, limits: RecordLimits, time_ms: i64) -> Result<(), String> {
    let size = record.size();
    if size > limits.bytes {
        return Err(format!(
            "its record takes {size} bytes, and kafka:{topic} takes at most {}. \
             Raise that topic's max.message.bytes, and let Tine read it (DescribeConfigs)",
            limits.bytes
        ));
    }
    let Some(timestamp_ms) = record.timestamp_ms else { return Ok(()) };
    // librdkafka takes 0 for no timestamp.
    let cause = if timestamp_ms <= 0 {
        "is not after the start of 1970, as that of a Kafka record must be".to_owned()
    } else if timestamp_ms.saturating_sub(time_ms) > limits.ahead_ms {
        format!("is too far ahead for kafka:{topic}. Raise that topic's message.timestamp.after.max.ms")
    } else if time_ms.saturating_sub(timestamp_ms) > limits.behind_ms {
        format!("is too old for kafka:{topic}. Raise that topic's message.timestamp.before.max.ms")
    } else {
        return Ok(());
    };
    Err(format!("its timestamp {} {cause}", show_time(timestamp_ms.saturating_mul(1000))))
}
