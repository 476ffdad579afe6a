//! YAML values that know their place in the file, and typed ways to read them.

use super::grammar::{Key, Section};
use crate::{
    base::{Error, Result, excerpt, parse_size, unknown_name},
    logical::FilePlace,
};
use std::{ops::Range, rc::Rc, time::Duration};

/// What is wrong at one place of a file.
#[derive(Debug)]
pub(crate) struct Fault {
    pub place: FilePlace,
    pub message: String,
    /// The error that the message came from, if any.
    pub cause: Option<Error>,
}

impl Fault {
    pub fn new(place: FilePlace, message: String) -> Self {
        Self { place, message, cause: None }
    }

    /// Adds a sentence that says what to do.
    pub fn advise(self, advice: &str) -> Self {
        Self { message: format!("{}. {advice}", self.message), ..self }
    }
}

/// The result of reading a part of a file.
pub(crate) type Spec<T> = Result<T, Fault>;

/// A value of a YAML file. A clone shares its content, as an alias does.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: FilePlace,
    pub value: Rc<Yaml>,
}

#[derive(Debug)]
pub(crate) enum Yaml {
    Null,
    /// Any scalar. What reads it gives it a type, so `no` and `007` stay as they were written.
    Text {
        text: String,
        /// How many columns lie between the node's place and its text, if the file has it on one line as it is.
        indent: Option<usize>,
        /// Where the file has its pieces, if it spans lines.
        lines: Vec<TextLine>,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A piece of a text that the file has on one line, as it is.
#[derive(Debug)]
pub(crate) struct TextLine {
    /// Which characters of the text it has.
    pub offsets: Range<usize>,
    pub place: FilePlace,
}

impl Node {
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.place, message.into())
    }

    fn expected(&self, wanted: &str) -> Fault {
        let found = match &*self.value {
            Yaml::Null => "nothing".to_owned(),
            Yaml::Text { text, .. } => excerpt(text),
            Yaml::List(_) => "a list".to_owned(),
            Yaml::Map(_) => "a map".to_owned(),
        };
        self.fault(format!("expected {wanted}, found {found}"))
    }

    /// Whether it is nothing, or `{}`.
    pub fn is_empty(&self) -> bool {
        self.pairs().is_ok_and(<[_]>::is_empty)
    }

    /// The value under a key, if this is a map that has it.
    pub fn member(&self, key: &str) -> Option<&Node> {
        let (_, value) = self.pairs().ok()?.iter().find(|(name, _)| name.text().is_ok_and(|name| name == key))?;
        Some(value)
    }

    /// The value as JSON, for a registered step. Text that is not quoted, and reads as a number or a boolean, is one.
    pub fn json(&self) -> serde_json::Value {
        match &*self.value {
            Yaml::Null => serde_json::Value::Null,
            Yaml::Text { text, indent, .. } => {
                let is_quoted = *indent == Some(1);
                match serde_json::from_str::<serde_json::Value>(text) {
                    Ok(json) if !is_quoted && (json.is_number() || json.is_boolean()) => json,
                    _ => text.as_str().into(),
                }
            }
            Yaml::List(items) => items.iter().map(Self::json).collect(),
            Yaml::Map(pairs) => {
                pairs.iter().map(|(key, value)| (key.text().unwrap_or_default(), value.json())).collect()
            }
        }
    }

    /// As [`Self::json`], but as text, in which a number keeps all its digits.
    pub fn json_text(&self) -> String {
        match &*self.value {
            Yaml::Text { text, .. } if self.json().is_number() => text.clone(),
            Yaml::Null | Yaml::Text { .. } => self.json().to_string(),
            Yaml::List(items) => {
                let items: Vec<String> = items.iter().map(Self::json_text).collect();
                format!("[{}]", items.join(","))
            }
            Yaml::Map(pairs) => {
                let members: Vec<String> = pairs.iter().map(Self::member_text).collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }

    /// An entry of a map, as a member of a JSON object.
    pub fn member_text((key, value): &(Node, Node)) -> String {
        format!("{}:{}", serde_json::Value::from(key.text().unwrap_or_default()), value.json_text())
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.value, Yaml::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.value, Yaml::List(_))
    }

    pub fn is_text(&self) -> bool {
        matches!(*self.value, Yaml::Text { .. })
    }

    pub fn text(&self) -> Spec<&str> {
        match &*self.value {
            Yaml::Text { text, .. } => Ok(text),
            Yaml::Null => Err(self.expected("a value")),
            Yaml::List(_) | Yaml::Map(_) => {
                Err(self.expected("one value").advise("If it is an expression, quote this"))
            }
        }
    }

    /// A list's items. Any other value stands for a list of one.
    pub fn items(&self) -> &[Node] {
        match &*self.value {
            Yaml::Null => &[],
            Yaml::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn texts(&self) -> Spec<Vec<&str>> {
        self.items().iter().map(Self::text).collect()
    }

    /// A map from the user's own names to texts.
    pub fn named_texts(&self) -> Spec<Vec<(&str, &str)>> {
        let mut texts = Vec::new();
        for (name, text) in self.pairs()? {
            texts.push((name.text()?, text.text()?));
        }
        Ok(texts)
    }

    pub fn count(&self) -> Spec<usize> {
        self.text()?.replace('_', "").parse().map_err(|_| self.expected("a whole number"))
    }

    pub fn flag(&self) -> Spec<bool> {
        self.text()?.to_ascii_lowercase().parse().map_err(|_| self.expected("true or false"))
    }

    pub fn size(&self) -> Spec<usize> {
        parse_size(self.text()?).map_err(|error| self.fault(error.to_string()))
    }

    pub fn duration(&self) -> Spec<Duration> {
        humantime::parse_duration(self.text()?)
            .map_err(|_| self.expected("a duration with its unit, such as 100ms or 5s"))
    }

    /// The value must be one of these words. Gives what that word stands for.
    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Spec<T> {
        let text = self.text()?;
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, chosen)) => Ok(chosen.clone()),
            None => Err(self.unknown("value", choices.iter().map(|(name, _)| *name))),
        }
    }

    /// The fault of a name that is none of the known ones. It suggests the nearest.
    pub fn unknown<'a>(&self, what: &str, known: impl IntoIterator<Item = &'a str>) -> Fault {
        let name = self.text().unwrap_or_default();
        self.fault(unknown_name(what, name, known))
    }

    /// A map whose keys are the user's own names.
    pub fn pairs(&self) -> Spec<&[(Node, Node)]> {
        match &*self.value {
            Yaml::Null => Ok(&[]),
            Yaml::Map(pairs) => Ok(pairs),
            _ => Err(self.expected("a map of `key: value` lines")),
        }
    }

    /// The name of a step, and its argument if it has one.
    pub fn operation(&self) -> Spec<(&Node, Option<&Node>)> {
        match self.pairs() {
            Ok([(name, argument)]) => Ok((name, Some(argument).filter(|argument| !argument.is_empty()))),
            Ok([_, (second, _), ..]) => {
                Err(second.fault("a step has one operation. Start this line with `- `, or indent it further"))
            }
            _ => Ok((self, None)),
        }
    }

    /// Fails unless this is a map with no keys but a section's.
    pub fn entries(&self, section: &'static Section) -> Spec<Entries<'_>> {
        let pairs = self.pairs()?;
        for (key, _) in pairs {
            if !section.has(key.text()?) {
                return Err(key.unknown("key", section.names()));
            }
        }
        Ok(Entries { node: self, section, pairs })
    }

    /// Points at the text that the error is about, if that is in this value, and else at the value.
    pub fn blame(&self, error: &Error) -> Fault {
        let place = error.subject().and_then(|(subject, offset)| self.find(subject, offset));
        Fault { place: place.unwrap_or(self.place), message: error.to_string(), cause: Some(error.clone()) }
    }

    /// The place of the character at `offset`, in the first text here that is `subject`.
    fn find(&self, subject: &str, offset: usize) -> Option<FilePlace> {
        match &*self.value {
            Yaml::Text { text, indent, lines } if text == subject => {
                if let Some(line) = lines.iter().find(|line| line.offsets.start <= offset && offset <= line.offsets.end)
                {
                    return Some(FilePlace { column: line.place.column + offset - line.offsets.start, ..line.place });
                }
                let columns = indent.map_or(0, |indent| indent + offset);
                Some(FilePlace { column: self.place.column + columns, ..self.place })
            }
            Yaml::Null | Yaml::Text { .. } => None,
            Yaml::List(items) => items.iter().find_map(|item| item.find(subject, offset)),
            Yaml::Map(pairs) => {
                pairs.iter().find_map(|(key, value)| value.find(subject, offset).or_else(|| key.find(subject, 0)))
            }
        }
    }
}

/// A map that has no keys but those of its section.
pub(crate) struct Entries<'a> {
    node: &'a Node,
    section: &'static Section,
    pairs: &'a [(Node, Node)],
}

impl<'a> Entries<'a> {
    /// The value of one of the section's keys, if the file gives it.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        assert!(self.section.has(key), "the section `{}` has no key `{key}` to read", self.section.name);
        self.node.member(key)
    }

    /// As [`Self::get`], for a reader of several sections, not all of which have the key.
    pub fn get_shared(&self, key: &Key) -> Option<&'a Node> {
        self.node.member(key.name)
    }

    pub fn require(&self, key: &str) -> Spec<&'a Node> {
        self.get(key).ok_or_else(|| self.node.fault(format!("the key `{key}` is missing here")))
    }

    /// The items of a list. There are none if its key is missing.
    pub fn items(&self, key: &str) -> &'a [Node] {
        self.get(key).map(Node::items).unwrap_or_default()
    }

    /// Whether a flag is given, and true.
    pub fn is_set(&self, key: &str) -> Spec<bool> {
        self.get(key).map_or(Ok(false), Node::flag)
    }

    /// The map must have just one of these keys. Gives what that key stands for, and its value.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Spec<(T, &'a Node)> {
        let mut given = Vec::new();
        for (key, value) in self.pairs {
            let key = key.text()?;
            if let Some(&(_, choice)) = choices.iter().find(|(name, _)| *name == key) {
                given.push((key, choice, value));
            }
        }
        match given[..] {
            [(_, choice, value)] => Ok((choice, value)),
            [] => {
                let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
                Err(self.node.fault(format!("one of these keys is missing here: {}", names.join(", "))))
            }
            [(first, ..), (second, _, value), ..] => {
                Err(value.fault(format!("give `{first}` or `{second}`, not both")))
            }
        }
    }
}
