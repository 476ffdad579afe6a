//! Paths into a nested value, such as `card.country` and `items[0].sku`.

use crate::base::excerpt;

const MAX_SEGMENTS: usize = 64;

/// One step of a path: into an object, or into an array.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
}

/// Reads a path, which has at least one segment. A key that holds a dot or a bracket is written `["like.this"]`.
pub(super) fn parse(path: &str) -> Result<Vec<Segment>, String> {
    let malformed = || format!("{} is not a path. Write one such as card.country or items[0].sku", excerpt(path));
    let mut rest = without_root(path);
    let mut segments = Vec::new();
    while segments.len() < MAX_SEGMENTS {
        let (segment, after) = split_segment(rest).ok_or_else(malformed)?;
        segments.push(segment);
        if after.is_empty() {
            return Ok(segments);
        }
        rest = if after.starts_with('[') { after } else { after.strip_prefix('.').ok_or_else(malformed)? };
    }
    Err(format!("a path has at most {MAX_SEGMENTS} parts"))
}

/// A path without the `$` that JSONPath starts with.
fn without_root(path: &str) -> &str {
    if let Some(rest) = path.strip_prefix("$.") {
        rest
    } else if path.starts_with("$[") {
        &path[1..]
    } else {
        path
    }
}

/// The first segment of a path, and the text after it.
fn split_segment(text: &str) -> Option<(Segment, &str)> {
    if let Some(quoted) = text.strip_prefix("[\"") {
        let (key, after) = quoted.split_once("\"]")?;
        return Some((Segment::Key(key.to_owned()), after));
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (index, after) = bracketed.split_once(']')?;
        return Some((Segment::Index(index.parse().ok()?), after));
    }
    let end = text.find(['.', '[']).unwrap_or(text.len());
    let (key, after) = text.split_at(end);
    if key.is_empty() { None } else { Some((Segment::Key(key.to_owned()), after)) }
}
