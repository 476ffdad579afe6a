//! A fast path for the JSON that most topics hold: flat objects whose keys come in one order, with no escapes.
//!
//! It learns a *layout*, the text between the values, from one record that the tokenizer has accepted. A later record
//! with the same text between its values needs only those values checked. Any other record goes to the tokenizer, so
//! the fast path never calls a record bad, and never takes one that the tokenizer would refuse.
//!
//! The scans here load eight bytes as one little-endian *word*, and mark the bytes of interest in their top bits.

use super::read::{find_key, read_record};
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
/// A number with more digits than this on one side of its point is left to the tokenizer.
const MAX_DIGITS: usize = 30;
const TOP_BITS: u64 = in_each_byte(0x80);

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

/// The text of one value. That of a string has no quotes.
struct Token<'a> {
    text: &'a [u8],
    is_string: bool,
}

impl Layout {
    /// The layout of a good record. It has none if a value is an object or an array, or if several fields read one key.
    fn learn(payload: &[u8], wanted: &Wanted) -> Option<Self> {
        let mut json = Jiter::new(payload);
        let mut members = Vec::new();
        let mut last_value_end = 0;
        let mut next_member = json.next_object_bytes().ok()?.map(|key| find_key(wanted, key, &mut 0));
        while let Some(child) = next_member {
            let peek = json.peek().ok()?;
            if peek == Peek::Object || peek == Peek::Array {
                return None;
            }
            let field = match child {
                Some(child) => Some(child.only_field()?),
                None => None,
            };
            members.push(Member::new(&payload[last_value_end..json.current_index()], field));
            json.known_skip(peek).ok()?;
            last_value_end = json.current_index();
            next_member = json.next_key_bytes().ok()?.map(|key| find_key(wanted, key, &mut 0));
        }
        Some(Self { members, tail: payload[last_value_end..].to_vec() })
    }

    /// Appends the record's values, if it has this layout and they are all of the usual kind. If it gives `None`, the
    /// caller takes back what was appended.
    #[inline]
    fn read(&self, payload: &[u8], slots: &[Slot], columns: &mut [ColumnBuilder]) -> Option<()> {
        let mut rest = payload;
        for member in &self.members {
            let (token, after) = split_token(member.skip_lead(rest)?)?;
            rest = after;
            if let Some(field) = member.field {
                append(token, &slots[field], &mut columns[field])?;
            }
        }
        // The tail is mostly one byte, which a loop compares faster than a call to `memcmp`.
        let is_tail = rest.len() == self.tail.len() && rest.iter().eq(&self.tail);
        is_tail.then_some(())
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

/// The value that `text` starts with, if it is of the usual kind, and the text after it.
#[inline(always)]
fn split_token(text: &[u8]) -> Option<(Token<'_>, &[u8])> {
    if let (b'"', inside) = text.split_first()? {
        let length = plain_string_length(inside)?;
        Some((Token { text: &inside[..length], is_string: true }, &inside[length + 1..]))
    } else {
        let (value, rest) = text.split_at_checked(bare_value_length(text)?)?;
        Some((Token { text: value, is_string: false }, rest))
    }
}

/// Appends a value to its field's column. `None` leaves the record to the tokenizer.
#[inline(always)]
fn append(token: Token<'_>, slot: &Slot, column: &mut ColumnBuilder) -> Option<()> {
    let Token { text, is_string } = token;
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
    Some(())
}

/// Tells `null`, `true` and `false` from a number by the first byte. Letters sort after the digits and the minus sign.
#[inline(always)]
fn starts_literal(byte: u8) -> bool {
    byte > b'9'
}

/// The length of a string up to its closing quote, if it is all printable ASCII with no escape.
#[inline(always)]
fn plain_string_length(text: &[u8]) -> Option<usize> {
    let mut length = 0;
    while let Some(&bytes) = text[length..].first_chunk() {
        let word = u64::from_le_bytes(bytes);
        let quotes = mark_equal(word, b'"');
        let backslashes = mark_equal(word, b'\\');
        let controls = mark_below(word, 0x20);
        // A byte that is not ASCII has its own top bit set.
        let stops = (quotes | backslashes | controls | word) & TOP_BITS;
        if stops != 0 {
            length += first_marked(stops);
            return (text[length] == b'"').then_some(length);
        }
        length += 8;
    }
    length += text[length..].iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..0x20 | 0x80..))?;
    (text[length] == b'"').then_some(length)
}

/// The length of a literal, or of a valid number with no exponent. What follows it is checked as the next lead.
#[inline(always)]
fn bare_value_length(text: &[u8]) -> Option<usize> {
    if starts_literal(text[0]) {
        let literals: [&[u8]; 3] = [b"null", b"true", b"false"];
        return literals.into_iter().find(|literal| text.starts_with(literal)).map(<[u8]>::len);
    }
    let sign_length = usize::from(text[0] == b'-');
    let whole_digits = digits_at(text, sign_length)?;
    // JSON allows no leading zero.
    if whole_digits != 1 && text[sign_length] == b'0' {
        return None;
    }
    let whole_end = sign_length + whole_digits;
    if text[whole_end] == b'.' { Some(whole_end + 1 + digits_at(text, whole_end + 1)?) } else { Some(whole_end) }
}

/// How many digits start at `start`. `None` if there are none or too many, or if no byte follows them.
#[inline(always)]
fn digits_at(text: &[u8], start: usize) -> Option<usize> {
    let text = text.get(start..)?;
    // Numbers vary in length, so the first eight bytes are looked at with no branch on any.
    let others = match text.first_chunk() {
        Some(&bytes) => mark_non_digits(u64::from_le_bytes(bytes)) & TOP_BITS,
        None => 0,
    };
    let count = if others == 0 { text.iter().position(|byte| !byte.is_ascii_digit())? } else { first_marked(others) };
    (1..=MAX_DIGITS).contains(&count).then_some(count)
}

#[inline(always)]
const fn in_each_byte(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// Marks the bytes that are below `limit`. A borrow may mark later bytes too, so only the first mark is exact.
#[inline(always)]
fn mark_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(in_each_byte(limit)) & !word
}

/// Marks the bytes that equal `byte`. Only the first mark is exact.
#[inline(always)]
fn mark_equal(word: u64, byte: u8) -> u64 {
    mark_below(word ^ in_each_byte(byte), 1)
}

/// Marks the bytes that are not digits. Only the first mark is exact.
#[inline(always)]
fn mark_non_digits(word: u64) -> u64 {
    // A digit becomes its value, and adding 0x76 sets the top bit of whatever is over 9.
    let values = word ^ in_each_byte(b'0');
    values | values.wrapping_add(in_each_byte(0x76))
}

/// The place of the first marked byte, in a word that holds only marks.
#[inline(always)]
fn first_marked(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}
