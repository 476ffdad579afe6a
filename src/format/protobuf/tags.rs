//! The pieces that Protobuf's values are written with.

use crate::base::put_unsigned;

#[inline]
pub(super) fn put_tag(out: &mut Vec<u8>, number: u32, wire_type: u64) {
    put_unsigned(out, u64::from(number) << 3 | wire_type);
}

#[inline]
pub(super) fn put_length_delimited(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
