//! A user's options for Avro.

use super::schema::AvroSchema;
use crate::{
    base::{Error, Result},
    format::registry::SchemaRegistry,
};
use apache_avro::{Schema, rabin::Rabin};
use std::{
    fmt,
    path::{Path, PathBuf},
};

pub(in crate::format) const SINGLE_OBJECT_MARK: &[u8] = b"\xC3\x01";

/// Where Avro's schemas come from. An Avro file has its own, and a sink with none makes one of its fields.
#[derive(Clone, Debug, Default)]
pub struct Avro {
    pub(in crate::format) schema: Option<PathBuf>,
    pub(in crate::format) registry: Option<SchemaRegistry>,
}

impl Avro {
    /// Records are of the schema in this file. Beside a registry, a spout takes only its defaults and aliases from it.
    pub fn schema(mut self, path: impl Into<PathBuf>) -> Self {
        self.schema = Some(path.into());
        self
    }

    /// Each record has the id of its schema there. A sink's subject is `<topic>-value`, or for keys `<topic>-key`.
    pub fn registry(mut self, registry: SchemaRegistry) -> Self {
        self.registry = Some(registry);
        self
    }

    /// Reads the file of the `schema` option, if that is given. A relative path starts at `base`.
    pub(super) fn read_schema(&self, base: &Path) -> Result<Option<SchemaSource>> {
        let Some(path) = &self.schema else { return Ok(None) };
        let refusal = |cause: &dyn fmt::Display| {
            Error::invalid(format!("the schema {}: {cause}", path.display())).about(&path.to_string_lossy())
        };
        let text = std::fs::read_to_string(base.join(path)).map_err(|cause| refusal(&cause).caused_by(cause))?;
        let text = text.trim_start_matches('\u{FEFF}').to_owned();
        let source = SchemaSource::parse(text).map_err(|cause| refusal(&cause))?;
        Ok(Some(source))
    }
}

/// A schema that stands alone, with the text that it was parsed from.
pub(super) struct SchemaSource {
    pub text: String,
    pub schema: AvroSchema,
}

impl SchemaSource {
    pub fn parse(text: String) -> Result<Self, String> {
        let schema = AvroSchema::parse([text.as_str()])?;
        Ok(Self { text, schema })
    }
}

/// What a record of a schema starts with in Avro's *single-object encoding*: a mark, and the schema's fingerprint.
pub(super) fn single_object_prefix(schema: &str) -> Option<Vec<u8>> {
    // A schema comes from outside, so a panic of the library is a refusal like any other.
    let fingerprint = std::panic::catch_unwind(|| Some(Schema::parse_str(schema).ok()?.fingerprint::<Rabin>()));
    Some([SINGLE_OBJECT_MARK, &fingerprint.ok()??.bytes].concat())
}
