//! Writes rows as Avro records.
//!
//! Types are checked once, when the writer is made. A row can then fail only by a value, such as a null where the
//! schema has none, or a number out of range.

use super::{
    container::{self, put_bytes},
    options::{Avro, SchemaSource},
    schema::{AvroSchema, AvroType, Member, ROOT, TypeIndex},
};
use crate::{
    base::{Error, Result, excerpt, put_signed_64, suggest},
    data::{Decimal, Field, Type, Value},
    format::{
        content::Content,
        counted::Counting,
        text::{write_json, write_plain},
        wire::unscaled_bytes,
    },
};
use serde_json::{Value as Json, json};
use std::path::Path;
use uuid::Uuid;

/// A part of the record, which is a member or the whole of it, and where that gets its value.
enum Part {
    Column {
        field: Field,
        index: usize,
        target: TypeIndex,
    },
    /// The stream has no such field, so these bytes of a default are written.
    Constant(Vec<u8>),
}

pub(crate) struct AvroWriter {
    pub schema_text: String,
    schema: AvroSchema,
    parts: Vec<Part>,
}

impl AvroWriter {
    /// Fits the content to the `schema` option, or with none makes a schema of it.
    pub fn new(options: &Avro, content: Content<'_>, base: &Path) -> Result<Self> {
        let SchemaSource { text, schema } = match options.read_schema(base)? {
            Some(source) => source,
            None => derived_schema(content)?,
        };
        let parts = match (&schema[ROOT], &content.fields[..]) {
            (AvroType::Record(members), _) if !content.is_whole => parts_of_record(members, &schema, content)?,
            (_, [field]) => vec![column(field, 0, ROOT, &schema)?],
            _ => return Err(Error::invalid("the schema of several fields must be a record")),
        };
        Ok(Self { schema_text: text, schema, parts })
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        for part in &self.parts {
            match part {
                Part::Column { field, index, target } => {
                    let written = self.schema.write(*target, &field.ty, &row[*index], out);
                    written.map_err(|cause| format!("field `{}`: {cause}", field.name))?;
                }
                Part::Constant(bytes) => out.extend_from_slice(bytes),
            }
        }
        Ok(())
    }

    pub fn file_header(&self) -> Vec<u8> {
        container::header(&self.schema_text)
    }

    pub fn put_block(&self, out: &mut Vec<u8>, count: u64, records: &[u8]) {
        container::put_block(out, count, records, &self.schema_text);
    }
}

/// The schema of a sink that names none: a record with a nullable member for each field, or the type of a whole value.
fn derived_schema(content: Content<'_>) -> Result<SchemaSource> {
    let member =
        |field: &Field| json!({"name": field.name, "type": ["null", derived_type(&field.ty)], "default": null});
    let members: Vec<_> = content.fields.iter().map(member).collect();
    let schema = match content.whole() {
        Some(field) => derived_type(&field.ty),
        None => json!({"type": "record", "name": content.record_name(), "namespace": "tine", "fields": members}),
    };
    let text = schema.to_string();
    // Only a field's name can make this schema one that other readers refuse.
    apache_avro::Schema::parse_str(&text)
        .map_err(|cause| Error::invalid(format!("{cause}. Rename the field with `map`")))?;
    SchemaSource::parse(text).map_err(Error::invalid)
}

fn derived_type(ty: &Type) -> Json {
    match ty {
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
        Type::List(item_type) => json!({"type": "array", "items": ["null", derived_type(item_type)]}),
    }
}

fn parts_of_record(members: &[Member], schema: &AvroSchema, content: Content<'_>) -> Result<Vec<Part>> {
    let fields = content.fields;
    let has_place = |name: &String| content.spare.contains(name) || members.iter().any(|member| member.name == *name);
    if let Some(Field { name, .. }) = fields.iter().find(|field| !has_place(&field.name)) {
        let nearest = suggest(name, members.iter().map(|member| &member.name));
        let cause = format!("the schema has no field `{name}`. {nearest}");
        return Err(Error::invalid(cause).advise("`project` leaves a field out"));
    }
    let mut parts = Vec::new();
    for member in members {
        parts.push(match fields.index_of(&member.name) {
            Ok(index) => column(&fields[index], index, member.ty, schema)?,
            Err(_) => Part::Constant(schema.encoded_default(member).ok_or_else(|| {
                Error::invalid(format!(
                    "the schema's field `{}` has no plain default, and the stream lacks it. Add it with `each`",
                    member.name
                ))
            })?),
        });
    }
    Ok(parts)
}

fn column(field: &Field, index: usize, target: TypeIndex, schema: &AvroSchema) -> Result<Part> {
    if !schema.takes(target, &field.ty, Fit::Nested) {
        let cure = "Cast it, or for a record or a map, make JSON of it with json_build_object";
        return Err(Error::invalid(format!("`{field}` can't be written as the schema's type. {cure}")));
    }
    Ok(Part::Column { field: field.clone(), index, target })
}

/// How closely an Avro type must match a field's type.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    /// The Avro type is of the same kind.
    Exact,
    /// An Avro string also takes the text of any value but bytes.
    OrAsText,
    /// A record, a map or an array also takes JSON, member by member.
    Nested,
}

/// Whether a type of 32 bits would change a number.
#[inline]
fn is_too_narrow(target: &AvroType, value: &Value<'_>) -> bool {
    match (target, value) {
        (AvroType::Int { is_long: false, .. }, &Value::Int(number)) => i32::try_from(number).is_err(),
        (AvroType::Float, &Value::Float(number)) => f64::from(number as f32) != number,
        _ => false,
    }
}

impl AvroSchema {
    /// Whether the Avro type `target` can hold values of the type `ty`.
    fn takes(&self, target: TypeIndex, ty: &Type, fit: Fit) -> bool {
        match (&self[target], ty) {
            (AvroType::Union(branches), _) => branches.iter().any(|&branch| self.takes(branch, ty, fit)),
            (AvroType::Array(item_target), Type::List(item_type)) => self.takes(*item_target, item_type, fit),
            (AvroType::Decimal { scale, .. }, Type::Decimal(_, own_scale)) => {
                (usize::from(*own_scale)..=38).contains(scale)
            }
            (AvroType::String, Type::String | Type::Json) => true,
            (AvroType::String, _) => fit >= Fit::OrAsText && *ty != Type::Bytes,
            (AvroType::Record(_) | AvroType::Map(_) | AvroType::Array(_), Type::Json) => fit == Fit::Nested,
            (AvroType::Bool, Type::Bool)
            | (AvroType::Int { .. }, Type::Int)
            | (AvroType::Float | AvroType::Double, Type::Float)
            | (AvroType::Int { counting: Some(Counting::Days), .. }, Type::Date)
            | (AvroType::Int { counting: Some(Counting::LocalTime(_)), is_long: true }, Type::Timestamp)
            | (AvroType::Enum(_) | AvroType::Uuid { .. }, Type::String)
            | (AvroType::Bytes { .. }, Type::Bytes)
            | (AvroType::Date, Type::Date)
            | (AvroType::Timestamp { .. }, Type::Timestamp) => true,
            _ => false,
        }
    }

    /// The place among a union's branches of the one that a value is written as. Text is the last resort.
    #[inline]
    fn branch_for(&self, branches: &[TypeIndex], ty: &Type, value: &Value<'_>) -> Option<usize> {
        if value.is_null() {
            return branches.iter().position(|&branch| matches!(self[branch], AvroType::Null));
        }
        let holds = |&branch: &TypeIndex| self.takes(branch, ty, Fit::Exact) && !is_too_narrow(&self[branch], value);
        let first_that_takes = |fit| branches.iter().position(|&branch| self.takes(branch, ty, fit));
        let fits = [Fit::Exact, Fit::OrAsText, Fit::Nested];
        branches.iter().position(holds).or_else(|| fits.into_iter().find_map(first_that_takes))
    }

    /// Appends a value of the type `ty` as the Avro type `target`, which [`Self::takes`] that type.
    pub(super) fn write(
        &self,
        target: TypeIndex,
        ty: &Type,
        value: &Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let misfit = || misfit(value, &self.describe(target));
        match (&self[target], value, ty) {
            (_, Value::Json(json), _) if !self.takes(target, ty, Fit::Exact) => {
                return self.write_json(target, json, out);
            }
            (AvroType::Union(branches), ..) => {
                let index = self.branch_for(branches, ty, value).ok_or_else(misfit)?;
                put_signed_64(out, index as i64);
                return self.write(branches[index], ty, value, out);
            }
            (AvroType::Null, Value::Null, _) => {}
            (AvroType::Bool, Value::Bool(value), _) => out.push((*value).into()),
            (AvroType::Int { is_long, .. }, Value::Int(number), _) if *is_long || i32::try_from(*number).is_ok() => {
                put_signed_64(out, *number);
            }
            // A number may lose digits as 32 bits, but must not become infinite.
            (AvroType::Float, Value::Float(number), _) if (*number as f32).is_finite() == number.is_finite() => {
                out.extend((*number as f32).to_le_bytes());
            }
            (AvroType::Double, Value::Float(number), _) => out.extend(number.to_le_bytes()),
            (AvroType::Enum(symbols), Value::String(text), _) => {
                let index = symbols.iter().position(|symbol| symbol == text).ok_or_else(misfit)?;
                put_signed_64(out, index as i64);
            }
            (AvroType::Bytes { size: None }, Value::Bytes(bytes), _) => put_bytes(out, bytes),
            (AvroType::Bytes { size: Some(size) }, Value::Bytes(bytes), _) if bytes.len() == *size => {
                out.extend_from_slice(bytes);
            }
            (AvroType::Uuid { size }, Value::String(text), _) => {
                let uuid = Uuid::try_parse(text).map_err(|_| misfit())?;
                if size.is_none() {
                    put_signed_64(out, uuid.as_bytes().len() as i64);
                }
                out.extend_from_slice(uuid.as_bytes());
            }
            (AvroType::Date | AvroType::Int { .. }, Value::Date(days), _) => put_signed_64(out, (*days).into()),
            (
                AvroType::Timestamp { unit, .. } | AvroType::Int { counting: Some(Counting::LocalTime(unit)), .. },
                Value::Timestamp(micros),
                _,
            ) => {
                let time = (i128::from(*micros) * i128::from(unit.per_second())).div_euclid(1_000_000);
                put_signed_64(out, time.try_into().map_err(|_| misfit())?);
            }
            (AvroType::Decimal { size, precision, scale }, Value::Decimal(number), _) => {
                let units = rescaled(*number, *precision, *scale).ok_or_else(misfit)?;
                put_unscaled(out, units, *size).ok_or_else(misfit)?;
            }
            (AvroType::Array(item_target), Value::List(items), Type::List(item_type)) => {
                // The items are one block, and a count of 0 ends the array.
                if !items.is_empty() {
                    put_signed_64(out, items.len() as i64);
                }
                for item in items {
                    self.write(*item_target, item_type, item, out)?;
                }
                out.push(0);
            }
            (AvroType::String, Value::String(text), _) => put_bytes(out, text.as_bytes()),
            (AvroType::String, _, _) if !value.is_null() => {
                let mut text = Vec::new();
                write_plain(&mut text, value);
                put_bytes(out, &text);
            }
            _ => return Err(misfit()),
        }
        Ok(())
    }
}

/// A decimal's unscaled value at a scale that is no smaller than its own, if that fits the precision.
#[inline]
fn rescaled(number: Decimal, precision: usize, scale: usize) -> Option<i128> {
    let units = number.units.checked_mul(10_i128.pow(scale as u32 - u32::from(number.scale)))?;
    Decimal { units, scale: 0 }.fits(precision.min(38) as u8).then_some(units)
}

/// Appends a decimal's unscaled value, as bytes or as a `fixed` of `size`. Gives `None` if that is too small.
#[inline]
fn put_unscaled(out: &mut Vec<u8>, units: i128, size: Option<usize>) -> Option<()> {
    let bytes = unscaled_bytes(units);
    match size {
        None => put_bytes(out, &bytes),
        Some(size) => {
            let padding = size.checked_sub(bytes.len())?;
            let sign_byte = if units < 0 { 0xFF } else { 0 };
            out.resize(out.len() + padding, sign_byte);
            out.extend(bytes);
        }
    }
    Some(())
}

#[cold]
fn misfit(value: &Value<'_>, wanted: &str) -> String {
    let mut text = Vec::new();
    write_json(&mut text, value, false);
    format!("{} does not fit its place in the schema, which takes {wanted}", excerpt(text))
}
