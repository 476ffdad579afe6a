//! What a node's rows *mean*: hashes of all upstream that decides them.
//!
//! Two topologies make the same of a state if its meaning is the same in both. Each field has a hash of its own, so an
//! edit leaves alone the states that read nothing of what it changes. Names of streams, sinks and routing mean nothing.
//!
//! Checkpoints hold these hashes. So what goes into one for a released topology must never change, which golden tests check.

use super::properties::Properties;
use crate::{data::Fields, expr::Expression, runtime::Time, state::StoredMeaning};
use std::collections::{BTreeMap, BTreeSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A hash of how something is worked out from the input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digest {
    hash: u64,
    /// It also depends on when its batch ran.
    pub reads_clock: bool,
}

impl Digest {
    const CLOCK: Self = Self { hash: 0, reads_clock: true };

    pub fn of(text: &str) -> Self {
        Self::default().with(text)
    }

    pub fn with(self, text: &str) -> Self {
        Self { hash: xxh3_64_with_seed(text.as_bytes(), self.hash), ..self }
    }

    pub fn and(self, other: Self) -> Self {
        let hash = xxh3_64_with_seed(&other.hash.to_be_bytes(), self.hash);
        Self { hash, reads_clock: self.reads_clock || other.reads_clock }
    }

    pub fn and_all(self, others: impl IntoIterator<Item = Self>) -> Self {
        others.into_iter().fold(self, Self::and)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Meaning {
    /// Which rows there are.
    pub rows: Digest,
    /// Their event time, and when they are late.
    pub time: Digest,
    /// The value of each field, by its name.
    pub fields: BTreeMap<String, Digest>,
    /// All that a row can fail on, upstream.
    pub pitfalls: Digest,
    /// Some step upstream leaves out the rows that fail, so `pitfalls` also decides which rows there are.
    pub skips: bool,
}

impl Meaning {
    /// The meaning of rows that a step makes of all that its inputs have, in a way that `how` stands for.
    ///
    /// `inputs` has the meanings of the rows in `properties`, and then maybe that of a state which the step reads.
    pub fn made_of(inputs: &[&Self], properties: &[&Properties], how: Digest, fields: &Fields) -> Self {
        let whole = |input: &&Self| input.rows.and(input.time).and_all(input.fields.values().copied());
        let how = properties.iter().flat_map(|rows| rows.fields.names()).fold(how, Digest::with);
        Self::of_rows(how.and_all(inputs.iter().map(whole)), inputs, fields)
    }

    /// The meaning of new rows, each of whose fields follows from `rows` and its position.
    pub fn of_rows(rows: Digest, inputs: &[&Self], fields: &Fields) -> Self {
        let field = |(position, name): (usize, &str)| (name.to_owned(), rows.with(&position.to_string()));
        Self {
            rows,
            time: rows,
            fields: fields.names().enumerate().map(field).collect(),
            pitfalls: Digest::default().and_all(inputs.iter().map(|input| input.pitfalls)),
            skips: inputs.iter().any(|input| input.skips),
        }
    }

    pub fn field(&self, name: &str) -> Digest {
        self.fields.get(name).copied().unwrap_or_default()
    }

    pub fn of_fields<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Digest {
        Digest::default().and_all(names.into_iter().map(|name| self.field(name)))
    }

    /// The meaning of an expression's value. That of a mere copy is its field's.
    pub fn of_expression(&self, expression: &Expression) -> Digest {
        let text = expression.canonical_text();
        if expression.reads().eq([text.trim_matches('"')]) {
            return self.field(text.trim_matches('"'));
        }
        Digest::of(&text).and(self.of_inputs(expression))
    }

    /// The meaning of all but its text that an expression's value depends on.
    pub fn of_inputs(&self, expression: &Expression) -> Digest {
        let names = BTreeSet::from_iter(expression.reads());
        let mut digest = names.iter().fold(Digest::default(), |digest, name| digest.with(name).and(self.field(name)));
        // A quotient of ints is cut off, and one of decimals is not. Nothing else tells the two apart.
        if expression.canonical_text().contains('/') {
            let read = expression.input.iter().filter(|field| names.contains(field.name.as_str()));
            digest = read.fold(digest, |digest, field| digest.with(&field.ty.to_string()));
        }
        if expression.reads_clock() { digest.and(Digest::CLOCK) } else { digest }
    }

    /// The meaning of the time that a step goes by.
    pub fn of_time(&self, time: Time) -> Digest {
        match time {
            Time::Event => self.time,
            Time::Processing => Digest::CLOCK,
        }
    }

    /// Notes that a step works out an expression for each row. Gives the meaning of its value.
    pub fn evaluate(&mut self, expression: &Expression) -> Digest {
        let value = self.of_expression(expression);
        if expression.can_fail() {
            self.pitfalls = self.pitfalls.and(value);
        }
        value
    }

    /// Notes that which rows there are also depends on this.
    pub fn choosing_by(mut self, digest: Digest) -> Self {
        self.rows = self.rows.and(digest);
        self
    }

    /// Leaves only these fields.
    pub fn keeping(mut self, fields: &Fields) -> Self {
        self.fields.retain(|name, _| fields.index_of(name).is_ok());
        self
    }

    pub fn reads_clock(&self) -> bool {
        self.rows.reads_clock || self.fields.values().any(|field| field.reads_clock)
    }

    pub fn stored(&self) -> StoredMeaning {
        StoredMeaning {
            rows: self.rows.hash as u32,
            fields: self.fields.iter().map(|(name, field)| (name.clone(), field.hash as u32)).collect(),
            pitfalls: self.pitfalls.hash as u32,
            skips: self.skips,
        }
    }
}
