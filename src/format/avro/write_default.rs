//! Writes a member's default. A schema has that by Avro's own rules for JSON, which are not those of a `json` field.

use super::{
    container::put_bytes,
    schema::{AvroSchema, AvroType, Member, TypeIndex, default_bytes},
};
use crate::{base::put_signed_64, format::raw::Allowance};
use serde_json::Value as Json;

impl AvroSchema {
    /// The bytes of a member that nothing fills: its default, or with none a null. `None` if its type takes neither.
    pub(super) fn encoded_default(&self, member: &Member) -> Option<Vec<u8>> {
        let mut writer = DefaultWriter { schema: self, allowance: Allowance::new(), out: Vec::new() };
        writer.write(member.ty, member.default.as_ref().unwrap_or(&Json::Null), 0)?;
        Some(writer.out)
    }
}

struct DefaultWriter<'a> {
    schema: &'a AvroSchema,
    /// It bounds the defaults that hold defaults.
    allowance: Allowance,
    out: Vec<u8>,
}

impl DefaultWriter<'_> {
    fn write(&mut self, target: TypeIndex, value: &Json, depth: usize) -> Option<()> {
        self.allowance.spend(depth).ok()?;
        let schema = self.schema;
        match &schema[target] {
            AvroType::Null => value.as_null()?,
            AvroType::Bool => self.out.push(value.as_bool()?.into()),
            AvroType::Int { .. } | AvroType::Date | AvroType::Timestamp { .. } => {
                put_signed_64(&mut self.out, value.as_i64()?);
            }
            AvroType::Float => self.out.extend((value.as_f64()? as f32).to_le_bytes()),
            AvroType::Double => self.out.extend(value.as_f64()?.to_le_bytes()),
            AvroType::String => put_bytes(&mut self.out, value.as_str()?.as_bytes()),
            AvroType::Bytes { size: Some(size) }
            | AvroType::Uuid { size: Some(size) }
            | AvroType::Decimal { size: Some(size), .. } => {
                self.out.extend(default_bytes(value).filter(|bytes| bytes.len() == *size)?);
            }
            AvroType::Bytes { .. } | AvroType::Uuid { .. } | AvroType::Decimal { .. } | AvroType::BigDecimal => {
                put_bytes(&mut self.out, &default_bytes(value)?);
            }
            AvroType::Enum(symbols) => {
                put_signed_64(&mut self.out, symbols.iter().position(|symbol| value == symbol)? as i64);
            }
            &AvroType::Array(item_type) => {
                for item in value.as_array()? {
                    // Each item is a block of its own.
                    put_signed_64(&mut self.out, 1);
                    self.write(item_type, item, depth + 1)?;
                }
                self.out.push(0);
            }
            &AvroType::Map(value_type) => {
                for (key, value) in value.as_object()? {
                    put_signed_64(&mut self.out, 1);
                    put_bytes(&mut self.out, key.as_bytes());
                    self.write(value_type, value, depth + 1)?;
                }
                self.out.push(0);
            }
            AvroType::Record(members) => {
                let object = value.as_object()?;
                for member in members {
                    let value = object.get(&member.name).or(member.default.as_ref()).unwrap_or(&Json::Null);
                    self.write(member.ty, value, depth + 1)?;
                }
            }
            AvroType::Union(branches) => self.write_union(branches, value, depth)?,
        }
        Some(())
    }

    /// A default is of the first branch that takes it.
    fn write_union(&mut self, branches: &[TypeIndex], value: &Json, depth: usize) -> Option<()> {
        let start = self.out.len();
        branches.iter().zip(0..).find_map(|(&branch, index)| {
            self.out.truncate(start);
            put_signed_64(&mut self.out, index);
            self.write(branch, value, depth + 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::schema::ROOT, *};

    #[test]
    fn a_default_goes_by_avros_own_rules_at_any_depth() {
        let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#;
        let record = format!(r#"{{"type":"record","name":"I","fields":[{{"name":"a","type":{decimal}}}]}}"#);
        let cases: [(&str, &str, &[u8]); 6] = [
            (r#"{"type":"long","connect.name":"io.debezium.time.MicroTime"}"#, "0", b"\0"),
            (r#"[{"type":"enum","name":"E","symbols":["A"]},"string"]"#, r#""A""#, b"\0\0"),
            (r#"{"type":"array","items":"bytes"}"#, r#"["abcd"]"#, b"\x02\x08abcd\0"),
            (&record, r#"{"a":"1"}"#, b"\x021"),
            (r#"["bytes","string"]"#, r#""hi""#, b"\0\x04hi"),
            (r#"["string","null"]"#, "null", b"\x02"),
        ];
        for (ty, default, bytes) in cases {
            let text =
                format!(r#"{{"type":"record","name":"R","fields":[{{"name":"x","type":{ty},"default":{default}}}]}}"#);
            let schema = AvroSchema::parse([&*text]).unwrap();
            assert_eq!(schema.encoded_default(&schema.members(ROOT)[0]).unwrap(), bytes, "{ty}");
        }
    }
}
