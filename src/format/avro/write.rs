//! Writes rows as Avro records.

use super::{
    container,
    options::Avro,
    schema::{AvroSchema, AvroType},
};
use crate::{
    base::{Error, Result, excerpt, put_signed_64, suggest},
    data::{Decimal, Fields, Type, Value},
    format::{scalar::from_json, text::write_plain, wire::unscaled_bytes},
};
use serde_json::{Value as Json, json};
use std::path::Path;

enum Source {
    Column(usize, Type),
    /// The bytes of a default.
    Fixed(Vec<u8>),
}

pub(crate) struct AvroWriter {
    pub schema: String,
    shapes: AvroSchema,
    /// For each member of the record.
    sources: Vec<Source>,
}

fn derived(ty: &Type) -> Json {
    let plain = match ty {
        Type::Bool => json!("boolean"),
        Type::Int => json!("long"),
        Type::Float => json!("double"),
        Type::String | Type::Json => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::List(item) => json!({"type": "array", "items": derived(item)}),
    };
    json!(["null", plain])
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_signed_64(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

impl AvroSchema {
    /// Whether values of a type can be written as this. Text may take any, but is never a union's first choice.
    fn takes(&self, shape: usize, ty: &Type, as_text: bool) -> bool {
        match (&self.0[shape], ty) {
            (AvroType::Union(branches), _) => branches.iter().any(|&branch| self.takes(branch, ty, as_text)),
            (AvroType::Array(shape), Type::List(item)) => self.takes(*shape, item, as_text),
            (AvroType::Decimal { scale, .. }, Type::Decimal(_, own)) => (usize::from(*own)..=38).contains(scale),
            (AvroType::String, _) => matches!(ty, Type::String | Type::Json) || (as_text && *ty != Type::Bytes),
            (AvroType::Bool, Type::Bool)
            | (AvroType::Int { .. }, Type::Int)
            | (AvroType::Float | AvroType::Double, Type::Float)
            | (AvroType::Enum(_), Type::String)
            | (AvroType::Bytes(_), Type::Bytes)
            | (AvroType::Date, Type::Date)
            | (AvroType::Timestamp { .. }, Type::Timestamp) => true,
            _ => false,
        }
    }

    fn write(&self, shape: usize, ty: &Type, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let unfit = || {
            let mut text = Vec::new();
            crate::format::text::write_json(&mut text, value, false);
            format!("{} does not fit its place in the schema", excerpt(text))
        };
        match (&self.0[shape], value, ty) {
            (AvroType::Union(branches), ..) => {
                let fits = |as_text| {
                    branches.iter().position(|&branch| match value {
                        Value::Null => matches!(self.0[branch], AvroType::Null),
                        _ => self.takes(branch, ty, as_text),
                    })
                };
                let index = fits(false).or_else(|| fits(true)).ok_or_else(unfit)?;
                put_signed_64(out, index as i64);
                return self.write(branches[index], ty, value, out);
            }
            (AvroType::Null, Value::Null, _) => {}
            (AvroType::Bool, Value::Bool(value), _) => out.push((*value).into()),
            (AvroType::Int { is_long }, Value::Int(number), _) if *is_long || i32::try_from(*number).is_ok() => {
                put_signed_64(out, *number)
            }
            (AvroType::Float, Value::Float(number), _) if (*number as f32).is_finite() == number.is_finite() => {
                out.extend((*number as f32).to_le_bytes())
            }
            (AvroType::Double, Value::Float(number), _) => out.extend(number.to_le_bytes()),
            (AvroType::Enum(symbols), Value::String(text), _) => {
                put_signed_64(out, symbols.iter().position(|symbol| symbol == text).ok_or_else(unfit)? as i64)
            }
            (AvroType::Bytes(None), Value::Bytes(bytes), _) => put_sized(out, bytes),
            (AvroType::Bytes(Some(size)), Value::Bytes(bytes), _) if bytes.len() == *size => {
                out.extend_from_slice(bytes)
            }
            (AvroType::Date, Value::Date(days), _) => put_signed_64(out, (*days).into()),
            (AvroType::Timestamp { per_second, .. }, Value::Timestamp(micros), _) => {
                put_signed_64(
                    out,
                    (i128::from(*micros) * i128::from(*per_second))
                        .div_euclid(1_000_000)
                        .try_into()
                        .map_err(|_| unfit())?,
                );
            }
            (AvroType::Decimal { size, precision, scale }, Value::Decimal(number), _) => {
                let units = number.units.checked_mul(10_i128.pow(*scale as u32 - u32::from(number.scale)));
                let units = units
                    .filter(|&units| Decimal { units, scale: 0 }.fits((*precision).min(38) as u8))
                    .ok_or_else(unfit)?;
                let bytes = unscaled_bytes(units);
                let Some(size) = size else {
                    put_sized(out, &bytes);
                    return Ok(());
                };
                out.resize(
                    out.len() + size.checked_sub(bytes.len()).ok_or_else(unfit)?,
                    if units < 0 { 0xFF } else { 0 },
                );
                out.extend(bytes);
            }
            (AvroType::Array(shape), Value::List(items), Type::List(item)) => {
                if !items.is_empty() {
                    put_signed_64(out, items.len() as i64);
                }
                items.iter().try_for_each(|each| self.write(*shape, item, each, out))?;
                out.push(0);
            }
            (AvroType::String, Value::String(text), _) => put_sized(out, text.as_bytes()),
            (AvroType::String, _, _) if !value.is_null() => {
                let mut text = Vec::new();
                write_plain(&mut text, value);
                put_sized(out, &text);
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }

    /// The bytes of a member that no field fills: its default, or null.
    fn filler(&self, member: &super::schema::Member) -> Option<Vec<u8>> {
        let default: Json = self.default_of(member).map_or(Some(Json::Null), |json| json.parse().ok())?;
        let types = [
            Type::Bool,
            Type::Int,
            Type::Float,
            Type::String,
            Type::Date,
            Type::Timestamp,
            Type::Decimal(38, 0),
            Type::List(Box::new(Type::String)),
        ];
        types.iter().find_map(|ty| {
            let (value, mut out) = (from_json(&default, ty).ok()?, Vec::new());
            (value.is_null() || self.takes(member.shape, ty, false))
                .then(|| self.write(member.shape, ty, &value, &mut out).ok())
                .flatten()
                .map(|()| out)
        })
    }
}

impl AvroWriter {
    pub fn new(options: &Avro, fields: &Fields, base: &Path) -> Result<Self> {
        let own = || {
            let members =
                fields.iter().map(|field| json!({"name": field.name, "type": derived(&field.ty), "default": null}));
            let schema =
                json!({"type": "record", "name": "Row", "namespace": "tine", "fields": members.collect::<Vec<_>>()})
                    .to_string();
            let shapes = AvroSchema::parse(std::slice::from_ref(&schema));
            shapes
                .map(|shapes| (schema, shapes))
                .map_err(|cause| Error::invalid(format!("{cause}. Rename the field with `map`")))
        };
        let (schema, shapes) = options.read_schema(base)?.map_or_else(own, Ok)?;
        let AvroType::Record(members) = &shapes.0[0] else {
            return Err(Error::invalid("a sink's schema must be a record"));
        };
        if let Some(name) = fields.names().find(|name| members.iter().all(|member| member.name != *name)) {
            let nearest = suggest(name, members.iter().map(|member| &member.name));
            let cause = format!("the schema has no field `{name}`. {nearest}");
            return Err(Error::invalid(cause).advise("`project` leaves a field out"));
        }
        let source = |member: &super::schema::Member| match fields.index_of(&member.name) {
            Ok(column) if shapes.takes(member.shape, &fields[column].ty, true) => {
                Ok(Source::Column(column, fields[column].ty.clone()))
            }
            Ok(column) => {
                Err(Error::invalid(format!("`{}` can't be written as the schema's type. Cast it", fields[column])))
            }
            Err(_) => shapes.filler(member).map(Source::Fixed).ok_or_else(|| {
                Error::invalid(format!(
                    "the schema's field `{}` has no plain default, and the stream lacks it. Add it with `each`",
                    member.name
                ))
            }),
        };
        Ok(Self { sources: members.iter().map(source).collect::<Result<_>>()?, schema, shapes })
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        self.shapes.members(0).iter().zip(&self.sources).try_for_each(|(member, source)| match source {
            Source::Column(column, ty) => self
                .shapes
                .write(member.shape, ty, &row[*column], out)
                .map_err(|cause| format!("field `{}`: {cause}", member.name)),
            Source::Fixed(bytes) => {
                out.extend_from_slice(bytes);
                Ok(())
            }
        })
    }

    pub fn file_header(&self) -> Vec<u8> {
        container::header(&self.schema)
    }

    pub fn put_block(&self, out: &mut Vec<u8>, count: u64, records: &[u8]) {
        container::put_block(out, count, records, &self.schema);
    }
}
