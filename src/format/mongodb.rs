//! MongoDB's documents, which Debezium sends as texts of *extended JSON*.
//!
//! There, a value that JSON has no type for is an object such as `{"$oid": "…"}` or `{"$numberDecimal": "19.99"}`.

use super::{fault::Fault, json::parse_tree, raw::Raw, scalar::from_base64};
use crate::data::{Decimal, Type, Value};

/// The member that identifies a document.
pub(super) const ID: &str = "_id";

pub(super) fn read_document(text: &str) -> Result<Raw<'static>, Fault> {
    Ok(plain(parse_tree(text.as_bytes())?))
}

/// The document that has only the id which a record's key has. `None` if the key is not that of a document.
pub(super) fn document_of_key(key: &Raw<'_>) -> Result<Option<Raw<'static>>, Fault> {
    match key.members() {
        [(name, id)]
            if name == "id"
                && let Some(text) = id.text() =>
        {
            Ok(Some(Raw::Map(vec![(ID.into(), read_document(text)?)])))
        }
        _ => Ok(None),
    }
}

/// A value with each such object in it replaced by what it stands for.
fn plain(value: Raw<'static>) -> Raw<'static> {
    match value {
        Raw::List(items) => Raw::List(items.into_iter().map(plain).collect()),
        Raw::Map(members) => {
            let object = Raw::Map(members.into_iter().map(|(name, value)| (name, plain(value))).collect());
            single_value(&object).map_or(object, Raw::Value)
        }
        single => single,
    }
}

fn single_value(object: &Raw<'_>) -> Option<Value<'static>> {
    let (name, value) = object.members().first()?;
    Some(match &**name {
        "$oid" | "$uuid" | "$symbol" => value.text()?.to_owned().into(),
        "$numberDecimal" if let Some(number) = value.text().and_then(plain_decimal) => Value::Decimal(number),
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            let text = value.text()?.to_owned();
            // NaN and the infinities are no JSON, and stay texts.
            let is_number = matches!(parse_tree(text.as_bytes()), Ok(Raw::Value(Value::Json(_))));
            if is_number { Value::Json(text.into()) } else { text.into() }
        }
        "$date" if let Some(millis) = value.int() => Value::Timestamp(millis.saturating_mul(1000)),
        "$date" => value.text()?.to_owned().into(),
        "$binary" => Value::Bytes(from_base64(value.member("base64").unwrap_or(value).text()?).ok()?.into()),
        _ => return None,
    })
}

/// `None` unless the text is just digits, with maybe a sign and a point, and fits a decimal.
fn plain_decimal(text: &str) -> Option<Decimal> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let scale = u8::try_from(fraction.len()).ok().filter(|&scale| scale <= Type::MAX_DIGITS)?;
    let number = Decimal { units: format!("{whole}{fraction}").parse().ok()?, scale };
    number.fits(Type::MAX_DIGITS).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tine init` proposes a field's type by that.
    #[test]
    fn a_decimal_is_known_as_one_whatever_its_digits() {
        for (text, units, scale) in
            [("100", 100, 0), ("-10.5", -105, 1), ("1234567890123456.78", 123_456_789_012_345_678, 2)]
        {
            let value = read_document(&format!(r#"{{"$numberDecimal":"{text}"}}"#)).ok();
            assert_eq!(value, Some(Raw::Value(Value::Decimal(Decimal { units, scale }))));
        }
    }
}
