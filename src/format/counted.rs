//! Numbers that a schema says are dates or times: Kafka Connect's and Debezium's logical types.

/// What a time counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    #[inline]
    pub fn per_second(self) -> i64 {
        match self {
            Self::Millis => 1_000,
            Self::Micros => 1_000_000,
            Self::Nanos => 1_000_000_000,
        }
    }

    #[inline]
    pub fn to_micros(self, time: i64) -> i64 {
        match self {
            Self::Millis => time.saturating_mul(1000),
            Self::Micros => time,
            Self::Nanos => time.div_euclid(1000),
        }
    }
}

/// What a number counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counting {
    /// A date, as days since 1970.
    Days,
    /// A time with no zone, since 1970.
    LocalTime(TimeUnit),
    /// A time since 1970, in UTC unless a field has a `timezone`.
    Time(TimeUnit),
    /// A time since midnight. MySQL's may be negative, or longer than a day.
    TimeOfDay(TimeUnit),
}

impl Counting {
    /// What the name of a schema says, as in `io.debezium.time.MicroTimestamp`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.rsplit('.').next()? {
            "Date" => Self::Days,
            "Timestamp" => Self::LocalTime(TimeUnit::Millis),
            "MicroTimestamp" => Self::LocalTime(TimeUnit::Micros),
            "NanoTimestamp" => Self::LocalTime(TimeUnit::Nanos),
            "Time" => Self::TimeOfDay(TimeUnit::Millis),
            "MicroTime" => Self::TimeOfDay(TimeUnit::Micros),
            "NanoTime" => Self::TimeOfDay(TimeUnit::Nanos),
            _ => return None,
        })
    }
}

/// A time as Postgres prints it, as in `10:00:00.5`.
pub(super) fn time_of_day(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let seconds = micros.unsigned_abs() / 1_000_000;
    let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
