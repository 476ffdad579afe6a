//! The messages of a `.proto` file that a registry holds.

use crate::format::registry::SchemaText;
use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::{
    DescriptorPool, MessageDescriptor,
    prost::Message,
    prost_types::{DescriptorProto, EnumDescriptorProto, EnumOptions, FileDescriptorProto, MessageOptions},
};
use std::collections::BTreeSet;

/// The name that the record's own file gets. No import has it.
const OWN_FILE: &str = "(registry).proto";

/// Files that a schema may import with no reference, since Confluent's registry has them built in: the path, the package
/// and the types.
const BUILT_IN: [(&str, &str, &str); 6] = [
    (
        "confluent/type/decimal.proto",
        "confluent.type",
        "Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "google.type", "Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal.proto", "google.type", "Decimal { string value = 1; }"),
    ("google/type/latlng.proto", "google.type", "LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money.proto", "google.type", "Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/timeofday.proto",
        "google.type",
        "TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// All messages of the first schema, outer ones first. The other schemas are what it imports.
pub(super) fn messages_of(schemas: &[SchemaText]) -> Result<Vec<MessageDescriptor>, String> {
    let mut pool = DescriptorPool::global();
    let mut known: BTreeSet<String> = pool.files().map(|file| file.name().to_owned()).collect();
    let mut files = Vec::new();
    for (index, SchemaText { name, text }) in schemas.iter().enumerate() {
        let name = if index == 0 { OWN_FILE } else { name };
        if known.insert(name.to_owned()) {
            files.push(parse_file(name, text)?);
        }
    }
    let imports: Vec<String> = files.iter().flat_map(|file| file.dependency.clone()).collect();
    for import in imports.into_iter().filter(|import| known.insert(import.clone())) {
        // Any other file that has no reference can only define options, or else a type is found missing.
        let text = match BUILT_IN.iter().find(|(path, ..)| *path == import) {
            Some((_, package, message)) => format!("syntax = 'proto3'; package {package}; message {message}"),
            None => "syntax = 'proto3';".to_owned(),
        };
        files.push(parse_file(&import, &text)?);
    }
    // A schema comes from outside, so a panic of the library is a refusal like any other.
    let added = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pool.add_file_descriptor_protos(files)));
    added.map_err(|_| "it is not a schema of Protobuf")?.map_err(|cause| cause.to_string())?;
    let is_own = |message: &MessageDescriptor| message.parent_file().name() == OWN_FILE && !message.is_map_entry();
    Ok(pool.all_messages().filter(is_own).collect())
}

/// A registry gives a file as text, or as the descriptor in base64 that a client has registered.
fn parse_file(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    let file = match STANDARD.decode(text) {
        Ok(bytes) => FileDescriptorProto::decode(&bytes[..]).map_err(|cause| cause.to_string())?,
        Err(_) => protox_parse::parse(name, text).map_err(|cause| cause.to_string())?,
    };
    // Options and services say nothing of a message's bytes, and may need files that are not at hand.
    let mut bare = FileDescriptorProto {
        name: Some(name.to_owned()),
        options: None,
        service: Vec::new(),
        extension: Vec::new(),
        source_code_info: None,
        ..file
    };
    remove_options(&mut bare.message_type, &mut bare.enum_type);
    Ok(bare)
}

fn remove_options(messages: &mut [DescriptorProto], enums: &mut [EnumDescriptorProto]) {
    for message in messages {
        let map_entry = message.options.take().and_then(|options| options.map_entry);
        message.options = Some(MessageOptions { map_entry, ..MessageOptions::default() });
        message.extension.clear();
        message.extension_range.clear();
        for field in &mut message.field {
            field.options = None;
        }
        for oneof in &mut message.oneof_decl {
            oneof.options = None;
        }
        remove_options(&mut message.nested_type, &mut message.enum_type);
    }
    for choices in enums {
        choices.options = Some(EnumOptions { allow_alias: Some(true), ..EnumOptions::default() });
        for value in &mut choices.value {
            value.options = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_schemas() {
        let sample = br#"syntax = "proto3"; package p; import "google/type/money.proto";
            message M { google.type.Money a = 1; map<string, M> b = 2; oneof c { E d = 3; } enum E { X = 0; } }"#;
        crate::base::fuzz(&[sample], |text| {
            let Ok(text) = String::from_utf8(text.to_vec()) else { return false };
            messages_of(&[SchemaText { name: String::new(), text }]).is_ok()
        });
    }
}
