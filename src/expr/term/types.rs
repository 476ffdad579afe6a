//! The types that a value may have inside an expression. They are more than a field can hold.

use crate::data::Type;
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SqlType {
    /// The type of a bare `NULL`, which takes that of its neighbour.
    Null,
    Bool,
    Int,
    Float,
    /// A decimal with a fixed precision and scale, as a field has.
    Decimal(u8, u8),
    /// A decimal of any size, whose scale may differ from row to row. It is Postgres's `numeric`.
    Numeric,
    Text,
    Json,
    Bytes,
    Date,
    /// A point in time, as a `timestamp` field has. It is Postgres's `timestamptz`, in a session at UTC.
    Instant,
    /// What a wall clock shows, in no zone. It is Postgres's `timestamp`. Beside an instant, it counts as UTC.
    Local,
    /// Months, days and a time, as a literal gives them.
    Interval,
    /// The microseconds between two timestamps.
    Span,
    List(Box<SqlType>),
    /// A type that only DataFusion's functions work on, such as a struct, a map or a time of day.
    Foreign(DataType),
}

impl SqlType {
    pub fn of_field(ty: &Type) -> Self {
        match ty {
            Type::Json => Self::Json,
            Type::List(item) => Self::list(Self::of_field(item)),
            other => Self::of_arrow(&other.arrow()),
        }
    }

    /// The type that holds an Arrow type's values. A narrower number is widened, and a time gets microseconds.
    pub fn of_arrow(arrow: &DataType) -> Self {
        use DataType as A;
        match arrow {
            A::Null => Self::Null,
            A::Boolean => Self::Bool,
            integer if integer.is_integer() => Self::Int,
            float if float.is_floating() => Self::Float,
            A::Decimal32(precision, scale) | A::Decimal64(precision, scale) | A::Decimal128(precision, scale)
                if *scale >= 0 =>
            {
                Self::Decimal(*precision, scale.unsigned_abs())
            }
            A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::Text,
            A::Binary | A::LargeBinary | A::BinaryView => Self::Bytes,
            A::Date32 | A::Date64 => Self::Date,
            A::Timestamp(_, None) => Self::Local,
            A::Timestamp(_, Some(zone)) if matches!(&**zone, "+00:00" | "UTC") => Self::Instant,
            A::Interval(_) => Self::Interval,
            A::Duration(_) => Self::Span,
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::list(Self::of_arrow(item.data_type()))
            }
            A::Dictionary(_, values) => Self::of_arrow(values),
            other => Self::Foreign(other.clone()),
        }
    }

    pub fn list(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal(precision, scale) => Type::Decimal(*precision, *scale).arrow(),
            // No other type is kept so, and no function of DataFusion's is given one.
            Self::Numeric => DataType::LargeBinary,
            Self::Text | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Instant => Type::Timestamp.arrow(),
            Self::Local => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Span => DataType::Duration(TimeUnit::Microsecond),
            Self::List(item) => DataType::new_list(item.arrow(), true),
            Self::Foreign(arrow) => arrow.clone(),
        }
    }

    /// The type of the values inside any number of lists.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::List(item) => item.innermost(),
            other => other,
        }
    }

    /// As many lists as this type has, around another type.
    pub fn with_innermost(&self, innermost: Self) -> Self {
        match self {
            Self::List(item) => Self::list(item.with_innermost(innermost)),
            _ => innermost,
        }
    }

    /// The same type with a fixed scale in place of a [`Self::Numeric`], for what can't take one.
    pub fn fixed(&self) -> Self {
        const PLACES: u8 = 18;
        match self.innermost() {
            Self::Numeric => self.with_innermost(Self::Decimal(Type::MAX_DIGITS, PLACES)),
            _ => self.clone(),
        }
    }

    /// The type of a field that holds these values, if there is one.
    pub fn field(&self) -> Option<Type> {
        match self {
            Self::Json => Some(Type::Json),
            Self::List(item) => Some(Type::List(Box::new(item.field()?))),
            other => Type::holding(&other.fixed().arrow()),
        }
    }

    pub fn is_decimal(&self) -> bool {
        matches!(self, Self::Decimal(..) | Self::Numeric)
    }

    pub fn is_exact(&self) -> bool {
        self.is_decimal() || *self == Self::Int
    }

    pub fn is_number(&self) -> bool {
        self.is_exact() || *self == Self::Float
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Instant | Self::Local)
    }

    pub fn is_time_of_day(&self) -> bool {
        matches!(self, Self::Foreign(DataType::Time32(_) | DataType::Time64(_)))
    }

    /// Whether it is a date or a timestamp.
    pub fn is_time(&self) -> bool {
        self.is_timestamp() || *self == Self::Date
    }
}

/// The type's name in a message.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Numeric => f.write_str("decimal"),
            Self::Interval | Self::Span => f.write_str("interval"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Foreign(DataType::Struct(_)) => f.write_str("struct"),
            Self::Foreign(DataType::Map(..)) => f.write_str("map"),
            Self::Foreign(DataType::Time32(_) | DataType::Time64(_)) => f.write_str("time"),
            other => match other.field() {
                Some(field) => write!(f, "{field}"),
                None => write!(f, "{}", other.arrow()),
            },
        }
    }
}
