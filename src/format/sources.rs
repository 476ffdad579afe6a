//! Where in a record each field comes from. Every field has exactly one source.

use super::{
    csv::WantedColumn,
    field::InputField,
    headers::headers_to_json,
    hints,
    input::{Format, Syntax},
    key::KeyFormat,
    path::{self, Segment},
    records::{Extras, Record},
    row::Slot,
    scalar::utf8,
    survey::Survey,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::{Type, Value},
};

/// The members of Debezium's envelope that a `from` can name after a `$`.
const ENVELOPE_MEMBERS: [&str; 6] = ["op", "ts_ms", "source", "before", "after", "transaction"];

const METADATA: [&str; 8] =
    ["$key", "$value", "$topic", "$partition", "$offset", "$timestamp", "$headers", "$headers.NAME"];

/// Where a field comes from, if not from inside the payload.
#[derive(Clone, Debug)]
enum Outside {
    /// The whole payload as text, without a byte-order mark or a schema's id before it.
    Text,
    /// The whole payload, byte for byte.
    Payload,
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    /// The Kafka header of this name.
    Header(String),
    AllHeaders,
}

/// A field that no format's reader fills.
#[derive(Debug)]
pub(super) struct OutsideField {
    pub field: usize,
    source: Outside,
}

impl OutsideField {
    /// Whether a record with no payload has it too.
    pub fn is_metadata(&self) -> bool {
        !matches!(self.source, Outside::Text | Outside::Payload)
    }
}

/// A spout's fields, sorted by their sources.
#[derive(Debug, Default)]
pub(super) struct Sources {
    /// Every field, in order.
    pub slots: Vec<Slot>,
    /// The fields that come from inside the payload, or from the table's row in Debezium's envelope.
    pub wanted: Wanted,
    /// The fields that come from Debezium's envelope itself.
    pub envelope: Wanted,
    /// The fields that take the value which a whole payload stands for.
    pub whole: Vec<usize>,
    /// Some field is `from: $value`.
    has_value: bool,
    /// The fields that come from a key which has a format.
    pub key: Wanted,
    /// The fields that are columns of CSV.
    pub csv_columns: Vec<WantedColumn>,
    pub outside: Vec<OutsideField>,
    /// What a spout must copy from each Kafka record for the `outside` fields.
    pub extras: Extras,
    /// Watches the `wanted` fields.
    pub survey: Survey,
    /// These watch the fields from inside a key, from a header, and from the `source` of a change event.
    pub key_survey: Survey,
    pub header_survey: Survey,
    pub source_survey: Survey,
}

impl Sources {
    /// Checks the spout's next field, and notes its source.
    pub fn add(&mut self, field: &InputField, format: &Format) -> Result<()> {
        let index = self.slots.len();
        self.slots.push(Slot { guesses_base64: format.is_debezium(), ..Slot::new(field)? });

        // `$key` names something beside the payload, but `$.key` and `$["key"]` are paths into it.
        if let Some(from) = field.from.as_deref()
            && let Some(name) = from.strip_prefix('$')
            && !name.starts_with(['.', '['])
        {
            let first_segment = name.split('.').next().unwrap_or(name);
            if ENVELOPE_MEMBERS.contains(&first_segment) {
                return self.add_from_envelope(index, field, name, format);
            }
            if let Some(path) = from.strip_prefix("$key")
                && (path.starts_with(['.', '['])
                    || (path.is_empty() && format.decodes_whole_key() && field.ty != Type::Bytes))
            {
                return self.add_from_key(index, field, from, path, format);
            }
            if name == "value" {
                return self.add_whole_value(index, field, format);
            }
            let source = self.request_metadata(from)?;
            return self.add_from_outside(index, field, source);
        }
        match format.syntax {
            Syntax::Text if field.name == "line" && field.from.is_none() => {
                self.add_from_outside(index, field, Outside::Text)
            }
            Syntax::Text => {
                Err(Error::invalid("the text format has one field, `line`. Others need a `from` such as $key"))
            }
            Syntax::Csv(_) => {
                let name = field.from.as_ref().unwrap_or(&field.name).clone();
                self.csv_columns.push(WantedColumn { field: index, name });
                Ok(())
            }
            Syntax::Json | Syntax::Avro(_) | Syntax::Protobuf(_) => self.add_from_payload(index, field, format),
        }
    }

    /// Whether fields take only whole payloads, which may then be in any format.
    pub fn reads_only_whole_payloads(&self) -> bool {
        self.has_value && self.wanted.is_empty() && self.envelope.is_empty() && self.csv_columns.is_empty()
    }

    fn add_whole_value(&mut self, index: usize, field: &InputField, format: &Format) -> Result<()> {
        self.has_value = true;
        let is_read_as_text = match format.syntax {
            Syntax::Text | Syntax::Csv(_) => true,
            Syntax::Json => !matches!(field.ty, Type::List(_)),
            Syntax::Avro(_) | Syntax::Protobuf(_) => false,
        };
        if field.ty == Type::Bytes {
            return self.add_from_outside(index, field, Outside::Payload);
        }
        if is_read_as_text {
            return self.add_from_outside(index, field, Outside::Text);
        }
        self.whole.push(index);
        Ok(())
    }

    fn add_from_payload(&mut self, index: usize, field: &InputField, format: &Format) -> Result<()> {
        let path = match &field.from {
            Some(from) => parse_path(from)?,
            None => vec![Segment::Key(field.name.clone())],
        };
        self.survey.watch(field, &path, format.envelope.is_some());
        self.wanted.add(&path, index);
        Ok(())
    }

    fn add_from_envelope(&mut self, index: usize, field: &InputField, path: &str, format: &Format) -> Result<()> {
        if !format.is_debezium() {
            return Err(Error::invalid(format!("${path} needs `envelope: debezium`")));
        }
        let segments = parse_path(path)?;
        // The envelope's other objects are null in most events.
        if path.starts_with("source.") {
            self.source_survey.watch_for(field, &segments);
        }
        self.envelope.add(&segments, index);
        Ok(())
    }

    /// `path` is what follows `$key` in `from`.
    fn add_from_key(
        &mut self,
        index: usize,
        field: &InputField,
        from: &str,
        path: &str,
        format: &Format,
    ) -> Result<()> {
        if matches!(format.format_of_keys(), KeyFormat::Text | KeyFormat::Int32 | KeyFormat::Int64) && !path.is_empty()
        {
            let message =
                format!("{from} reaches into the key, which is one value. Give the spout a `key_format`, such as json");
            return Err(Error::invalid(message).about(from));
        }
        let path = if path.is_empty() { Vec::new() } else { parse_path(&format!("${path}"))? };
        self.key_survey.watch_for(field, &path);
        self.key.add(&path, index);
        self.extras.key = true;
        Ok(())
    }

    fn add_from_outside(&mut self, index: usize, field: &InputField, source: Outside) -> Result<()> {
        let fits = match source {
            Outside::Timestamp => matches!(field.ty, Type::Timestamp | Type::Int),
            Outside::Partition | Outside::Offset => matches!(field.ty, Type::Int | Type::String),
            Outside::Topic => field.ty == Type::String,
            Outside::AllHeaders => field.ty == Type::Json,
            Outside::Text | Outside::Payload | Outside::Key | Outside::Header(_) => !matches!(field.ty, Type::List(_)),
        };
        if !fits {
            let from = field.from.as_deref().unwrap_or("a line");
            let cure = if matches!(source, Outside::AllHeaders) { "Make it json" } else { "Change the type" };
            return Err(Error::invalid(format!("{from} can't be read as {}. {cure}", field.ty)));
        }
        if let Outside::Header(name) = &source {
            self.header_survey.watch_for(field, &[Segment::Key(name.clone())]);
        }
        self.outside.push(OutsideField { field: index, source });
        Ok(())
    }

    /// Reads a `from` such as `$key`, and has the spout copy what that needs.
    fn request_metadata(&mut self, from: &str) -> Result<Outside> {
        if let Some(name) = from.strip_prefix("$headers.")
            && !name.is_empty()
            && !name.contains('\0')
        {
            self.extras.headers = true;
            return Ok(Outside::Header(name.to_owned()));
        }
        match from {
            "$key" => {
                self.extras.key = true;
                Ok(Outside::Key)
            }
            "$timestamp" => {
                self.extras.timestamp = true;
                Ok(Outside::Timestamp)
            }
            "$headers" => {
                self.extras.headers = true;
                Ok(Outside::AllHeaders)
            }
            "$topic" => Ok(Outside::Topic),
            "$partition" => Ok(Outside::Partition),
            "$offset" => Ok(Outside::Offset),
            _ => {
                let nearest = suggest(from, METADATA);
                Err(Error::invalid(format!("unknown source {}. {nearest}", excerpt(from))).about(from))
            }
        }
    }

    /// The value of an outside field.
    pub fn outside_value<'a>(&self, outside: &OutsideField, record: Record<'a>) -> Result<Value<'a>, String> {
        let Record { run, index, payload, content } = record;
        let slot = &self.slots[outside.field];
        let bytes = match &outside.source {
            Outside::Partition => return Ok(number_as(run.origin.partition.map(i64::from), &slot.ty)),
            Outside::Offset => return Ok(number_as(Some(run.offsets[index]), &slot.ty)),
            Outside::Timestamp => return Ok(number_as(run.timestamps_ms[index], &slot.ty)),
            Outside::AllHeaders => return Ok(Value::Json(headers_to_json(run.headers_of(index)).into())),
            Outside::Text => content,
            Outside::Payload => payload,
            Outside::Topic => Some(run.origin.source.as_bytes()),
            Outside::Key => return self.read_plain_key(slot, run.keys.get(index)),
            Outside::Header(name) => run.headers_of(index).get(name),
        };
        read_bytes(slot, bytes)
    }

    /// Reads a key that has no format, as text or as bytes.
    fn read_plain_key<'a>(&self, slot: &Slot, key: Option<&'a [u8]>) -> Result<Value<'a>, String> {
        let value = read_bytes(slot, key);
        // Java's numbers and a registry's ids start with zeros, which are text too.
        let is_doubtful = |key: &&[u8]| {
            value.is_err() || key.first() == Some(&0) || (slot.ty == Type::String && hints::is_quoted(key))
        };
        if slot.ty != Type::Bytes
            && let Some(hint) = key.filter(is_doubtful).and_then(hints::of_key)
        {
            let value = value.map_err(|cause| format!("{cause}. {hint}"))?;
            let start = if key.is_some_and(hints::is_quoted) { "quote" } else { "NUL" };
            self.survey
                .notices
                .raise("odd key", || format!("a key is read as text, and starts with a {start}. {hint}"));
            return Ok(value);
        }
        value
    }
}

#[inline]
fn read_bytes<'a>(slot: &Slot, bytes: Option<&'a [u8]>) -> Result<Value<'a>, String> {
    match bytes {
        None => Ok(Value::Null),
        Some(bytes) if slot.ty == Type::Bytes => Ok(Value::Bytes(bytes.into())),
        Some(bytes) => slot.scalar.read(utf8(bytes)?),
    }
}

fn parse_path(text: &str) -> Result<Vec<Segment>> {
    path::parse(text).map_err(|cause| Error::invalid(cause).about(text))
}

/// A record's partition, offset or timestamp, as a value of its field's type.
#[inline]
fn number_as(number: Option<i64>, ty: &Type) -> Value<'static> {
    let Some(number) = number else { return Value::Null };
    match ty {
        Type::Int => Value::Int(number),
        Type::String => Value::String(number.to_string().into()),
        Type::Timestamp => Value::Timestamp(number.saturating_mul(1000)),
        _ => unreachable!("`add_from_outside` allows a number no other type"),
    }
}
