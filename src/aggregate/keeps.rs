//! What an aggregate's saved bytes hold of its arguments, and how they are converted to a wider type.

use crate::{
    base::{Error, Result},
    data::{Decimal, Type, Value},
    state::{Reader, key, put_bytes, put_signed},
};

/// What an aggregate's saved bytes hold of its arguments.
///
/// This decides which rows are too large for a state, and which edits of a type the state survives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keeps {
    /// Nothing that depends on their types or sizes, as in a count.
    Nothing,
    /// Their sum in units of their scale, and maybe a count after it.
    Total,
    /// One value, as a key's field.
    Value,
    /// Values, each after its place in the `ORDER BY`.
    Items,
    /// Hashes of the values' bytes.
    Hashes,
    /// Each distinct value, in a cell of its own.
    Elements,
}

impl Keeps {
    /// Converts bytes that were saved for ints or decimals to those for a type of at least that scale.
    pub fn widen(self, saved: &[u8], from: &Type, to: &Type) -> Result<Vec<u8>> {
        if saved.is_empty() {
            return Ok(Vec::new());
        }
        match self {
            Self::Total => widen_total(saved, from, to),
            Self::Value => widen_value(saved, from, to),
            Self::Items => widen_items(saved, from, to),
            // No edit that the manifest allows leaves such a part to be widened.
            Self::Nothing | Self::Hashes | Self::Elements => Err(Reader::damaged()),
        }
    }
}

fn widen_total(saved: &[u8], from: &Type, to: &Type) -> Result<Vec<u8>> {
    let mut reader = Reader(saved);
    let sum = rescale(reader.signed()?, from, to)?;
    let mut out = Vec::new();
    put_signed(&mut out, sum);
    // A mean's count follows, and stays as it is.
    out.extend_from_slice(reader.0);
    Ok(out)
}

fn widen_value(saved: &[u8], from: &Type, to: &Type) -> Result<Vec<u8>> {
    if saved.is_empty() {
        return Ok(Vec::new());
    }
    let units = match key::decode(&mut Reader(saved), from)? {
        Value::Int(number) => number.into(),
        Value::Decimal(number) => number.units,
        // What is no number, such as a null, has the same bytes in the wider type.
        _ => return Ok(saved.to_vec()),
    };
    let &Type::Decimal(_, scale) = to else { return Ok(saved.to_vec()) };
    let mut out = Vec::new();
    key::encode(&mut out, &Value::Decimal(Decimal { units: rescale(units, from, to)?, scale }));
    Ok(out)
}

fn widen_items(saved: &[u8], from: &Type, to: &Type) -> Result<Vec<u8>> {
    let mut reader = Reader(saved);
    let mut out = Vec::new();
    while !reader.is_empty() {
        let order = reader.bytes()?;
        let value = widen_value(reader.bytes()?, from, to)?;
        put_bytes(&mut out, order);
        put_bytes(&mut out, &value);
    }
    Ok(out)
}

/// Converts units of one type's scale to units of another's. An int's scale is 0.
fn rescale(units: i128, from: &Type, to: &Type) -> Result<i128> {
    let scale = |ty: &Type| if let Type::Decimal(_, scale) = ty { *scale } else { 0 };
    let places = scale(to).checked_sub(scale(from)).ok_or_else(Reader::damaged)?;
    units.checked_mul(10_i128.pow(places.into())).ok_or_else(|| {
        Error::failed(format!("its saved total is too large for a scale of {}. To go on, remove the field", scale(to)))
    })
}
