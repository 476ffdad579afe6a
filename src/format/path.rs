//! Paths into JSON, such as `card.country` and `items[0].sku`.

use crate::base::excerpt;

const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
}

/// Reads a path. A key that holds a dot or a bracket is written `["like.this"]`.
pub(super) fn parse(path: &str) -> Result<Vec<Segment>, String> {
    let wrong = || format!("{} is not a path. Write one such as card.country or items[0].sku", excerpt(path));
    let mut rest =
        path.strip_prefix("$.").or(path.strip_prefix('$').filter(|rest| rest.starts_with('['))).unwrap_or(path);
    let mut segments = Vec::new();
    while segments.len() < MAX_SEGMENTS {
        let segment;
        (segment, rest) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]").map(|(key, rest)| (Segment::Key(key.to_owned()), rest))
        } else if let Some(index) = rest.strip_prefix('[') {
            index.split_once(']').and_then(|(index, rest)| Some((Segment::Index(index.parse().ok()?), rest)))
        } else {
            let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (!key.is_empty()).then(|| (Segment::Key(key.to_owned()), rest))
        }
        .ok_or_else(wrong)?;
        segments.push(segment);
        if rest.is_empty() {
            return Ok(segments);
        }
        if !rest.starts_with('[') {
            rest = rest.strip_prefix('.').ok_or_else(wrong)?;
        }
    }
    Err(format!("a path has at most {MAX_SEGMENTS} parts"))
}
