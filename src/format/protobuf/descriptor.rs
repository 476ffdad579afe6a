//! A message type and all the message types that it holds, as a flat list, so that a recursive type is only an index.

use super::options::Protobuf;
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::Value,
};
use itertools::Itertools;
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as DeclaredKind, MessageDescriptor};
use std::{fmt, path::Path};

/// The place of a message type in [`Messages::all`].
pub(super) type MessageIndex = usize;

/// The message type of a whole record.
pub(super) const ROOT: MessageIndex = 0;

/// How a value is laid out. It is the low three bits of the *tag* before the value, whose rest is the member's number.
pub(super) mod wire_type {
    pub const VARINT: u64 = 0;
    pub const FIXED_64: u64 = 1;
    pub const LENGTH_DELIMITED: u64 = 2;
    pub const FIXED_32: u64 = 5;
}

/// The declared type of a member's values.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    Int { bits: u32, is_signed: bool, coding: IntCoding },
    Float,
    Double,
    String,
    Bytes,
    Enum(Vec<EnumValue>),
    Message(MessageIndex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IntCoding {
    Varint,
    Zigzag,
    Fixed,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct EnumValue {
    pub number: i32,
    pub name: String,
}

impl Kind {
    /// The wire type of one value of this kind.
    #[inline]
    pub fn wire_type(&self) -> u64 {
        match self {
            Self::Double | Self::Int { bits: 64, coding: IntCoding::Fixed, .. } => wire_type::FIXED_64,
            Self::Float | Self::Int { coding: IntCoding::Fixed, .. } => wire_type::FIXED_32,
            Self::Bool | Self::Int { .. } | Self::Enum(_) => wire_type::VARINT,
            Self::String | Self::Bytes | Self::Message(_) => wire_type::LENGTH_DELIMITED,
        }
    }
}

/// A field of a message. It is called a member here, since a field is one of a stream.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub number: u32,
    pub name: String,
    pub json_name: String,
    pub kind: Kind,
    pub cardinality: Cardinality,
    /// The name of its `oneof`, of whose members a message has at most one.
    pub oneof: Option<String>,
    /// The member's value where a record lacks it. That is null only if the record can tell its absence from a zero.
    pub absent: Value<'static>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cardinality {
    Single,
    List,
    /// A map is written as a list of messages that each hold a key and a value.
    Map,
}

/// What a message stands for. Some well-known messages stand for one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Record,
    /// Its members 1 and 2 are seconds and nanoseconds.
    Timestamp,
    /// Its members 1 to 3 are the year, month and day.
    Date,
    /// Its first member is the value.
    Wrapper,
    /// Its members 1 to 3 are the unscaled value, the precision and the scale. It is read as a record that has those.
    Decimal,
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub meaning: Meaning,
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub(super) struct Messages {
    pub all: Vec<Message>,
    /// Where the root stands in its .proto file, as Confluent's wire format says it: `[1, 0]` is the first message
    /// inside the file's second.
    pub message_indexes: Vec<i64>,
}

impl Messages {
    /// Reads the descriptor, if the options have one. Its relative path starts at `base`.
    pub fn load(options: &Protobuf, base: &Path) -> Result<Option<Self>> {
        let Some((path, name)) = options.descriptor.as_ref().zip(options.message.as_ref()) else { return Ok(None) };
        Ok(Some(Self::of(find_message(&read_pool(path, base)?, name)?)))
    }

    pub fn of(root: MessageDescriptor) -> Self {
        let message_indexes = message_indexes(&root);
        // Reading a message's members adds the messages that they hold to `found`.
        let mut found = vec![root];
        let mut all = Vec::new();
        while let Some(message) = found.get(all.len()).cloned() {
            let mut members = Vec::new();
            for field in message.fields() {
                members.push(member_of(&field, &mut found));
            }
            all.push(Message { meaning: meaning_of(&message), members });
        }
        Self { all, message_indexes }
    }

    /// What a member of this kind takes, for a message.
    pub fn describe(&self, kind: &Kind) -> String {
        let words = match kind {
            Kind::Bool => "a bool",
            Kind::Int { bits, is_signed: true, .. } => return format!("an int of {bits} bits"),
            Kind::Int { bits, is_signed: false, .. } => return format!("an int of {bits} bits with no sign"),
            Kind::Float => "a float of 32 bits",
            Kind::Double => "a float",
            Kind::String => "a string",
            Kind::Bytes => "bytes",
            Kind::Enum(values) => {
                return format!("a string among {}", excerpt(values.iter().map(|value| &value.name).join(", ")));
            }
            Kind::Message(index) => match (self.all[*index].meaning, self.all[*index].members.first()) {
                (Meaning::Wrapper, Some(wrapped)) if !matches!(wrapped.kind, Kind::Message(_)) => {
                    return self.describe(&wrapped.kind);
                }
                (Meaning::Timestamp, _) => "a timestamp",
                (Meaning::Date, _) => "a date",
                (Meaning::Decimal, _) => "a decimal",
                (Meaning::Record | Meaning::Wrapper, _) => "a JSON object, which json_build_object makes",
            },
        };
        words.to_owned()
    }

    /// A message's member, by its name in the .proto file or else in JSON.
    pub fn find(&self, message: MessageIndex, name: &str) -> Result<&Member> {
        let members = &self.all[message].members;
        let by_name = members.iter().find(|member| member.name == name);
        let found = by_name.or_else(|| members.iter().find(|member| member.json_name == name));
        found.ok_or_else(|| {
            let nearest = suggest(name, members.iter().map(|member| &member.name));
            Error::invalid(format!("the message has no field {}. {nearest}", excerpt(name))).about(name)
        })
    }
}

/// Fails if two of the members that a message is given are of one `oneof`. A reader would drop the first.
pub(super) fn check_oneofs<'a>(given: impl Iterator<Item = &'a Member>) -> Result<(), String> {
    let mut earlier = Vec::<&Member>::new();
    for member in given {
        let Some(oneof) = &member.oneof else { continue };
        if let Some(other) = earlier.iter().find(|other| other.oneof == member.oneof) {
            return Err(format!(
                "`{}` and `{}` are both set, and the oneof `{oneof}` holds only one. Make the other null",
                other.name, member.name
            ));
        }
        earlier.push(member);
    }
    Ok(())
}

/// See [`Messages::message_indexes`].
pub(super) fn message_indexes(message: &MessageDescriptor) -> Vec<i64> {
    // A descriptor's path has pairs of a field of `descriptor.proto` and an index.
    message.path().iter().skip(1).step_by(2).map(|&index| index.into()).collect()
}

/// The messages of a descriptor file, beside Google's well-known ones.
fn read_pool(path: &Path, base: &Path) -> Result<DescriptorPool> {
    let refusal = |cause: &dyn fmt::Display| {
        let cure = "Make it with `protoc --include_imports --descriptor_set_out=FILE your.proto`";
        Error::invalid(format!("the descriptor {}: {cause}. {cure}", path.display())).about(&path.to_string_lossy())
    };
    let bytes = std::fs::read(base.join(path)).map_err(|cause| refusal(&cause).caused_by(cause))?;
    let mut pool = DescriptorPool::global();
    pool.decode_file_descriptor_set(&bytes[..]).map_err(|cause| refusal(&cause).caused_by(cause))?;
    Ok(pool)
}

fn find_message(pool: &DescriptorPool, given_name: &str) -> Result<MessageDescriptor> {
    let name = given_name.trim_start_matches('.');
    pool.get_message_by_name(name).ok_or_else(|| {
        let names = pool.all_messages().map(|message| message.full_name().to_owned());
        let nearest = suggest(name, names.filter(|name| !name.starts_with("google.")));
        Error::invalid(format!("the descriptor has no message {}. {nearest}", excerpt(name))).about(given_name)
    })
}

fn meaning_of(message: &MessageDescriptor) -> Meaning {
    match message.full_name() {
        "google.protobuf.Timestamp" => Meaning::Timestamp,
        "google.type.Date" => Meaning::Date,
        "google.type.Decimal" => Meaning::Wrapper,
        "confluent.type.Decimal" => Meaning::Decimal,
        _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => Meaning::Wrapper,
        _ => Meaning::Record,
    }
}

fn member_of(field: &FieldDescriptor, found: &mut Vec<MessageDescriptor>) -> Member {
    let kind = kind_of(field, found);
    let cardinality = if field.is_map() {
        Cardinality::Map
    } else if field.is_list() {
        Cardinality::List
    } else {
        Cardinality::Single
    };
    Member {
        number: field.number(),
        name: field.name().to_owned(),
        json_name: field.json_name().to_owned(),
        oneof: field.containing_oneof().map(|oneof| oneof.name().to_owned()),
        absent: absent_value(field, &kind),
        kind,
        cardinality,
    }
}

/// The kind of a field. A message type that is new is added to `found`.
fn kind_of(field: &FieldDescriptor, found: &mut Vec<MessageDescriptor>) -> Kind {
    match field.kind() {
        DeclaredKind::Bool => Kind::Bool,
        DeclaredKind::Int32 => Kind::Int { bits: 32, is_signed: true, coding: IntCoding::Varint },
        DeclaredKind::Int64 => Kind::Int { bits: 64, is_signed: true, coding: IntCoding::Varint },
        DeclaredKind::Uint32 => Kind::Int { bits: 32, is_signed: false, coding: IntCoding::Varint },
        DeclaredKind::Uint64 => Kind::Int { bits: 64, is_signed: false, coding: IntCoding::Varint },
        DeclaredKind::Sint32 => Kind::Int { bits: 32, is_signed: true, coding: IntCoding::Zigzag },
        DeclaredKind::Sint64 => Kind::Int { bits: 64, is_signed: true, coding: IntCoding::Zigzag },
        DeclaredKind::Fixed32 => Kind::Int { bits: 32, is_signed: false, coding: IntCoding::Fixed },
        DeclaredKind::Fixed64 => Kind::Int { bits: 64, is_signed: false, coding: IntCoding::Fixed },
        DeclaredKind::Sfixed32 => Kind::Int { bits: 32, is_signed: true, coding: IntCoding::Fixed },
        DeclaredKind::Sfixed64 => Kind::Int { bits: 64, is_signed: true, coding: IntCoding::Fixed },
        DeclaredKind::Float => Kind::Float,
        DeclaredKind::Double => Kind::Double,
        DeclaredKind::String => Kind::String,
        DeclaredKind::Bytes => Kind::Bytes,
        DeclaredKind::Enum(declared) => {
            let values = declared.values().map(|value| EnumValue { number: value.number(), name: value.name().into() });
            Kind::Enum(values.collect())
        }
        DeclaredKind::Message(message) => {
            if let Some(known) = found.iter().position(|known| *known == message) {
                return Kind::Message(known);
            }
            found.push(message);
            Kind::Message(found.len() - 1)
        }
    }
}

/// See [`Member::absent`].
fn absent_value(field: &FieldDescriptor, kind: &Kind) -> Value<'static> {
    if field.supports_presence() {
        // A default of proto2 is text, which the field's type converts. That of bytes has C's escapes, and is not read.
        return match &field.field_descriptor_proto().default_value {
            Some(default) if *kind != Kind::Bytes => default.clone().into(),
            _ => Value::Null,
        };
    }
    match kind {
        Kind::Bool => Value::Bool(false),
        Kind::Int { .. } => Value::Int(0),
        Kind::Float | Kind::Double => Value::Float(0.0),
        Kind::String => "".into(),
        Kind::Bytes => Value::Bytes(Vec::new().into()),
        Kind::Enum(values) => values.iter().find(|value| value.number == 0).map(|zero| zero.name.clone()).into(),
        Kind::Message(_) => Value::Null,
    }
}
