//! Finds out which message each record is, and reads it by that one's plan.

use super::{
    descriptor::{Messages, message_indexes},
    options::Protobuf,
    read::MessagePlan,
    registered::messages_of,
};
use crate::{
    base::{Error, Result},
    format::{
        fault::Fault,
        notices::Notices,
        raw::Raw,
        registry::{Encoded, Framed, LastSchema, SchemaId, SchemaKind, SchemaText, Schemas},
        row::Row,
        wanted::Wanted,
        wire::Input,
    },
};
use prost_reflect::MessageDescriptor;
use smallvec::SmallVec;
use std::{path::Path, sync::OnceLock};

/// No more of a record's message indexes are read than this.
const MAX_MESSAGE_INDEXES: i64 = 100;

/// One message of a schema that a registry holds.
#[derive(Debug)]
pub(in crate::format) struct Registered {
    indexes: Vec<i64>,
    name: String,
    /// It is nested beside a `map<…>` of the schema's text, where clients count differently.
    has_doubtful_place: bool,
    /// `None` if it is read by the local descriptor, or is not the spout's message.
    plan: Option<MessagePlan>,
}

/// The registry's messages that one run of records has at hand.
pub(in crate::format) type MessageCache = LastSchema<Vec<Registered>>;

/// Reads the Protobuf of one spout.
#[derive(Debug)]
pub(in crate::format) struct ProtobufReader {
    wanted: Wanted,
    /// The full name of the only message that is read.
    message: Option<String>,
    /// The plan by the `descriptor`.
    local: Option<MessagePlan>,
    registry: Option<Schemas<Vec<Registered>>>,
    /// What the first record was, to tell if others are of another type.
    first_id: OnceLock<SchemaId>,
    first_name: OnceLock<String>,
    pub notices: Notices,
}

impl ProtobufReader {
    /// Reads any descriptor, and checks that its message has what is wanted.
    pub fn new(options: &Protobuf, wanted: &Wanted, base: &Path, is_file: bool) -> Result<Self> {
        let local = Messages::load(options, base)?.map(|messages| MessagePlan::new(messages, wanted));
        if let Some(error) = local.as_ref().and_then(|plan| plan.missing.first()) {
            return Err(error.clone());
        }
        if is_file && local.is_none() {
            return Err(Error::invalid("the messages of a file name no schema. Give a `descriptor` and a `message`"));
        }
        let registry = match &options.registry {
            Some(registry) if !is_file => Some(Schemas::new(registry, SchemaKind::Protobuf, base)?),
            _ => None,
        };
        Ok(Self {
            wanted: wanted.clone(),
            message: options.message_name().map(str::to_owned),
            local,
            registry,
            first_id: OnceLock::new(),
            first_name: OnceLock::new(),
            notices: Notices::default(),
        })
    }

    /// Fetches the schemas that these records name. It blocks.
    pub fn fetch_schemas<'a>(&self, records: impl Iterator<Item = Encoded<'a>>) -> Result<()> {
        let Some(registry) = &self.registry else { return Ok(()) };
        registry.fetch(records, |schemas| self.plan_all(schemas))
    }

    fn plan_all(&self, schemas: &[SchemaText]) -> Result<Vec<Registered>, String> {
        // Neither base64 nor a map that is spelled out as its entries has this character.
        let has_map_syntax = schemas[0].text.contains('<');
        let mut all = Vec::new();
        for message in messages_of(schemas)? {
            let name = message.full_name().to_owned();
            let indexes = message_indexes(&message);
            let mut outer = std::iter::successors(message.parent_message(), MessageDescriptor::parent_message);
            let has_doubtful_place = has_map_syntax && outer.any(|outer| outer.fields().any(|field| field.is_map()));
            let needs_plan = self.local.is_none() && self.message.as_ref().is_none_or(|chosen| *chosen == name);
            let plan = needs_plan.then(|| MessagePlan::new(Messages::of(message), &self.wanted));
            all.push(Registered { indexes, name, has_doubtful_place, plan });
        }
        Ok(all)
    }

    /// Sets the wanted fields of a record.
    #[inline]
    pub fn read(&self, record: Encoded<'_>, cache: &mut MessageCache, row: &mut Row<'_>) -> Result<(), Fault> {
        let (plan, message) = self.plan_of(record, cache)?;
        plan.read(message, row)
    }

    /// Reads a whole record.
    pub fn tree<'a>(&'a self, record: Encoded<'a>, cache: &'a mut MessageCache) -> Result<Raw<'a>, Fault> {
        let (plan, message) = self.plan_of(record, cache)?;
        plan.tree(message)
    }

    /// The full name of the chosen message.
    pub fn message_name(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// The full name of a record's message, if the registry has told it.
    pub fn message_of(&self, record: Encoded<'_>) -> Option<String> {
        let framed = record.framed()?;
        let (indexes, _) = split_indexes(&framed).ok()?;
        let mut cache = MessageCache::default();
        let schema = self.registry.as_ref()?.get(record.topic, framed.id, &mut cache).ok()?;
        Some(schema.iter().find(|message| message.indexes == indexes[..])?.name.clone())
    }

    /// A record's plan, and its message after any id. No message starts as an id does, so the two can be told apart.
    #[inline]
    fn plan_of<'a, 'r>(
        &'a self,
        record: Encoded<'r>,
        cache: &'a mut MessageCache,
    ) -> Result<(&'a MessagePlan, &'r [u8]), Fault> {
        let Some(framed) = record.framed() else {
            let cause = "it names no schema of the registry. For plain Protobuf, give a `descriptor` and a `message`";
            return Ok((self.local.as_ref().ok_or_else(|| cause.to_owned())?, record.bytes));
        };
        let (indexes, message) = split_indexes(&framed)?;
        let plan = match &self.registry {
            Some(registry) => self.registered_plan(registry.get(record.topic, framed.id, cache)?, &indexes)?,
            None => self.unchecked_plan(framed.id, &indexes)?,
        };
        Ok((plan, message))
    }

    fn registered_plan<'a>(&'a self, schema: &'a [Registered], indexes: &[i64]) -> Result<&'a MessagePlan, String> {
        let Some(Registered { name, has_doubtful_place, plan, .. }) =
            schema.iter().find(|message| message.indexes == indexes)
        else {
            return Err(format!("it is message {indexes:?} of its schema, which has no such message"));
        };
        if *has_doubtful_place {
            self.notices.raise("place beside a map", || {
                format!(
                    "its records are taken for {name} by their place among nested messages, as Confluent's Java client counts. \
                     Clients of other languages count a map too, and may mean another message. If one of those writes \
                     them, move the messages to the top of their file"
                )
            });
        }
        match &self.message {
            Some(chosen) if chosen != name => {
                return Err(format!(
                    "it is a {name}, and `message` is {chosen}. To leave others out, set `on_error: skip`"
                ));
            }
            Some(_) => {}
            None => self.note_name(name),
        }
        let plan = plan.as_ref().or(self.local.as_ref()).expect("the chosen message has a plan of one kind");
        if let Some(error) = plan.missing.first() {
            self.notices.raise(name, || format!("a field is null in some records of {name}: {error}"));
        }
        Ok(plan)
    }

    fn note_name(&self, name: &str) {
        let first = self.first_name.get_or_init(|| name.to_owned());
        if first != name {
            self.notices.raise("several messages", || {
                format!(
                    "its records are of {first} and of {name}, and all become rows. To read only one, set `message`"
                )
            });
        }
    }

    /// With no registry, only the place of a message in its file tells it from another.
    fn unchecked_plan(&self, id: SchemaId, indexes: &[i64]) -> Result<&MessagePlan, String> {
        let plan = self.local.as_ref().expect("options with no registry have a descriptor");
        let expected = &plan.messages.message_indexes;
        if indexes != expected {
            let cure = "Use the producer's file, or give the format its `registry`";
            return Err(format!("it is message {indexes:?} of its .proto file, and `message` is {expected:?}. {cure}"));
        }
        let first = *self.first_id.get_or_init(|| id);
        if first != id {
            self.notices.raise("several ids", || {
                format!(
                    "its records have the schemas {first} and {id}, which may be of different messages, and all are \
                     read as `message`. Give the format its `registry`, so that Tine can tell"
                )
            });
        }
        Ok(plan)
    }
}

/// The message indexes that follow a record's id, and its message.
#[inline]
fn split_indexes<'a>(framed: &Framed<'a>) -> Result<(SmallVec<[i64; 4]>, &'a [u8]), String> {
    let mut input = Input::new(framed.rest_of_header.unwrap_or(framed.rest));
    let count = input.zigzag()?;
    let mut indexes = SmallVec::new();
    for _ in 0..count.min(MAX_MESSAGE_INDEXES) {
        indexes.push(input.zigzag()?);
    }
    // No indexes stand for the file's first message.
    if indexes.is_empty() {
        indexes.push(0);
    }
    Ok((indexes, if framed.rest_of_header.is_some() { framed.rest } else { input.rest }))
}
