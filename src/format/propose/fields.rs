//! Proposes fields and types for a sample of rows.
//!
//! Names and values only suggest a type. A type is proposed only if it reads every value of the sample.

use crate::{
    data::{Type, Value},
    format::{
        field::{EpochUnit, InputField},
        nested,
        raw::Raw,
        scalar::Scalar,
    },
};
use std::collections::BTreeSet;

const MAX_FIELDS: usize = 100;
/// An object that is deeper, or has more keys, is one field of JSON. Its keys are likely data.
const MAX_DEPTH: usize = 3;
const MAX_KEYS: usize = 30;
/// More places than this are a float's noise.
const MAX_SCALE: usize = 8;
const MAX_FEW_VALUES: usize = 12;
const MAX_SHORT_BYTES: usize = 60;
const DATE_LENGTH: usize = "2025-03-01".len();

/// Words that make a name one of money, from the likeliest to be the sum that matters.
const MONEY: [&str; 14] = [
    "amount", "total", "revenue", "price", "cost", "value", "fee", "tax", "balance", "paid", "spend", "charge",
    "discount", "cents",
];
/// A name that ends in one of these words is not of money, as `price_id` is not.
const NOT_MONEY: [&str; 8] = ["id", "code", "count", "number", "type", "currency", "items", "ms"];
/// Words that make a name one of a time.
const TIMES: [&str; 9] = ["ts", "time", "timestamp", "at", "date", "created", "updated", "epoch", "when"];

/// A unit that a timestamp may be given in.
#[derive(Clone, Copy)]
struct TimeUnit {
    /// The unit as a topology file spells it.
    name: &'static str,
    unit: EpochUnit,
    /// In this unit, the years 2001 to 2096 are from 1 to 4 times this power of ten.
    magnitude: i32,
}

const TIME_UNITS: [TimeUnit; 4] = [
    TimeUnit { name: "s", unit: EpochUnit::Seconds, magnitude: 9 },
    TimeUnit { name: "ms", unit: EpochUnit::Millis, magnitude: 12 },
    TimeUnit { name: "us", unit: EpochUnit::Micros, magnitude: 15 },
    TimeUnit { name: "ns", unit: EpochUnit::Nanos, magnitude: 18 },
];

/// The fields that are proposed for a sample.
pub(crate) struct Proposal {
    pub fields: Vec<Proposed>,
    /// How many of the records have a row.
    pub objects: usize,
}

/// One proposed field.
pub(crate) struct Proposed {
    pub name: String,
    /// The keys that lead to the field's value.
    pub path: Vec<String>,
    pub ty: Type,
    /// The `unit` of a timestamp that is given as a number.
    pub unit: Option<&'static str>,
    /// Whether the field needs `round: true`.
    pub rounds: bool,
    /// If the field is money, how likely it is the sum that matters. The lower, the likelier.
    pub money_rank: Option<usize>,
    /// How many records have a value for the field.
    pub present: usize,
    /// How many different values they have.
    pub distinct: usize,
    /// Those values, if they are a few short texts or booleans.
    pub few_values: Vec<String>,
}

impl Proposed {
    /// The path as `from` takes it.
    pub fn from(&self) -> String {
        let mut from = String::new();
        for (index, key) in self.path.iter().enumerate() {
            if !is_plain(key) {
                from.push_str(&format!("[\"{key}\"]"));
                continue;
            }
            if index > 0 {
                from.push('.');
            }
            from.push_str(key);
        }
        from
    }
}

/// Whether a path can hold a key with no quotes.
fn is_plain(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a path in a topology file can hold a key at all.
fn is_nameable(key: &str) -> bool {
    !key.contains("\"]") && !key.contains(char::is_control)
}

/// A name in lower case, split at underscores and where a capital begins a word.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut snake_case = String::new();
    let mut follows_lowercase = false;
    for c in name.chars() {
        if follows_lowercase && c.is_uppercase() {
            snake_case.push('_');
        }
        snake_case.extend(c.to_lowercase());
        follows_lowercase = c.is_lowercase();
    }
    snake_case.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Proposes fields for rows, each of which is an object. Their integers are digits, as those of JSON are.
pub(super) fn propose(rows: &[Raw<'_>]) -> Proposal {
    let mut proposal = Proposal { fields: Vec::new(), objects: rows.len() };
    proposal.add_members(&[], &Vec::from_iter(rows));
    proposal
}

/// The keys of all these objects, in the order in which they first come.
fn distinct_keys<'a>(objects: &[&'a Raw<'_>]) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    let mut keys = Vec::new();
    for (key, _) in objects.iter().flat_map(|object| object.members()) {
        if seen.insert(&**key) {
            keys.push(&**key);
        }
    }
    keys
}

impl Proposal {
    /// Adds fields for the members of `objects`, which the records have at the path `parent`.
    fn add_members(&mut self, parent: &[String], objects: &[&Raw<'_>]) {
        for key in distinct_keys(objects).into_iter().filter(|key| is_nameable(key)) {
            if self.fields.len() == MAX_FIELDS {
                return;
            }
            let path = [parent, &[key.to_owned()]].concat();
            let values: Vec<_> =
                objects.iter().filter_map(|object| object.member(key)).filter(|value| !value.is_null()).collect();
            let is_nested_record = values.iter().all(|value| matches!(value, Raw::Map(_)))
                && path.len() < MAX_DEPTH
                && (1..=MAX_KEYS).contains(&distinct_keys(&values).len());
            if is_nested_record {
                self.add_members(&path, &values);
            } else {
                let name = self.free_name(&path);
                self.fields.push(propose_field(name, path, &values));
            }
        }
    }

    /// A name that no field has yet, and that SQL takes with no quotes.
    fn free_name(&self, path: &[String]) -> String {
        let mut name = path.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            name.insert(0, '_');
        }
        while self.fields.iter().any(|field| field.name == name) {
            name.push('_');
        }
        name
    }
}

/// Proposes the likeliest type that reads all of `values`, none of which is null.
fn propose_field(name: String, path: Vec<String>, values: &[&Raw<'_>]) -> Proposed {
    let hints = NameHints::of(&name);
    let chosen = candidates(&hints, values).into_iter().find(|candidate| candidate.reads_all(values));
    let Candidate { ty, unit, rounds } = chosen.unwrap_or(Candidate::plain(Type::Json));
    let money_rank = if matches!(ty, Type::Int | Type::Decimal(..)) { hints.money_rank } else { None };
    let texts: BTreeSet<String> = values.iter().map(|value| nested::text(value)).collect();
    let distinct = texts.len();
    let are_few = distinct <= MAX_FEW_VALUES && texts.iter().all(|text| text.len() <= MAX_SHORT_BYTES);
    let few_values =
        if are_few && matches!(ty, Type::String | Type::Bool) { Vec::from_iter(texts) } else { Vec::new() };
    let unit = unit.map(|unit| unit.name);
    Proposed { name, path, ty, unit, rounds, money_rank, present: values.len(), distinct, few_values }
}

/// What a field's name suggests about its type.
struct NameHints {
    /// See [`Proposed::money_rank`].
    money_rank: Option<usize>,
    /// Whether an amount would be a whole number of cents.
    is_in_cents: bool,
    is_time: bool,
}

impl NameHints {
    fn of(name: &str) -> Self {
        let words = words(name);
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let is_not_money = words.last().is_some_and(|last| NOT_MONEY.contains(&last.as_str()));
        Self {
            money_rank: if is_not_money { None } else { MONEY.into_iter().position(has) },
            is_in_cents: has("cents") || has("minor"),
            is_time: TIMES.into_iter().any(has),
        }
    }
}

/// A type that a field may have, with the options that it would need.
struct Candidate {
    ty: Type,
    unit: Option<TimeUnit>,
    rounds: bool,
}

impl Candidate {
    fn plain(ty: Type) -> Self {
        Self { ty, unit: None, rounds: false }
    }

    fn reads_all(&self, values: &[&Raw<'_>]) -> bool {
        let mut field = InputField::new("", self.ty.clone());
        field.unit = self.unit.map(|unit| unit.unit);
        field.round = self.rounds;
        let Ok(scalar) = Scalar::new(&field) else { return false };
        values.iter().all(|value| value.convert(&self.ty, &scalar).is_ok())
    }
}

/// The types that `values` may have, the likeliest first.
fn candidates(hints: &NameHints, values: &[&Raw<'_>]) -> Vec<Candidate> {
    if values.is_empty() {
        vec![Candidate::plain(Type::Json)]
    } else if values.iter().all(|value| matches!(value, Raw::List(_))) {
        list_candidates(hints, values)
    } else if let Some(own) = own_types(values) {
        own.into_iter().map(Candidate::plain).collect()
    } else {
        scalar_candidates(hints, values)
    }
}

/// The types for values whose record's schema has told what they are.
fn own_types(values: &[&Raw<'_>]) -> Option<Vec<Type>> {
    let scale_of =
        |value: &&Raw<'_>| if let Raw::Value(Value::Decimal(number)) = value { Some(number.scale) } else { None };
    if let Some(scale) = values.iter().filter_map(scale_of).max() {
        return Some(vec![Type::Decimal((16 + scale.min(22)).max(18), scale), Type::Decimal(Type::MAX_DIGITS, scale)]);
    }
    Some(vec![match values.first()? {
        Raw::Value(Value::Float(_)) => Type::Float,
        Raw::Value(Value::Bytes(_)) => Type::Bytes,
        Raw::Value(Value::Date(_)) => Type::Date,
        Raw::Value(Value::Timestamp(_)) | Raw::LocalTime(_) => Type::Timestamp,
        _ => return None,
    }])
}

/// Only lists of single values are proposed. Any other list is JSON.
fn list_candidates(hints: &NameHints, lists: &[&Raw<'_>]) -> Vec<Candidate> {
    let items: Vec<_> = lists.iter().flat_map(|list| list.items()).filter(|item| !item.is_null()).collect();
    let mut found = Vec::new();
    for item in candidates(hints, &items) {
        if !matches!(item.ty, Type::Json | Type::List(_)) {
            found.push(Candidate { ty: Type::List(item.ty.into()), ..item });
        }
    }
    found
}

fn scalar_candidates(hints: &NameHints, values: &[&Raw<'_>]) -> Vec<Candidate> {
    let texts: Vec<&str> = values.iter().filter_map(|value| text_of(value)).collect();
    let are_numbers = values.iter().all(|value| matches!(value, Raw::Value(Value::Json(_))));
    let max_places = texts.iter().map(|text| places(text)).max().unwrap_or(0);
    let is_money = hints.money_rank.is_some();
    let mut found = Vec::new();

    if values.iter().all(|value| matches!(value, Raw::Value(Value::Bool(_)))) {
        found.push(Candidate::plain(Type::Bool));
    }
    if are_numbers && hints.is_time {
        for unit in TIME_UNITS {
            if texts.iter().all(|digits| is_recent_time(digits, unit)) {
                found.push(Candidate { ty: Type::Timestamp, unit: Some(unit), rounds: false });
            }
        }
    }
    let look_like_prices = are_numbers && texts.iter().all(|digits| places(digits) == 2);
    // Whole numbers may be cents, whatever their name, and a sum of those must not look like one of dollars.
    let are_whole_numbers = are_numbers && max_places == 0;
    if (is_money && !hints.is_in_cents && !are_whole_numbers) || look_like_prices {
        let rounds = max_places > MAX_SCALE;
        let scale = if rounds { 4 } else { max_places.max(2) as u8 };
        for precision in [16 + scale, 38] {
            found.push(Candidate { ty: Type::Decimal(precision, scale), unit: None, rounds });
        }
    }
    if are_numbers || (is_money && hints.is_in_cents) {
        if max_places == 0 {
            found.push(Candidate::plain(Type::Int));
        }
        if max_places > 0 || texts.iter().any(|digits| digits.contains(['e', 'E'])) {
            found.push(Candidate::plain(Type::Float));
        }
    }
    // Trying these types is not enough: a timestamp would read digits as an epoch, and a date a timestamp as its day.
    if !are_numbers && texts.len() == values.len() && texts.iter().all(|text| starts_with_date(text)) {
        let are_dates = texts.iter().all(|text| text.len() == DATE_LENGTH);
        found.push(Candidate::plain(if are_dates { Type::Date } else { Type::Timestamp }));
    }
    found.push(Candidate::plain(Type::String));
    found
}

/// A string's text, or a number's digits.
fn text_of<'a>(value: &'a Raw<'_>) -> Option<&'a str> {
    if let Raw::Value(Value::String(text) | Value::Json(text)) = value { Some(text) } else { None }
}

/// How many bytes follow a number's point.
fn places(digits: &str) -> usize {
    digits.split_once('.').map_or(0, |(_, fraction)| fraction.len())
}

fn is_recent_time(digits: &str, unit: TimeUnit) -> bool {
    digits.parse().is_ok_and(|time: f64| (1.0..4.0).contains(&(time / 10_f64.powi(unit.magnitude))))
}

fn starts_with_date(text: &str) -> bool {
    text.len() >= DATE_LENGTH && text.as_bytes()[4] == b'-'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::json::parse_tree;

    fn propose_for(rows: &[String]) -> Proposal {
        propose(&Vec::from_iter(rows.iter().filter_map(|row| parse_tree(row.as_bytes()).ok())))
    }

    #[test]
    fn types_follow_names_and_values() {
        let table = [
            ("amount", ["12", "3.5"], "decimal(18,2)"),
            ("unitPrice", [r#""0.125""#, r#""3""#], "decimal(19,3)"),
            ("total", ["0.30000000000000004", "1"], "decimal(20,4) round"),
            ("amount", ["1999", "500"], "int"),
            ("amount_cents", ["1999", "5"], "int"),
            ("price_id", ["7", "8"], "int"),
            ("value", [r#""on""#, "1"], "string"),
            ("net", ["1.50", "2.25"], "decimal(18,2)"),
            ("lat", ["52.5201", "13"], "float"),
            ("zip", [r#""01234""#, r#""99999""#], "string"),
            ("id", ["123456789012345678901234", "1"], "string"),
            ("created_at", ["1740823205", "1740823206"], "timestamp s"),
            ("ts", ["1740823205000", "null"], "timestamp ms"),
            ("time", ["12", "15"], "int"),
            ("seen", [r#""2025-03-01T10:00:05Z""#, r#""2025-03-01 10:00:05""#], "timestamp"),
            ("day", [r#""2025-03-01""#, r#""2025-03-02""#], "date"),
            ("card", [r#""4111-1111-1111-1111""#, r#""4111-1111-1111-1112""#], "string"),
            ("ok", ["true", "false"], "bool"),
            ("tags", [r#"["a"]"#, "[]"], "list<string>"),
            ("items", [r#"[{"a":1}]"#, "[]"], "json"),
            ("mixed", [r#"{"a":1}"#, "1"], "json"),
            ("never", ["null", "null"], "json"),
        ];
        for (name, values, expected) in table {
            let records = values.map(|value| format!(r#"{{"{name}":{value}}}"#));
            let field = propose_for(&records).fields.remove(0);
            let mut proposed = field.ty.to_string();
            if let Some(unit) = field.unit {
                proposed = format!("{proposed} {unit}");
            }
            if field.rounds {
                proposed.push_str(" round");
            }
            assert_eq!(proposed, expected, "{name}");
        }
    }

    #[test]
    fn nested_and_odd_keys_get_plain_names() {
        let proposal = propose_for(&[r#"{"card":{"bin no":1},"card_bin_no":2,"$x":3,"9":4}"#.into()]);
        let fields = Vec::from_iter(proposal.fields.iter().map(|field| format!("{} {}", field.name, field.from())));
        assert_eq!(fields, [r#"card_bin_no card["bin no"]"#, "card_bin_no_ card_bin_no", r#"_x ["$x"]"#, "_9 9"]);
    }
}
