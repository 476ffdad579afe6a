//! Encodes rows for a sink, and gathers what a batch has written.

use super::{
    file::FileTarget,
    options::{Kind, Sink},
    postgres::Table,
    stdout::Stdout,
    target::Target,
};
use crate::{
    base::{Error, Result, blocking, check_name},
    data::{Arena, Chunk, Fields, Value},
    format::{Encoder, Encoding, write_json, write_plain},
    kafka::{Limits, Outgoing, RecordLimits},
};
use arrow::array::{Array, BooleanArray};
use std::{path::Path, sync::Arc};

#[derive(Clone)]
pub(crate) enum Destination {
    Topic(Arc<str>),
    Outbox(Arc<dyn Target>),
}

/// What one task has written to sinks.
#[derive(Default)]
pub(crate) struct Outputs {
    pub topics: Vec<Outgoing>,
    pub outbox: Vec<Lines>,
}

pub(crate) struct Lines {
    pub target: Arc<dyn Target>,
    pub content: Vec<u8>,
    pub rows: u64,
}

#[derive(Default)]
pub(crate) struct Written {
    pub memory: usize,
    /// The rows that were left out, each with why the sink can never take it.
    pub refused: Vec<(usize, String)>,
}

#[derive(Clone)]
enum Form {
    Encoded(Arc<Encoder>),
    Table(Arc<Table>),
}

/// A sink, fitted to a stream's fields.
#[derive(Clone)]
pub(crate) struct SinkWriter {
    pub destination: Destination,
    /// Its name in metrics.
    pub label: Arc<str>,
    pub fields: Fields,
    key: Vec<usize>,
    form: Form,
    quotes_decimals: bool,
}

impl SinkWriter {
    pub fn is_file(&self) -> bool {
        matches!(&self.destination, Destination::Outbox(target) if target.name().starts_with(super::file::PREFIX))
    }

    /// A relative path starts at `base`.
    pub fn new(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        if sink.delete_when.is_some() && sink.key.is_empty() {
            return Err(Error::invalid("`delete_when` needs a `key`, which says what to delete"));
        }
        let key = fields.select(&sink.key)?.1;
        let encoder = |topic| Encoder::new(&sink.encoding, fields, sink.quotes_decimals, topic, base).map(Arc::new);
        let (destination, label, form) = match &sink.kind {
            Kind::Kafka(topic) => {
                check_name("topic", topic, 249)?;
                (
                    Destination::Topic(topic.as_str().into()),
                    format!("kafka:{topic}"),
                    Form::Encoded(encoder(Some(topic))?),
                )
            }
            Kind::Postgres { .. } if !matches!(*sink.encoding, Encoding::Json) => {
                return Err(Error::invalid("Postgres takes each field as a column. Remove `format`"));
            }
            Kind::Postgres { url, table } => {
                let target = Arc::new(Table::new(url, table, fields, &key, sink.sets_aside, base)?);
                (Destination::Outbox(target.clone()), format!("postgres:{table}"), Form::Table(target))
            }
            _ if !key.is_empty() => return Err(Error::invalid("only Kafka and Postgres have `key` and `delete_when`")),
            Kind::File(path) => {
                let encoder = encoder(None)?;
                let target = Arc::new(FileTarget::new(&base.join(path), encoder.file_header())?);
                (Destination::Outbox(target), format!("file:{}", path.display()), Form::Encoded(encoder))
            }
            Kind::Stdout => {
                let encoder = encoder(None)?;
                (
                    Destination::Outbox(Arc::new(Stdout::new(encoder.file_header()))),
                    "stdout".to_owned(),
                    Form::Encoded(encoder),
                )
            }
        };
        Ok(Self {
            destination,
            label: label.into(),
            fields: fields.clone(),
            key,
            form,
            quotes_decimals: sink.quotes_decimals,
        })
    }

    /// A writer for [`Self::write_document`]. A table has a column for each of `fields`.
    pub fn for_documents(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        if !sink.key.is_empty() || sink.delete_when.is_some() || !matches!(*sink.encoding, Encoding::Json) {
            return Err(Error::invalid(
                "dead letters are JSON and have no key. Remove `key`, `delete_when` and `format`",
            ));
        }
        Self::new(sink, fields, base)
    }

    /// Learns what it needs from a registry or a table. It is called at each recovery, before any row is written.
    pub async fn prepare(&self) -> Result<()> {
        let outcome = match self.form.clone() {
            Form::Encoded(encoder) if encoder.needs_id() => blocking(move || encoder.prepare()).await,
            Form::Encoded(_) => Ok(()),
            Form::Table(table) => table.inspect().await,
        };
        outcome.map_err(|error| error.within(format!("the sink {}", self.label)))
    }

    pub fn limits(&self, limits: &Limits) -> RecordLimits {
        match &self.destination {
            Destination::Topic(topic) => limits.of_record(topic),
            Destination::Outbox(_) => RecordLimits::NONE,
        }
    }

    /// Gives whether the row has a key.
    fn write_key(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> bool {
        match self.key[..] {
            [] => {}
            [only] => write_plain(out, &row[only]),
            _ => write_json(
                out,
                &Value::List(self.key.iter().map(|&index| row[index].clone()).collect()),
                self.quotes_decimals,
            ),
        }
        self.key.len() > 1 || self.key.first().is_some_and(|&only| !row[only].is_null())
    }

    /// The rows where `deletes` is true become tombstones.
    pub fn write(
        &self,
        chunk: &Chunk,
        deletes: Option<&BooleanArray>,
        limits: RecordLimits,
        outputs: &mut Outputs,
    ) -> Written {
        let (columns, mut written) = (chunk.views(&self.fields), Written::default());
        let (mut key, mut payload, mut values, mut run) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let rules = if let Form::Table(table) = &self.form { table.rules() } else { Arc::default() };
        for row in 0..chunk.len() {
            key.clear();
            payload.clear();
            values.clear();
            values.extend(columns.iter().map(|column| column.get(row)));
            let is_delete = deletes.is_some_and(|deletes| deletes.is_valid(row) && deletes.value(row));
            let outcome = match (&self.form, &self.destination) {
                (Form::Table(table), _) => {
                    table.write(&rules, &mut payload, &values, is_delete).map(|()| run.extend_from_slice(&payload))
                }
                (Form::Encoded(encoder), Destination::Outbox(_)) => {
                    encoder.write(&mut payload, &mut values).map(|()| encoder.frame(&mut run, &payload))
                }
                (Form::Encoded(encoder), Destination::Topic(topic)) => {
                    let has_key = self.write_key(&mut key, &values);
                    let encoded = if is_delete { Ok(()) } else { encoder.write(&mut payload, &mut values) };
                    encoded.and_then(|()| self.check_record(key.len() + payload.len(), has_key, limits)).map(|()| {
                        written.memory +=
                            send(topic, has_key.then_some(&key), (!is_delete).then_some(&payload), outputs);
                    })
                }
            };
            written.refused.extend(outcome.err().map(|cause| (row, cause)));
        }
        written.memory += self.append((chunk.len() - written.refused.len()) as u64, &run, outputs);
        written
    }

    fn check_record(&self, size: usize, has_key: bool, limits: RecordLimits) -> Result<(), String> {
        // A sink with no `key` is at fault itself. Kafka refuses it, rather than `on_error` taking every row.
        if let [only] = self.key[..]
            && limits.needs_key
            && !has_key
        {
            let field = &self.fields[only].name;
            return Err(format!("its key `{field}` is null, and {} is compacted, so it needs a key", self.label));
        }
        if size > limits.bytes {
            return Err(format!(
                "its record takes {size} bytes, and {} takes at most {}. \
                 Raise that topic's max.message.bytes, and let Tine read it (DescribeConfigs)",
                self.label, limits.bytes
            ));
        }
        Ok(())
    }

    /// Writes one record that is JSON already. Gives how much memory it takes.
    pub fn write_document(&self, json: &[u8], outputs: &mut Outputs) -> Result<usize> {
        Ok(match (&self.form, &self.destination) {
            (Form::Table(table), _) => self.append(1, &table.document(json)?, outputs),
            (_, Destination::Topic(topic)) => send(topic, None, Some(json), outputs),
            (_, Destination::Outbox(_)) => self.append(1, &[json, b"\n"].concat(), outputs),
        })
    }

    /// Adds a run of rows to the outbox. Gives how much memory it takes.
    fn append(&self, rows: u64, run: &[u8], outputs: &mut Outputs) -> usize {
        let (Destination::Outbox(target), 1..) = (&self.destination, rows) else { return 0 };
        let new = || Lines { target: target.clone(), content: Vec::new(), rows: 0 };
        let lines = find_or_add(&mut outputs.outbox, |known| Arc::ptr_eq(&known.target, target), new);
        match &self.form {
            Form::Encoded(encoder) => encoder.put_run(&mut lines.content, rows, run),
            Form::Table(table) => table.put_run(&mut lines.content, run),
        }
        lines.rows += rows;
        run.len()
    }
}

/// Gives how much memory the record takes.
fn send(topic: &Arc<str>, key: Option<&[u8]>, payload: Option<&[u8]>, outputs: &mut Outputs) -> usize {
    let new = || Outgoing { topic: topic.clone(), keys: Arena::default(), payloads: Arena::default() };
    let outgoing = find_or_add(&mut outputs.topics, |known| known.topic == *topic, new);
    outgoing.keys.push(key);
    outgoing.payloads.push(payload);
    key.map_or(0, <[u8]>::len) + payload.map_or(0, <[u8]>::len) + 3 * size_of::<usize>()
}

fn find_or_add<T>(list: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = list.iter().position(is_wanted).unwrap_or_else(|| {
        list.push(new());
        list.len() - 1
    });
    &mut list[index]
}
