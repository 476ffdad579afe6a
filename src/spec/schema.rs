//! The grammar as JSON Schema, for editors.

use super::{
    grammar::{Section, ValueForm},
    steps::STEP,
};
use crate::topology::Registry;
use serde_json::{Map, Value, json};

/// The schema of a file with these keys at its top. The steps of a registry are in it too.
pub(crate) fn json_schema(root: &Section, registry: &Registry) -> Value {
    let mut definitions = Map::new();
    let mut schema = of_section(root, &mut definitions);
    if let Some(steps) = definitions.get_mut(STEP.name) {
        for name in registry.steps.keys() {
            steps["properties"][name] = json!({});
        }
    }
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = format!("A Tine {}", root.name).into();
    schema["definitions"] = definitions.into();
    schema
}

fn of_section(section: &Section, definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    for key in section.keys {
        let property = json!({"description": key.meaning, "allOf": [of_form(&key.form, definitions)]});
        properties.insert(key.name.to_owned(), property);
    }
    let required: Vec<&str> = section.keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({"type": ["object", "null"], "properties": properties, "required": required, "additionalProperties": false})
}

/// A reference to a section's definition, which is added if it is the first.
fn reference(section: &Section, definitions: &mut Map<String, Value>) -> Value {
    let name = section.name.replace(' ', "_");
    if !definitions.contains_key(&name) {
        let schema = of_section(section, definitions);
        definitions.insert(name.clone(), schema);
    }
    json!({"$ref": format!("#/definitions/{name}")})
}

fn of_form(form: &ValueForm, definitions: &mut Map<String, Value>) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]});
    let text = |pattern: &str| json!({"type": "string", "pattern": pattern});
    match form {
        ValueForm::Text | ValueForm::Sql => json!({"type": ["string", "number", "boolean"]}),
        ValueForm::Count => or_variable(json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9_]+$"})),
        ValueForm::Flag => or_variable(json!({"type": "boolean"})),
        ValueForm::Duration => or_variable(json!({"anyOf": [text("^[0-9].*[a-zA-Z]$"), {"const": 0}]})),
        ValueForm::Size => or_variable(json!({"type": ["integer", "string"], "pattern": "^[0-9]"})),
        ValueForm::Word(words) => or_variable(json!({"enum": words})),
        ValueForm::List(item) => {
            let item = of_form(item, definitions);
            json!({"anyOf": [{"type": ["array", "null"], "items": item}, item]})
        }
        ValueForm::Named(value) => {
            json!({"type": ["object", "null"], "additionalProperties": of_form(value, definitions)})
        }
        ValueForm::Table(section) => reference(section, definitions),
        ValueForm::OneOf(section) => {
            let is_bare =
                |form: &ValueForm| matches!(form, ValueForm::Nothing | ValueForm::Either([ValueForm::Nothing, ..]));
            let bare: Vec<_> = section.keys.iter().filter(|key| is_bare(&key.form)).map(|key| key.name).collect();
            let one = json!({"maxProperties": 1, "allOf": [reference(section, definitions)]});
            json!({"anyOf": [one, or_variable(json!({"enum": bare}))]})
        }
        ValueForm::Either(forms) => {
            let choices: Vec<Value> = forms.iter().map(|form| of_form(form, definitions)).collect();
            json!({"anyOf": choices})
        }
        ValueForm::Nothing => json!({"type": ["null", "object"], "maxProperties": 0}),
        ValueForm::Anything => json!({}),
    }
}
