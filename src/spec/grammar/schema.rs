//! The grammar as JSON Schema, for editors.

use super::{Section, ValueForm};
use crate::topology::Registry;
use serde_json::{Map, Value, json};

/// The steps of a registry are in it too.
pub(crate) fn json_schema(root: &Section, registry: &Registry) -> Value {
    let mut sections = Map::new();
    let mut schema = table(root, &mut sections);
    if let Some(steps) = sections.get_mut(super::steps::STEP.name) {
        registry.steps.keys().for_each(|name| steps["properties"][name] = json!({}));
    }
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = format!("A Tine {}", root.name).into();
    schema["definitions"] = sections.into();
    schema
}

fn table(section: &Section, sections: &mut Map<String, Value>) -> Value {
    let property = |key: &super::Key| {
        (key.name.to_owned(), json!({"description": key.meaning, "allOf": [of(&key.shape, sections)]}))
    };
    let properties: Map<_, _> = section.keys.iter().map(property).collect();
    let required: Vec<_> = section.keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({"type": ["object", "null"], "properties": properties, "required": required, "additionalProperties": false})
}

fn reference(section: &Section, sections: &mut Map<String, Value>) -> Value {
    let name = section.name.replace(' ', "_");
    if !sections.contains_key(&name) {
        let schema = table(section, sections);
        sections.insert(name.clone(), schema);
    }
    json!({"$ref": format!("#/definitions/{name}")})
}

fn of(shape: &ValueForm, sections: &mut Map<String, Value>) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]});
    let text = |pattern: &str| json!({"type": "string", "pattern": pattern});
    match shape {
        ValueForm::Text | ValueForm::Sql => json!({"type": ["string", "number", "boolean"]}),
        ValueForm::Count => or_variable(json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9_]+$"})),
        ValueForm::Flag => or_variable(json!({"type": "boolean"})),
        ValueForm::Duration => or_variable(json!({"anyOf": [text("^[0-9].*[a-zA-Z]$"), {"const": 0}]})),
        ValueForm::Size => or_variable(json!({"type": ["integer", "string"], "pattern": "^[0-9]"})),
        ValueForm::Word(words) => or_variable(json!({"enum": words})),
        ValueForm::List(item) => {
            let item = of(item, sections);
            json!({"anyOf": [{"type": ["array", "null"], "items": item}, item]})
        }
        ValueForm::Named(value) => json!({"type": ["object", "null"], "additionalProperties": of(value, sections)}),
        ValueForm::Table(section) => reference(section, sections),
        ValueForm::OneOf(section) => {
            let is_bare =
                |shape: &ValueForm| matches!(shape, ValueForm::Nothing | ValueForm::Either([ValueForm::Nothing, ..]));
            let bare: Vec<_> = section.keys.iter().filter(|key| is_bare(&key.shape)).map(|key| key.name).collect();
            let one = json!({"maxProperties": 1, "allOf": [reference(section, sections)]});
            json!({"anyOf": [one, or_variable(json!({"enum": bare}))]})
        }
        ValueForm::Either(shapes) => json!({"anyOf": Vec::from_iter(shapes.iter().map(|shape| of(shape, sections)))}),
        ValueForm::Nothing => json!({"type": ["null", "object"], "maxProperties": 0}),
        ValueForm::Anything => json!({}),
    }
}
