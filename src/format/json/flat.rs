//! A short cut for the JSON that most topics hold: flat objects whose keys come in one order, with no escapes.
//!
//! It learns the text between the values from one record that the tokenizer has accepted. A later record with the same
//! text between its values needs only those values checked. Any other record goes to the tokenizer.

use crate::{
    data::{ColumnBuilder, Type, Value},
    format::{
        fault::Fault,
        row::{Row, Slot},
        wanted::Wanted,
    },
};
use jiter::{Jiter, Peek};

/// A 1 in each byte of a word.
const ONES: u64 = u64::MAX / 255;

/// The layout of recent records, and how well it has served.
#[derive(Default)]
pub(crate) struct FastPath {
    layout: Option<Layout>,
    /// Since it last served.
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
            row.columns.iter_mut().for_each(|column| column.truncate(row.index));
        }
        row.read(payload, wanted)?;
        // One odd record does not replace a layout, and records that never share one are seldom learnt from.
        self.misses += 1;
        if self.misses.is_power_of_two() && self.misses.ilog2() % 3 == 1 {
            self.layout = Layout::learn(payload, wanted);
        } else if self.misses > 32 {
            self.layout = None;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Layout {
    members: Vec<Member>,
    tail: Vec<u8>,
}

struct Member {
    /// All text from the end of the value before to the start of this one.
    lead: Vec<u8>,
    /// The lead's first eight bytes, and which of them it has.
    word: u64,
    mask: u64,
    field: Option<usize>,
}

impl Layout {
    /// `None` if a value is an object or an array, or if a field wants more than a plain member.
    pub fn learn(payload: &[u8], wanted: &Wanted) -> Option<Self> {
        let (mut json, mut members, mut end) = (Jiter::new(payload), Vec::new(), 0);
        let mut next = json.next_object_bytes().ok()?.map(|key| wanted.plain_field(key));
        while let Some(field) = next {
            let peek = json.peek().ok().filter(|&peek| peek != Peek::Object && peek != Peek::Array)?;
            let lead = payload[end..json.current_index()].to_vec();
            let (mut word, length) = ([0; 8], lead.len().min(8));
            word[..length].copy_from_slice(&lead[..length]);
            members.push(Member {
                word: u64::from_le_bytes(word),
                mask: u64::MAX >> (64 - 8 * length),
                lead,
                field: field.ok()?,
            });
            json.known_skip(peek).ok()?;
            end = json.current_index();
            next = json.next_key_bytes().ok()?.map(|key| wanted.plain_field(key));
        }
        Some(Self { members, tail: payload[end..].to_vec() })
    }

    /// Appends the record's values, if it has this layout and they are all of the usual kind. If it gives `None`, the
    /// caller takes back what was appended.
    #[inline]
    pub fn read(&self, mut rest: &[u8], slots: &[Slot], columns: &mut [ColumnBuilder]) -> Option<()> {
        for member in &self.members {
            rest = member.skip_lead(rest)?;
            let (text, is_string);
            (text, is_string, rest) = match rest.split_first()? {
                (b'"', inside) => {
                    plain_string(inside).map(|length| (&inside[..length], true, &inside[length + 1..]))?
                }
                _ => rest.split_at_checked(bare_value(rest)?).map(|(text, rest)| (text, false, rest))?,
            };
            let Some(field) = member.field else { continue };
            let (Slot { ty, scalar, .. }, column) = (&slots[field], &mut columns[field]);
            match (ty, is_string, text) {
                (Type::String, true, _) => column.push_ascii(text)?,
                (_, false, b"null") => column.push_null(),
                (Type::Bool, false, b"true" | b"false") => column.push(&Value::Bool(text == b"true")).ok()?,
                _ if scalar.push_usual(text, column) => {}
                (Type::Float | Type::Date | Type::Timestamp, ..) if is_string || text[0] <= b'9' => {
                    column.push(&scalar.read_number(text).ok()?).ok()?;
                }
                _ => return None,
            }
        }
        (rest.len() == self.tail.len() && rest.iter().eq(&self.tail)).then_some(())
    }
}

impl Member {
    #[inline(always)]
    fn skip_lead<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (lead, rest) = text.split_at_checked(self.lead.len())?;
        let is_same = match text.first_chunk() {
            Some(&word) if lead.len() <= 16 => {
                u64::from_le_bytes(word) & self.mask == self.word && lead.last_chunk::<8>() == self.lead.last_chunk()
            }
            _ => *lead == *self.lead,
        };
        is_same.then_some(rest)
    }
}

/// The length of a string up to its closing quote, if it is all printable ASCII with no escape.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<usize> {
    let mut length = 0;
    while let Some(&word) = text[length..].first_chunk() {
        let word = u64::from_le_bytes(word);
        // A byte's top bit is set where it is a quote, a backslash, a control or not ASCII. Only the first is exact.
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let stops = (below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5C), 1) | below(word, 0x20) | word)
            & (ONES * 0x80);
        if stops != 0 {
            length += stops.trailing_zeros() as usize / 8;
            return (text[length] == b'"').then_some(length);
        }
        length += 8;
    }
    length += text[length..].iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..0x20 | 0x80..))?;
    (text[length] == b'"').then_some(length)
}

/// The length of a literal, or of a valid number with no exponent. What follows it is checked as the next lead.
#[inline(always)]
fn bare_value(text: &[u8]) -> Option<usize> {
    if text[0] > b'9' {
        return [&b"null"[..], b"true", b"false"]
            .into_iter()
            .find(|literal| text.starts_with(literal))
            .map(<[u8]>::len);
    }
    let digits = |from: usize| leading_digits(text.get(from..)?).filter(|&count| (1..=30).contains(&count));
    let sign = usize::from(text[0] == b'-');
    let whole = sign + digits(sign).filter(|&count| count == 1 || text[sign] != b'0')?;
    if text[whole] == b'.' { Some(whole + 1 + digits(whole + 1)?) } else { Some(whole) }
}

/// `None` if nothing follows them. Numbers vary in length, so eight bytes are looked at with no branch on any.
#[inline(always)]
fn leading_digits(text: &[u8]) -> Option<usize> {
    let others = text.first_chunk().map_or(0, |&word| {
        let digits = u64::from_le_bytes(word) ^ (ONES * 0x30);
        (digits | digits.wrapping_add(ONES * 0x76)) & (ONES * 0x80)
    });
    if others == 0 {
        text.iter().position(|byte| !byte.is_ascii_digit())
    } else {
        Some(others.trailing_zeros() as usize / 8)
    }
}
