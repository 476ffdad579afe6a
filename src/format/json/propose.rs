//! Proposes fields and types for a sample of JSON records. Each type reads every value of the sample.

use crate::{
    data::{Type, Value},
    format::{
        field::{EpochUnit, InputField},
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

const MONEY: [&str; 14] = [
    "amount", "total", "revenue", "price", "cost", "value", "fee", "tax", "balance", "paid", "spend", "charge",
    "discount", "cents",
];
const NOT_MONEY: [&str; 8] = ["id", "code", "count", "number", "type", "currency", "items", "ms"];
const TIMES: [&str; 9] = ["ts", "time", "timestamp", "at", "date", "created", "updated", "epoch", "when"];

pub(crate) struct Proposal {
    pub fields: Vec<Proposed>,
    /// The records that are JSON objects.
    pub objects: usize,
}

pub(crate) struct Proposed {
    pub name: String,
    pub path: Vec<String>,
    pub ty: Type,
    pub unit: Option<&'static str>,
    pub rounds: bool,
    /// If it is money, how likely it is the sum that matters. The lower, the likelier.
    pub money_rank: Option<usize>,
    /// How many records have it, and how many different values.
    pub present: usize,
    pub distinct: usize,
}

impl Proposed {
    /// The path as `from` takes it.
    pub fn from(&self) -> String {
        let part = |(index, key): (usize, &String)| match (is_plain(key), index) {
            (true, 0) => key.clone(),
            (true, _) => format!(".{key}"),
            (false, _) => format!("[\"{key}\"]"),
        };
        self.path.iter().enumerate().map(part).collect()
    }
}

fn is_plain(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A name in lower case, split at underscores and where a capital begins a word.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some('_'));
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

pub(crate) fn propose(payloads: &[Vec<u8>]) -> Proposal {
    let parsed = payloads
        .iter()
        .filter_map(|payload| Raw::from_json(payload.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(payload)).ok());
    let records = Vec::from_iter(parsed.filter(|record| matches!(record, Raw::Map(_))));
    let mut proposal = Proposal { fields: Vec::new(), objects: records.len() };
    proposal.add_members(&[], &Vec::from_iter(&records));
    proposal
}

/// In the order in which they first come.
fn keys<'a>(objects: &[&'a Raw<'_>]) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    objects.iter().flat_map(|object| object.members()).map(|(key, _)| &**key).filter(|key| seen.insert(*key)).collect()
}

impl Proposal {
    fn add_members(&mut self, parent: &[String], objects: &[&Raw<'_>]) {
        for key in keys(objects).into_iter().filter(|key| !key.contains("\"]") && !key.contains(char::is_control)) {
            if self.fields.len() == MAX_FIELDS {
                return;
            }
            let values = objects.iter().filter_map(|object| object.member(key)).filter(|value| **value != Raw::NULL);
            let (values, path) = (Vec::from_iter(values), [parent, &[key.to_owned()]].concat());
            if values.iter().all(|value| matches!(value, Raw::Map(_)))
                && path.len() < MAX_DEPTH
                && (1..=MAX_KEYS).contains(&keys(&values).len())
            {
                self.add_members(&path, &values);
            } else {
                let field = field(self.free_name(&path), path, &values);
                self.fields.push(field);
            }
        }
    }

    /// One that SQL takes with no quotes.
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

/// A string's text, or a number's digits.
fn text<'a>(value: &'a Raw<'_>) -> Option<&'a str> {
    if let Raw::Value(Value::String(text) | Value::Json(text)) = value { Some(text) } else { None }
}

fn field(name: String, path: Vec<String>, values: &[&Raw<'_>]) -> Proposed {
    let words = words(&name);
    let is_money = words.last().is_none_or(|last| !NOT_MONEY.contains(&&**last));
    let money_rank = MONEY.iter().position(|money| words.iter().any(|word| word == money)).filter(|_| is_money);
    let (ty, unit, rounds) = candidates(&words, money_rank.is_some(), values)
        .into_iter()
        .find(|(ty, unit, rounds)| {
            let field =
                InputField { unit: unit.map(|(_, unit)| unit), round: *rounds, ..InputField::new("", ty.clone()) };
            Scalar::new(&field).is_ok_and(|scalar| values.iter().all(|value| value.convert(ty, &scalar).is_ok()))
        })
        .unwrap_or((Type::Json, None, false));
    let money_rank = money_rank.filter(|_| matches!(ty, Type::Int | Type::Decimal(..)));
    let distinct = values.iter().map(|value| text(value)).collect::<BTreeSet<_>>().len();
    Proposed { name, path, ty, unit: unit.map(|(name, _)| name), rounds, money_rank, present: values.len(), distinct }
}

/// A type, the unit of a timestamp, and whether it rounds.
type Candidate = (Type, Option<(&'static str, EpochUnit)>, bool);

/// The likeliest first.
fn candidates(words: &[String], is_money: bool, values: &[&Raw<'_>]) -> Vec<Candidate> {
    let (all, plain) =
        (|test: &dyn Fn(&Raw<'_>) -> bool| values.iter().all(|value| test(value)), |ty| (ty, None, false));
    if values.is_empty() {
        return vec![plain(Type::Json)];
    }
    if all(&|value| matches!(value, Raw::List(_))) {
        let items = values.iter().flat_map(|value| if let Raw::List(items) = value { &items[..] } else { &[] });
        let inner = candidates(words, is_money, &Vec::from_iter(items.filter(|item| **item != Raw::NULL)));
        let is_flat = |(ty, ..): &Candidate| !matches!(ty, Type::Json | Type::List(_));
        return inner
            .into_iter()
            .filter(is_flat)
            .map(|(ty, unit, rounds)| (Type::List(ty.into()), unit, rounds))
            .collect();
    }
    let texts = Vec::from_iter(values.iter().filter_map(|value| text(value)));
    let are_numbers = all(&|value| matches!(value, Raw::Value(Value::Json(_))));
    let places = |digits: &&str| digits.split_once('.').map_or(0, |(_, places)| places.len());
    let (scale, mut found) = (texts.iter().map(places).max().unwrap_or(0), Vec::new());
    if all(&|value| matches!(value, Raw::Value(Value::Bool(_)))) {
        found.push(plain(Type::Bool));
    }
    if are_numbers && words.iter().any(|word| TIMES.contains(&&**word)) {
        // The years 2001 to 2096, in each unit.
        let units =
            [("s", EpochUnit::Seconds), ("ms", EpochUnit::Millis), ("us", EpochUnit::Micros), ("ns", EpochUnit::Nanos)];
        let fits = |power: i32| {
            texts
                .iter()
                .all(|digits| digits.parse().is_ok_and(|time: f64| (1.0..4.0).contains(&(time / 10_f64.powi(power)))))
        };
        found.extend(
            [9, 12, 15, 18]
                .into_iter()
                .zip(units)
                .filter(|(power, _)| fits(*power))
                .map(|(_, unit)| (Type::Timestamp, Some(unit), false)),
        );
    }
    let is_in_cents = words.iter().any(|word| word == "cents" || word == "minor");
    if (is_money && !is_in_cents) || (are_numbers && texts.iter().all(|digits| places(digits) == 2)) {
        let (scale, rounds) = if scale > MAX_SCALE { (4, true) } else { (scale.max(2) as u8, false) };
        found.extend([16 + scale, 38].map(|precision| (Type::Decimal(precision, scale), None, rounds)));
    }
    if are_numbers || (is_money && is_in_cents) {
        found.extend((scale == 0).then(|| plain(Type::Int)));
        found.extend((scale > 0 || texts.iter().any(|digits| digits.contains(['e', 'E']))).then(|| plain(Type::Float)));
    }
    // Digits alone would be read as an epoch, and a timestamp as its day.
    if !are_numbers
        && texts.len() == values.len()
        && texts.iter().all(|text| text.len() >= 10 && text.as_bytes()[4] == b'-')
    {
        found.push(plain(if texts.iter().all(|text| text.len() == 10) { Type::Date } else { Type::Timestamp }));
    }
    found.push(plain(Type::String));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_follow_names_and_values() {
        let table = [
            ("amount", ["12", "3.5"], "decimal(18,2)"),
            ("unitPrice", [r#""0.125""#, r#""3""#], "decimal(19,3)"),
            ("total", ["0.30000000000000004", "1"], "decimal(20,4) round"),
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
            let field = propose(&values.map(|value| format!(r#"{{"{name}":{value}}}"#).into_bytes())).fields.remove(0);
            let parts = [Some(&*field.ty.to_string()), field.unit, field.rounds.then_some("round")]
                .map(|part| part.map(str::to_owned));
            assert_eq!(Vec::from_iter(parts.into_iter().flatten()).join(" "), expected, "{name}");
        }
    }

    #[test]
    fn nested_and_odd_keys_get_plain_names() {
        let proposal = propose(&[br#"{"card":{"bin no":1},"card_bin_no":2,"$x":3,"9":4}"#.into(), b"broken".into()]);
        let fields = Vec::from_iter(proposal.fields.iter().map(|field| format!("{} {}", field.name, field.from())));
        assert_eq!(fields, [r#"card_bin_no card["bin no"]"#, "card_bin_no_ card_bin_no", r#"_x ["$x"]"#, "_9 9"]);
        assert_eq!(proposal.objects, 1);
    }
}
