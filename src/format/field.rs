//! One field of a spout, as a user declares it.

use crate::data::Type;

/// What a timestamp that is given as a number counts, since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EpochUnit {
    /// Seconds.
    Seconds,
    /// Milliseconds, the default.
    Millis,
    /// Microseconds.
    Micros,
    /// Nanoseconds.
    Nanos,
}

/// How a decimal that is given as a text is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalEncoding {
    /// Its digits, as in `19.99`.
    Text,
    /// Its unscaled value at the field's scale, in base64, as Kafka Connect writes it: `B88=`.
    Base64,
}

/// One field of a spout, and how to read it.
#[derive(Clone, Debug)]
pub struct InputField {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) from: Option<String>,
    pub(super) required: bool,
    pub(super) round: bool,
    pub(super) unit: Option<EpochUnit>,
    pub(super) format: Option<String>,
    pub(super) timezone: Option<String>,
    pub(super) encoding: Option<DecimalEncoding>,
}

impl InputField {
    /// A nullable field, read from the key of the same name.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let name = name.into();
        Self {
            name,
            ty,
            from: None,
            required: false,
            round: false,
            unit: None,
            format: None,
            timezone: None,
            encoding: None,
        }
    }

    /// Reads the field from a path such as `card.country` or `items[0].sku`, or from `$key`, `$value`, `$topic`,
    /// `$partition`, `$offset`, `$timestamp`, `$headers` or `$headers.NAME`.
    pub fn from(mut self, path: impl Into<String>) -> Self {
        self.from = Some(path.into());
        self
    }

    /// Makes a record bad if this field is null or missing.
    pub fn required(mut self) -> Self {
        self.required = true;
        self
    }

    /// Rounds a number that has too many digits, halves away from zero. By default its record is bad.
    pub fn round(mut self) -> Self {
        self.round = true;
        self
    }

    /// Sets what a timestamp that is given as a number counts.
    pub fn unit(mut self, unit: EpochUnit) -> Self {
        self.unit = Some(unit);
        self
    }

    /// Reads a date or timestamp by a `strftime` pattern, such as `%d/%m/%Y %H:%M`.
    pub fn format(mut self, pattern: impl Into<String>) -> Self {
        self.format = Some(pattern.into());
        self
    }

    /// Says how a decimal is written, where a record has no schema that does.
    pub fn encoding(mut self, encoding: DecimalEncoding) -> Self {
        self.encoding = Some(encoding);
        self
    }

    /// Sets the zone of times that carry no offset, such as `Europe/Berlin`. The default is UTC.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.timezone = Some(zone.into());
        self
    }
}
