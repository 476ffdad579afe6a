//! Writes JSON as a value of an Avro type: an object as a record or a map, and an array as an array.

use super::{
    container::put_bytes,
    schema::{AvroSchema, AvroType, Member, TypeIndex},
};
use crate::{
    base::put_signed_64,
    data::{Type, Value},
    format::{
        counted::Counting,
        nested::{self, inside, misfit, single_value},
        raw::{Allowance, Raw},
    },
};

impl AvroSchema {
    pub(super) fn write_json(&self, target: TypeIndex, json: &str, out: &mut Vec<u8>) -> Result<(), String> {
        JsonWriter { schema: self, allowance: Allowance::new(), out }.write(target, &nested::parse(json)?, 0)
    }
}

struct JsonWriter<'a> {
    schema: &'a AvroSchema,
    /// It also bounds the branches that are tried.
    allowance: Allowance,
    out: &'a mut Vec<u8>,
}

impl JsonWriter<'_> {
    fn write(&mut self, target: TypeIndex, json: &Raw<'_>, depth: usize) -> Result<(), String> {
        self.allowance.spend(depth)?;
        let schema = self.schema;
        let misfit = || format!("{}, which takes {}", misfit(json), schema.describe(target));
        match (&schema[target], json) {
            (AvroType::Union(branches), _) => self.write_union(branches, json, depth),
            (AvroType::Null, Raw::Value(Value::Null)) => Ok(()),
            (_, Raw::Value(Value::Null)) => Err(misfit()),
            (AvroType::Record(members), Raw::Map(_)) => self.write_record(members, json, depth),
            (&AvroType::Array(item_type), Raw::List(items)) => {
                self.write_block(items, |writer, item| writer.write(item_type, item, depth + 1))
            }
            (&AvroType::Map(value_type), Raw::Map(entries)) => self.write_block(entries, |writer, (key, value)| {
                put_bytes(writer.out, key.as_bytes());
                writer.write(value_type, value, depth + 1).map_err(inside(key))
            }),
            (AvroType::String, _) => schema.write(target, &Type::String, &nested::text(json).into(), self.out),
            (single, _) => {
                let ty = type_of(single, json).ok_or_else(misfit)?;
                let value = single_value(json, &ty)
                    .map_err(|cause| format!("{cause}. It takes {}", schema.describe(target)))?;
                schema.write(target, &ty, &value, self.out)
            }
        }
    }

    /// Writes the first branch that takes the value. A string is the last resort for what is no text, and 32 bits
    /// are for a number.
    fn write_union(&mut self, branches: &[TypeIndex], json: &Raw<'_>, depth: usize) -> Result<(), String> {
        let schema = self.schema;
        let mut order: Vec<usize> = (0..branches.len()).collect();
        order.retain(|&index| matches!(schema[branches[index]], AvroType::Null) == json.is_null());
        order.sort_by_key(|&index| {
            let ty = &schema[branches[index]];
            (matches!(ty, AvroType::String) != json.text().is_some(), matches!(ty, AvroType::Float))
        });
        let start = self.out.len();
        let mut first_cause = None;
        for index in order {
            self.out.truncate(start);
            put_signed_64(self.out, index as i64);
            match self.write(branches[index], json, depth + 1) {
                Ok(()) => return Ok(()),
                Err(cause) => first_cause = first_cause.or(Some(cause)),
            }
        }
        Err(first_cause.unwrap_or_else(|| misfit(json)))
    }

    fn write_record(&mut self, members: &[Member], object: &Raw<'_>, depth: usize) -> Result<(), String> {
        if let Some((key, _)) =
            object.members().iter().find(|(key, _)| members.iter().all(|member| member.name != *key))
        {
            return Err(inside(key)("the schema has no such field".to_owned()));
        }
        for member in members {
            let written = match object.member(&member.name) {
                Some(value) => self.write(member.ty, value, depth + 1),
                None => self.write_default(member),
            };
            written.map_err(inside(&member.name))?;
        }
        Ok(())
    }

    fn write_default(&mut self, member: &Member) -> Result<(), String> {
        self.out.extend(self.schema.encoded_default(member).ok_or("it is missing, and has no default")?);
        Ok(())
    }

    /// Writes the items of an array or a map as one block. A count of 0 ends them.
    fn write_block<T>(
        &mut self,
        items: &[T],
        write: impl Fn(&mut Self, &T) -> Result<(), String>,
    ) -> Result<(), String> {
        if !items.is_empty() {
            put_signed_64(self.out, items.len() as i64);
        }
        for item in items {
            write(self, item)?;
        }
        self.out.push(0);
        Ok(())
    }
}

/// The type as which a value is read for a single Avro type.
fn type_of(target: &AvroType, json: &Raw<'_>) -> Option<Type> {
    let is_text = json.text().is_some();
    Some(match *target {
        AvroType::Bool => Type::Bool,
        AvroType::Date => Type::Date,
        AvroType::Timestamp { .. } => Type::Timestamp,
        AvroType::Int { counting: Some(Counting::Days), .. } if is_text => Type::Date,
        AvroType::Int { counting: Some(Counting::LocalTime(_)), .. } if is_text => Type::Timestamp,
        AvroType::Int { .. } => Type::Int,
        AvroType::Float | AvroType::Double => Type::Float,
        AvroType::Enum(_) | AvroType::Uuid { .. } => Type::String,
        AvroType::Bytes { .. } => Type::Bytes,
        AvroType::Decimal { scale, .. } => Type::Decimal(Type::MAX_DIGITS, scale.try_into().ok()?),
        _ => return None,
    })
}
