//! Rows as a program's own structs, by serde.

use super::{
    scalar::{Scalar, from_json, json_value},
    text::write_plain,
};
use crate::{
    base::{Error, Result, unknown_name},
    data::{Collector, Fields, Tuple, Type, Value},
};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        self, IntoDeserializer, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error as JsonError, de::IoRead, value::RawValue};
use std::{borrow::Cow, collections::BTreeMap};

impl<'a> Tuple<'a> {
    /// The row as a struct, whose members are fields of the same names. It may leave fields out.
    ///
    /// A decimal reads as a [`Decimal`](crate::Decimal) or as its text. A timestamp reads as RFC 3339 text, which `chrono`
    /// takes, or as an `i64` of microseconds. A date reads as text or as an `i32` of days, and JSON as whatever it holds.
    ///
    /// ```
    /// # use tine::{Collector, Decimal, Result, Tuple};
    /// #[derive(serde::Deserialize, serde::Serialize)]
    /// struct Payment<'a> {
    ///     merchant: &'a str,
    ///     amount: Decimal,
    /// }
    ///
    /// fn refund(tuple: &Tuple, out: &mut Collector) -> Result<()> {
    ///     let mut payment: Payment = tuple.deserialize()?;
    ///     payment.amount.units *= -1;
    ///     out.serialize(&payment)
    /// }
    /// ```
    pub fn deserialize<T: Deserialize<'a>>(&self) -> Result<T> {
        let members = Members { rest: self.names().zip(self.values()), next: None };
        T::deserialize(MapAccessDeserializer::new(members))
            .map_err(|cause| Error::failed(format!("the row is no {}: {cause}", std::any::type_name::<T>())))
    }
}

impl Collector {
    /// Emits one row from a struct, which must have a member for each declared field, and no other.
    ///
    /// Values take the forms that [`Tuple::deserialize`] gives. A float that is not finite becomes null.
    pub fn serialize(&mut self, row: &impl Serialize) -> Result<()> {
        let json =
            serde_json::to_string(row).map_err(|cause| Error::failed(format!("a row can't be emitted: {cause}")))?;
        self.emit(values_of(&json, &self.fields)?);
        Ok(())
    }
}

fn values_of(json: &str, fields: &Fields) -> Result<Vec<Value<'static>>> {
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_str(json).map_err(|_| Error::failed("a row is emitted from a struct or a map"))?;
    if let Some(name) = members.keys().find(|name| fields.index_of(name).is_err()) {
        return Err(Error::failed(unknown_name("field", name, fields.names())));
    }
    let mut values = Vec::with_capacity(fields.len());
    for field in fields.iter() {
        let member = members.get(&field.name).ok_or_else(|| Error::failed("the struct has no such member"));
        let value = member.and_then(|member| value_of(member, &field.ty));
        values.push(value.map_err(|error| error.within(format!("field `{}`", field.name)))?);
    }
    Ok(values)
}

/// Goes by a member's text, so that no number in it passes through a float.
fn value_of(member: &RawValue, ty: &Type) -> Result<Value<'static>> {
    let text = member.get();
    let unfit = |cause: JsonError| Error::failed(format!("it is not of the type {ty}: {cause}"));
    let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let is_array = text.starts_with('[');
    Ok(match ty {
        Type::Json if text != "null" => json_value(text).into_owned(),
        Type::Timestamp if is_number => Value::Timestamp(serde_json::from_str(text).map_err(unfit)?),
        Type::Date if is_number => Value::Date(serde_json::from_str(text).map_err(unfit)?),
        Type::Int | Type::Decimal(..) if is_number => Scalar::of(ty)?.read(text).map_err(Error::failed)?.into_owned(),
        Type::Bytes if is_array => Value::Bytes(serde_json::from_str::<Vec<u8>>(text).map_err(unfit)?.into()),
        Type::List(item_type) if is_array => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(unfit)?;
            Value::List(items.into_iter().map(|item| value_of(item, item_type)).collect::<Result<_>>()?)
        }
        _ => from_json(&serde_json::from_str(text).map_err(unfit)?, ty)?,
    })
}

/// Reads a `json` field from its text, of which a `RawValue` keeps every digit.
fn json_reader(text: &str) -> serde_json::Deserializer<IoRead<&[u8]>> {
    serde_json::Deserializer::from_reader(text.as_bytes())
}

/// Hands serde a row's fields one by one, and names the field in an error.
struct Members<'a, I> {
    rest: I,
    next: Option<(&'a str, Value<'a>)>,
}

impl<'a, I: Iterator<Item = (&'a str, Value<'a>)>> MapAccess<'a> for Members<'a, I> {
    type Error = JsonError;

    fn next_key_seed<K: de::DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, JsonError> {
        self.next = self.rest.next();
        self.next.as_ref().map(|(name, _)| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: de::DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, JsonError> {
        let (name, value) = self.next.take().expect("serde asks for a key first");
        seed.deserialize(Member(value)).map_err(|cause| de::Error::custom(format!("field `{name}`: {cause}")))
    }
}

struct Member<'a>(Value<'a>);

impl<'a> IntoDeserializer<'a, JsonError> for Member<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Member<'a> {
    type Error = JsonError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Int(value) => visitor.visit_i64(value),
            Value::Float(value) => visitor.visit_f64(value),
            Value::String(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Value::Bytes(Cow::Borrowed(bytes)) => visitor.visit_borrowed_bytes(bytes),
            Value::Bytes(Cow::Owned(bytes)) => visitor.visit_byte_buf(bytes),
            Value::Json(text) => json_reader(&text).deserialize_any(visitor),
            Value::List(items) => SeqDeserializer::new(items.into_iter().map(Member)).deserialize_any(visitor),
            other => {
                let mut text = Vec::new();
                write_plain(&mut text, &other);
                visitor.visit_str(&String::from_utf8_lossy(&text))
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            Value::Json(text) => json_reader(&text).deserialize_option(visitor),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_i64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        if let Value::Timestamp(micros) = self.0 { visitor.visit_i64(micros) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_i32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        if let Value::Date(days) = self.0 { visitor.visit_i32(days) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        match self.0 {
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &'static str, visitor: V) -> Result<V::Value, JsonError> {
        match self.0 {
            Value::Json(text) => json_reader(&text).deserialize_newtype_struct(name, visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, JsonError> {
        match self.0 {
            Value::String(text) => visitor.visit_enum(text.into_deserializer()),
            Value::Json(text) => json_reader(&text).deserialize_enum(name, variants, visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, JsonError> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct map
        struct identifier
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Decimal;

    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    #[serde(rename_all = "lowercase")]
    enum Status {
        Paid,
    }

    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    struct Order<'a> {
        name: &'a str,
        amount: Decimal,
        status: Status,
        micros: i64,
        time: String,
        day: Option<i32>,
        raw: Vec<u8>,
        tags: Vec<Option<f64>>,
        extra: serde_json::Value,
    }

    fn fields() -> Fields {
        let types = "string decimal(38,2) string timestamp timestamp date bytes list<float> json".split(' ');
        let names = "name amount status micros time day raw tags extra".split(' ');
        Fields::declared(Vec::from_iter(names.zip(types.map(|ty| ty.parse::<Type>().unwrap())))).unwrap()
    }

    #[test]
    fn a_struct_comes_back_as_it_was_emitted_and_a_misfit_names_its_field() {
        let order = Order {
            name: "é",
            amount: Decimal { units: 10_i128.pow(30) + 1, scale: 2 },
            status: Status::Paid,
            micros: 1_500_000,
            time: "2025-03-01T10:00:00Z".to_owned(),
            day: Some(2),
            raw: vec![0, 255],
            tags: vec![Some(0.1 + 0.2), None],
            extra: serde_json::json!({"a": [1]}),
        };
        let fields = fields();
        let mut collector = Collector::new(&fields);
        collector.serialize(&order).unwrap();
        let (chunk, _) = collector.take().unwrap();
        let columns = chunk.views(&fields);
        let tuple = Tuple::new(&columns, &fields, 0);
        assert_eq!(tuple.get::<Value<'_>>("micros").unwrap(), Value::Timestamp(1_500_000));
        assert_eq!(tuple.deserialize::<Order<'_>>().unwrap(), order);

        #[derive(Debug, Deserialize, Serialize)]
        struct Inexact {
            amount: f64,
        }
        assert!(tuple.deserialize::<Inexact>().unwrap_err().to_string().contains("field `amount`: invalid type"));
        assert!(collector.serialize(&Inexact { amount: 1.0 }).unwrap_err().to_string().contains("field `name`"));
        let misspelt = collector.serialize(&serde_json::json!({"amuont": 1})).unwrap_err();
        assert!(misspelt.to_string().contains("Did you mean `amount`"), "{misspelt}");
    }

    #[test]
    fn raw_json_and_wide_integers_keep_every_digit() {
        #[derive(Deserialize, Serialize)]
        struct Exact {
            extra: Box<RawValue>,
            #[serde(skip_deserializing)]
            units: i128,
        }
        let text = r#"{"b":12345678901234567890.123,"a":1.50}"#;
        let fields = Fields::declared([("extra", Type::Json), ("units", Type::Decimal(38, 0))]).unwrap();
        let mut collector = Collector::new(&fields);
        let units = 10_i128.pow(30) + 1;
        collector.serialize(&Exact { extra: RawValue::from_string(text.to_owned()).unwrap(), units }).unwrap();
        let (chunk, _) = collector.take().unwrap();
        let columns = chunk.views(&fields);
        let tuple = Tuple::new(&columns, &fields, 0);
        assert_eq!(tuple.get::<Decimal>("units").unwrap(), Decimal { units, scale: 0 });
        assert_eq!(tuple.deserialize::<Exact>().unwrap().extra.get(), text);
    }
}
