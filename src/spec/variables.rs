//! `${VAR}`, `${VAR:-default}` and `${file:PATH}` inside values.
//!
//! They are filled in after the YAML is parsed, so a variable's content can never change the file's structure.

use crate::base::{excerpt, read_secret};
use std::path::Path;

pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What YAML would read as structure, as in `[${TOPIC}]`. While the file is parsed, private-use characters stand in.
const STRUCTURE: [char; 7] = ['{', '}', ':', ',', '[', ']', '#'];
const FIRST_STAND_IN: u32 = 0x10_FF00;

const FILE: &str = "file:";

/// A variable of this process, or the text of a file.
pub(super) fn find(name: &str, folder: &Path) -> Option<String> {
    name.strip_prefix(FILE).map_or_else(|| std::env::var(name).ok(), |path| read_secret(&folder.join(path)).ok())
}

/// Hides the structure inside each `${…}`, and keeps every column where it was.
pub(super) fn mask(text: &str) -> String {
    let hide = |c: char| {
        let index = STRUCTURE.iter().position(|&known| known == c);
        index.and_then(|index| char::from_u32(FIRST_STAND_IN + index as u32)).unwrap_or(c)
    };
    let mut masked = String::new();
    for mut rest in text.split_inclusive('\n') {
        while let Some(start) = rest.find("${")
            && let Some(length) = rest[start..].find('}')
        {
            masked.push_str(&rest[..start]);
            masked.extend(rest[start..=start + length].chars().map(hide));
            rest = &rest[start + length + 1..];
        }
        masked.push_str(rest);
    }
    masked
}

pub(super) fn unmask(text: &str) -> String {
    let show =
        |c: char| u32::from(c).checked_sub(FIRST_STAND_IN).and_then(|index| STRUCTURE.get(index as usize).copied());
    text.chars().map(|c| show(c).unwrap_or(c)).collect()
}

/// `$${` stands for `${` itself.
pub(super) fn fill(mut text: &str, lookup: Lookup<'_>) -> Result<String, String> {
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
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let path = name.strip_prefix(FILE);
        if path.is_none() && (name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
            return Err(format!("{} is not a variable's name. Write ${{NAME}} or ${{NAME:-default}}", excerpt(name)));
        }
        let value = lookup(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(str::to_owned));
        filled.push_str(&value.ok_or_else(|| match path {
            Some(path) => format!("can't read the file {}. A relative path starts at the topology file", excerpt(path)),
            None => format!("the variable {name} is not set. Set it, or write ${{{name}:-default}}"),
        })?);
        text = rest;
    }
    Ok(filled + text)
}
