//! `split(text, separator)`. It leaves out empty pieces, as Trident's `Split` does.

use arrow::{
    array::{Array, ArrayRef, ListArray, ListBuilder, StringArray, StringBuilder},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field},
};
use datafusion_common::Result;
use std::sync::Arc;

pub(super) fn split(texts: &StringArray, separators: &StringArray) -> Result<ArrayRef> {
    if let Some(Some(first)) = separators.iter().next()
        && let [byte] = first.as_bytes()
        && texts.null_count() == 0
        && separators.iter().all(|separator| separator.is_some_and(|text| text.as_bytes() == [*byte]))
    {
        return at_byte(texts, *byte);
    }
    let mut lists = ListBuilder::new(StringBuilder::with_capacity(1024, texts.values().len()));
    for (text, separator) in texts.iter().zip(separators) {
        let pieces = text.zip(separator).map(|(text, separator)| text.split(separator));
        lists.append_option(pieces.map(|pieces| pieces.filter(|piece| !piece.is_empty()).map(Some)));
    }
    Ok(Arc::new(lists.finish()))
}

/// Words end where no processor can predict, so this loop has no branch on a byte.
fn at_byte(texts: &StringArray, separator: u8) -> Result<ArrayRef> {
    let offsets = texts.value_offsets();
    let total = (offsets[texts.len()] - offsets[0]) as usize;
    let (mut bytes, mut ends, mut lists) = (vec![0; total + 1], vec![0_i32; (total + texts.len()) / 2 + 2], vec![0]);
    let (mut length, mut pieces) = (0, 0);
    for text in texts.iter().flatten() {
        let mut is_in_piece = false;
        for &byte in text.as_bytes() {
            let is_kept = byte != separator;
            pieces += usize::from(is_kept & !is_in_piece);
            bytes[length] = byte;
            length += usize::from(is_kept);
            (ends[pieces], is_in_piece) = (length as i32, is_kept);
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
