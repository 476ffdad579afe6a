//! Encodes a stream's rows for a sink.
//!
//! A row is written whole or not at all. One that the sink could never take is left out, and the caller is told why.

use super::{
    file::{self, FileTarget},
    options::{Kind, Sink},
    outputs::Outputs,
    postgres::{Change, PostgresTarget},
    records::RecordWriter,
    stdout::Stdout,
    target::Target,
};
use crate::{
    base::{Error, Result, blocking, check_name},
    data::{Chunk, Column, Fields, Type, Value},
    format::{Content, Encoder},
    kafka::{Limits, Record},
};
use arrow::array::{Array, ArrayRef, BooleanArray};
use std::{path::Path, sync::Arc};

/// Some rows for a sink, with what has been worked out for each.
pub(crate) struct SinkRows<'a> {
    pub chunk: &'a Chunk,
    /// The rows where it is true delete their key: in Kafka, as tombstones.
    pub deletes: Option<&'a BooleanArray>,
    /// The values of each of [`Sink::header_expressions`].
    pub headers: Vec<(&'a ArrayRef, &'a Type)>,
}

impl SinkRows<'_> {
    /// A null condition deletes nothing.
    #[inline]
    fn is_delete(&self, row: usize) -> bool {
        self.deletes.is_some_and(|deletes| deletes.is_valid(row) && deletes.value(row))
    }
}

/// What came of writing a chunk.
pub(crate) struct Written {
    /// How much memory the output takes.
    pub memory: usize,
    /// The index of each row that was left out, with why the sink can never take it.
    pub refused: Vec<(usize, String)>,
}

/// How a sink's rows become bytes, and leave the daemon.
#[derive(Clone)]
enum Destination {
    /// As records, in the batch's transaction.
    Kafka(Arc<RecordWriter>),
    /// In the sink's format, to this target after the commit.
    Lines(Arc<Encoder>, Arc<dyn Target>),
    /// As COPY reads a table's columns, after the commit.
    Table(Arc<PostgresTarget>),
}

impl Destination {
    /// A table needs columns for only the first `needed` fields.
    fn new(sink: &Sink, fields: &Fields, needed: usize, base: &Path) -> Result<Self> {
        if sink.delete_when.is_some() && sink.key.is_empty() {
            return Err(Error::invalid("`delete_when` needs a `key`, which says what to delete"));
        }
        let (_key_fields, key) = fields.select(&sink.key)?;
        if !key.is_empty() && matches!(sink.kind, Kind::File(_) | Kind::Stdout | Kind::Own(_)) {
            return Err(Error::invalid("only Kafka and Postgres have `key` and `delete_when`"));
        }
        if !sink.record.is_default() && !matches!(sink.kind, Kind::Kafka { .. }) {
            return Err(Error::invalid("only Kafka has `key_format`, `value`, `headers` and `timestamp`"));
        }
        let new_format = || Encoder::new(&sink.encoding, Content::rows(fields), sink.quotes_decimals, None, base);
        Ok(match &sink.kind {
            Kind::Kafka { topics, .. } => Self::Kafka(RecordWriter::new(sink, topics, fields, base)?.into()),
            Kind::Postgres { url, table } => {
                if !sink.is_json() {
                    return Err(Error::invalid("Postgres takes each field as a column. Remove `format`"));
                }
                let key = (sink.is_of_view || !key.is_empty()).then_some(&key[..]);
                Self::Table(PostgresTarget::new(url, table, fields, needed, key, sink.sets_aside, base)?.into())
            }
            Kind::File(path) => {
                let format = new_format()?;
                let target = FileTarget::new(&base.join(path), format.file_header())?;
                Self::Lines(format.into(), Arc::new(target))
            }
            Kind::Own(target) => {
                if !sink.is_json() {
                    return Err(Error::invalid("a sink of your own takes rows, and has no format. Remove that"));
                }
                check_name("sink", target.name().trim_start_matches("own:"), 200)?;
                Self::Lines(new_format()?.into(), Arc::new(target.clone()))
            }
            Kind::Stdout => {
                let format = new_format()?;
                let target = Stdout::new(format.file_header());
                Self::Lines(format.into(), Arc::new(target))
            }
        })
    }
}

/// A sink, fitted to a stream's fields.
#[derive(Clone)]
pub(crate) struct SinkWriter {
    destination: Destination,
    /// The sink's name in metrics and messages.
    pub label: Arc<str>,
    pub fields: Fields,
    /// Why a file's path promises something else than what is written to it, if it does.
    pub misleading_path: Option<String>,
}

impl SinkWriter {
    /// A relative path starts at `base`.
    pub fn new(sink: &Sink, fields: &Fields, base: &Path) -> Result<Self> {
        Self::needing(sink, fields, fields.len(), base)
    }

    /// A writer for [`Self::write_document`]. A table has a column for the first `needed` fields, and may have more.
    pub fn for_documents(sink: &Sink, fields: &Fields, needed: usize, base: &Path) -> Result<Self> {
        if !sink.key.is_empty() || sink.delete_when.is_some() || !sink.is_json() {
            return Err(Error::invalid(
                "dead letters are JSON and have no key. Remove `key`, `delete_when` and `format`",
            ));
        }
        if !sink.record.is_default() || sink.topic_field().is_some() {
            return Err(Error::invalid("a dead letter has all of its record inside. Give its sink only one `topic`"));
        }
        Self::needing(sink, fields, needed, base)
    }

    fn needing(sink: &Sink, fields: &Fields, needed: usize, base: &Path) -> Result<Self> {
        Ok(Self {
            destination: Destination::new(sink, fields, needed, base)?,
            misleading_path: if let Kind::File(path) = &sink.kind {
                file::misleading_path(path, &sink.encoding)
            } else {
                None
            },
            label: sink.label().into(),
            fields: fields.clone(),
        })
    }

    /// The topics that it writes in each batch's transaction.
    pub fn topics(&self) -> Vec<Arc<str>> {
        match &self.destination {
            Destination::Kafka(records) => records.topics().cloned().collect(),
            Destination::Lines(..) | Destination::Table(_) => Vec::new(),
        }
    }

    /// What takes its rows after each commit, unless Kafka does.
    pub fn target(&self) -> Option<Arc<dyn Target>> {
        match &self.destination {
            Destination::Kafka(_) => None,
            Destination::Lines(_, target) => Some(target.clone()),
            Destination::Table(table) => Some(table.clone()),
        }
    }

    pub fn is_file(&self) -> bool {
        self.target().is_some_and(|target| target.name().starts_with(file::PREFIX))
    }

    /// Learns what encoding needs from a schema registry or a table. Each recovery calls it before any row is written.
    pub async fn prepare(&self) -> Result<()> {
        let outcome = match self.destination.clone() {
            Destination::Kafka(records) if records.needs_ids() => blocking(move || records.prepare()).await,
            Destination::Kafka(_) | Destination::Lines(..) => Ok(()),
            Destination::Table(table) => table.inspect().await,
        };
        outcome.map_err(|error| error.within(format!("the sink {}", self.label)))
    }

    /// Fails if the sink's table is there, and can't take the rows. It changes nothing.
    pub async fn check_table(&self) -> Result<()> {
        match &self.destination {
            Destination::Table(table) => table.check().await,
            Destination::Kafka(_) | Destination::Lines(..) => Ok(()),
        }
    }

    /// The size of the largest document that it takes.
    pub fn most_bytes(&self, limits: &Limits) -> usize {
        self.topics().iter().map(|topic| limits.of_record(topic).bytes).fold(usize::MAX, usize::min)
    }

    /// Adds some rows of a batch whose time is `time_ms` to `outputs`.
    pub fn write(&self, rows: &SinkRows<'_>, limits: &Limits, time_ms: i64, outputs: &mut Outputs) -> Written {
        let mut line = Vec::new();
        let mut run = Vec::new();
        let refused = match &self.destination {
            Destination::Kafka(records) => {
                let mut writer = records.start(limits, time_ms, outputs);
                let refused = self.write_rows(rows, |row, values| writer.write(values, rows.is_delete(row)));
                return Written { memory: writer.memory, refused };
            }
            Destination::Table(table) => {
                let columns = table.columns();
                self.write_rows(rows, |row, values| {
                    let change = if rows.is_delete(row) { Change::Delete } else { Change::Put };
                    line.clear();
                    columns.write_line(&mut line, values, change)?;
                    run.extend_from_slice(&line);
                    Ok(())
                })
            }
            Destination::Lines(format, _) => self.write_rows(rows, |_row, values| {
                line.clear();
                format.write(&mut line, values)?;
                format.frame(&mut run, &line);
                Ok(())
            }),
        };
        Written { memory: self.add_run(rows.chunk.len() - refused.len(), &run, outputs), refused }
    }

    /// Adds one record that is JSON already to `outputs`. Gives how much memory it takes.
    pub fn write_document(&self, json: &[u8], outputs: &mut Outputs) -> Result<usize> {
        Ok(match &self.destination {
            Destination::Table(table) => self.add_run(1, &table.columns().document(json)?, outputs),
            Destination::Lines(..) => self.add_run(1, &[json, b"\n"].concat(), outputs),
            Destination::Kafka(records) => {
                records.topics().map(|topic| outputs.add_record(topic, Record::new(None, Some(json)))).sum()
            }
        })
    }

    /// Hands each row's index and values to `write_row`. Gives the rows that it refused, with its reasons.
    fn write_rows(
        &self,
        rows: &SinkRows<'_>,
        mut write_row: impl FnMut(usize, &[Value<'_>]) -> Result<(), String>,
    ) -> Vec<(usize, String)> {
        let mut columns = rows.chunk.views(&self.fields);
        columns.extend(rows.headers.iter().map(|(values, ty)| Column::new(values, ty)));
        let mut values = Vec::new();
        let mut refused = Vec::new();
        for row in 0..rows.chunk.len() {
            values.clear();
            values.extend(columns.iter().map(|column| column.get(row)));
            if let Err(reason) = write_row(row, &values) {
                refused.push((row, reason));
            }
        }
        refused
    }

    /// Adds a *run*, which is so many encoded rows, to what the target will get. Gives how much memory it takes.
    fn add_run(&self, rows: usize, run: &[u8], outputs: &mut Outputs) -> usize {
        if rows == 0 {
            return 0;
        }
        let lines = outputs.lines_for(&self.target().expect("a topic takes records, not runs"));
        match &self.destination {
            Destination::Lines(format, _) => format.put_run(&mut lines.content, rows as u64, run),
            Destination::Table(table) => table.columns().put_run(&mut lines.content, run),
            Destination::Kafka(_) => unreachable!("it has a target"),
        }
        lines.rows += rows as u64;
        run.len()
    }
}
