//! `${VAR}`, `${VAR:-default}` and `${file:PATH}` inside values.
//!
//! They are filled in after the YAML is parsed, so a variable's content can never change the file's structure.

use crate::base::{Result, excerpt, read_secret};
use std::path::Path;

/// Gives the value of a variable, by its name.
pub(crate) type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What YAML would read as structure, as in `[${TOPIC}]`. While the file is parsed, private-use characters stand in.
const STRUCTURE: [char; 7] = ['{', '}', ':', ',', '[', ']', '#'];
const FIRST_STAND_IN: u32 = 0x10_FF00;

const FILE: &str = "file:";

/// A variable of this process, or the text of a file.
pub(super) fn find_variable(name: &str, folder: &Path) -> Option<String> {
    match name.strip_prefix(FILE) {
        Some(path) => read_secret(&folder.join(path)).ok(),
        None => std::env::var(name).ok(),
    }
}

/// Hides the structure inside each `${…}`, and keeps every column where it was.
pub(super) fn mask_variables(text: &str) -> String {
    let mut masked = String::new();
    for mut rest in text.split_inclusive('\n') {
        while let Some(start) = rest.find("${")
            && let Some(length) = rest[start..].find('}')
        {
            masked.push_str(&rest[..start]);
            masked.extend(rest[start..=start + length].chars().map(|c| stand_in(c).unwrap_or(c)));
            rest = &rest[start + length + 1..];
        }
        masked.push_str(rest);
    }
    masked
}

pub(super) fn unmask_variables(text: &str) -> String {
    text.chars().map(|c| stood_for(c).unwrap_or(c)).collect()
}

fn stand_in(structure: char) -> Option<char> {
    let index = STRUCTURE.iter().position(|&known| known == structure)?;
    char::from_u32(FIRST_STAND_IN + index as u32)
}

fn stood_for(stand_in: char) -> Option<char> {
    let index = u32::from(stand_in).checked_sub(FIRST_STAND_IN)?;
    STRUCTURE.get(index as usize).copied()
}

/// Replaces each `${…}` with its value. `$${` stands for `${` itself.
pub(super) fn fill_variables(mut text: &str, lookup: VariableLookup<'_>) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            text = after;
            continue;
        }
        let (reference, rest) =
            after.split_once('}').ok_or("`${` has no closing `}`. For a plain `${`, write `$${`")?;
        filled.push_str(&resolve(reference, lookup)?);
        text = rest;
    }
    Ok(filled + text)
}

/// The value of what stands between `${` and `}`. As in a shell, a default also replaces an empty value.
fn resolve(reference: &str, lookup: VariableLookup<'_>) -> Result<String, String> {
    let (name, default) = match reference.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (reference, None),
    };
    let path = name.strip_prefix(FILE);
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if path.is_none() && !is_name {
        return Err(format!("{} is not a variable's name. Write ${{NAME}} or ${{NAME:-default}}", excerpt(name)));
    }
    match (lookup(name), default) {
        (Some(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
        (Some(value), _) => Ok(value),
        (None, Some(default)) => Ok(default.to_owned()),
        (None, None) => Err(match path {
            Some(path) => format!("can't read the file {}. A relative path starts at the topology file", excerpt(path)),
            None => format!("the variable {name} is not set. Set it, or write ${{{name}:-default}}"),
        }),
    }
}
