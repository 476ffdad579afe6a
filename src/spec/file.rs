//! A YAML file that can point at its own faults.

use super::{
    grammar::Section,
    node::{At, Fault, Node},
    variables::{self, Lookup},
    yaml,
};
use crate::base::{Error, Result, hide_secrets, suggest};
use std::{io::Read, path::Path};

const MAX_BYTES: u64 = 4 << 20;

pub(crate) struct YamlFile {
    pub root: Node,
    name: String,
    text: String,
}

/// Where a file's relative paths start.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

impl YamlFile {
    /// `given` has the variables that go before those of the process.
    pub fn load(path: &Path, kind: &Section, given: Lookup<'_>) -> Result<Self> {
        let (name, what, mut bytes) = (path.display().to_string(), kind.name, Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let unreadable = |cause| Error::invalid(format!("can't read the {what} {name}: {cause}{}", nearest_file(path)));
        if read.map_err(unreadable)? as u64 > MAX_BYTES {
            return Err(Error::invalid(format!("{name} is larger than a {what} may be, 4 MiB. Is it the right file?")));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::invalid(format!("{name} is not UTF-8 text. If it is the {what}, save it as UTF-8")))?;
        Self::parse(&name, &text, kind, &|variable| {
            given(variable).or_else(|| variables::find(variable, folder_of(path)))
        })
    }

    pub(super) fn parse(name: &str, text: &str, kind: &Section, variables: Lookup<'_>) -> Result<Self> {
        let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        let empty = || {
            let keys = Vec::from_iter(kind.keys.iter().filter(|key| key.is_required).map(|key| key.name));
            let message = format!("the file is empty. A {} has `{}`", kind.name, keys.join("`, `"));
            Fault { at: At { line: 1, column: 1 }, message }
        };
        let root = yaml::parse(text, variables).and_then(|root| root.ok_or_else(empty));
        Ok(Self {
            root: root.map_err(|fault| render(name, text, &fault))?,
            name: name.to_owned(),
            text: text.to_owned(),
        })
    }

    /// With the fault's place, and its line.
    pub fn render(&self, fault: &Fault) -> Error {
        render(&self.name, &self.text, fault)
    }
}

/// The sentence that follows "can't read": a YAML file that may have been meant.
fn nearest_file(path: &Path) -> String {
    let folder = if path.is_dir() { path } else { folder_of(path) };
    let entries = std::fs::read_dir(folder.join(".")).into_iter().flatten().flatten().take(10_000);
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut names = Vec::from_iter(names.filter(|name| name.ends_with(".yaml") && !name.ends_with(".test.yaml")));
    names.sort();
    match names.len() {
        1..=30 => format!(". {}", suggest(&path.file_name().unwrap_or_default().to_string_lossy(), names)),
        _ => ". Check the path, or write a first one with `tine init`".to_owned(),
    }
}

fn render(name: &str, text: &str, Fault { at, message }: &Fault) -> Error {
    const SHOWN: usize = 100;
    let skipped = at.column.saturating_sub(SHOWN);
    let line = hide_secrets(text.lines().nth(at.line - 1).unwrap_or_default());
    let line = line.chars().skip(skipped).take(2 * SHOWN);
    let line: String = line.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let (number, column) = (at.line.to_string(), at.column - skipped);
    let margin = " ".repeat(number.len());
    Error::invalid(format!(
        "{name}:{number}:{}: {message}\n {number} | {line}\n {margin} | {:>column$}",
        at.column, "^"
    ))
}
