//! A user's options for Avro.

use super::schema::AvroSchema;
use crate::{
    base::{Error, Result},
    format::registry::SchemaRegistry,
};
use std::path::{Path, PathBuf};

/// Where Avro's schemas come from. An Avro file has its own, and a sink with none makes one of its fields.
#[derive(Clone, Debug, Default)]
pub struct Avro {
    schema: Option<PathBuf>,
    pub(in crate::format) registry: Option<SchemaRegistry>,
}

impl Avro {
    /// Records are of the schema in this file. Beside a registry, a spout takes only its defaults and aliases from it.
    pub fn schema(mut self, path: impl Into<PathBuf>) -> Self {
        self.schema = Some(path.into());
        self
    }

    /// Each record starts with the id of its schema there. A sink's subject is `<topic>-value`.
    pub fn registry(mut self, registry: SchemaRegistry) -> Self {
        self.registry = Some(registry);
        self
    }

    pub(super) fn read_schema(&self, base: &Path) -> Result<Option<(String, AvroSchema)>> {
        let Some(path) = &self.schema else { return Ok(None) };
        let refuse = |cause: String| {
            Error::invalid(format!("the schema {}: {cause}", path.display())).about(&path.to_string_lossy())
        };
        let text = std::fs::read_to_string(base.join(path)).map_err(|cause| refuse(cause.to_string()))?;
        let text = text.trim_start_matches('\u{FEFF}').to_owned();
        AvroSchema::parse(std::slice::from_ref(&text)).map(|shapes| Some((text, shapes))).map_err(refuse)
    }
}
