//! The types of fields, their names in YAML, and their Arrow form.

use crate::base::{Error, Result, excerpt, unknown_name};
use arrow::datatypes::{DataType, TimeUnit};
use std::{fmt, str::FromStr};

const MAX_LIST_DEPTH: usize = 16;

/// The type of a field. A value of any type may be null.
///
/// A type prints and parses under its name in a topology file, such as `int`, `decimal(18,2)` or `list<string>`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Bool,
    /// A signed 64-bit integer.
    Int,
    /// A 64-bit float. Use [`Type::Decimal`] for money.
    Float,
    /// UTF-8 text.
    String,
    /// Any bytes. In JSON they are base64.
    Bytes,
    /// A calendar day.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
    /// An exact number: its digits in all (up to 38), and how many of them follow the point.
    Decimal(u8, u8),
    /// Any JSON value, kept as text.
    Json,
    /// A list of values of one type.
    List(Box<Type>),
}

/// The types that take no arguments, by name.
const SIMPLE: [(&str, Type); 8] = [
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("float", Type::Float),
    ("string", Type::String),
    ("bytes", Type::Bytes),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("json", Type::Json),
];

impl Type {
    /// The greatest precision of a decimal: as many digits as always fit in 128 bits.
    pub(crate) const MAX_DIGITS: u8 = 38;

    pub(crate) fn arrow(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::String | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, scale.cast_signed()),
            Self::List(item) => DataType::new_list(item.arrow(), true),
        }
    }

    /// The type that holds the values of an Arrow type, if there is one.
    pub(crate) fn holding(arrow: &DataType) -> Option<Self> {
        use DataType as A;
        Some(match arrow {
            A::Boolean => Self::Bool,
            integer if integer.is_integer() => Self::Int,
            float if float.is_floating() => Self::Float,
            A::Null | A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::String,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Bytes,
            A::Date32 | A::Date64 => Self::Date,
            A::Timestamp(..) => Self::Timestamp,
            A::Decimal32(precision, scale)
            | A::Decimal64(precision, scale)
            | A::Decimal128(precision, scale)
            | A::Decimal256(precision, scale) => Self::decimal_holding(*precision, *scale),
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::List(Box::new(Self::holding(item.data_type())?))
            }
            A::Dictionary(_, values) => Self::holding(values)?,
            _ => return None,
        })
    }

    /// Arrow's scale may be negative, which stands for so many zeros before the point. Tine counts those as digits.
    fn decimal_holding(precision: u8, scale: i8) -> Self {
        let zeros = scale.min(0).unsigned_abs();
        let precision = precision.saturating_add(zeros).min(Self::MAX_DIGITS);
        let places = scale.max(0).unsigned_abs();
        Self::Decimal(precision, places.min(precision))
    }

    /// The type of the values inside any number of lists.
    pub(crate) fn innermost(&self) -> &Self {
        match self {
            Self::List(item) => item.innermost(),
            other => other,
        }
    }

    /// Refuses a decimal that can't exist, which a program can write since the variants are public.
    pub(crate) fn check(&self) -> Result<()> {
        match *self.innermost() {
            Self::Decimal(precision, scale) if !(1..=Self::MAX_DIGITS).contains(&precision) || scale > precision => {
                Err(bad_decimal(&self.to_string()))
            }
            _ => Ok(()),
        }
    }
}

/// Reads the `(18,2)` of `decimal(18,2)`.
fn parse_decimal_arguments(arguments: &str) -> Option<Type> {
    let (precision, scale) = arguments.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    Some(Type::Decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?))
}

fn bad_decimal(text: &str) -> Error {
    Error::invalid(format!(
        "{} is not a decimal type. Write decimal(p,s), such as decimal(18,2): p digits in all (1 to 38), \
         s of them after the point",
        excerpt(text)
    ))
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if let Some((_, simple)) = SIMPLE.iter().find(|(name, _)| *name == text) {
            return Ok(simple.clone());
        }
        if text.matches('<').count() > MAX_LIST_DEPTH {
            return Err(Error::invalid(format!(
                "lists nest at most {MAX_LIST_DEPTH} deep. Use `json` for deeper values"
            )));
        }
        if let Some(item) = text.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>')) {
            return Ok(Self::List(Box::new(item.parse()?)));
        }
        if let Some(arguments) = text.strip_prefix("decimal") {
            return match parse_decimal_arguments(arguments) {
                Some(decimal) if decimal.check().is_ok() => Ok(decimal),
                _ => Err(bad_decimal(text)),
            };
        }
        let names = SIMPLE.iter().map(|(name, _)| *name).chain(["decimal(p,s)", "list<T>"]);
        Err(Error::invalid(unknown_name("type", text, names)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list<{item}>"),
            simple => {
                let (name, _) = SIMPLE.iter().find(|(_, ty)| ty == simple).expect("every other type is in SIMPLE");
                f.write_str(name)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back() {
        for name in ["bool", "timestamp", "decimal(18,2)", "list<list<json>>"] {
            assert_eq!(name.parse::<Type>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn impossible_decimals_are_refused() {
        for name in ["decimal", "decimal(18", "decimal(39,2)", "decimal(2,3)", "list<decimal(0,0)>"] {
            assert!(name.parse::<Type>().unwrap_err().to_string().contains("decimal(p,s)"), "{name}");
        }
    }
}
