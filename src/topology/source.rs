//! A spout together with the fields of its rows.

use super::names::owned;
use crate::{
    base::{Error, Result, check_name},
    data::{Fields, Type},
    format::{Decoder, Format, TableFields},
    runtime::{ErrorPolicy, OnError, SpoutNode},
    spout::{
        BatchSpout, Batched, EventTime, FileSpout, KafkaFactory, KafkaSpout, OpaquePartitionedSpout, Partitioned,
        PartitionedSpout, Rich, RichSpout, Spout, SpoutFactory, UsersSpout,
    },
};
use std::{path::Path, sync::Arc};

/// Makes a spout of bytes, given the folder where relative paths start.
type MakeRecordSpout = Box<dyn FnOnce(&Path, &Arc<Decoder>) -> Result<Arc<dyn SpoutFactory>>>;

/// Makes a spout that emits rows of these fields.
type MakeRowSpout = Box<dyn FnOnce(&Fields) -> Arc<dyn SpoutFactory>>;

enum SourceInput {
    Records { format: Box<Format>, is_file: bool, factory: MakeRecordSpout },
    Rows { fields: Result<Fields>, factory: MakeRowSpout },
}

/// Where a stream's rows come from.
pub struct Source {
    input: SourceInput,
    on_error: OnError,
    event_time: Option<EventTime>,
    loads_first: bool,
    primary_key: Option<Vec<String>>,
    delete_when: Option<String>,
    version: Option<String>,
}

/// What makes a spout a table.
pub(crate) struct TableOptions {
    pub primary_key: Vec<String>,
    pub delete_when: Option<String>,
    pub version: Option<String>,
    pub on_error: OnError,
    pub is_kafka: bool,
    /// Its rows come from a decoder, which says what each record changes.
    pub is_decoded: bool,
}

impl Source {
    fn new(input: SourceInput) -> Self {
        Self {
            input,
            on_error: OnError::Stop,
            event_time: None,
            loads_first: false,
            primary_key: None,
            delete_when: None,
            version: None,
        }
    }

    /// Reads Kafka topics, without end.
    pub fn kafka(spout: KafkaSpout, format: Format) -> Self {
        Self::decoded(format, false, |_, decoder| {
            spout.check()?;
            Ok(Arc::new(KafkaFactory(spout, decoder.clone())))
        })
    }

    /// Reads the lines of the files that a glob matches, plain or gzipped, and then ends.
    pub fn file(glob: impl Into<String>, format: Format) -> Self {
        let glob = glob.into();
        Self::decoded(format, true, move |base, decoder| {
            let extras = decoder.extras();
            if extras.key || extras.timestamp || extras.headers {
                return Err(Error::invalid("the lines of a file have no $key, $timestamp or $headers"));
            }
            Ok(Arc::new(FileSpout::new(base, &glob, decoder.clone())?))
        })
    }

    pub(crate) fn decoded(
        format: Format,
        is_file: bool,
        spout: impl FnOnce(&Path, &Arc<Decoder>) -> Result<Arc<dyn SpoutFactory>> + 'static,
    ) -> Self {
        Self::new(SourceInput::Records { format: Box::new(format), is_file, factory: Box::new(spout) })
    }

    /// A general spout, and the fields of the rows that it emits.
    pub fn spout(spout: impl Spout, fields: &[(&str, Type)]) -> Self {
        let factory: MakeRowSpout = Box::new(|fields| Arc::new(UsersSpout::new(spout, fields.clone())));
        Self::new(SourceInput::Rows { fields: Fields::declared(fields.to_vec()), factory })
    }

    /// A non-transactional spout that emits a few rows a call.
    pub fn rich(spout: impl RichSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Rich(spout, Default::default()), fields)
    }

    /// A non-transactional spout that emits a batch a call.
    pub fn batch(spout: impl BatchSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Batched(spout), fields)
    }

    /// A transactional spout of partitions.
    pub fn partitioned<S: PartitionedSpout>(spout: S, fields: &[(&str, Type)]) -> Self {
        Self::spout(Partitioned(spout, Some(S::replay_partition_batch)), fields)
    }

    /// An opaque spout of partitions.
    pub fn opaque_partitioned(spout: impl OpaquePartitionedSpout, fields: &[(&str, Type)]) -> Self {
        Self::spout(Partitioned(spout, None), fields)
    }

    /// Sets what becomes of a record that can't be read.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.on_error = on_error;
        self
    }

    /// Gives its rows an event time, which windows, joins and a `ttl` downstream then go by.
    pub fn event_time(mut self, event_time: EventTime) -> Self {
        self.event_time = Some(event_time);
        self
    }

    /// Has it catch up before any other spout starts, as the spout of a table should.
    pub fn load_first(mut self) -> Self {
        self.loads_first = true;
        self
    }

    /// Makes it a table: each record replaces the row of its key. Debezium's deletes and Kafka's tombstones delete that.
    ///
    /// Only a [view](crate::Topology::view) or [`Stream::changes`](crate::Stream::changes) can read a table.
    pub fn primary_key(mut self, fields: &[&str]) -> Self {
        self.primary_key = Some(owned(fields));
        self
    }

    /// Has a table delete the key's row for each record that meets a SQL condition.
    pub fn delete_when(mut self, condition: impl Into<String>) -> Self {
        self.delete_when = Some(condition.into());
        self
    }

    /// Has a table ignore a record in which this field is lower than its key has had. By default the later record wins.
    pub fn version(mut self, field: impl Into<String>) -> Self {
        self.version = Some(field.into());
        self
    }

    pub(crate) fn table(&self) -> Option<TableOptions> {
        Some(TableOptions {
            primary_key: self.primary_key.clone()?,
            delete_when: self.delete_when.clone(),
            version: self.version.clone(),
            on_error: self.on_error.clone(),
            is_kafka: matches!(self.input, SourceInput::Records { is_file: false, .. }),
            is_decoded: matches!(self.input, SourceInput::Records { .. }),
        })
    }

    fn check_table(&self) -> Result<()> {
        let (option, mistake) = match &self.primary_key {
            None if self.delete_when.is_some() => {
                ("delete_when", "`delete_when` needs a `primary_key`, which says what to delete")
            }
            None if self.version.is_some() => ("version", "`version` needs a `primary_key`, which says whose it is"),
            Some(key) if key.is_empty() => ("primary_key", "a `primary_key` needs at least one field"),
            Some(_) if self.event_time.is_some() => (
                "event_time",
                "a table's rows change, so they have no `event_time`. To order its records, use `version`",
            ),
            _ => return Ok(()),
        };
        Err(Error::invalid(mistake).about(option))
    }

    /// Checks the source, as the spout that follows `earlier`. Relative paths start at `base`.
    pub(super) fn into_spout(self, name: &str, earlier: &[Arc<SpoutNode>], base: &Path) -> Result<SpoutNode> {
        check_name("spout", name, 200)?;
        if earlier.iter().any(|spout| *spout.name == *name) {
            return Err(Error::invalid("there is already a spout of this name"));
        }
        self.check_table()?;
        // The spouts' event clocks come first among a batch's, in their order.
        let clock = earlier.iter().filter(|spout| spout.time.is_some()).count();
        let fit_time = |fields: &Fields, is_finite: bool| match &self.event_time {
            Some(time) => time.fit(fields, is_finite, clock).map(Some),
            None => Ok(None),
        };
        let is_of_table = self.primary_key.is_some();
        let (factory, fields, decoder, time) = match self.input {
            SourceInput::Rows { factory, fields } => {
                let fields = fields?;
                let factory = factory(&fields);
                let time = fit_time(&fields, factory.kind().is_finite)?;
                (factory, fields, None, time)
            }
            SourceInput::Records { mut format, is_file, factory } => {
                format.table = self.primary_key.map(|primary_key| TableFields { primary_key, version: self.version });
                let mut decoder = Decoder::new(&format, base, is_file)?;
                let time = fit_time(&decoder.fields, is_file)?;
                decoder.event_time = time.map(|time| (time.column, time.max_future));
                decoder.keeps_metadata = !is_file && matches!(self.on_error, OnError::DeadLetter(_));
                let decoder = Arc::new(decoder);
                (factory(base, &decoder)?, decoder.fields.clone(), Some(decoder), time)
            }
        };
        let on_error = ErrorPolicy { is_of_table, ..ErrorPolicy::new(name, &self.on_error, base)? };
        Ok(SpoutNode { name: name.into(), factory, fields, decoder, on_error, time, loads_first: self.loads_first })
    }
}
