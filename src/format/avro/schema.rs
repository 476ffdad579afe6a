//! An Avro schema as a flat list of types with their names resolved, so that a recursive type is only an index.

use crate::{
    base::excerpt,
    data::Value,
    format::{
        counted::{Counting, TimeUnit},
        json::parse_tree,
        raw::Raw,
        text::write_json,
        wire::decimal_from_bytes,
    },
};
use std::ops::Index;

/// The place of a type in its [`AvroSchema`].
pub(super) type TypeIndex = usize;

/// The type of a whole record.
pub(super) const ROOT: TypeIndex = 0;

/// One type of a schema. A `size` is that of a `fixed`. With none, the bytes follow their length.
#[derive(Clone, Debug)]
pub(super) enum AvroType {
    Null,
    Bool,
    Int { is_long: bool, counting: Option<Counting> },
    Float,
    Double,
    String,
    Bytes { size: Option<usize> },
    Uuid { size: Option<usize> },
    Decimal { size: Option<usize>, precision: usize, scale: usize },
    BigDecimal,
    Date,
    Timestamp { unit: TimeUnit, zone: Zone },
    Enum(Vec<String>),
    Array(TypeIndex),
    Map(TypeIndex),
    Union(Vec<TypeIndex>),
    Record(Vec<Member>),
}

/// What a schema says of the zone of a timestamp.
#[derive(Clone, Copy, Debug)]
pub(super) enum Zone {
    Utc,
    Local,
    /// Connect has one type for both, and calls it UTC. So it is that, unless a field has a `timezone`.
    Either,
}

/// A field of an Avro record. It is called a member here, since a field is one of a stream.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    pub aliases: Vec<String>,
    pub default: Option<serde_json::Value>,
    pub ty: TypeIndex,
}

#[derive(Clone, Debug)]
pub(super) struct AvroSchema {
    pub types: Vec<AvroType>,
}

impl Index<TypeIndex> for AvroSchema {
    type Output = AvroType;

    #[inline(always)]
    fn index(&self, ty: TypeIndex) -> &AvroType {
        &self.types[ty]
    }
}

impl AvroSchema {
    /// The members of a record, or of the first record in a union that has any. Other types have none.
    pub fn members(&self, ty: TypeIndex) -> &[Member] {
        match &self[ty] {
            AvroType::Record(members) => members,
            AvroType::Union(branches) => {
                let mut of_branches = branches.iter().map(|&branch| self.members(branch));
                of_branches.find(|members| !members.is_empty()).unwrap_or_default()
            }
            _ => &[],
        }
    }

    /// What a type takes, for a message.
    pub fn describe(&self, ty: TypeIndex) -> String {
        let words = match &self[ty] {
            AvroType::Null => "null",
            AvroType::Bool => "a bool",
            AvroType::Int { is_long: false, .. } => "an int of 32 bits",
            AvroType::Int { is_long: true, .. } => "an int",
            AvroType::Float => "a float of 32 bits",
            AvroType::Double => "a float",
            AvroType::String => "a string",
            AvroType::Bytes { size: None } => "bytes",
            AvroType::Bytes { size: Some(size) } => return format!("{size} bytes"),
            AvroType::Uuid { .. } => "a UUID",
            AvroType::Decimal { precision, scale, .. } => return format!("a decimal({precision},{scale})"),
            AvroType::BigDecimal => "a big decimal",
            AvroType::Date => "a date",
            AvroType::Timestamp { .. } => "a timestamp",
            AvroType::Enum(symbols) => return format!("a string among {}", excerpt(symbols.join(", "))),
            AvroType::Array(_) => "a list",
            AvroType::Map(_) | AvroType::Record(_) => "a JSON object",
            AvroType::Union(branches) => {
                let plain = branches.iter().filter(|&&branch| !matches!(self[branch], AvroType::Union(_)));
                return Vec::from_iter(plain.map(|&branch| self.describe(branch))).join(" or ");
            }
        };
        words.to_owned()
    }

    /// Gives a record, and those inside it, the names and the defaults of this schema, which is the reader's.
    pub fn resolve(&self, ty: TypeIndex, record: &mut Raw<'_>) {
        let Raw::Map(written) = record else { return };
        for member in self.members(ty) {
            let by_name = written.iter().position(|(name, _)| *name == member.name);
            let by_alias = || written.iter().position(|(name, _)| member.aliases.iter().any(|alias| alias == name));
            if let Some(index) = by_name.or_else(by_alias) {
                let (name, value) = &mut written[index];
                if *name != member.name {
                    *name = member.name.clone().into();
                }
                self.resolve(member.ty, value);
            } else if let Some(default) = self.default_json(member).and_then(|json| parse_tree(json.as_bytes()).ok()) {
                written.push((member.name.clone().into(), default));
            }
        }
    }

    /// A member's default, as the JSON that a field of the matching type reads.
    pub fn default_json(&self, member: &Member) -> Option<String> {
        let default = member.default.as_ref()?;
        // A registry takes a null for the default of any type.
        if default.is_null() {
            return Some(default.to_string());
        }
        // The default of a union is of its first branch.
        let ty = if let AvroType::Union(branches) = &self[member.ty] { *branches.first()? } else { member.ty };
        let value = match self[ty] {
            AvroType::Decimal { scale, .. } => {
                Value::Decimal(decimal_from_bytes(&default_bytes(default)?, scale as i64).ok()?)
            }
            AvroType::Bytes { .. } => Value::Bytes(default_bytes(default)?.into()),
            AvroType::Date => Value::Date(default.as_i64()?.try_into().ok()?),
            AvroType::Timestamp { unit, .. } => {
                let micros = i128::from(default.as_i64()?) * 1_000_000 / i128::from(unit.per_second());
                Value::Timestamp(micros as i64)
            }
            AvroType::Int { counting: Some(counting), .. } => {
                let mut json = Vec::new();
                Raw::Counted(default.as_i64()?, counting).write_json(&mut json);
                return String::from_utf8(json).ok();
            }
            _ => return Some(default.to_string()),
        };
        let mut json = Vec::new();
        write_json(&mut json, &value, false);
        String::from_utf8(json).ok()
    }
}

/// A schema writes bytes as a string of the characters that have the same numbers.
pub(super) fn default_bytes(default: &serde_json::Value) -> Option<Vec<u8>> {
    Some(default.as_str()?.chars().map(|character| character as u8).collect())
}
