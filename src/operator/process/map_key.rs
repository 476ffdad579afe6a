//! The keys of a process function's maps, as bytes that sort as they do.

use crate::{
    base::Result,
    data::{Type, Value},
    state::{Reader, key},
};

/// What the entries of a [`KeyMap`](crate::KeyMap) are sorted by: `i64`, `String`, or a pair of such keys.
pub trait MapKey: sealed::Coded {}

impl<T: sealed::Coded> MapKey for T {}

pub(super) mod sealed {
    pub trait Coded: Sized {
        fn encode(&self, out: &mut Vec<u8>);

        /// Takes one off the start of some bytes. `None` if those were written for a key of another type.
        fn decode(bytes: &mut &[u8]) -> Option<Self>;
    }
}

/// Each value starts with one of these, so that an edit of the type is noticed.
const INT: u8 = b'i';
const TEXT: u8 = b's';

fn decode_value(bytes: &mut &[u8], tag: u8, ty: &Type) -> Option<Value<'static>> {
    let mut reader = Reader(bytes.strip_prefix(&[tag])?);
    let value: Result<_> = key::decode(&mut reader, ty);
    *bytes = reader.0;
    value.ok()
}

impl sealed::Coded for i64 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(INT);
        key::encode(out, &Value::Int(*self));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if let Value::Int(number) = decode_value(bytes, INT, &Type::Int)? { Some(number) } else { None }
    }
}

impl sealed::Coded for String {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(TEXT);
        key::encode(out, &self.as_str().into());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if let Value::String(text) = decode_value(bytes, TEXT, &Type::String)? { Some(text.into()) } else { None }
    }
}

impl<A: sealed::Coded, B: sealed::Coded> sealed::Coded for (A, B) {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
        self.1.encode(out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::decode(bytes)?, B::decode(bytes)?))
    }
}
