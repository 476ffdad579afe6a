//! A key as a user types it: a text for each field.

use crate::{
    base::{Error, Result},
    data::{Field, Type, Value},
    format::Scalar,
    state::key,
};

/// The text that stands for a null in a key.
const NULL: &str = "\\N";

/// Reads `text` as a value of the field, and appends that to a key.
pub(crate) fn encode_key_field(out: &mut Vec<u8>, field: &Field, text: &str) -> Result<()> {
    let value = if text == NULL {
        Ok(Value::Null)
    } else if matches!(field.ty, Type::List(_)) {
        Err("a list can't be looked up. Read the whole state instead".to_owned())
    } else {
        Scalar::of(&field.ty)?.read(text)
    };
    let value = value.map_err(|cause| Error::invalid(format!("key field `{}`: {cause}", field.name)))?;
    key::encode(out, &value);
    Ok(())
}
