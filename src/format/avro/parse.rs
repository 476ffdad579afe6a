//! Reads the JSON of an Avro schema.
//!
//! It checks only what a record's bytes depend on. Registries hold schemas that stricter parsers refuse, such as those with a
//! default of another type or a hyphen in a name, and Kafka Connect keeps its logical types in attributes of its own.

use super::schema::{AvroSchema, AvroType, Member, TypeIndex, Zone};
use crate::{
    base::excerpt,
    format::counted::{Counting, TimeUnit},
};
use serde_json::Value as Json;
use std::collections::HashMap;

/// Named types may lead to each other so many levels deep before any is known.
const MAX_DEPTH: usize = 500;

impl AvroSchema {
    /// Parses the first text as the schema. The others define the types that it names.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let schemas: Result<Vec<Json>, _> = texts.into_iter().map(serde_json::from_str).collect();
        let schemas = schemas.map_err(|cause| format!("it is not JSON: {cause}"))?;
        let mut parser = Parser::default();
        for schema in schemas.iter().rev() {
            parser.collect_definitions(schema, "");
        }
        parser.add(schemas.first().ok_or("there is no schema")?, "", 0)?;
        Ok(Self { types: parser.types })
    }
}

#[derive(Default)]
struct Parser<'a> {
    types: Vec<AvroType>,
    /// The definition of each named type, by its full name.
    definitions: HashMap<String, &'a Json>,
    /// The index of each named type that has been added, or is being added.
    indexes: HashMap<String, TypeIndex>,
}

/// A name with its namespace, unless it has one.
fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        return name.trim_start_matches('.').to_owned();
    }
    format!("{namespace}.{name}")
}

fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

/// The full name of the type that a schema defines, if it does. `namespace` is that of the type around it.
fn defined_name(schema: &Json, namespace: &str) -> Option<String> {
    let is_named = matches!(schema["type"].as_str()?, "record" | "error" | "enum" | "fixed");
    let name = schema["name"].as_str()?;
    is_named.then(|| qualified(name, schema["namespace"].as_str().unwrap_or(namespace)))
}

fn list<'a>(schema: &'a Json, key: &str) -> Result<&'a [Json], String> {
    Ok(schema[key].as_array().ok_or_else(|| format!("a type has no list of `{key}`"))?)
}

fn texts(list: &[Json]) -> Vec<String> {
    list.iter().map(|text| text.as_str().unwrap_or_default().to_owned()).collect()
}

impl<'a> Parser<'a> {
    fn collect_definitions(&mut self, schema: &'a Json, namespace: &str) {
        let name = defined_name(schema, namespace);
        let namespace = name.as_deref().map_or(namespace, namespace_of);
        let branches = schema.as_array().into_iter().flatten();
        let members = schema["fields"].as_array().into_iter().flatten().filter_map(|member| member.get("type"));
        let others = ["type", "items", "values"].into_iter().filter_map(|key| schema.get(key));
        for child in branches.chain(members).chain(others) {
            self.collect_definitions(child, namespace);
        }
        if let Some(name) = &name {
            for alias in texts(list(schema, "aliases").unwrap_or_default()) {
                self.definitions.entry(qualified(&alias, namespace)).or_insert(schema);
            }
            self.definitions.insert(name.clone(), schema);
        }
    }

    /// Adds a type and all that it holds. A named type is added only once.
    fn add(&mut self, schema: &'a Json, namespace: &str, depth: usize) -> Result<TypeIndex, String> {
        if depth > MAX_DEPTH {
            return Err(format!("its types nest more than {MAX_DEPTH} deep"));
        }
        let kind = schema.get("type").unwrap_or(schema);
        if let Some(name) = kind.as_str()
            && primitive(name).is_none()
            && !(schema.is_object() && matches!(name, "record" | "error" | "enum" | "fixed" | "array" | "map"))
        {
            return self.add_named(name, namespace, depth);
        }
        let index = self.types.len();
        let name = defined_name(schema, namespace);
        if let Some(name) = &name {
            let known = *self.indexes.entry(name.clone()).or_insert(index);
            if known != index {
                return Ok(known);
            }
        }
        // The type holds its place before its children are added, since they may refer to it.
        self.types.push(AvroType::Null);
        let plain = self.plain_type(schema, name.as_deref().map_or(namespace, namespace_of), depth + 1)?;
        self.types[index] = logical_type(schema, &plain).or_else(|| connect_type(schema, &plain)).unwrap_or(plain);
        Ok(index)
    }

    fn add_named(&mut self, name: &str, namespace: &str, depth: usize) -> Result<TypeIndex, String> {
        let found =
            [&qualified(name, namespace), name].into_iter().find_map(|name| self.definitions.get_key_value(name));
        let (full_name, &definition) = found.ok_or_else(|| format!("it does not define the type {}", excerpt(name)))?;
        let namespace = namespace_of(full_name).to_owned();
        self.add(definition, &namespace, depth + 1)
    }

    /// The type that says how a value is encoded.
    fn plain_type(&mut self, schema: &'a Json, namespace: &str, depth: usize) -> Result<AvroType, String> {
        let kind = schema.get("type").unwrap_or(schema);
        let mut add = |child: &'a Json| self.add(child, namespace, depth);
        Ok(match kind {
            Json::Array(branches) if branches.iter().any(Json::is_array) => return Err("a union holds a union".into()),
            Json::Array(branches) => AvroType::Union(branches.iter().map(add).collect::<Result<_, _>>()?),
            Json::Object(_) if schema.get("type").is_some() => {
                let inner = add(kind)?;
                self.types[inner].clone()
            }
            Json::String(name) if let Some(ty) = primitive(name) => ty,
            Json::String(name) if name == "array" => AvroType::Array(add(&schema["items"])?),
            Json::String(name) if name == "map" => AvroType::Map(add(&schema["values"])?),
            Json::String(name) if name == "enum" => AvroType::Enum(texts(list(schema, "symbols")?)),
            Json::String(name) if name == "fixed" => {
                AvroType::Bytes { size: Some(count(&schema["size"]).ok_or("a `fixed` has no `size`")?) }
            }
            Json::String(_) => {
                let mut members = Vec::new();
                for member in list(schema, "fields")? {
                    members.push(Member {
                        name: member["name"].as_str().ok_or("a field has no `name`")?.to_owned(),
                        aliases: texts(list(member, "aliases").unwrap_or_default()),
                        default: member.get("default").cloned(),
                        ty: add(&member["type"])?,
                    });
                }
                AvroType::Record(members)
            }
            _ => return Err(format!("{} is no type", excerpt(schema.to_string()))),
        })
    }
}

fn primitive(name: &str) -> Option<AvroType> {
    Some(match name {
        "null" => AvroType::Null,
        "boolean" => AvroType::Bool,
        "int" => AvroType::Int { is_long: false, counting: None },
        "long" => AvroType::Int { is_long: true, counting: None },
        "float" => AvroType::Float,
        "double" => AvroType::Double,
        "string" => AvroType::String,
        "bytes" => AvroType::Bytes { size: None },
        _ => return None,
    })
}

fn count(number: &Json) -> Option<usize> {
    number.as_u64()?.try_into().ok()
}

/// What a schema's `logicalType` makes of its plain type. Avro has one that does not fit ignored.
fn logical_type(schema: &Json, plain: &AvroType) -> Option<AvroType> {
    let name = schema["logicalType"].as_str()?;
    Some(match (name, plain) {
        ("decimal", &AvroType::Bytes { size }) => {
            let precision = count(&schema["precision"])?;
            let scale = schema.get("scale").map_or(Some(0), count)?;
            if precision < scale.max(1) {
                return None;
            }
            AvroType::Decimal { size, precision, scale }
        }
        ("big-decimal", AvroType::Bytes { size: None }) => AvroType::BigDecimal,
        ("uuid", &AvroType::Bytes { size: size @ (None | Some(16)) }) => AvroType::Uuid { size },
        ("date", AvroType::Int { is_long: false, .. }) => AvroType::Date,
        (_, AvroType::Int { is_long: true, .. }) => {
            let unit = match name.trim_start_matches("local-") {
                "timestamp-millis" => TimeUnit::Millis,
                "timestamp-micros" => TimeUnit::Micros,
                "timestamp-nanos" => TimeUnit::Nanos,
                _ => return None,
            };
            let zone = if name.starts_with("local-") {
                Zone::Local
            } else if schema["connect.name"] == "org.apache.kafka.connect.data.Timestamp" {
                Zone::Either
            } else {
                Zone::Utc
            };
            AvroType::Timestamp { unit, zone }
        }
        _ => return None,
    })
}

/// What Kafka Connect's own attributes make of a plain type.
fn connect_type(schema: &Json, plain: &AvroType) -> Option<AvroType> {
    let name = schema["connect.name"].as_str()?;
    match *plain {
        AvroType::Int { is_long, .. } => Some(AvroType::Int { is_long, counting: Some(Counting::named(name)?) }),
        AvroType::Bytes { size } if name.ends_with(".Decimal") => {
            let scale = schema["connect.parameters"]["scale"].as_str()?.parse::<u16>().ok()?.into();
            Some(AvroType::Decimal { size, precision: usize::MAX, scale })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_schemas() {
        let sample =
            br#"{"type":"record","name":"R","namespace":"n","fields":[{"name":"a","type":["null","R"],"default":null},
            {"name":"b","type":{"type":"fixed","name":"F","size":4,"logicalType":"decimal","precision":9,"scale":2}},
            {"name":"c","type":{"type":"map","values":{"type":"enum","name":"E","symbols":["x"]}},"aliases":["d"]}]}"#;
        crate::base::fuzz(&[sample], |text| str::from_utf8(text).is_ok_and(|text| AvroSchema::parse([text]).is_ok()));
    }
}
