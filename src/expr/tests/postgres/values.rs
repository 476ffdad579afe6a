//! The fields that random expressions read, and the values of those fields and of literals. Many are at an edge.

use crate::data::{Field, Fields};
use fastrand::Rng;

/// Each field's name, its kind in the grammar, and its type in Tine and in Postgres.
pub const COLUMNS: [(&str, &str, &str, &str); 25] = [
    ("p", "bool", "bool", "boolean"),
    ("q", "bool", "bool", "boolean"),
    ("m", "int", "int", "bigint"),
    ("n", "int", "int", "bigint"),
    ("k", "small", "int", "bigint"),
    ("amount", "decimal", "decimal(18,2)", "numeric(18,2)"),
    ("price", "decimal", "decimal(12,4)", "numeric(12,4)"),
    ("total", "decimal", "decimal(38,2)", "numeric(38,2)"),
    ("rate", "rate", "decimal(6,4)", "numeric(6,4)"),
    ("x", "float", "float", "float8"),
    ("y", "float", "float", "float8"),
    ("s", "text", "string", "text"),
    ("w", "text", "string", "text"),
    ("digits", "digits", "string", "text"),
    ("numeral", "numeral", "string", "text"),
    ("document", "document", "string", "text"),
    ("tz", "zone", "string", "text"),
    ("b", "bytes", "bytes", "bytea"),
    ("j", "json", "json", "json"),
    ("d", "date", "date", "date"),
    ("t", "instant", "timestamp", "timestamptz"),
    ("u", "near_instant", "timestamp", "timestamptz"),
    ("ns", "ints", "list<int>", "bigint[]"),
    ("amounts", "decimals", "list<decimal(18,2)>", "numeric(18,2)[]"),
    ("ss", "texts", "list<string>", "text[]"),
];

pub fn fields() -> Fields {
    Fields::new(COLUMNS.map(|(name, _, ty, _)| Field::new(name, ty.parse().unwrap()))).unwrap()
}

fn one_of(random: &mut Rng, choices: &[&str]) -> String {
    choices[random.usize(..choices.len())].to_owned()
}

/// A number with so many places, and at most so many digits before them. Small ones are the most likely.
fn decimal(random: &mut Rng, most_digits: usize, places: usize) -> String {
    let digits = |random: &mut Rng, count: usize| (0..count).map(|_| random.digit(10)).collect::<String>();
    let (whole, fraction) = match random.u8(..40) {
        0 => ("9".repeat(most_digits), "9".repeat(places)),
        1 => ("0".to_owned(), "0".repeat(places)),
        2 | 3 => (digits(random, 1), format!("{:0<places$.places$}", "5")),
        4 | 5 => (digits(random, 2.min(most_digits)), "0".repeat(places)),
        6 | 7 => {
            let count = random.usize(1..=most_digits);
            (digits(random, count), digits(random, places))
        }
        _ => {
            let count = random.usize(1..=most_digits.min(4));
            (digits(random, count), digits(random, places))
        }
    };
    let sign = if random.u8(..4) == 0 { "-" } else { "" };
    let whole = whole.trim_start_matches('0');
    format!("{sign}{whole:0>1}.{fraction}")
}

fn int(random: &mut Rng) -> String {
    match random.u8(..20) {
        0 => one_of(
            random,
            &["9223372036854775807", "-9223372036854775808", "2147483648", "9007199254740993", "16777217"],
        ),
        1..=6 => one_of(random, &["0", "1", "-1", "2", "3", "7", "12", "30", "100", "365"]),
        _ => random.i64(-1000..10_000).to_string(),
    }
}

fn float(random: &mut Rng) -> String {
    match random.u8(..20) {
        0 => {
            one_of(random, &["NaN", "Infinity", "-Infinity", "1e308", "-1e300", "5e-324", "1e-200", "9007199254740992"])
        }
        1..=4 => one_of(random, &["0", "-0", "1", "0.1", "0.5", "2.5", "-1.5", "1.005", "1e-20", "123456.78", "1e15"]),
        5..=9 => (random.f64() * 2.0 - 1.0).to_string(),
        _ => decimal(random, 6, 3),
    }
}

fn text(random: &mut Rng) -> String {
    if random.bool() {
        return one_of(
            random,
            &["", "a", "b", "abc", "ABC", "a,b,,c", " a b ", "café au lait", "12", "it's", "%", "日本"],
        );
    }
    (0..random.usize(..6))
        .map(|_| one_of(random, &["a", "a", "b", "c", "B", "1", " ", ",", "é", "É", "_", "😀"]))
        .collect()
}

/// A time of these decades, often near a change of some zone's clocks.
fn near_instant(random: &mut Rng) -> String {
    let day = match random.u8(..3) {
        0 => one_of(random, &["2025-03-30", "2025-10-26", "2025-03-09", "2025-11-02", "2018-11-04", "2025-10-04"]),
        1 => one_of(random, &["2024-02-29", "2025-01-31", "2024-12-30", "2021-01-03", "1969-12-31", "2025-03-01"]),
        _ => format!("{}-{:02}-{:02}", random.u32(1990..2036), random.u32(1..=12), random.u32(1..=28)),
    };
    let time = match random.u8(..4) {
        0 => one_of(random, &["00:00:00", "23:59:59.999999", "12:00:00", "02:30:00", "01:30:00.5"]),
        1 => format!("{:02}:{:02}:00", random.u32(..8), 15 * random.u32(..4)),
        _ => format!(
            "{:02}:{:02}:{:02}.{:06}",
            random.u32(..24),
            random.u32(..60),
            random.u32(..60),
            random.u32(..1_000_000)
        ),
    };
    format!("{day}T{time}Z")
}

fn instant(random: &mut Rng) -> String {
    if random.u8(..12) > 0 {
        return near_instant(random);
    }
    one_of(
        random,
        &["9999-12-31T23:59:59.999999Z", "1600-02-29T12:00:00Z", "2262-04-12T00:00:00Z", "2400-07-01T01:30:00Z"],
    )
}

/// A value of a kind, as a text that both Tine and Postgres read. `None` for a kind that has no values of its own.
pub fn value(kind: &str, random: &mut Rng) -> Option<String> {
    Some(match kind {
        "bool" => random.bool().to_string(),
        "int" => int(random),
        "small" => random.i64(-2..=7).to_string(),
        "decimal" => {
            let places = random.usize(1..=4);
            decimal(random, 12, places)
        }
        "rate" => decimal(random, 1, 4),
        "float" => float(random),
        "epoch" => format!("{}{}", random.i64(-1 << 31..1 << 32), one_of(random, &["", ".25", ".001"])),
        "text" => text(random),
        "digits" if random.u8(..8) == 0 => one_of(random, &[" 7 ", "+5", "", "1.5", "x", "9223372036854775808", "007"]),
        "digits" => int(random),
        "numeral" if random.u8(..6) == 0 => {
            one_of(random, &[" 1.5 ", "1e3", "-.5", "1.", "1,5", "", "2.5E-3", "0.005"])
        }
        "numeral" => decimal(random, 12, 3),
        "document" if random.u8(..8) == 0 => one_of(random, &["", "{", "abc"]),
        "document" | "json" => {
            one_of(random, &[r#"{"a": "x"}"#, r#"{"a":1.50}"#, r#"{"b": [1, 2]}"#, "[]", "7", r#""é""#])
        }
        "zone" => {
            let zones = [
                "UTC",
                "Europe/Berlin",
                "America/New_York",
                "Asia/Kolkata",
                "Australia/Lord_Howe",
                "America/Sao_Paulo",
            ];
            one_of(random, &zones)
        }
        "bytes" => (0..random.usize(..4)).map(|_| one_of(random, &["00", "41", "ff", "7f"])).collect(),
        "date" => instant(random)[..10].to_owned(),
        "near_date" => near_instant(random)[..10].to_owned(),
        "instant" => instant(random),
        "near_instant" | "near_time" => near_instant(random),
        "local" => instant(random).replace('T', " ").replace('Z', ""),
        "interval" => {
            let intervals = [
                "1 day",
                "25 hours",
                "1 month",
                "30 days",
                "1 year 1 day",
                "90 minutes",
                "-1.5 seconds",
                "1.5 days",
                "2 weeks",
            ];
            one_of(random, &intervals)
        }
        _ => return None,
    })
}

/// A field's value: one text, or the items of a list. `None` is a null.
pub enum Cell {
    Scalar(Option<String>),
    List(Option<Vec<Option<String>>>),
}

pub fn cell(kind: &str, ty: &str, random: &mut Rng) -> Cell {
    let scalar = |kind: &str, random: &mut Rng| {
        let text = match ty {
            "decimal(18,2)" | "list<decimal(18,2)>" => decimal(random, 16, 2),
            "decimal(12,4)" => decimal(random, 8, 4),
            "decimal(38,2)" => decimal(random, 36, 2),
            _ => value(kind, random).unwrap(),
        };
        (random.u8(..16) > 0).then_some(text)
    };
    if !ty.starts_with("list") {
        return Cell::Scalar(scalar(kind, random));
    }
    let items = (0..random.usize(..5)).map(|_| scalar(kind.trim_end_matches('s'), random)).collect();
    Cell::List((random.u8(..16) > 0).then_some(items))
}

/// A literal of a kind, for Tine and for Postgres.
///
/// Postgres gets each as a subquery. It would otherwise work out constants while it plans, even behind a guard.
pub fn literal(kind: &str, random: &mut Rng) -> Option<(String, String)> {
    let text = value(kind, random)?;
    let quoted = format!("'{}'", text.replace('\'', "''"));
    let (tine, postgres) = match kind {
        "bool" | "decimal" | "rate" | "epoch" => (text.clone(), text),
        "int" | "small" => (text, format!("{quoted}::bigint")),
        "bytes" => (format!("decode({quoted}, 'hex')"), format!("decode({quoted}, 'hex')")),
        "interval" => (format!("INTERVAL {quoted}"), format!("INTERVAL {quoted}")),
        "text" | "digits" | "numeral" | "document" | "zone" => (quoted.clone(), format!("{quoted}::text")),
        _ => {
            let ty = match kind {
                "instant" | "near_instant" | "near_time" => "timestamptz",
                "local" => "timestamp",
                other => other.trim_start_matches("near_"),
            };
            (format!("CAST({quoted} AS {ty})"), format!("CAST({quoted} AS {ty})"))
        }
    };
    Some((if tine.starts_with('-') { format!("({tine})") } else { tine }, format!("(SELECT {postgres})")))
}

/// Reads a file of this folder. It is not compiled in, so that a change of the grammar needs no build.
pub fn read_beside(name: &str) -> String {
    std::fs::read_to_string(format!("{}/src/expr/tests/postgres/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
