//! Finds the schema of each record, and reads the record by it.

use super::{container::Container, options::Avro, plan::Plan, schema::AvroSchema};
use crate::{
    base::{Error, Result},
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        registry::RegistryClient,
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
    shapes: AvroSchema,
    plan: Plan,
}

#[derive(Debug)]
pub(crate) struct AvroReader {
    wanted: Arc<Wanted>,
    schema: Option<AvroSchema>,
    registry: Option<RegistryClient>,
    fixed: Option<Arc<WriterSchema>>,
    /// By id. An `Err` is why records of that id are bad, until the next look.
    known: RwLock<BTreeMap<u32, Result<Arc<WriterSchema>, String>>>,
}

fn framed(payload: &[u8]) -> Option<(u32, &[u8])> {
    let (&[0, a, b, c, d], rest) = payload.split_first_chunk()? else { return None };
    Some((u32::from_be_bytes([a, b, c, d]), rest))
}

impl AvroReader {
    pub(in crate::format) fn new(options: &Avro, wanted: &Arc<Wanted>, base: &Path, is_file: bool) -> Result<Self> {
        let schema = options.read_schema(base)?.map(|(_, shapes)| shapes);
        let registry = options.registry.as_ref().map(|registry| RegistryClient::new(registry, base)).transpose()?;
        if is_file && registry.is_some() {
            return Err(Error::invalid("an Avro file holds its own schema. Remove `registry`"));
        }
        if !is_file && schema.is_none() && registry.is_none() {
            return Err(Error::invalid(
                "Avro from Kafka needs its schema. Write `avro: {registry: URL}` or `avro: {schema: FILE}`",
            ));
        }
        let mut reader = Self { wanted: wanted.clone(), schema, registry, fixed: None, known: RwLock::default() };
        reader.fixed = reader.schema.clone().filter(|_| reader.registry.is_none()).map(|shapes| reader.fit(shapes));
        Ok(reader)
    }

    fn fit(&self, shapes: AvroSchema) -> Arc<WriterSchema> {
        Arc::new(WriterSchema { plan: Plan::new(&shapes, self.schema.as_ref(), &self.wanted), shapes })
    }

    /// For the records of a file.
    pub fn of_container(&self, container: &Container) -> Arc<WriterSchema> {
        self.fit(container.shapes.clone())
    }

    /// Fetches the schemas that these records name. It blocks.
    pub(in crate::format) fn prepare<'a>(&self, payloads: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let Some(registry) = &self.registry else { return Ok(()) };
        let mut ids: Vec<u32> = payloads.filter_map(|payload| Some(framed(payload)?.0)).collect();
        ids.sort_unstable();
        ids.dedup();
        for id in ids.into_iter().filter(|id| !matches!(self.known.read().get(id), Some(Ok(_)))) {
            let parse = |texts: Vec<String>| {
                AvroSchema::parse(&texts).map_err(|cause| format!("its schema {id} can't be read: {cause}"))
            };
            let written = registry.avro_schemas(id)?.and_then(parse).map(|shapes| self.fit(shapes));
            self.known.write().insert(id, written);
        }
        Ok(())
    }

    /// The record's schema, and its bytes after any id. `recent` spares the lock.
    #[inline]
    fn schema_of<'a, 'p>(
        &self,
        payload: &'p [u8],
        recent: &'a mut Option<(u32, Arc<WriterSchema>)>,
    ) -> Result<(&'a WriterSchema, Input<'p>), Fault> {
        if self.registry.is_none() {
            let fixed = || self.fixed.clone().ok_or_else(|| "it has no schema".to_owned());
            let (_, written) = if let Some(recent) = recent { recent } else { recent.insert((0, fixed()?)) };
            return Ok((written, Input(payload)));
        }
        let unframed = || {
            "it does not start with a zero byte and a schema's id. For plain Avro, give a `schema` and no `registry`"
                .to_owned()
        };
        let (id, rest) = framed(payload).ok_or_else(unframed)?;
        let (_, written) = match recent.take().filter(|(known, _)| *known == id) {
            Some(same) => recent.insert(same),
            None => recent.insert((id, self.known.read().get(&id).cloned().ok_or_else(Fault::not_ready)??)),
        };
        Ok((written, Input(rest)))
    }

    #[inline]
    pub(in crate::format) fn read(
        &self,
        payload: &[u8],
        recent: &mut Option<(u32, Arc<WriterSchema>)>,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let (written, mut input) = self.schema_of(payload, recent)?;
        written.plan.read(&written.shapes, &mut input, &Allowance::new(), row)?;
        Ok(at_end(input)?)
    }

    pub(in crate::format) fn tree<'a>(
        &self,
        payload: &'a [u8],
        recent: &'a mut Option<(u32, Arc<WriterSchema>)>,
    ) -> Result<Raw<'a>, Fault> {
        let (written, mut input) = self.schema_of(payload, recent)?;
        let tree = written.shapes.read(0, &mut input, &Allowance::new(), 0)?;
        Ok(at_end(input).map(|()| tree)?)
    }

    /// Whether the schema file gives fields of its own to records that lack them.
    pub(in crate::format) fn has_defaults(&self) -> bool {
        self.schema.is_some() && self.fixed.is_none()
    }
}

fn at_end(input: Input<'_>) -> Result<(), String> {
    match input.0.len() {
        0 => Ok(()),
        left => Err(format!(
            "{left} bytes follow its last field. Check the schema, and whether records start with a registry's id"
        )),
    }
}
