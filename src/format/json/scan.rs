//! Finds where a JSON value of the usual kind ends, with no tokenizer. Whatever it accepts is valid JSON.
//!
//! The scans load eight bytes as one little-endian *word*, and mark the bytes of interest in their top bits.

/// Objects and arrays that lie deeper than this are left to the tokenizer.
const MAX_DEPTH: usize = 16;
/// A number with more digits than this on one side of its point is left to the tokenizer.
const MAX_DIGITS: usize = 30;
const TOP_BITS: u64 = in_each_byte(0x80);

/// The text of one value. That of a string has no quotes.
pub(super) struct Token<'a> {
    pub text: &'a [u8],
    pub is_string: bool,
}

/// The value that `text` starts with, if it is of the usual kind, and the text after it.
#[inline(always)]
pub(super) fn split_token(text: &[u8]) -> Option<(Token<'_>, &[u8])> {
    if let (b'"', inside) = text.split_first()? {
        let length = plain_string_length(inside)?;
        Some((Token { text: &inside[..length], is_string: true }, &inside[length + 1..]))
    } else {
        let (value, rest) = text.split_at_checked(bare_value_length(text)?)?;
        Some((Token { text: value, is_string: false }, rest))
    }
}

/// The text after the value that `text` starts with, if all of that is of the usual kind.
#[inline(always)]
pub(super) fn skip_value(text: &[u8], depth: usize) -> Option<&[u8]> {
    match text.split_first()? {
        (b'{', inside) => skip_inside(inside, b'}', depth),
        (b'[', inside) => skip_inside(inside, b']', depth),
        _ => Some(split_token(text)?.1),
    }
}

/// The text after the `closer` of an object or an array, whose inside `text` starts with.
fn skip_inside(mut text: &[u8], closer: u8, depth: usize) -> Option<&[u8]> {
    if depth == MAX_DEPTH {
        return None;
    }
    if *text.first()? == closer {
        return Some(&text[1..]);
    }
    loop {
        if closer == b'}' {
            let key = text.strip_prefix(b"\"")?;
            text = after_mark(&key[plain_string_length(key)? + 1..], b':')?;
        }
        text = skip_value(text, depth + 1)?;
        if *text.first()? == closer {
            return Some(&text[1..]);
        }
        text = after_mark(text, b',')?;
    }
}

/// The text after a colon or a comma, and after the one space that some writers put there.
#[inline(always)]
fn after_mark(text: &[u8], mark: u8) -> Option<&[u8]> {
    let rest = text.strip_prefix(&[mark])?;
    Some(rest.strip_prefix(b" ").unwrap_or(rest))
}

/// Tells `null`, `true` and `false` from a number by the first byte. Letters sort after the digits and the minus sign.
#[inline(always)]
pub(super) fn starts_literal(byte: u8) -> bool {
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
