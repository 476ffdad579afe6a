//! A message and all that it holds, as a flat list in which it is the first.

use super::options::Protobuf;
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::Value,
};
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as Declared, MessageDescriptor};
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    /// With its bits, whether it has a sign, and how it is written.
    Int(u32, bool, Coding),
    Float,
    Double,
    String,
    Bytes,
    Enum(Vec<(i32, String)>),
    Message(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    Varint,
    Zigzag,
    Fixed,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub number: u32,
    pub name: String,
    pub json_name: String,
    pub kind: Kind,
    pub is_list: bool,
    pub is_map: bool,
    /// What it is where a record lacks it. That is null only if the record can tell its absence from a zero.
    pub absent: Value<'static>,
}

/// The well-known messages that stand for one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Record,
    Timestamp,
    Date,
    /// Its first field is the value.
    Wrapper,
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub meaning: Meaning,
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub(super) struct Messages {
    pub all: Vec<Message>,
    /// Where the first stands in its file, as a registry's framing says it.
    pub indices: Vec<i64>,
}

fn member(field: &FieldDescriptor, order: &mut Vec<MessageDescriptor>) -> Member {
    let kind = match field.kind() {
        Declared::Bool => Kind::Bool,
        Declared::Int32 => Kind::Int(32, true, Coding::Varint),
        Declared::Int64 => Kind::Int(64, true, Coding::Varint),
        Declared::Uint32 => Kind::Int(32, false, Coding::Varint),
        Declared::Uint64 => Kind::Int(64, false, Coding::Varint),
        Declared::Sint32 => Kind::Int(32, true, Coding::Zigzag),
        Declared::Sint64 => Kind::Int(64, true, Coding::Zigzag),
        Declared::Fixed32 => Kind::Int(32, false, Coding::Fixed),
        Declared::Fixed64 => Kind::Int(64, false, Coding::Fixed),
        Declared::Sfixed32 => Kind::Int(32, true, Coding::Fixed),
        Declared::Sfixed64 => Kind::Int(64, true, Coding::Fixed),
        Declared::Float => Kind::Float,
        Declared::Double => Kind::Double,
        Declared::String => Kind::String,
        Declared::Bytes => Kind::Bytes,
        Declared::Enum(choices) => {
            Kind::Enum(choices.values().map(|value| (value.number(), value.name().to_owned())).collect())
        }
        Declared::Message(inner) => {
            Kind::Message(order.iter().position(|known| *known == inner).unwrap_or_else(|| {
                order.push(inner);
                order.len() - 1
            }))
        }
    };
    let declared = field.field_descriptor_proto().default_value.clone().filter(|_| kind != Kind::Bytes);
    let absent = match &kind {
        _ if field.supports_presence() => declared.into(),
        Kind::Bool => Value::Bool(false),
        Kind::Int(..) => Value::Int(0),
        Kind::Float | Kind::Double => Value::Float(0.0),
        Kind::String => "".into(),
        Kind::Bytes => Value::Bytes(Vec::new().into()),
        Kind::Enum(choices) => choices.iter().find(|(number, _)| *number == 0).map(|(_, name)| name.clone()).into(),
        Kind::Message(_) => Value::Null,
    };
    let (name, json_name) = (field.name().to_owned(), field.json_name().to_owned());
    Member { number: field.number(), name, json_name, kind, is_list: field.is_list(), is_map: field.is_map(), absent }
}

impl Messages {
    pub fn load(options: &Protobuf, base: &Path) -> Result<Self> {
        let (path, name, mut pool) =
            (&options.descriptor, options.message.trim_start_matches('.'), DescriptorPool::global());
        let refuse = |cause: String| {
            let cure = "Make it with `protoc --include_imports --descriptor_set_out=FILE your.proto`";
            Error::invalid(format!("the descriptor {}: {cause}. {cure}", path.display())).about(&path.to_string_lossy())
        };
        let bytes = std::fs::read(base.join(path)).map_err(|cause| refuse(cause.to_string()))?;
        pool.decode_file_descriptor_set(&bytes[..]).map_err(|cause| refuse(cause.to_string()))?;
        let first = pool.get_message_by_name(name).ok_or_else(|| {
            let own = pool
                .all_messages()
                .map(|message| message.full_name().to_owned())
                .filter(|name| !name.starts_with("google."));
            Error::invalid(format!("the descriptor has no message {}. {}", excerpt(name), suggest(name, own)))
                .about(&options.message)
        })?;
        let (indices, mut order, mut all) =
            (first.path().iter().skip(1).step_by(2).map(|&index| index.into()).collect(), vec![first], Vec::new());
        while let Some(message) = order.get(all.len()).cloned() {
            let meaning = match message.full_name() {
                "google.protobuf.Timestamp" => Meaning::Timestamp,
                "google.type.Date" => Meaning::Date,
                "google.type.Decimal" => Meaning::Wrapper,
                _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => Meaning::Wrapper,
                _ => Meaning::Record,
            };
            all.push(Message { meaning, members: message.fields().map(|field| member(&field, &mut order)).collect() });
        }
        Ok(Self { all, indices })
    }

    /// A message's member, by its name in the .proto file or in JSON.
    pub fn find(&self, message: usize, name: &str) -> Result<&Member> {
        let members = &self.all[message].members;
        let found = members
            .iter()
            .find(|member| member.name == name)
            .or_else(|| members.iter().find(|member| member.json_name == name));
        found.ok_or_else(|| {
            let nearest = suggest(name, members.iter().map(|member| &member.name));
            Error::invalid(format!("the message has no field {}. {nearest}", excerpt(name))).about(name)
        })
    }
}
