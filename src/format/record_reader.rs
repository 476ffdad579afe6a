//! Reads one record into one row: from its payload, its key and its metadata.

use super::{
    connect::{ConnectType, Described},
    debezium::{self, Event},
    fault::Fault,
    field::InputField,
    hints,
    input::{Envelope, Format},
    json::FastPath,
    key::{KeyReader, SchemaCaches},
    mongodb,
    payload::PayloadReader,
    raw::Raw,
    records::{Extras, Header, Record, Records},
    registry::Encoded,
    row::Row,
    sources::{OutsideField, Sources},
    table::{PrimaryKey, RecordChange},
    wanted::Wanted,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Fields},
};
use std::path::Path;

/// What the readers remember from one record of a run to the next, so as not to work it out again.
#[derive(Default)]
pub(super) struct RunCache {
    fast_path: FastPath,
    pub of_values: SchemaCaches,
    pub of_keys: SchemaCaches,
}

/// What a payload says of its row.
#[derive(Clone, Copy, PartialEq)]
enum Statement {
    Row,
    Delete,
    /// A delete that leaves it to the record's key to say of which row.
    DeleteByKey,
}

/// What a table asks of a payload.
struct TableReading<'a> {
    key: &'a PrimaryKey,
    /// The fields that the payload leaves as they were.
    unchanged: &'a mut Vec<usize>,
}

/// Reads the records of one spout, one at a time.
#[derive(Debug)]
pub(super) struct RecordReader {
    pub format: Format,
    pub sources: Sources,
    pub payload_reader: PayloadReader,
    pub key_reader: KeyReader,
    /// No field reads from inside a payload, so that may be in any format.
    pub is_opaque: bool,
    pub fields: Fields,
}

impl RecordReader {
    /// `inputs` says where each of `fields` comes from.
    pub fn new(format: &Format, inputs: &[InputField], fields: &Fields, base: &Path, is_file: bool) -> Result<Self> {
        let mut sources = Sources::default();
        for field in inputs {
            let name = &field.name;
            sources.add(field, format).map_err(|error| error.within(format!("field `{name}`")).about(name))?;
        }
        sources.extras.key |= !is_file && format.is_debezium() && sources.wanted.child(mongodb::ID).is_some();
        let payload_reader = PayloadReader::new(format, &sources, base, is_file)?;
        if is_file && format.key_format.is_some() {
            return Err(Error::invalid("the lines of a file have no keys. Remove `key_format`").about("key_format"));
        }
        let key_reader = KeyReader::new(&format.format_of_keys(), base).map_err(|error| error.within("key_format"))?;
        let is_opaque = sources.reads_only_whole_payloads() && format.envelope.is_none();
        Ok(Self { format: format.clone(), sources, payload_reader, key_reader, is_opaque, fields: fields.clone() })
    }

    /// What is needed of each Kafka record, by the fields or to find its schemas.
    pub fn extras(&self) -> Extras {
        let of_fields = self.sources.extras;
        let has_ids = self.payload_reader.needs_headers() || (of_fields.key && self.key_reader.needs_headers());
        Extras { headers: of_fields.headers || has_ids, ..of_fields }
    }

    /// Fills the whole row of a record.
    #[inline]
    pub fn read_record(&self, record: Record<'_>, row: &mut Row<'_>, cache: &mut RunCache) -> Result<(), Fault> {
        if let Some(payload) = record.value()
            && self.read_payload(record.run, payload, None, row, cache)? == Statement::DeleteByKey
        {
            self.read_id_of_document(record, row, &mut cache.of_keys)?;
        }
        self.read_outside(record, |_| true, row)?;
        if !self.sources.key.is_empty() {
            self.read_key(record, &self.sources.key, None, row, &mut cache.of_keys)?;
        }
        row.finish()
    }

    /// As [`Self::read_record`], for a table. Of a delete it reads only the primary key.
    pub fn read_table_record(
        &self,
        key: &PrimaryKey,
        record: Record<'_>,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<RecordChange, Fault> {
        let mut unchanged = Vec::new();
        let statement = match record.value() {
            None => Statement::DeleteByKey,
            Some(payload) => self.read_payload(
                record.run,
                payload,
                Some(TableReading { key, unchanged: &mut unchanged }),
                row,
                cache,
            )?,
        };
        let is_delete = statement != Statement::Row;
        let mut finish = || {
            self.read_outside(record, |field| !is_delete || key.fields.contains(&field), row)?;
            let wanted = if is_delete { &key.in_key } else { &self.sources.key };
            let of_tombstone = (statement == Statement::DeleteByKey && key.is_in_payload()).then_some(key);
            if self.sources.extras.key && (!wanted.is_empty() || of_tombstone.is_some()) {
                self.read_key(record, wanted, of_tombstone, row, &mut cache.of_keys)?;
            }
            key.finish(row, is_delete, &unchanged)
        };
        finish().map_err(|fault| if record.payload.is_none() { as_tombstone(fault) } else { fault })?;
        Ok(match (is_delete, &unchanged[..]) {
            (true, _) => RecordChange::Delete,
            (false, []) => RecordChange::Whole,
            (false, fields) => {
                RecordChange::Partial(fields.iter().map(|&field| self.fields[field].name.clone()).collect())
            }
        })
    }

    /// Notes if the key of a run's first record would give a tombstone another primary key than the record has.
    pub fn compare_first_key(&self, key: &PrimaryKey, run: &Records, rows: &Chunk, caches: &mut SchemaCaches) {
        let is_first_a_row = rows.len() > 0 && rows.place(0).is_some_and(|place| place.offset == run.offsets[0]);
        if !is_first_a_row || !key.is_in_payload() || !self.sources.extras.key || self.format.skips_tombstones() {
            return;
        }
        let slots = &self.sources.slots;
        let mut columns: Vec<_> = slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, 1)).collect();
        let mut row = Row { slots, columns: &mut columns, index: 0 };
        let tombstone = Record { run, index: 0, payload: None, content: None };
        // A tombstone whose key can't be read is a bad record, which needs no warning.
        if self.read_key(tombstone, &Wanted::default(), Some(key), &mut row, caches).is_err() {
            return;
        }
        for (field, column) in columns.into_iter().enumerate().filter(|(_, column)| column.len() > 0) {
            if column.finish().is_ok_and(|of_key| *of_key != *rows.columns[field].slice(0, 1)) {
                let text = if matches!(self.key_reader, KeyReader::Text) { run.keys.get(0) } else { None };
                self.sources.survey.note_foreign_key(&self.fields[field].name, text.and_then(hints::of_key));
            }
        }
    }

    /// Sets the fields that are the record's metadata, or its whole payload.
    #[inline]
    fn read_outside(
        &self,
        record: Record<'_>,
        is_wanted: impl Fn(usize) -> bool,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        if self.sources.header_survey.is_open() && self.sources.extras.headers {
            let names = record.run.headers_of(record.index).map(|(name, _)| (String::from_utf8_lossy(name), Raw::NULL));
            self.sources.header_survey.note(&Raw::Map(names.collect()), false);
        }
        // A tombstone of a table has no line, and may have that field in its key.
        let is_given = |outside: &&OutsideField| record.payload.is_some() || outside.is_metadata();
        for outside in self.sources.outside.iter().filter(|outside| is_wanted(outside.field)).filter(is_given) {
            let value = self.sources.outside_value(outside, record);
            let value = value.map_err(|cause| Fault::in_field(outside.field, cause))?;
            row.columns[outside.field].push(&value)?;
        }
        Ok(())
    }

    /// Sets the fields that come from the record's key, and for a tombstone the rest of its primary key.
    fn read_key(
        &self,
        record: Record<'_>,
        wanted: &Wanted,
        of_tombstone: Option<&PrimaryKey>,
        row: &mut Row<'_>,
        caches: &mut SchemaCaches,
    ) -> Result<(), Fault> {
        let Some(encoded) = record.key() else { return Ok(()) };
        let mut key = self.key_reader.read(encoded, caches)?;
        if self.format.envelope.is_none() && matches!(key.ty, ConnectType::Unknown | ConnectType::Native) {
            key.ty = &ConnectType::Plain;
        }
        if self.sources.key_survey.is_open() {
            self.sources.key_survey.note(&key.value, false);
        }
        if wanted.fields.is_empty() && matches!(key.value, Raw::Map(_)) {
            debezium::read_columns(&key.value, key.ty, wanted, row, None)?;
        } else {
            key.ty.pick(wanted, &key.value, row)?;
        }
        of_tombstone.map_or(Ok(()), |primary_key| primary_key.read_from_key(&key, row))
    }

    /// Sets the fields that come from the id of a document which is deleted.
    fn read_id_of_document(
        &self,
        record: Record<'_>,
        row: &mut Row<'_>,
        caches: &mut SchemaCaches,
    ) -> Result<(), Fault> {
        if self.sources.extras.key
            && let Some(key) = record.key()
            && let Some(document) = mongodb::document_of_key(&self.key_reader.read(key, caches)?.value)?
        {
            row.pick(&self.sources.wanted, &document)?;
        }
        Ok(())
    }

    /// Sets the fields that come from inside the payload.
    #[inline]
    fn read_payload(
        &self,
        run: &Records,
        payload: Encoded<'_>,
        table: Option<TableReading<'_>>,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<Statement, Fault> {
        let statement = match self.format.envelope {
            None if self.is_opaque => Statement::Row,
            None => self.read_bare(run, payload, row, cache).map(|()| Statement::Row)?,
            Some(envelope) => self.read_enveloped(envelope, payload, table, row, &mut cache.of_values)?,
        };
        if !self.sources.whole.is_empty() {
            let whole = self.payload_reader.tree(payload, None, &mut cache.of_values)?;
            for &field in &self.sources.whole {
                row.put(field, &whole.value)?;
            }
        }
        Ok(statement)
    }

    /// As [`Self::read_payload`], for a payload that is the row itself.
    #[inline]
    fn read_bare(
        &self,
        run: &Records,
        payload: Encoded<'_>,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<(), Fault> {
        // Only JSON and Avro are surveyed. CSV's header and Protobuf's schema already show a field that is missing.
        let is_surveyed = match &self.payload_reader {
            PayloadReader::Text => false,
            PayloadReader::Csv { reader, by_position } => {
                let columns = match &run.header {
                    Header::Csv(of_file) => Some(&**of_file),
                    Header::None | Header::Avro(_) => by_position.as_ref(),
                };
                return reader.read(payload.bytes, columns, run.is_of_file(), row);
            }
            PayloadReader::Protobuf(reader) => return reader.read(payload, &mut cache.of_values.protobuf, row),
            PayloadReader::Json => {
                cache.fast_path.read(payload.bytes, &self.sources.wanted, row)?;
                true
            }
            PayloadReader::Avro(reader) => {
                reader.read(payload, &mut cache.of_values.avro, row)?;
                // A field that records lack is no mistake where a reader's schema may give it a default.
                !reader.has_defaults()
            }
        };
        if is_surveyed
            && self.sources.survey.is_open()
            && let Ok(record) = self.payload_reader.tree(payload, None, &mut cache.of_values)
        {
            self.sources.survey.note(&record.value, false);
        }
        Ok(())
    }

    /// As [`Self::read_payload`], for one from Kafka Connect.
    fn read_enveloped(
        &self,
        envelope: Envelope,
        payload: Encoded<'_>,
        table: Option<TableReading<'_>>,
        row: &mut Row<'_>,
        caches: &mut SchemaCaches,
    ) -> Result<Statement, Fault> {
        let described = self.payload_reader.tree(payload, Some(envelope), caches)?;
        if envelope == Envelope::Connect && described.value.is_null() {
            // Older converters write a tombstone so.
            let cause = "its payload is null, and so is no row. To leave such records out, set `on_error: skip`";
            return if table.is_some() { Ok(Statement::DeleteByKey) } else { Err(cause.to_owned().into()) };
        }
        if envelope == Envelope::Connect {
            self.read_connect_row(described, table.map(|table| table.unchanged), row)?;
            return Ok(Statement::Row);
        }
        if self.sources.source_survey.is_open() {
            self.sources.source_survey.note(&described.value, false);
        }
        let event = Event::new(described)?;
        let changed_row = event.row()?;
        match (table, changed_row) {
            (Some(TableReading { key, .. }), _) if event.is_delete => {
                if let Some((old_row, ty)) = changed_row {
                    debezium::read_columns(old_row, ty, &key.in_row, row, None)?;
                }
                event.read_envelope(&key.in_envelope, row)?;
            }
            (table, _) => {
                if let Some(table) = &table {
                    event.check_key_is_kept(&table.key.in_row)?;
                }
                if let Some((columns, ty)) = changed_row {
                    self.survey(columns, ty);
                    let unchanged = table.map(|table| table.unchanged);
                    let found = debezium::read_columns(columns, ty, &self.sources.wanted, row, unchanged)?;
                    if !event.is_delete && !event.is_of_documents() {
                        self.sources.survey.note_columns(columns, found, &self.sources.wanted);
                    }
                }
                event.read_envelope(&self.sources.envelope, row)?;
            }
        }
        Ok(match changed_row {
            None => Statement::DeleteByKey,
            Some(_) if event.is_delete => Statement::Delete,
            Some(_) => Statement::Row,
        })
    }

    fn read_connect_row(
        &self,
        Described { value, ty }: Described<'_>,
        mut unchanged: Option<&mut Vec<usize>>,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let wanted = &self.sources.wanted;
        if !matches!(value, Raw::Map(_)) {
            return ty.pick(wanted, &value, row);
        }
        let found = debezium::read_columns(&value, ty, wanted, row, unchanged.as_deref_mut())?;
        // A path may start at the wrapper, as it must with no envelope, unless the row has a column of that name.
        if let Some(inside) = wanted.child("payload")
            && matches!(ty, ConnectType::Struct(_))
            && value.member("payload").is_none()
        {
            debezium::read_columns(&value, ty, inside, row, unchanged)?;
            self.survey(&Raw::Map([value.members(), &[("payload".into(), value.clone())]].concat()), ty);
        } else {
            self.survey(&value, ty);
            if matches!(ty, ConnectType::Struct(_)) {
                self.sources.survey.note_columns(&value, found, wanted);
            }
        }
        Ok(())
    }

    fn survey(&self, columns: &Raw<'_>, ty: &ConnectType) {
        if self.sources.survey.is_open() {
            self.sources.survey.note(columns, matches!(ty, ConnectType::Struct(_)));
        }
    }
}

fn as_tombstone(fault: Fault) -> Fault {
    fault.reworded(|cause| {
        format!("{cause}. The record is a tombstone, whose key must give the primary key: set `key_format`, or `tombstones: skip`")
    })
}
