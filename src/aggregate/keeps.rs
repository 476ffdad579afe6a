//! What an aggregate's saved bytes hold of its arguments, and how they are converted to a wider type.

use crate::{
    base::{Error, Result},
    data::{Decimal, Type, Value},
    state::{Reader, key, put_bytes, put_signed},
};

/// It decides which rows are too large for a state, and which edits of a type the state survives.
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
        let mut reader = Reader(saved);
        let mut out = Vec::new();
        match self {
            _ if saved.is_empty() => {}
            Self::Total => {
                put_signed(&mut out, rescale(reader.signed()?, from, to)?);
                out.extend_from_slice(reader.0);
            }
            Self::Value => {
                let units = match key::decode(&mut reader, from)? {
                    Value::Int(number) => number.into(),
                    Value::Decimal(number) => number.units,
                    _ => return Ok(saved.to_vec()),
                };
                let &Type::Decimal(_, scale) = to else { return Ok(saved.to_vec()) };
                key::encode(&mut out, &Value::Decimal(Decimal { units: rescale(units, from, to)?, scale }));
            }
            Self::Items => {
                while !reader.is_empty() {
                    put_bytes(&mut out, reader.bytes()?);
                    put_bytes(&mut out, &Self::Value.widen(reader.bytes()?, from, to)?);
                }
            }
            Self::Nothing | Self::Hashes | Self::Elements => return Err(Reader::damaged()),
        }
        Ok(out)
    }
}

fn rescale(units: i128, from: &Type, to: &Type) -> Result<i128> {
    let scale = |ty: &Type| if let Type::Decimal(_, scale) = ty { *scale } else { 0 };
    let places = scale(to).checked_sub(scale(from)).ok_or_else(Reader::damaged)?;
    units.checked_mul(10_i128.pow(places.into())).ok_or_else(|| {
        Error::failed(format!("its saved total is too large for a scale of {}. To go on, remove the field", scale(to)))
    })
}
