//! Finds the writer's schema of each record, and reads the record by it.
//!
//! Reading never calls the registry. Schemas are fetched beforehand, so that no decoding thread waits for a server.

use super::{
    container::Container,
    options::Avro,
    plan::Plan,
    schema::{AvroSchema, ROOT},
};
use crate::{
    base::{Error, Result},
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        registry::{AvroLookup, RegistryClient, split_schema_id},
        row::Row,
        wanted::Wanted,
        wire::Input,
    },
};
use parking_lot::RwLock;
use std::{collections::BTreeMap, path::Path, sync::Arc};

/// A schema that records were written with, and how the wanted fields are read from them.
#[derive(Debug)]
pub(crate) struct WriterSchema {
    schema: AvroSchema,
    plan: Plan,
}

/// What the registry has said of a schema's id.
#[derive(Debug)]
enum Fetched {
    Usable(Arc<WriterSchema>),
    /// The records that name the id are bad for this cause. The id is asked for again when more of them come.
    Unusable(String),
}

/// The writer's schemas that one run of records has at hand.
#[derive(Default)]
pub(in crate::format) struct SchemaCache {
    /// The schema of the run's file, if it is from one.
    of_file: Option<Arc<WriterSchema>>,
    /// The last record's schema from the registry, which spares the next record a lock.
    last: Option<RegisteredSchema>,
}

struct RegisteredSchema {
    id: u32,
    writer: Arc<WriterSchema>,
}

impl SchemaCache {
    pub fn of_file(schema: Arc<WriterSchema>) -> Self {
        Self { of_file: Some(schema), last: None }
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
    registry: Option<RegistryClient>,
    fetched: RwLock<BTreeMap<u32, Fetched>>,
}

impl AvroReader {
    pub(in crate::format) fn new(options: &Avro, wanted: &Wanted, base: &Path, is_file: bool) -> Result<Self> {
        let reader_schema = options.read_schema(base)?.map(|source| source.schema);
        let registry = match &options.registry {
            Some(registry) => Some(RegistryClient::new(registry, base)?),
            None => None,
        };
        if is_file && registry.is_some() {
            return Err(Error::invalid("an Avro file holds its own schema. Remove `registry`"));
        }
        if !is_file && reader_schema.is_none() && registry.is_none() {
            return Err(Error::invalid(
                "Avro from Kafka needs its schema. Write `avro: {registry: URL}` or `avro: {schema: FILE}`",
            ));
        }
        let mut reader =
            Self { wanted: wanted.clone(), reader_schema, fixed_schema: None, registry, fetched: RwLock::default() };
        if reader.registry.is_none()
            && let Some(schema) = &reader.reader_schema
        {
            reader.fixed_schema = Some(reader.plan_for(schema.clone()));
        }
        Ok(reader)
    }

    fn plan_for(&self, schema: AvroSchema) -> Arc<WriterSchema> {
        let plan = Plan::new(&schema, self.reader_schema.as_ref(), &self.wanted);
        Arc::new(WriterSchema { schema, plan })
    }

    /// The writer's schema of the records of a file.
    pub fn of_container(&self, container: &Container) -> Arc<WriterSchema> {
        self.plan_for(container.schema.clone())
    }

    /// Whether a reader's schema may give defaults to records that a registry's schemas describe.
    pub(in crate::format) fn has_defaults(&self) -> bool {
        self.reader_schema.is_some() && self.registry.is_some()
    }

    /// Fetches the schemas that these records name, unless they are known to be usable. It blocks.
    pub(in crate::format) fn fetch_schemas<'a>(&self, payloads: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let Some(registry) = &self.registry else { return Ok(()) };
        let mut ids: Vec<u32> = payloads.filter_map(split_schema_id).map(|(id, _)| id).collect();
        ids.sort_unstable();
        ids.dedup();
        for id in ids {
            let is_usable = matches!(self.fetched.read().get(&id), Some(Fetched::Usable(_)));
            if !is_usable {
                let fetched = self.fetch_schema(registry, id)?;
                self.fetched.write().insert(id, fetched);
            }
        }
        Ok(())
    }

    fn fetch_schema(&self, registry: &RegistryClient, id: u32) -> Result<Fetched> {
        Ok(match registry.avro_schemas(id)? {
            AvroLookup::Found(texts) => match AvroSchema::parse(&texts) {
                Ok(schema) => Fetched::Usable(self.plan_for(schema)),
                Err(cause) => Fetched::Unusable(format!("its schema {id} can't be read: {cause}")),
            },
            AvroLookup::Unusable(cause) => Fetched::Unusable(cause),
        })
    }

    /// Sets the wanted fields of a record.
    #[inline]
    pub(in crate::format) fn read(
        &self,
        payload: &[u8],
        cache: &mut SchemaCache,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let (writer, mut input) = self.schema_of(payload, cache)?;
        writer.plan.read(&writer.schema, &mut input, &Allowance::new(), row)?;
        Ok(check_end(input)?)
    }

    /// Reads a whole record.
    pub(in crate::format) fn tree<'a>(
        &'a self,
        payload: &'a [u8],
        cache: &'a mut SchemaCache,
    ) -> Result<Raw<'a>, Fault> {
        let (writer, mut input) = self.schema_of(payload, cache)?;
        let tree = writer.schema.read(ROOT, &mut input, &Allowance::new(), 0)?;
        check_end(input)?;
        Ok(tree)
    }

    /// The record's schema, and its bytes after any id.
    #[inline]
    fn schema_of<'a, 'p>(
        &'a self,
        payload: &'p [u8],
        cache: &'a mut SchemaCache,
    ) -> Result<(&'a WriterSchema, Input<'p>), Fault> {
        if self.registry.is_none() {
            let Some(writer) = cache.of_file.as_ref().or(self.fixed_schema.as_ref()) else {
                return Err("it has no schema".to_owned().into());
            };
            return Ok((writer, Input::new(payload)));
        }
        let Some((id, rest)) = split_schema_id(payload) else {
            let cure = "For plain Avro, give a `schema` and no `registry`";
            return Err(format!("it does not start with a zero byte and a schema's id. {cure}").into());
        };
        let current = match cache.last.take() {
            Some(last) if last.id == id => last,
            _ => RegisteredSchema { id, writer: self.fetched_schema(id)? },
        };
        Ok((&cache.last.insert(current).writer, Input::new(rest)))
    }

    fn fetched_schema(&self, id: u32) -> Result<Arc<WriterSchema>, Fault> {
        match self.fetched.read().get(&id) {
            Some(Fetched::Usable(writer)) => Ok(writer.clone()),
            Some(Fetched::Unusable(cause)) => Err(cause.clone().into()),
            None => Err(Fault::schema_not_fetched()),
        }
    }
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
