//! The messages of a `.proto` file that a registry holds.

use crate::format::registry::SchemaText;
use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::{
    DescriptorPool, MessageDescriptor,
    prost::Message,
    prost_types::{
        DescriptorProto, EnumDescriptorProto, EnumOptions, FileDescriptorProto, MessageOptions, UninterpretedOption,
    },
};
use std::collections::BTreeSet;

/// The name that the record's own file gets. No import has it.
const OWN_FILE: &str = "(registry).proto";

/// Files that a schema may import with no reference, since Confluent's registry has them built in: the path and the type.
const BUILT_IN: [(&str, &str); 17] = [
    ("confluent/type/decimal", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    (
        "google/type/calendar_period",
        "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4; QUARTER = 5; \
         HALF = 6; YEAR = 7; }",
    ),
    (
        "google/type/color",
        "import 'google/protobuf/wrappers.proto'; \
         message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }",
    ),
    ("google/type/date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/datetime",
        "import 'google/protobuf/duration.proto'; message TimeZone { string id = 1; string version = 2; } \
         message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; \
         int32 seconds = 6; int32 nanos = 7; \
         oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }",
    ),
    (
        "google/type/dayofweek",
        "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; \
         SATURDAY = 6; SUNDAY = 7; }",
    ),
    ("google/type/decimal", "message Decimal { string value = 1; }"),
    (
        "google/type/expr",
        "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }",
    ),
    ("google/type/fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    (
        "google/type/interval",
        "import 'google/protobuf/timestamp.proto'; \
         message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }",
    ),
    ("google/type/latlng", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/month",
        "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6; JULY = 7; \
         AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }",
    ),
    (
        "google/type/phone_number",
        "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; } \
         oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; \
         string preferred_domestic_carrier_code = 4; }",
    ),
    (
        "google/type/postal_address",
        "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3; \
         string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7; \
         string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10; \
         string organization = 11; }",
    ),
    ("google/type/quaternion", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    (
        "google/type/timeofday",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// The text of an import that has no reference. Unless it is built in, it can only define options, or a type is found missing.
fn text_of_import(import: &str) -> String {
    let found = BUILT_IN.iter().find(|(path, _)| import.strip_suffix(".proto") == Some(path));
    match found {
        Some((path, types)) if let Some((folder, _)) = path.rsplit_once('/') => {
            format!("syntax = 'proto3'; package {}; {types}", folder.replace('/', "."))
        }
        _ => "syntax = 'proto3';".to_owned(),
    }
}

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
        files.push(parse_file(&import, &text_of_import(&import))?);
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
        Err(_) => {
            let mut file = protox_parse::parse(name, text).map_err(|cause| cause.to_string())?;
            move_map_entries_last(&mut file.message_type);
            file
        }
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

/// A record's message indexes count only the messages that a text spells out, and not those that the parser adds for maps.
fn move_map_entries_last(messages: &mut [DescriptorProto]) {
    messages.sort_by_key(|message| message.options.as_ref().is_some_and(MessageOptions::map_entry));
    for message in messages {
        move_map_entries_last(&mut message.nested_type);
    }
}

/// Older registries write a map as the message of its entries, with an option that the parser leaves as it is.
fn is_of_map_entry(options: &MessageOptions) -> bool {
    let says_so = |option: &UninterpretedOption| {
        matches!(&option.name[..], [only] if only.name_part == "map_entry") && option.identifier_value() == "true"
    };
    options.map_entry() || options.uninterpreted_option.iter().any(says_so)
}

fn remove_options(messages: &mut [DescriptorProto], enums: &mut [EnumDescriptorProto]) {
    for message in messages {
        let map_entry = message.options.take().filter(is_of_map_entry).map(|_| true);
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
    use crate::format::protobuf::descriptor::message_indexes;

    fn parse(text: &str) -> Vec<MessageDescriptor> {
        messages_of(&[SchemaText { name: String::new(), text: format!("syntax = 'proto3'; {text}") }]).unwrap()
    }

    #[test]
    fn a_map_may_be_written_as_its_entries() {
        let messages = parse(
            "message M { repeated .M.CountsEntry counts = 1; \
             message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; } }",
        );
        assert!(messages[0].get_field(1).unwrap().is_map());
    }

    #[test]
    fn a_map_takes_a_place_among_messages_only_if_its_entries_are_spelled_out() {
        let indexes_of_b = |map: &str| {
            let messages = parse(&format!("message M {{ {map} message A {{}} message B {{}} }}"));
            message_indexes(messages.iter().find(|message| message.name() == "B").unwrap())
        };
        assert_eq!(indexes_of_b("map<string, int32> counts = 1;"), [0, 1]);
        let entries = "message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }";
        assert_eq!(indexes_of_b(&format!("repeated .M.CountsEntry counts = 1; {entries}")), [0, 2]);
    }

    #[test]
    fn all_that_a_registry_has_built_in_can_be_imported_at_once() {
        let imports = BUILT_IN.map(|(path, _)| format!("import '{path}.proto';")).concat();
        let messages =
            parse(&format!("{imports} message M {{ google.type.DateTime a = 1; google.type.Month b = 2; }}"));
        assert_eq!(messages[0].fields().len(), 2);
    }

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
