//! The schemas that a spout's records name, fetched once and made ready to read by.
//!
//! Reading never calls the registry. Schemas are fetched beforehand, so that no decoding thread waits for a server.

use super::{
    client::{Lookup, RegistryClient, SchemaKind, SchemaRegistry, SchemaText},
    framing::{Encoded, SchemaId},
};
use crate::{
    base::{Error, Result, THIS_SPOUT, reset_command},
    format::fault::Fault,
};
use itertools::Itertools;
use parking_lot::RwLock;
use std::{collections::BTreeMap, path::Path, sync::Arc};

/// What the registry has said of a schema's id.
#[derive(Debug)]
enum Fetched<T> {
    Usable(Arc<T>),
    /// The records that name the id are bad for this cause. The id is asked for again when more of them come.
    Unusable(String),
}

/// The schema of a run's last record, which spares the next record a lock.
pub(in crate::format) type LastSchema<T> = Option<(SchemaId, Arc<T>)>;

/// Two topics may have their schemas in different contexts, and so one id may stand for two.
type IdInTopic = (Arc<str>, SchemaId);

/// `T` is what a format makes of a schema.
#[derive(Debug)]
pub(in crate::format) struct Schemas<T> {
    client: RegistryClient,
    kind: SchemaKind,
    fetched: RwLock<BTreeMap<IdInTopic, Fetched<T>>>,
}

impl<T> Schemas<T> {
    pub fn new(registry: &SchemaRegistry, kind: SchemaKind, base: &Path) -> Result<Self> {
        Ok(Self { client: RegistryClient::new(registry, base)?, kind, fetched: RwLock::default() })
    }

    /// Fetches the schemas that these records name, unless they are known to be usable. It blocks.
    ///
    /// A schema that `read` refuses stops the job. Its records are not bad, and `on_error` would drop them all.
    pub fn fetch<'a>(
        &self,
        records: impl Iterator<Item = Encoded<'a>>,
        read: impl Fn(&[SchemaText]) -> Result<T, String>,
    ) -> Result<()> {
        let named = records.filter_map(|record| Some((record.topic, record.framed()?.id, record.side)));
        for (topic, id, side) in named.dedup().sorted_by_key(|&(topic, id, _)| (topic, id)).dedup() {
            let key = (topic.clone(), id);
            if matches!(self.fetched.read().get(&key), Some(Fetched::Usable(_))) {
                continue;
            }
            let fetched = match self.client.look_up(id, &side.subject(topic), self.kind)? {
                Lookup::Found(texts) => {
                    Fetched::Usable(read(&texts).map_err(|cause| unreadable(id, topic, &cause))?.into())
                }
                Lookup::Unusable(cause) => Fetched::Unusable(cause),
            };
            self.fetched.write().insert(key, fetched);
        }
        Ok(())
    }

    /// The schema of a record of a run. All records of a run are of one topic.
    #[inline]
    pub fn get<'a>(&self, topic: &Arc<str>, id: SchemaId, last: &'a mut LastSchema<T>) -> Result<&'a T, Fault> {
        let current = match last.take() {
            Some(known @ (last_id, _)) if last_id == id => known,
            _ => (id, self.fetched_schema(topic, id)?),
        };
        let (_, schema) = last.insert(current);
        Ok(schema)
    }

    fn fetched_schema(&self, topic: &Arc<str>, id: SchemaId) -> Result<Arc<T>, Fault> {
        match self.fetched.read().get(&(topic.clone(), id)) {
            Some(Fetched::Usable(schema)) => Ok(schema.clone()),
            Some(Fetched::Unusable(cause)) => Err(cause.clone().into()),
            None => Err(Fault::schema_not_fetched()),
        }
    }
}

fn unreadable(id: SchemaId, topic: &str, cause: &str) -> Error {
    Error::failed(format!(
        "records of the topic {topic} have the schema {id}, which Tine can't read: {cause}. Nothing is lost. To go on \
         without them, move the spout past them with {}",
        reset_command(format_args!("{THIS_SPOUT} --to POSITION"))
    ))
}
