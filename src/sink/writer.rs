//! Encodes rows for a sink, and gathers what a batch has written.

use super::{Sink, Target, file::FileTarget, options::Kind, stdout::Stdout};
use crate::{
    data::{Arena, Chunk, Error, Fields, Result, Value, check_name},
    format::{JsonEncoder, write_json, write_plain},
    kafka::{Limits, Outgoing},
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
    /// The rows that were left out, each with its size as a record.
    pub too_large: Vec<(usize, usize)>,
}

/// A sink, fitted to a stream's fields.
#[derive(Clone)]
pub(crate) struct SinkWriter {
    pub destination: Destination,
    /// Its name in metrics.
    pub label: Arc<str>,
    pub fields: Fields,
    key: Vec<usize>,
    /// `None` for plain text.
    encoder: Option<JsonEncoder>,
    quotes_decimals: bool,
}

impl SinkWriter {
    /// A relative path starts at `base`.
    pub fn new(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        let (destination, label) = match &sink.kind {
            Kind::Kafka(topic) => {
                check_name("topic", topic, 249)?;
                (Destination::Topic(topic.as_str().into()), format!("kafka:{topic}"))
            }
            _ if !sink.key.is_empty() || sink.delete_when.is_some() => {
                return Err(Error::invalid("only a Kafka sink has `key` and `delete_when`"));
            }
            Kind::File(path) => {
                (Destination::Outbox(Arc::new(FileTarget::new(&base.join(path))?)), format!("file:{}", path.display()))
            }
            Kind::Stdout => (Destination::Outbox(Arc::new(Stdout)), "stdout".to_owned()),
        };
        if sink.delete_when.is_some() && sink.key.is_empty() {
            return Err(Error::invalid("`delete_when` needs a `key`, which says what to delete"));
        }
        if sink.is_text && fields.len() != 1 {
            return Err(Error::invalid(format!(
                "the text format writes one field, and the stream has {fields}. `project` one"
            )));
        }
        Ok(Self {
            destination,
            label: label.into(),
            fields: fields.clone(),
            key: fields.select(&sink.key)?.1,
            encoder: (!sink.is_text).then(|| JsonEncoder::new(fields, sink.quotes_decimals)),
            quotes_decimals: sink.quotes_decimals,
        })
    }

    /// A writer for [`Self::write_document`].
    pub fn for_documents(sink: &Sink, base: &Path) -> Result<Self> {
        if !sink.key.is_empty() || sink.delete_when.is_some() || sink.is_text {
            return Err(Error::invalid(
                "dead letters are JSON and have no key. Remove `key`, `delete_when` and `format`",
            ));
        }
        Self::new(sink, &Fields::default(), base)
    }

    /// The most bytes that one record may have.
    pub fn limit(&self, limits: &Limits) -> usize {
        match &self.destination {
            Destination::Topic(topic) => limits.of_record(topic),
            Destination::Outbox(_) => usize::MAX,
        }
    }

    /// The rows where `deletes` is true become tombstones.
    pub fn write(&self, chunk: &Chunk, deletes: Option<&BooleanArray>, limit: usize, outputs: &mut Outputs) -> Written {
        let columns = chunk.views(&self.fields);
        let (mut key, mut payload, mut written) = (Vec::new(), Vec::new(), Written::default());
        for row in 0..chunk.len() {
            key.clear();
            payload.clear();
            let has_key = match self.key[..] {
                [] => false,
                [only] => {
                    let value = columns[only].get(row);
                    write_plain(&mut key, &value);
                    !matches!(value, Value::Null)
                }
                _ => {
                    let values = self.key.iter().map(|&index| columns[index].get(row)).collect();
                    write_json(&mut key, &Value::List(values), self.quotes_decimals);
                    true
                }
            };
            let is_delete = deletes.is_some_and(|deletes| deletes.is_valid(row) && deletes.value(row));
            match &self.encoder {
                _ if is_delete => {}
                Some(encoder) => encoder.write(&mut payload, columns.iter().map(|column| column.get(row))),
                None => write_plain(&mut payload, &columns[0].get(row)),
            }
            match key.len() + payload.len() {
                size if size > limit => written.too_large.push((row, size)),
                _ => written.memory += self.push(has_key.then_some(&key), (!is_delete).then_some(&payload), outputs),
            }
        }
        written
    }

    /// Writes one record that is already encoded. Gives how much memory it takes.
    pub fn write_document(&self, json: &[u8], outputs: &mut Outputs) -> usize {
        self.push(None, Some(json), outputs)
    }

    fn push(&self, key: Option<&[u8]>, payload: Option<&[u8]>, outputs: &mut Outputs) -> usize {
        let size = key.map_or(0, <[u8]>::len) + payload.map_or(0, <[u8]>::len);
        match &self.destination {
            Destination::Topic(topic) => {
                let new = || Outgoing { topic: topic.clone(), keys: Arena::default(), payloads: Arena::default() };
                let outgoing = find_or_add(&mut outputs.topics, |known| known.topic == *topic, new);
                outgoing.keys.push(key);
                outgoing.payloads.push(payload);
                size + 3 * size_of::<usize>()
            }
            Destination::Outbox(target) => {
                let new = || Lines { target: target.clone(), content: Vec::new(), rows: 0 };
                let lines = find_or_add(&mut outputs.outbox, |known| Arc::ptr_eq(&known.target, target), new);
                lines.content.extend_from_slice(payload.unwrap_or_default());
                lines.content.push(b'\n');
                lines.rows += 1;
                size + 1
            }
        }
    }
}

fn find_or_add<T>(list: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = list.iter().position(is_wanted).unwrap_or_else(|| {
        list.push(new());
        list.len() - 1
    });
    &mut list[index]
}
