//! Makes random expressions by the rules of `grammar.txt`.

use super::values::{COLUMNS, literal, read_beside};
use fastrand::Rng;
use regex::{Captures, Regex};
use std::sync::LazyLock;

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| read_rules(read_beside("grammar.txt").leak()));

/// The kinds that a field can hold, each as often as it should be tried.
const ROOTS: [(&str, usize); 14] = [
    ("bool", 15),
    ("int", 12),
    ("decimal", 25),
    ("float", 12),
    ("text", 14),
    ("date", 5),
    ("instant", 8),
    ("local", 4),
    ("nearly", 1),
    ("bytes", 1),
    ("json", 1),
    ("ints", 1),
    ("decimals", 1),
    ("texts", 1),
];

pub struct Rule {
    kind: &'static str,
    weight: usize,
    pub tine: &'static str,
    spelled: Option<&'static str>,
    /// The example that the docs' table has for the difference, and the expression that makes up for it.
    pub differs: Option<(&'static str, &'static str)>,
}

/// One expression, in three spellings.
#[derive(Clone)]
pub struct Sample {
    pub tine: String,
    pub postgres: String,
    /// For Postgres too, with each documented difference made up for.
    pub adjusted: String,
}

fn read_rules(text: &'static str) -> Vec<Rule> {
    let mut rules = Vec::<Rule>::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (first, rest) = line.trim_start().split_once(' ').unwrap();
        match first {
            "spelled" => rules.last_mut().unwrap().spelled = Some(rest),
            "differs" => rules.last_mut().unwrap().differs = rest[1..].split_once("\" "),
            kind => {
                let (weight, tine) = rest.split_once(' ').unwrap();
                rules.push(Rule { kind, weight: weight.parse().unwrap(), tine, spelled: None, differs: None });
            }
        }
    }
    rules
}

fn weighted<'a, T>(random: &mut Rng, choices: &'a [T], weight: impl Fn(&T) -> usize) -> Option<&'a T> {
    let total: usize = choices.iter().map(&weight).sum();
    let mut rest = random.usize(..total.max(1));
    for choice in choices {
        if rest < weight(choice) {
            return Some(choice);
        }
        rest -= weight(choice);
    }
    None
}

/// A random expression, and its kind.
pub fn sample(random: &mut Rng) -> (&'static str, Sample) {
    let (kind, _) = weighted(random, &ROOTS, |(_, weight)| *weight).unwrap();
    let depth = random.usize(1..=4);
    (kind, by_rule(kind, depth, random).unwrap())
}

fn expression(kind: &str, depth: usize, random: &mut Rng) -> Sample {
    if let Some(kind) = kind.strip_suffix("_leaf") {
        return expression(kind, 0, random);
    }
    if depth == 0 || random.u8(..3) == 0 {
        leaf(kind, random).or_else(|| by_rule(kind, depth, random)).unwrap()
    } else {
        by_rule(kind, depth, random).or_else(|| leaf(kind, random)).unwrap()
    }
}

/// A field or a literal, if the kind has any.
fn leaf(kind: &str, random: &mut Rng) -> Option<Sample> {
    let column = weighted(random, &COLUMNS, |(_, its_kind, ..)| usize::from(*its_kind == kind));
    let column = column.map(|(name, ..)| (name.to_string(), name.to_string()));
    let (tine, postgres) =
        if random.u8(..3) == 0 { literal(kind, random).or(column) } else { column.or(literal(kind, random)) }?;
    Some(Sample { tine, adjusted: postgres.clone(), postgres })
}

fn by_rule(kind: &str, depth: usize, random: &mut Rng) -> Option<Sample> {
    static BLANK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{(?<kind>[a-z_]+)\}|\[(?<words>[^\]]*\|[^\]]*)\]").unwrap());
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([$@])(\d)").unwrap());

    let rule = weighted(random, &RULES, |rule| if rule.kind == kind { rule.weight } else { 0 })?;
    // A rule that only names another kind adds no level.
    let is_alias = rule.tine.starts_with('{') && rule.tine.ends_with('}');
    let depth = if is_alias { depth } else { depth.saturating_sub(1) };
    let mut operands = Vec::new();
    let mut words = Vec::new();
    let own = BLANK.replace_all(rule.tine, |blank: &Captures<'_>| {
        if let Some(kind) = blank.name("kind") {
            operands.push(expression(kind.as_str(), depth, random));
            format!("${}", operands.len())
        } else {
            let choices: Vec<&str> = blank["words"].split('|').collect();
            words.push(choices[random.usize(..choices.len())].to_owned());
            format!("@{}", words.len())
        }
    });
    let fill = |template: &str, spelling: fn(&Sample) -> &String| {
        let filled = NUMBERED.replace_all(template, |blank: &Captures<'_>| {
            let index = blank[2].parse::<usize>().unwrap() - 1;
            if &blank[1] == "$" { spelling(&operands[index]).clone() } else { words[index].clone() }
        });
        filled.into_owned()
    };
    let spelled = rule.spelled.unwrap_or(&own);
    let adjusted = rule.differs.map_or(spelled, |(_, adjusted)| adjusted);
    // Postgres would fold a constant into its neighbours, and so skip a failure of `x` in `x OR true`.
    let opening = if operands.is_empty() { "(SELECT " } else { "(" };
    Some(Sample {
        tine: fill(&own, |operand| &operand.tine),
        postgres: format!("{opening}{})", fill(spelled, |operand| &operand.postgres)),
        adjusted: format!("{opening}{})", fill(adjusted, |operand| &operand.adjusted)),
    })
}
