//! Builds a tree of [`Node`]s from the YAML parser's events.

use super::{
    node::{Fault, Node, Spec, TextLine, Yaml},
    variables::{VariableLookup, fill_variables, mask_variables, unmask_variables},
};
use crate::{
    base::{Result, excerpt},
    logical::FilePlace,
};
use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StructureStyle};
use regex::Regex;
use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::LazyLock,
};

const MAX_DEPTH: usize = 32;
/// Counted with every alias written out, so that a small file can't stand for a huge one.
const MAX_VALUES: usize = 200_000;
const QUOTE_THIS: &str = "Inside `{…}` and `[…]`, YAML ends a value at a comma: quote this, or use block style";

/// A list or map whose end has not come yet.
struct Open {
    place: FilePlace,
    anchor: usize,
    is_map: bool,
    is_flow: bool,
    children: Vec<Node>,
    /// [`Builder::values`] as it was at the start.
    values_before: usize,
}

struct Builder<'a> {
    lookup: VariableLookup<'a>,
    /// The lines of the file.
    lines: Vec<&'a str>,
    open: Vec<Open>,
    /// Each anchor's node, and how many values it holds.
    anchors: HashMap<usize, (Node, usize)>,
    /// How many values there have been so far.
    values: usize,
    root: Option<Node>,
}

fn place_of(marker: &Marker) -> FilePlace {
    FilePlace { line: marker.line().max(1), column: marker.col() + 1 }
}

/// Gives the file's root, or `None` for an empty file.
pub(super) fn parse_yaml(text: &str, lookup: VariableLookup<'_>) -> Spec<Option<Node>> {
    let mut builder = Builder {
        lookup,
        lines: text.lines().collect(),
        open: Vec::new(),
        anchors: HashMap::new(),
        values: 0,
        root: None,
    };
    for event in Parser::new_from_str(&mask_variables(text)) {
        let (event, span) = event.map_err(|error| syntax_fault(text, place_of(error.marker()), &error.info()))?;
        builder.take(event, &span)?;
    }
    Ok(builder.root.filter(|root| !root.is_null()))
}

/// The fault of a line that has another kind of space where YAML needs its own: in the indent, or after a key or a dash.
///
/// Text that is copied from a web page or a chat often has those.
fn odd_space_fault(number: usize, line: &str) -> Option<Fault> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^ *(?:- +)*(?:[\w.]+:|-)?([\p{Zs}\x{200B}--\x20])").expect("the pattern is valid")
    });
    let space = PATTERN.captures(line)?.get(1)?;
    let name = match space.as_str().chars().next()? {
        '\u{A0}' => "a no-break space (U+00A0)".to_owned(),
        other => format!("an unusual space (U+{:04X})", u32::from(other)),
    };
    let place = FilePlace { line: number, column: line[..space.start()].chars().count() + 1 };
    Some(Fault::new(place, format!("not valid YAML: this is {name}. Type a plain space in its place")))
}

/// Explains the parser's complaint by its usual causes: an odd space, a tab, and an expression that needs quotes.
fn syntax_fault(text: &str, place: FilePlace, complaint: &str) -> Fault {
    let mut lines_so_far = (1..=place.line).zip(text.lines());
    if let Some(fault) = lines_so_far.find_map(|(number, line)| odd_space_fault(number, line)) {
        return fault;
    }
    let line_at = |number: usize| text.lines().nth(number - 1).unwrap_or_default();
    // The parser may complain one line before the tab.
    for line in [place.line, place.line + 1] {
        if line_at(line).trim_start_matches(' ').starts_with('\t') {
            let message = "not valid YAML: indent with spaces, not tabs".to_owned();
            return Fault::new(FilePlace { line, column: 1 }, message);
        }
    }
    let fault = Fault::new(place, format!("not valid YAML: {complaint}"));
    let line = line_at(place.line);
    if line.contains(['(', '\'', '"']) && line.contains(['{', '[', ':']) {
        return fault.advise("If the line has an expression with `,`, `: ` or a quote first, quote this");
    }
    fault
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: &Span) -> Spec<()> {
        let place = place_of(&span.start);
        let fault = |message: String| Fault::new(place, message);
        if event.tag().is_some_and(|tag| tag.is_custom()) {
            return Err(fault(
                "YAML tags have no meaning here. If it is an expression that starts with `!`, use NOT".to_owned(),
            ));
        }
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                // Where the parser takes such a space for text, a key or a list's item has swallowed it.
                if matches!(style, ScalarStyle::Plain { .. })
                    && !value.is_ascii()
                    && let Some(odd) = self.lines.get(place.line - 1).and_then(|line| odd_space_fault(place.line, line))
                {
                    return Err(odd);
                }
                let node = self.scalar(&value, style, span).map_err(fault)?;
                self.values += 1;
                self.add(node, anchor_id, 1)
            }
            Event::Alias { anchor_id, .. } => {
                let known = self.anchors.get(&anchor_id).cloned();
                let (node, values) =
                    known.ok_or_else(|| fault("an alias can't stand inside its own anchor".to_owned()))?;
                self.values += values;
                self.add(node, 0, values)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } if self.open.len() >= MAX_DEPTH => {
                Err(fault(format!("a topology nests at most {MAX_DEPTH} deep")))
            }
            Event::SequenceStart { style, anchor_id: anchor, .. }
            | Event::MappingStart { style, anchor_id: anchor, .. } => {
                let is_flow = matches!(style, StructureStyle::Flow);
                self.open.push(Open {
                    place,
                    anchor,
                    is_map,
                    is_flow,
                    children: Vec::new(),
                    values_before: self.values,
                });
                self.values += 1;
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                let value = if open.is_map { Yaml::Map(pairs(open.children)?) } else { Yaml::List(open.children) };
                self.add(
                    Node { place: open.place, value: Rc::new(value) },
                    open.anchor,
                    self.values - open.values_before,
                )
            }
            _ => Ok(()),
        }
    }

    fn scalar(&self, masked: &str, style: ScalarStyle, span: &Span) -> Result<Node, String> {
        let written = unmask_variables(masked);
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        let parent = self.open.last();
        let is_key = parent.is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
        let is_cut_short =
            written.matches('(').count() > written.matches(')').count() || written.matches('\'').count() % 2 == 1;
        if is_plain && is_cut_short && parent.is_some_and(|open| open.is_flow) {
            return Err(format!("{} is cut short. {QUOTE_THIS}", excerpt(&written)));
        }
        let value = if is_plain && !is_key && matches!(&*written, "" | "~" | "null") {
            Yaml::Null
        } else {
            let text = if is_key { written.clone() } else { fill_variables(&written, self.lookup)? };
            let is_verbatim = text == written && span.start.line() == span.end.line();
            let quote_width = if is_plain { 0 } else { 1 };
            let lines = if span.start.line() < span.end.line() { self.lines_of(&text, span) } else { Vec::new() };
            Yaml::Text { text, indent: is_verbatim.then_some(quote_width), lines }
        };
        Ok(Node { place: place_of(&span.start), value: Rc::new(value) })
    }

    /// Finds each line of the file that a scalar spans in its text. One with a variable or an escape is left out.
    fn lines_of(&self, text: &str, span: &Span) -> Vec<TextLine> {
        let start = place_of(&span.start);
        let mut found = Vec::new();
        let mut rest = text;
        let mut offset = 0;
        for (line, written) in (start.line..=span.end.line()).zip(self.lines.iter().skip(start.line - 1)) {
            let skipped = if line == start.line { start.column - 1 } else { 0 };
            let own = written.char_indices().nth(skipped).map_or("", |(index, _)| &written[index..]);
            let piece = own.trim().trim_matches('"');
            if piece.is_empty() {
                continue;
            }
            let Some((before, after)) = rest.split_once(piece) else { continue };
            let first = offset + before.chars().count();
            offset = first + piece.chars().count();
            let column = skipped + own.split_once(piece).map_or(0, |(margin, _)| margin.chars().count()) + 1;
            found.push(TextLine { offsets: first..offset, place: FilePlace { line, column } });
            rest = after;
        }
        found
    }

    /// Puts a finished node, which holds so many values, in its parent. An `anchor` of 0 is none.
    fn add(&mut self, node: Node, anchor: usize, values: usize) -> Spec<()> {
        if self.values > MAX_VALUES {
            return Err(
                node.fault(format!("a topology has at most {MAX_VALUES} values, counting each use of an alias"))
            );
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), values));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if self.root.is_none() => self.root = Some(node),
            None if node.is_null() => {}
            None => return Err(node.fault("a file holds one topology. Move this document to a file of its own")),
        }
        Ok(())
    }
}

/// A map's entries. Those that `<<` merges in give way to the map's own.
fn pairs(children: Vec<Node>) -> Spec<Vec<(Node, Node)>> {
    let mut own = Vec::new();
    let mut names = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        if !names.insert(key.text()?.to_owned()) {
            return Err(key.fault(format!("the key {} is given twice. Remove one", excerpt(key.text()?))));
        }
        // An absent value has no place of its own.
        let value = if value.is_null() { Node { place: key.place, ..value } } else { value };
        own.push((key, value));
    }
    let mut all = Vec::new();
    for (key, value) in own {
        if key.text()? != "<<" {
            all.push((key, value));
            continue;
        }
        for merged in value.items() {
            for (key, value) in merged.pairs()? {
                if names.insert(key.text()?.to_owned()) {
                    all.push((key.clone(), value.clone()));
                }
            }
        }
    }
    Ok(all)
}
