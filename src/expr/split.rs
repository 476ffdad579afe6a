//! `split(text, separator)`. It leaves out empty pieces, as Trident's `Split` does.

use arrow::{
    array::{Array, ArrayRef, ListArray, ListBuilder, StringArray, StringBuilder},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field},
};
use datafusion_common::Result;
use std::sync::Arc;

pub(super) fn split(texts: &StringArray, separators: &StringArray) -> Result<ArrayRef> {
    if texts.null_count() == 0
        && let Some(byte) = common_byte(separators)
    {
        return at_byte(texts, byte);
    }
    let mut lists = ListBuilder::new(StringBuilder::with_capacity(1024, texts.values().len()));
    for (text, separator) in texts.iter().zip(separators) {
        if let Some(text) = text
            && let Some(separator) = separator
        {
            lists.append_value(text.split(separator).filter(|piece| !piece.is_empty()).map(Some));
        } else {
            lists.append_null();
        }
    }
    Ok(Arc::new(lists.finish()))
}

/// The separator of all rows, if they have the same one and it is a single byte.
fn common_byte(separators: &StringArray) -> Option<u8> {
    let first = separators.iter().next().flatten()?;
    let &[byte] = first.as_bytes() else { return None };
    let is_common = separators.iter().all(|separator| separator.is_some_and(|text| text.as_bytes() == [byte]));
    is_common.then_some(byte)
}

/// The fast path of [`split`], for texts with no null and a separator of one byte.
///
/// Words end where no processor can predict, so the loop has no branch on a byte. It writes every byte and the end of
/// the current piece, and advances by 0 or 1 to keep or to overwrite them.
fn at_byte(texts: &StringArray, separator: u8) -> Result<ArrayRef> {
    let offsets = texts.value_offsets();
    let total = (offsets[texts.len()] - offsets[0]) as usize;
    // The pieces end to end, of which the first `length` bytes are kept.
    let mut bytes = vec![0; total + 1];
    let mut length = 0;
    // A zero, and then where each piece ends. A text of n bytes has at most (n + 1) / 2 pieces.
    let mut ends = vec![0_i32; (total + texts.len()) / 2 + 2];
    let mut pieces = 0;
    // A zero, and then how many pieces there are after each text.
    let mut lists = vec![0];
    for text in texts.iter().flatten() {
        let mut is_in_piece = false;
        for &byte in text.as_bytes() {
            let is_kept = byte != separator;
            pieces += usize::from(is_kept & !is_in_piece);
            bytes[length] = byte;
            length += usize::from(is_kept);
            ends[pieces] = length as i32;
            is_in_piece = is_kept;
        }
        lists.push(pieces as i32);
    }
    bytes.truncate(length);
    ends.truncate(pieces + 1);
    ends.shrink_to_fit();
    let items = Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), None)?);
    let field = Arc::new(Field::new_list_field(DataType::Utf8, true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::new(lists.into()), items, None)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_byte_splits_as_any_separator_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || (0..random.usize(..8)).map(|_| ['a', ' ', 'é'][random.usize(..3)]).collect::<String>();
        let texts: StringArray = (0..500).map(|_| Some(text())).chain([None]).collect();
        let spaces = StringArray::from(vec![" "; texts.len()]);
        let expected = split(&texts, &spaces).unwrap().slice(3, 490);
        assert_eq!(&at_byte(&texts.slice(3, 490), b' ').unwrap(), &expected);
    }
}
