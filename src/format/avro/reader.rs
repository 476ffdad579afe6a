//! Finds the writer's schema of each record, and reads the record by it.

use super::{
    container::Container,
    options::{Avro, SINGLE_OBJECT_MARK, single_object_prefix},
    plan::Plan,
    schema::{AvroSchema, AvroType, ROOT},
};
use crate::{
    base::{Error, Result},
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        registry::{Encoded, LastSchema, SchemaKind, Schemas},
        row::Row,
        wanted::Wanted,
        wire::Input,
    },
};
use std::{path::Path, sync::Arc};

/// A schema that records were written with, and how the wanted fields are read from them.
#[derive(Debug)]
pub(crate) struct WriterSchema {
    schema: AvroSchema,
    plan: Plan,
}

/// The writer's schemas that one run of records has at hand.
#[derive(Default)]
pub(in crate::format) struct SchemaCache {
    /// The schema of the run's file, if it is from one.
    of_file: Option<Arc<WriterSchema>>,
    of_registry: LastSchema<WriterSchema>,
}

impl SchemaCache {
    pub fn of_file(schema: Arc<WriterSchema>) -> Self {
        Self { of_file: Some(schema), of_registry: None }
    }
}

/// Reads the Avro of one spout.
#[derive(Debug)]
pub(crate) struct AvroReader {
    wanted: Wanted,
    /// The schema of the `schema` option.
    reader_schema: Option<AvroSchema>,
    /// The same schema as the writer's, where there is no registry to name another.
    fixed_schema: Option<Arc<WriterSchema>>,
    /// What a record of that schema may start with.
    single_object_prefix: Option<Vec<u8>>,
    registry: Option<Schemas<WriterSchema>>,
}

impl AvroReader {
    pub(in crate::format) fn new(options: &Avro, wanted: &Wanted, base: &Path, is_file: bool) -> Result<Self> {
        let source = options.read_schema(base)?;
        let registry = match &options.registry {
            Some(registry) => Some(Schemas::new(registry, SchemaKind::Avro, base)?),
            None => None,
        };
        if is_file && registry.is_some() {
            return Err(Error::invalid("an Avro file holds its own schema. Remove `registry`"));
        }
        if !is_file && source.is_none() && registry.is_none() {
            return Err(Error::invalid(
                "Avro from Kafka needs its schema. Write `avro: {registry: URL}` or `avro: {schema: FILE}`",
            ));
        }
        let mut reader = Self {
            wanted: wanted.clone(),
            single_object_prefix: source.as_ref().and_then(|source| single_object_prefix(&source.text)),
            reader_schema: source.map(|source| source.schema),
            fixed_schema: None,
            registry,
        };
        if reader.registry.is_none()
            && let Some(schema) = &reader.reader_schema
        {
            reader.fixed_schema = Some(reader.plan_for(schema.clone()).into());
        }
        Ok(reader)
    }

    fn plan_for(&self, schema: AvroSchema) -> WriterSchema {
        let plan = Plan::new(&schema, self.reader_schema.as_ref(), &self.wanted);
        WriterSchema { schema, plan }
    }

    /// The writer's schema of the records of a file.
    pub fn of_container(&self, container: &Container) -> Arc<WriterSchema> {
        self.plan_for(container.schema.clone()).into()
    }

    pub(in crate::format) fn has_registry(&self) -> bool {
        self.registry.is_some()
    }

    /// Whether a reader's schema may give defaults to records that a registry's schemas describe.
    pub(in crate::format) fn has_defaults(&self) -> bool {
        self.reader_schema.is_some() && self.has_registry()
    }

    /// Fetches the schemas that these records name. It blocks.
    pub(in crate::format) fn fetch_schemas<'a>(&self, records: impl Iterator<Item = Encoded<'a>>) -> Result<()> {
        let Some(registry) = &self.registry else { return Ok(()) };
        registry.fetch(records, |texts| Ok(self.plan_for(AvroSchema::parse(texts.iter().map(|schema| &*schema.text))?)))
    }

    /// Sets the wanted fields of a record.
    #[inline]
    pub(in crate::format) fn read(
        &self,
        record: Encoded<'_>,
        cache: &mut SchemaCache,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let (writer, mut input) = self.schema_of(record, cache)?;
        let outcome = writer.plan.read(&writer.schema, &mut input, &Allowance::new(), row);
        outcome.map_err(|fault| explain(fault, &writer.schema))?;
        Ok(check_end(input)?)
    }

    /// Reads a whole record, with the names and the defaults of any reader's schema.
    pub(in crate::format) fn tree<'a>(
        &'a self,
        record: Encoded<'a>,
        cache: &'a mut SchemaCache,
    ) -> Result<Raw<'a>, Fault> {
        let (writer, mut input) = self.schema_of(record, cache)?;
        let mut tree = writer.schema.read(ROOT, &mut input, &Allowance::new(), 0)?;
        check_end(input)?;
        if let Some(schema) = &self.reader_schema {
            schema.resolve(ROOT, &mut tree);
        }
        Ok(tree)
    }

    /// The record's schema, and its bytes after any id.
    #[inline]
    fn schema_of<'a, 'r>(
        &'a self,
        record: Encoded<'r>,
        cache: &'a mut SchemaCache,
    ) -> Result<(&'a WriterSchema, Input<'r>), Fault> {
        if let Some(registry) = &self.registry {
            let framed = record.framed().ok_or_else(|| no_id(record.bytes))?;
            return Ok((registry.get(record.topic, framed.id, &mut cache.of_registry)?, Input::new(framed.rest)));
        }
        if let Some(writer) = &cache.of_file {
            return Ok((writer, Input::new(record.bytes)));
        }
        let writer = self.fixed_schema.as_ref().ok_or_else(|| "it has no schema".to_owned())?;
        let datum = self.single_object_prefix.as_ref().and_then(|prefix| record.bytes.strip_prefix(&prefix[..]));
        Ok((writer, Input::new(datum.unwrap_or(record.bytes))))
    }
}

#[cold]
fn no_id(bytes: &[u8]) -> String {
    let kind = if bytes.starts_with(SINGLE_OBJECT_MARK) { "Avro's single-object encoding" } else { "plain Avro" };
    format!("it does not start with a zero byte and a schema's id. For {kind}, give a `schema` and no `registry`")
}

#[cold]
fn explain(fault: Fault, schema: &AvroSchema) -> Fault {
    if matches!(schema[ROOT], AvroType::Record(_) | AvroType::Map(_) | AvroType::Array(_) | AvroType::Union(_)) {
        return fault;
    }
    fault.reworded(|cause| format!("{cause}. The record is one value with no fields, which `from: $value` reads"))
}

/// Bytes after a record's last value are the usual sign of a wrong schema.
fn check_end(input: Input<'_>) -> Result<(), String> {
    match input.rest.len() {
        0 => Ok(()),
        left => Err(format!(
            "{left} bytes follow its last field. Check the schema, and whether records start with a registry's id"
        )),
    }
}
