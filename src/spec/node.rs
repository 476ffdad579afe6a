//! YAML values that know their place in the file, and typed ways to read them.

use super::grammar::Section;
use crate::{
    base::{Error, excerpt, parse_size, unknown_name},
    topology::Topology,
};
use std::{rc::Rc, time::Duration};

/// Both count from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct At {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub at: At,
    pub message: String,
}

impl Fault {
    pub fn is_unknown_state(&self) -> bool {
        self.message.contains(": unknown state `")
    }
}

pub(crate) type Spec<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub at: At,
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
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { at: self.at, message: message.into() }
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

    /// Nothing, or `{}`.
    pub fn is_empty(&self) -> bool {
        self.pairs().is_ok_and(<[_]>::is_empty)
    }

    /// The value under a key, if this is a map that has it.
    pub fn member(&self, key: &str) -> Option<&Node> {
        self.pairs().ok()?.iter().find(|(name, _)| name.text().is_ok_and(|name| name == key)).map(|(_, value)| value)
    }

    /// For a registered step. What is not quoted and reads as a number or a boolean is one.
    pub fn json(&self) -> serde_json::Value {
        match &*self.value {
            Yaml::Null => serde_json::Value::Null,
            Yaml::Text { text, indent } => {
                let typed = serde_json::from_str::<serde_json::Value>(text)
                    .ok()
                    .filter(|json| json.is_number() || json.is_boolean());
                typed.filter(|_| *indent != Some(1)).unwrap_or_else(|| text.as_str().into())
            }
            Yaml::List(items) => items.iter().map(Self::json).collect(),
            Yaml::Map(pairs) => {
                pairs.iter().map(|(key, value)| (key.text().unwrap_or_default(), value.json())).collect()
            }
        }
    }

    /// As [`Self::json`], but as text, in which a number keeps all its digits.
    pub fn json_text(&self) -> String {
        let members = |pairs: &[(Node, Node)]| Vec::from_iter(pairs.iter().map(Self::member_text)).join(",");
        match &*self.value {
            Yaml::Text { text, .. } if self.json().is_number() => text.clone(),
            Yaml::Null | Yaml::Text { .. } => self.json().to_string(),
            Yaml::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(Self::json_text)).join(",")),
            Yaml::Map(pairs) => format!("{{{}}}", members(pairs)),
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
            _ => Err(Fault {
                message: self.expected("one value").message + ". If it is an expression, quote this",
                at: self.at,
            }),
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

    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Spec<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|(_, chosen)| chosen.clone());
        chosen.ok_or_else(|| self.unknown("value", choices.iter().map(|(name, _)| *name)))
    }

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

    /// A map with no keys but a section's.
    pub fn table(&self, section: &Section) -> Spec<Table<'_>> {
        for (key, _) in self.pairs()? {
            let name = key.text()?;
            if !section.names().any(|known| known == name) {
                return Err(key.unknown("key", section.names()));
            }
        }
        Ok(Table { node: self, pairs: self.pairs()? })
    }

    /// Fails with the builder's first mistake, which must come from this part of the file.
    pub fn check(&self, topology: &Topology) -> Spec<()> {
        topology.check().map_err(|error| self.blame(&error))
    }

    /// Points at the text that the error is about, if it is in this node.
    pub fn blame(&self, error: &Error) -> Fault {
        let at = error.subject().and_then(|(subject, offset)| self.find(subject, offset));
        Fault { at: at.unwrap_or(self.at), message: error.to_string() }
    }

    fn find(&self, subject: &str, offset: usize) -> Option<At> {
        match &*self.value {
            Yaml::Text { text, indent } if text == subject => {
                Some(At { column: self.at.column + indent.map_or(0, |indent| indent + offset), ..self.at })
            }
            Yaml::Null | Yaml::Text { .. } => None,
            Yaml::List(items) => items.iter().find_map(|item| item.find(subject, offset)),
            Yaml::Map(pairs) => {
                pairs.iter().find_map(|(key, value)| value.find(subject, offset).or_else(|| key.find(subject, 0)))
            }
        }
    }
}

pub(crate) struct Table<'a> {
    node: &'a Node,
    pairs: &'a [(Node, Node)],
}

impl<'a> Table<'a> {
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
        self.pairs.iter().map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entries().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn require(&self, key: &str) -> Spec<&'a Node> {
        self.get(key).ok_or_else(|| self.node.fault(format!("the key `{key}` is missing here")))
    }

    /// The one entry that has one of these keys.
    pub fn one_of(&self, keys: &[&str]) -> Spec<(&'a str, &'a Node)> {
        let mut given = self.entries().filter(|(name, _)| keys.contains(name));
        match (given.next(), given.next()) {
            (Some(entry), None) => Ok(entry),
            (None, _) => Err(self.node.fault(format!("one of these keys is missing here: {}", keys.join(", ")))),
            (Some((first, _)), Some((second, node))) => {
                Err(node.fault(format!("give `{first}` or `{second}`, not both")))
            }
        }
    }
}
