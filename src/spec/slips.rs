//! Finds the durations that are likely a slip of the shift key: `5M` is five months, and `5m` five minutes.

use super::{
    grammar::{Section, ValueForm},
    node::Node,
};
use crate::{
    base::excerpt,
    logical::{Doubt, DoubtKind, FileDoubt},
};

pub(super) fn months_for_minutes(root: &Node, top: &'static Section) -> Vec<FileDoubt> {
    let mut durations = Vec::new();
    gather(root, ValueForm::Table(top), &mut Vec::new(), &mut durations);
    let mut doubts = Vec::new();
    for (node, stream) in durations {
        let text = node.text().unwrap_or_default();
        let mut units = text.split(|c: char| !c.is_alphabetic());
        if node.duration().is_ok() && units.any(|unit| unit == "M") {
            let message = format!(
                "in {}, a capital M means months. For minutes, write {}. For months, write the word",
                excerpt(text),
                excerpt(text.replace('M', "m"))
            );
            doubts.push(FileDoubt {
                place: node.place,
                stream,
                doubt: Doubt::new(DoubtKind::MonthsForMinutes, message),
            });
        }
    }
    doubts
}

/// Adds each value that the grammar lets be a duration. `path` has the keys that lead to `node`.
fn gather<'a>(node: &'a Node, form: ValueForm, path: &mut Vec<&'a str>, found: &mut Vec<(&'a Node, Option<String>)>) {
    match form {
        ValueForm::Duration => {
            let stream = if let ["streams", stream, ..] = path[..] { Some(stream.to_owned()) } else { None };
            found.push((node, stream));
        }
        ValueForm::Either(forms) => {
            for &form in forms {
                gather(node, form, path, found);
            }
        }
        ValueForm::List(&item_form) => {
            for item in node.items() {
                gather(item, item_form, path, found);
            }
        }
        ValueForm::Named(_) | ValueForm::Table(_) | ValueForm::OneOf(_) => {
            for (key, value) in node.pairs().unwrap_or_default() {
                let name = key.text().unwrap_or_default();
                if let Some(form) = form_of_member(form, name) {
                    path.push(name);
                    gather(value, form, path, found);
                    path.pop();
                }
            }
        }
        _ => {}
    }
}

fn form_of_member(map: ValueForm, name: &str) -> Option<ValueForm> {
    match map {
        ValueForm::Named(&form) => Some(form),
        ValueForm::Table(section) | ValueForm::OneOf(section) => {
            section.keys.iter().find(|key| key.name == name).map(|key| key.form)
        }
        _ => None,
    }
}
