//! An Avro schema as a flat list of types with their names resolved, so that a recursive type is only an index.

use crate::{
    data::Value,
    format::{text::write_json, wire::decimal_from_bytes},
};
use apache_avro::{
    Schema,
    schema::{InnerDecimalSchema, UuidSchema},
};
use std::{collections::HashMap, ops::Index};

/// The place of a type in its [`AvroSchema`].
pub(super) type TypeIndex = usize;

/// The type of a whole record.
pub(super) const ROOT: TypeIndex = 0;

/// One type of a schema. A `size` is that of a `fixed`. With none, the bytes follow their length.
#[derive(Clone, Debug)]
pub(super) enum AvroType {
    Null,
    Bool,
    Int { is_long: bool },
    Float,
    Double,
    String,
    Bytes { size: Option<usize> },
    Uuid { size: Option<usize> },
    Decimal { size: Option<usize>, precision: usize, scale: usize },
    BigDecimal,
    Date,
    Timestamp { unit: TimeUnit, is_local: bool },
    Enum(Vec<String>),
    Array(TypeIndex),
    Map(TypeIndex),
    Union(Vec<TypeIndex>),
    Record(Vec<Member>),
}

/// What a timestamp counts.
#[derive(Clone, Copy, Debug)]
pub(super) enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    #[inline]
    pub fn per_second(self) -> i64 {
        match self {
            Self::Millis => 1_000,
            Self::Micros => 1_000_000,
            Self::Nanos => 1_000_000_000,
        }
    }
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
    types: Vec<AvroType>,
}

impl Index<TypeIndex> for AvroSchema {
    type Output = AvroType;

    #[inline(always)]
    fn index(&self, ty: TypeIndex) -> &AvroType {
        &self.types[ty]
    }
}

impl AvroSchema {
    /// Parses the first text as the schema. The others define the types that it names.
    pub fn parse(texts: &[String]) -> Result<Self, String> {
        let (root, others) = texts.split_first().ok_or("there is no schema")?;
        // A schema comes from outside, so a panic of the library is a refusal like any other.
        let parsed =
            std::panic::catch_unwind(|| Schema::parse_str_with_list(root, others).map_err(|cause| cause.to_string()));
        let Ok(parsed) = parsed else { return Err("it is not an Avro schema".to_owned()) };
        let (root, others) = parsed?;

        let mut flattener = Flattener::default();
        for schema in &others {
            flattener.collect_definitions(schema);
        }
        flattener.collect_definitions(&root);
        flattener.add(&root)?;
        Ok(Self { types: flattener.types })
    }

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

    /// A member's default, as the JSON that a field of the matching type reads.
    pub fn default_json(&self, member: &Member) -> Option<String> {
        let default = member.default.as_ref()?;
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
            _ => return Some(default.to_string()),
        };
        let mut json = Vec::new();
        write_json(&mut json, &value, false);
        String::from_utf8(json).ok()
    }
}

/// A schema writes bytes as a string of the characters that have the same numbers.
fn default_bytes(default: &serde_json::Value) -> Option<Vec<u8>> {
    Some(default.as_str()?.chars().map(|character| character as u8).collect())
}

/// Turns the library's tree of a schema into a list.
#[derive(Default)]
struct Flattener<'a> {
    types: Vec<AvroType>,
    /// The definition of each named type, by its full name.
    definitions: HashMap<String, &'a Schema>,
    /// The index of each named type that has been added, or is being added.
    indexes: HashMap<String, TypeIndex>,
}

impl<'a> Flattener<'a> {
    fn collect_definitions(&mut self, schema: &'a Schema) {
        let is_reference = matches!(schema, Schema::Ref { .. });
        if !is_reference && let Some(name) = schema.name() {
            self.definitions.insert(name.fullname(None), schema);
        }
        for child in children(schema) {
            self.collect_definitions(child);
        }
    }

    /// Adds a type and all that it holds. A named type is added only once.
    fn add(&mut self, mut schema: &'a Schema) -> Result<TypeIndex, String> {
        let index = self.types.len();
        if let Some(name) = schema.name() {
            let name = name.fullname(None);
            if let Some(&known) = self.indexes.get(&name) {
                return Ok(known);
            }
            schema = self.definitions.get(&name).ok_or_else(|| format!("it does not define the type {name}"))?;
            self.indexes.insert(name, index);
        }
        // The type holds its place before its children are added, since they may refer to it.
        self.types.push(AvroType::Null);
        let mut child_types = Vec::new();
        for child in children(schema) {
            child_types.push(self.add(child)?);
        }
        self.types[index] = flat_type(schema, child_types);
        Ok(index)
    }
}

fn children(schema: &Schema) -> Vec<&Schema> {
    match schema {
        Schema::Array(array) => vec![&array.items],
        Schema::Map(map) => vec![&map.types],
        Schema::Union(union) => union.variants().iter().collect(),
        Schema::Record(record) => record.fields.iter().map(|field| &field.schema).collect(),
        _ => Vec::new(),
    }
}

/// The type of a schema whose [`children`] have these indexes.
fn flat_type(schema: &Schema, child_types: Vec<TypeIndex>) -> AvroType {
    match schema {
        // No reference comes here, since `Flattener::add` has put its definition in its place.
        Schema::Null | Schema::Ref { .. } => AvroType::Null,
        Schema::Boolean => AvroType::Bool,
        Schema::Int | Schema::TimeMillis => AvroType::Int { is_long: false },
        Schema::Long | Schema::TimeMicros => AvroType::Int { is_long: true },
        Schema::Float => AvroType::Float,
        Schema::Double => AvroType::Double,
        Schema::String | Schema::Uuid(UuidSchema::String) => AvroType::String,
        Schema::Bytes => AvroType::Bytes { size: None },
        Schema::Fixed(fixed) | Schema::Duration(fixed) => AvroType::Bytes { size: Some(fixed.size) },
        Schema::Uuid(UuidSchema::Bytes) => AvroType::Uuid { size: None },
        Schema::Uuid(UuidSchema::Fixed(fixed)) => AvroType::Uuid { size: Some(fixed.size) },
        Schema::Decimal(decimal) => {
            let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
            AvroType::Decimal { size, precision: decimal.precision.get(), scale: decimal.scale }
        }
        Schema::BigDecimal => AvroType::BigDecimal,
        Schema::Date => AvroType::Date,
        Schema::TimestampMillis => AvroType::Timestamp { unit: TimeUnit::Millis, is_local: false },
        Schema::TimestampMicros => AvroType::Timestamp { unit: TimeUnit::Micros, is_local: false },
        Schema::TimestampNanos => AvroType::Timestamp { unit: TimeUnit::Nanos, is_local: false },
        Schema::LocalTimestampMillis => AvroType::Timestamp { unit: TimeUnit::Millis, is_local: true },
        Schema::LocalTimestampMicros => AvroType::Timestamp { unit: TimeUnit::Micros, is_local: true },
        Schema::LocalTimestampNanos => AvroType::Timestamp { unit: TimeUnit::Nanos, is_local: true },
        Schema::Enum(choices) => AvroType::Enum(choices.symbols.clone()),
        Schema::Array(_) => AvroType::Array(child_types[0]),
        Schema::Map(_) => AvroType::Map(child_types[0]),
        Schema::Union(_) => AvroType::Union(child_types),
        Schema::Record(record) => {
            let members = record.fields.iter().zip(child_types).map(|(field, ty)| Member {
                name: field.name.clone(),
                aliases: field.aliases.clone(),
                default: field.default.clone(),
                ty,
            });
            AvroType::Record(members.collect())
        }
    }
}
