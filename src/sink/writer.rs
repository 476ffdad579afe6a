//! Encodes a stream's rows for a sink.
//!
//! A row is written whole or not at all. One that the sink could never take is left out, and the caller is told why.

use super::{
    file::{self, FileTarget},
    options::{Kind, Sink},
    outputs::Outputs,
    postgres::{Change, PostgresTarget},
    stdout::Stdout,
    target::Target,
};
use crate::{
    base::{Error, Result, blocking, check_name},
    data::{Chunk, Fields, Value},
    format::{Encoder, write_json, write_plain},
    kafka::{Limits, MAX_TOPIC_NAME, RecordLimits},
};
use arrow::array::{Array, BooleanArray};
use std::{path::Path, sync::Arc};

/// How a sink's output leaves the daemon.
#[derive(Clone)]
pub(crate) enum Destination {
    /// To this topic, in the batch's transaction.
    Topic(Arc<str>),
    /// To this target, after the commit.
    Outbox(Arc<dyn Target>),
}

/// What came of writing a chunk.
pub(crate) struct Written {
    /// How much memory the output takes.
    pub memory: usize,
    /// The index of each row that was left out, with why the sink can never take it.
    pub refused: Vec<(usize, String)>,
}

/// What turns a row into bytes.
#[derive(Clone)]
enum RowEncoder {
    /// The sink's format.
    Format(Arc<Encoder>),
    /// A table's columns, as COPY reads them.
    Table(Arc<PostgresTarget>),
}

/// A sink, fitted to a stream's fields.
#[derive(Clone)]
pub(crate) struct SinkWriter {
    pub destination: Destination,
    /// The sink's name in metrics and messages.
    pub label: Arc<str>,
    pub fields: Fields,
    /// Why a file's path promises something else than what is written to it, if it does.
    pub misleading_path: Option<String>,
    /// The indices of the key's fields.
    key: Vec<usize>,
    is_of_view: bool,
    encoder: RowEncoder,
    quotes_decimals: bool,
}

impl SinkWriter {
    /// A relative path starts at `base`.
    pub fn new(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        if sink.delete_when.is_some() && sink.key.is_empty() {
            return Err(Error::invalid("`delete_when` needs a `key`, which says what to delete"));
        }
        let (_key_fields, key) = fields.select(&sink.key)?;
        if !key.is_empty() && matches!(sink.kind, Kind::File(_) | Kind::Stdout | Kind::Own(_)) {
            return Err(Error::invalid("only Kafka and Postgres have `key` and `delete_when`"));
        }
        let new_format = |topic| Encoder::new(&sink.encoding, fields, sink.quotes_decimals, topic, base).map(Arc::new);
        let (destination, encoder) = match &sink.kind {
            Kind::Kafka(topic) => {
                check_name("topic", topic, MAX_TOPIC_NAME)?;
                let format = new_format(Some(topic))?;
                (Destination::Topic(topic.as_str().into()), RowEncoder::Format(format))
            }
            Kind::Postgres { url, table } => {
                if !sink.is_json() {
                    return Err(Error::invalid("Postgres takes each field as a column. Remove `format`"));
                }
                let key = (sink.is_of_view || !key.is_empty()).then_some(&key[..]);
                let target = Arc::new(PostgresTarget::new(url, table, fields, key, sink.sets_aside, base)?);
                (Destination::Outbox(target.clone()), RowEncoder::Table(target))
            }
            Kind::File(path) => {
                let format = new_format(None)?;
                let target = FileTarget::new(&base.join(path), format.file_header())?;
                (Destination::Outbox(Arc::new(target)), RowEncoder::Format(format))
            }
            Kind::Own(target) => {
                if !sink.is_json() {
                    return Err(Error::invalid("a sink of your own takes rows, and has no format. Remove that"));
                }
                check_name("sink", target.name().trim_start_matches("own:"), 200)?;
                (Destination::Outbox(Arc::new(target.clone())), RowEncoder::Format(new_format(None)?))
            }
            Kind::Stdout => {
                let format = new_format(None)?;
                let target = Stdout::new(format.file_header());
                (Destination::Outbox(Arc::new(target)), RowEncoder::Format(format))
            }
        };
        Ok(Self {
            destination,
            misleading_path: if let Kind::File(path) = &sink.kind {
                file::misleading_path(path, &sink.encoding)
            } else {
                None
            },
            label: sink.label().into(),
            fields: fields.clone(),
            key,
            is_of_view: sink.is_of_view,
            encoder,
            quotes_decimals: sink.quotes_decimals,
        })
    }

    /// A writer for [`Self::write_document`]. A table has a column for each of `fields`.
    pub fn for_documents(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        if !sink.key.is_empty() || sink.delete_when.is_some() || !sink.is_json() {
            return Err(Error::invalid(
                "dead letters are JSON and have no key. Remove `key`, `delete_when` and `format`",
            ));
        }
        Self::new(sink, fields, base)
    }

    pub fn is_file(&self) -> bool {
        matches!(&self.destination, Destination::Outbox(target) if target.name().starts_with(file::PREFIX))
    }

    /// Learns what encoding needs from a schema registry or a table. Each recovery calls it before any row is written.
    pub async fn prepare(&self) -> Result<()> {
        let outcome = match self.encoder.clone() {
            RowEncoder::Format(format) if format.needs_id() => blocking(move || format.prepare()).await,
            RowEncoder::Format(_) => Ok(()),
            RowEncoder::Table(table) => table.inspect().await,
        };
        outcome.map_err(|error| error.within(format!("the sink {}", self.label)))
    }

    /// What this sink's destination asks of a record.
    pub fn limits(&self, limits: &Limits) -> RecordLimits {
        match &self.destination {
            Destination::Topic(topic) => limits.of_record(topic),
            Destination::Outbox(_) => RecordLimits::NONE,
        }
    }

    /// Adds a chunk's rows to `outputs`. Those where `deletes` is true delete their key: in Kafka, as tombstones.
    pub fn write(
        &self,
        chunk: &Chunk,
        deletes: Option<&BooleanArray>,
        limits: RecordLimits,
        outputs: &mut Outputs,
    ) -> Written {
        match (&self.encoder, &self.destination) {
            (RowEncoder::Table(table), _) => self.write_to_table(table, chunk, deletes, outputs),
            (RowEncoder::Format(format), Destination::Outbox(_)) => self.write_lines(format, chunk, outputs),
            (RowEncoder::Format(format), Destination::Topic(topic)) => {
                self.write_to_topic(format, topic, chunk, deletes, limits, outputs)
            }
        }
    }

    /// Adds one record that is JSON already to `outputs`. Gives how much memory it takes.
    pub fn write_document(&self, json: &[u8], outputs: &mut Outputs) -> Result<usize> {
        let memory = match (&self.encoder, &self.destination) {
            (RowEncoder::Table(table), _) => self.add_run(1, &table.document(json)?, outputs),
            (RowEncoder::Format(_), Destination::Outbox(_)) => self.add_run(1, &[json, b"\n"].concat(), outputs),
            (RowEncoder::Format(_), Destination::Topic(topic)) => outputs.add_record(topic, None, Some(json)),
        };
        Ok(memory)
    }

    fn write_to_table(
        &self,
        table: &PostgresTarget,
        chunk: &Chunk,
        deletes: Option<&BooleanArray>,
        outputs: &mut Outputs,
    ) -> Written {
        let rules = table.rules();
        let mut line = Vec::new();
        let mut run = Vec::new();
        let refused = self.write_rows(chunk, |row, values| {
            let change = if is_delete(deletes, row) { Change::Delete } else { Change::Put };
            line.clear();
            table.write_line(&rules, &mut line, values, change)?;
            run.extend_from_slice(&line);
            Ok(())
        });
        let memory = self.add_run(chunk.len() - refused.len(), &run, outputs);
        Written { memory, refused }
    }

    fn write_lines(&self, format: &Encoder, chunk: &Chunk, outputs: &mut Outputs) -> Written {
        let mut record = Vec::new();
        let mut run = Vec::new();
        let refused = self.write_rows(chunk, |_row, values| {
            record.clear();
            format.write(&mut record, values)?;
            format.frame(&mut run, &record);
            Ok(())
        });
        let memory = self.add_run(chunk.len() - refused.len(), &run, outputs);
        Written { memory, refused }
    }

    fn write_to_topic(
        &self,
        format: &Encoder,
        topic: &Arc<str>,
        chunk: &Chunk,
        deletes: Option<&BooleanArray>,
        limits: RecordLimits,
        outputs: &mut Outputs,
    ) -> Written {
        let mut key_buffer = Vec::new();
        let mut payload_buffer = Vec::new();
        let mut memory = 0;
        let refused = self.write_rows(chunk, |row, values| {
            let key = self.encode_key(&mut key_buffer, values);
            let payload = if is_delete(deletes, row) {
                None
            } else {
                payload_buffer.clear();
                format.write(&mut payload_buffer, values)?;
                Some(&payload_buffer[..])
            };
            self.check_record(key, payload, limits)?;
            memory += outputs.add_record(topic, key, payload);
            Ok(())
        });
        Written { memory, refused }
    }

    /// Hands each row's index and values to `write_row`. Gives the rows that it refused, with its reasons.
    fn write_rows(
        &self,
        chunk: &Chunk,
        mut write_row: impl FnMut(usize, &mut Vec<Value<'_>>) -> Result<(), String>,
    ) -> Vec<(usize, String)> {
        let columns = chunk.views(&self.fields);
        let mut values = Vec::new();
        let mut refused = Vec::new();
        for row in 0..chunk.len() {
            values.clear();
            values.extend(columns.iter().map(|column| column.get(row)));
            if let Err(reason) = write_row(row, &mut values) {
                refused.push((row, reason));
            }
        }
        refused
    }

    /// A row's key in Kafka: the plain text of one field, or a JSON array of several.
    ///
    /// No field, or one that is null, gives no key. A view needs one to delete by, and so gets `[]` or `[null]`.
    fn encode_key<'a>(&self, buffer: &'a mut Vec<u8>, row: &[Value<'_>]) -> Option<&'a [u8]> {
        buffer.clear();
        match self.key[..] {
            [only] if !row[only].is_null() => write_plain(buffer, &row[only]),
            [] | [_] if !self.is_of_view => return None,
            _ => {
                let values = self.key.iter().map(|&index| row[index].clone()).collect();
                write_json(buffer, &Value::List(values), self.quotes_decimals);
            }
        }
        Some(buffer)
    }

    /// An `Err` is why the topic would refuse the record.
    fn check_record(&self, key: Option<&[u8]>, payload: Option<&[u8]>, limits: RecordLimits) -> Result<(), String> {
        // A sink with no `key` is at fault itself. Kafka refuses it, rather than `on_error` taking every row.
        if let [only] = self.key[..]
            && limits.needs_key
            && key.is_none()
        {
            let field = &self.fields[only].name;
            return Err(format!("its key `{field}` is null, and {} is compacted, so it needs a key", self.label));
        }
        let size = key.map_or(0, <[u8]>::len) + payload.map_or(0, <[u8]>::len);
        if size > limits.bytes {
            return Err(format!(
                "its record takes {size} bytes, and {} takes at most {}. \
                 Raise that topic's max.message.bytes, and let Tine read it (DescribeConfigs)",
                self.label, limits.bytes
            ));
        }
        Ok(())
    }

    /// Adds a *run*, which is so many encoded rows, to what the target will get. Gives how much memory it takes.
    fn add_run(&self, rows: usize, run: &[u8], outputs: &mut Outputs) -> usize {
        let Destination::Outbox(target) = &self.destination else { unreachable!("a topic takes records, not runs") };
        if rows == 0 {
            return 0;
        }
        let lines = outputs.lines_for(target);
        match &self.encoder {
            RowEncoder::Format(format) => format.put_run(&mut lines.content, rows as u64, run),
            RowEncoder::Table(table) => table.put_run(&mut lines.content, run),
        }
        lines.rows += rows as u64;
        run.len()
    }
}

/// A null condition deletes nothing.
#[inline]
fn is_delete(deletes: Option<&BooleanArray>, row: usize) -> bool {
    deletes.is_some_and(|deletes| deletes.is_valid(row) && deletes.value(row))
}
