//! A schema with its names resolved, as a flat list in which the first is the record's own.

use apache_avro::{
    Schema,
    schema::{InnerDecimalSchema, UuidSchema},
};
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(super) enum AvroType {
    Null,
    Bool,
    Int {
        is_long: bool,
    },
    Float,
    Double,
    String,
    /// With its size, if it is fixed.
    Bytes(Option<usize>),
    Uuid(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: usize,
        scale: usize,
    },
    BigDecimal,
    Date,
    Timestamp {
        per_second: i64,
        is_local: bool,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    pub aliases: Vec<String>,
    pub default: Option<serde_json::Value>,
    pub shape: usize,
}

#[derive(Clone, Debug)]
pub(super) struct AvroSchema(pub Vec<AvroType>);

#[derive(Default)]
struct Builder<'a> {
    shapes: Vec<AvroType>,
    definitions: HashMap<String, &'a Schema>,
    placed: HashMap<String, usize>,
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

impl<'a> Builder<'a> {
    fn define(&mut self, schema: &'a Schema) {
        if let Some(name) = schema.name().filter(|_| !matches!(schema, Schema::Ref { .. })) {
            self.definitions.insert(name.fullname(None), schema);
        }
        children(schema).into_iter().for_each(|child| self.define(child));
    }

    fn place(&mut self, mut schema: &'a Schema) -> Result<usize, String> {
        let index = self.shapes.len();
        if let Some(name) = schema.name().map(|name| name.fullname(None)) {
            if let Some(&known) = self.placed.get(&name) {
                return Ok(known);
            }
            schema = self.definitions.get(&name).ok_or_else(|| format!("it does not define the type {name}"))?;
            self.placed.insert(name, index);
        }
        self.shapes.push(AvroType::Null);
        let inner = children(schema).into_iter().map(|child| self.place(child)).collect::<Result<Vec<_>, _>>()?;
        let timestamp = |per_second, is_local| AvroType::Timestamp { per_second, is_local };
        self.shapes[index] = match schema {
            Schema::Null | Schema::Ref { .. } => AvroType::Null,
            Schema::Boolean => AvroType::Bool,
            Schema::Int | Schema::TimeMillis => AvroType::Int { is_long: false },
            Schema::Long | Schema::TimeMicros => AvroType::Int { is_long: true },
            Schema::Float => AvroType::Float,
            Schema::Double => AvroType::Double,
            Schema::String | Schema::Uuid(UuidSchema::String) => AvroType::String,
            Schema::Bytes => AvroType::Bytes(None),
            Schema::Fixed(fixed) | Schema::Duration(fixed) => AvroType::Bytes(Some(fixed.size)),
            Schema::Uuid(UuidSchema::Bytes) => AvroType::Uuid(None),
            Schema::Uuid(UuidSchema::Fixed(fixed)) => AvroType::Uuid(Some(fixed.size)),
            Schema::Decimal(decimal) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
                AvroType::Decimal { size, precision: decimal.precision.get(), scale: decimal.scale }
            }
            Schema::BigDecimal => AvroType::BigDecimal,
            Schema::Date => AvroType::Date,
            Schema::TimestampMillis => timestamp(1_000, false),
            Schema::TimestampMicros => timestamp(1_000_000, false),
            Schema::TimestampNanos => timestamp(1_000_000_000, false),
            Schema::LocalTimestampMillis => timestamp(1_000, true),
            Schema::LocalTimestampMicros => timestamp(1_000_000, true),
            Schema::LocalTimestampNanos => timestamp(1_000_000_000, true),
            Schema::Enum(choices) => AvroType::Enum(choices.symbols.clone()),
            Schema::Array(_) => AvroType::Array(inner[0]),
            Schema::Map(_) => AvroType::Map(inner[0]),
            Schema::Union(_) => AvroType::Union(inner),
            Schema::Record(record) => {
                let members = record.fields.iter().zip(inner).map(|(field, shape)| Member {
                    name: field.name.clone(),
                    aliases: field.aliases.clone(),
                    default: field.default.clone(),
                    shape,
                });
                AvroType::Record(members.collect())
            }
        };
        Ok(index)
    }
}

impl AvroSchema {
    /// The first text is the schema, and the others define the types that it names.
    pub fn parse(texts: &[String]) -> Result<Self, String> {
        let (first, others) = texts.split_first().ok_or("there is no schema")?;
        let parsed =
            std::panic::catch_unwind(|| Schema::parse_str_with_list(first, others).map_err(|cause| cause.to_string()));
        let (first, others) = parsed.unwrap_or_else(|_| Err("it is not an Avro schema".to_owned()))?;
        let mut builder = Builder::default();
        others.iter().chain([&first]).for_each(|schema| builder.define(schema));
        builder.place(&first).map(|_| Self(builder.shapes))
    }

    /// The members of a record, or of the one record in a union.
    pub fn members(&self, shape: usize) -> &[Member] {
        match &self.0[shape] {
            AvroType::Record(members) => members,
            AvroType::Union(branches) => branches
                .iter()
                .map(|&branch| self.members(branch))
                .find(|members| !members.is_empty())
                .unwrap_or_default(),
            _ => &[],
        }
    }
}
