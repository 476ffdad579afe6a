//! A YAML file that can point at its own faults.

use super::{
    grammar::Section,
    node::{Fault, Node},
    variables::{VariableLookup, find_variable},
    yaml::parse_yaml,
};
use crate::{
    base::{Error, Result, hide_secrets, suggest},
    logical::FilePlace,
};
use std::{fs::File, io::Read, path::Path};

const MAX_BYTES: u64 = 4 << 20;

/// A parsed file. It keeps its text, to show the line of a fault.
pub(crate) struct YamlFile {
    pub root: Node,
    pub(super) name: String,
    text: String,
}

/// Where a file's relative paths start.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

impl YamlFile {
    /// `kind` has the keys at the file's top. `given` has the variables that go before those of the process.
    pub fn load(path: &Path, kind: &Section, given: VariableLookup<'_>) -> Result<Self> {
        let name = path.display().to_string();
        let what = kind.name;
        let mut bytes = Vec::new();
        if let Err(cause) = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            let message = format!("can't read the {what} {name}: {cause}. {}", advise_on_path(path));
            return Err(Error::invalid(message).caused_by(cause));
        }
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::invalid(format!("{name} is larger than a {what} may be, 4 MiB. Is it the right file?")));
        }
        let text = String::from_utf8(bytes).map_err(|cause| {
            Error::invalid(format!("{name} is not UTF-8 text. If it is the {what}, save it as UTF-8")).caused_by(cause)
        })?;
        let variables = |variable: &str| given(variable).or_else(|| find_variable(variable, folder_of(path)));
        Self::parse(&name, &text, kind, &variables)
    }

    pub(super) fn parse(name: &str, text: &str, kind: &Section, variables: VariableLookup<'_>) -> Result<Self> {
        let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        match parse_yaml(text, variables) {
            Ok(Some(root)) => Ok(Self { root, name: name.to_owned(), text: text.to_owned() }),
            Ok(None) => Err(render(name, text, &empty_file(kind))),
            Err(fault) => Err(render(name, text, &fault)),
        }
    }

    /// An error with the fault's place, and its line of the file.
    pub fn render(&self, fault: &Fault) -> Error {
        render(&self.name, &self.text, fault)
    }
}

fn empty_file(kind: &Section) -> Fault {
    let keys: Vec<&str> = kind.keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    let message = format!("the file is empty. A {} has `{}`", kind.name, keys.join("`, `"));
    Fault::new(FilePlace { line: 1, column: 1 }, message)
}

/// The advice for a file that can't be read. It names a YAML file nearby that may have been meant.
fn advise_on_path(path: &Path) -> String {
    let folder = if path.is_dir() { path } else { folder_of(path) };
    let mut names = Vec::new();
    if let Ok(entries) = std::fs::read_dir(folder.join(".")) {
        for entry in entries.flatten().take(10_000) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(".yaml") && !name.ends_with(".test.yaml") {
                names.push(name);
            }
        }
    }
    names.sort();
    match names.len() {
        1..=30 => suggest(&path.file_name().unwrap_or_default().to_string_lossy(), names),
        _ => "Check the path, or write a first one with `tine init`".to_owned(),
    }
}

fn render(name: &str, text: &str, Fault { place, message, cause }: &Fault) -> Error {
    /// So many characters of a long line are shown on each side of the fault.
    const SHOWN: usize = 100;
    let skipped = place.column.saturating_sub(SHOWN);
    let line = hide_secrets(text.lines().nth(place.line - 1).unwrap_or_default());
    let shown = line.chars().skip(skipped).take(2 * SHOWN);
    let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let number = place.line.to_string();
    let margin = " ".repeat(number.len());
    let caret = " ".repeat(place.column - skipped - 1) + "^";
    let text = format!("{name}:{number}:{}: {message}\n {number} | {shown}\n {margin} | {caret}", place.column);
    match cause {
        Some(cause) => Error::invalid(text).with_source_of(cause),
        None => Error::invalid(text),
    }
}
