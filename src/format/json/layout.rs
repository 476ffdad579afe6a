//! A fast path for the JSON that most topics hold: objects whose keys come in one order.
//!
//! It learns a *layout*, the text between the values, from one record that the tokenizer has accepted. A later record
//! with the same text between its values needs only those values checked. Any other record goes to the tokenizer, so
//! the fast path never calls a record bad, and never takes one that the tokenizer would refuse.
//!
//! The keys of a nested object are part of the layout if a field reads from inside it. Any other object or array counts
//! as one value, and so may differ from record to record.

use super::{
    read::{self, find_key, read_record},
    scan::{Token, skip_value, split_token, starts_literal},
};
use crate::{
    data::{ColumnBuilder, Type, Value},
    format::{
        fault::Fault,
        row::{Row, Slot},
        wanted::Wanted,
    },
};
use jiter::{Jiter, Peek};

/// A layout is dropped once it has missed more records in a row than this.
const MAX_MISSES: u32 = 32;

/// Reads the JSON records of one run, by their layout where it can.
#[derive(Default)]
pub(in crate::format) struct FastPath {
    layout: Option<Layout>,
    /// How many good records in a row have needed the tokenizer.
    misses: u32,
}

impl FastPath {
    #[inline]
    pub fn read(&mut self, payload: &[u8], wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
        if let Some(layout) = &self.layout {
            if layout.read(payload, row.slots, row.columns).is_some() {
                self.misses = 0;
                return Ok(());
            }
            row.clear();
        }
        read_record(payload, wanted, row)?;
        self.misses += 1;
        // A layout is learnt at the 2nd miss, the 16th, the 128th and so on. So one odd record does not replace it,
        // and records that never share a layout are seldom learnt from.
        if self.misses.is_power_of_two() && self.misses.ilog2() % 3 == 1 {
            self.layout = Layout::learn(payload, wanted);
        } else if self.misses > MAX_MISSES {
            self.layout = None;
        }
        Ok(())
    }
}

/// All the text of a record but its values.
struct Layout {
    members: Vec<Member>,
    /// The text after the last value.
    tail: Vec<u8>,
}

struct Member {
    /// The text from the end of the value before to the start of this one, such as `,"amount":`.
    lead: Vec<u8>,
    /// The lead's first eight bytes, padded with zeros.
    first_word: u64,
    /// Ones in the bytes of `first_word` that are not padding.
    first_word_mask: u64,
    /// The field that takes the value, if one does.
    field: Option<usize>,
}

impl Layout {
    /// The layout of a good record. It has none if several fields read one value, or if one reads an array's item.
    fn learn(payload: &[u8], wanted: &Wanted) -> Option<Self> {
        let mut learner = Learner { payload, json: Jiter::new(payload), members: Vec::new(), last_value_end: 0 };
        learner.object(wanted)?;
        Some(Self { members: learner.members, tail: payload[learner.last_value_end..].to_vec() })
    }

    /// Appends the record's values, if it has this layout and they are all good. If it gives `None`, the caller takes
    /// back what was appended.
    #[inline]
    fn read(&self, payload: &[u8], slots: &[Slot], columns: &mut [ColumnBuilder]) -> Option<()> {
        let mut rest = payload;
        for member in &self.members {
            let text = member.skip_lead(rest)?;
            rest = match member.field {
                Some(field) => {
                    let slot = &slots[field];
                    let column = &mut columns[field];
                    append(text, slot, column).or_else(|| append_unusual(text, slot, column))?
                }
                None => skip_value(text, 0).or_else(|| skip_unusual(text))?,
            };
        }
        // The tail is mostly one byte, which a loop compares faster than a call to `memcmp`.
        let is_tail = rest.len() == self.tail.len() && rest.iter().eq(&self.tail);
        is_tail.then_some(())
    }
}

/// Walks through the record that a layout is learnt from.
struct Learner<'a> {
    payload: &'a [u8],
    json: Jiter<'a>,
    members: Vec<Member>,
    last_value_end: usize,
}

impl Learner<'_> {
    fn object(&mut self, wanted: &Wanted) -> Option<()> {
        let mut next_member = self.json.next_object_bytes().ok()?.map(|key| find_key(wanted, key, &mut 0));
        while let Some(child) = next_member {
            let peek = self.json.peek().ok()?;
            match child {
                None => self.value(peek, None)?,
                Some(child) if !child.fields.is_empty() => self.value(peek, Some(child.only_field()?))?,
                Some(child) if peek == Peek::Object => self.object(child)?,
                // This null leaves fields empty that an object would fill, so it stays part of the layout.
                Some(_) if peek == Peek::Null => self.json.known_null().ok()?,
                Some(_) => return None,
            }
            next_member = self.json.next_key_bytes().ok()?.map(|key| find_key(wanted, key, &mut 0));
        }
        Some(())
    }

    fn value(&mut self, peek: Peek, field: Option<usize>) -> Option<()> {
        self.members.push(Member::new(&self.payload[self.last_value_end..self.json.current_index()], field));
        self.json.known_skip(peek).ok()?;
        self.last_value_end = self.json.current_index();
        Some(())
    }
}

impl Member {
    fn new(lead: &[u8], field: Option<usize>) -> Self {
        let length = lead.len().min(8);
        let mut first_bytes = [0; 8];
        first_bytes[..length].copy_from_slice(&lead[..length]);
        Self {
            lead: lead.to_vec(),
            first_word: u64::from_le_bytes(first_bytes),
            first_word_mask: u64::MAX >> (64 - 8 * length),
            field,
        }
    }

    /// The text after this member's lead, if `text` starts with that.
    #[inline(always)]
    fn skip_lead<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (lead, rest) = text.split_at_checked(self.lead.len())?;
        let is_same = match text.first_chunk() {
            // The first and the last eight bytes cover a short lead, and cost less than a call to `memcmp`.
            Some(&first_bytes) if lead.len() <= 16 => {
                u64::from_le_bytes(first_bytes) & self.first_word_mask == self.first_word
                    && lead.last_chunk::<8>() == self.lead.last_chunk()
            }
            _ => *lead == *self.lead,
        };
        is_same.then_some(rest)
    }
}

/// Appends the value that `text` starts with, if it is of the usual kind, and gives the text after it.
#[inline(always)]
fn append<'a>(text: &'a [u8], slot: &Slot, column: &mut ColumnBuilder) -> Option<&'a [u8]> {
    let (Token { text, is_string }, rest) = split_token(text)?;
    match (&slot.ty, is_string, text) {
        (Type::String, true, _) => column.push_ascii(text)?,
        (_, false, b"null") => column.push_null(),
        (Type::Bool, false, b"true" | b"false") => column.push(&Value::Bool(text == b"true")).ok()?,
        _ if slot.scalar.push_usual(text, column) => {}
        (Type::Float | Type::Date | Type::Timestamp, ..) if is_string || !starts_literal(text[0]) => {
            column.push(&slot.scalar.read_number(text).ok()?).ok()?;
        }
        _ => return None,
    }
    Some(rest)
}

/// As [`append`], with the tokenizer for this one value: text with an accent or an escape, a list, or any JSON.
#[inline(never)]
fn append_unusual<'a>(text: &'a [u8], slot: &Slot, column: &mut ColumnBuilder) -> Option<&'a [u8]> {
    let mut json = Jiter::new(text);
    let peek = json.peek().ok()?;
    read::append(&mut json, peek, slot, column).ok()?;
    Some(&text[json.current_index()..])
}

#[inline(never)]
fn skip_unusual(text: &[u8]) -> Option<&[u8]> {
    let mut json = Jiter::new(text);
    json.next_skip().ok()?;
    Some(&text[json.current_index()..])
}
