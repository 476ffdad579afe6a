//! How the rows of one table differ from another's.

use super::{
    arrivals::Arrivals,
    corrections::Corrector,
    listing::{Pair, Pairs, Row},
    table::{Table, shorten},
    total::Total,
    workspace::Workspace,
};
use crate::{base::Result, data::Value, format::write_json};

#[derive(Default)]
pub(super) struct Differences {
    /// The rows that only the new table has, as JSON.
    pub added: Sample<String>,
    pub removed: Sample<String>,
    pub changed: Sample<ChangedRow>,
    pub unchanged: u64,
    /// How many keys differ only in which of their versions came last.
    pub reordered: u64,
    /// Each column of numbers that either table has.
    pub totals: Vec<ColumnTotals>,
}

/// How many there are of something, and the first few.
pub(super) struct Sample<T> {
    pub count: u64,
    pub examples: Vec<T>,
}

pub(super) struct ChangedRow {
    /// As JSON.
    pub key: String,
    pub fields: Vec<ChangedField>,
}

/// The values are JSON.
pub(super) struct ChangedField {
    pub name: String,
    pub old: String,
    pub new: String,
}

/// A table that lacks the column has no total.
pub(super) struct ColumnTotals {
    pub name: String,
    pub old: Option<Total>,
    pub new: Option<Total>,
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { count: 0, examples: Vec::new() }
    }
}

impl<T> Sample<T> {
    fn add(&mut self, most_examples: usize, example: impl FnOnce() -> Result<T>) -> Result<()> {
        self.count += 1;
        if self.examples.len() < most_examples {
            self.examples.push(example()?);
        }
        Ok(())
    }
}

/// What a comparison does besides counting.
#[derive(Default)]
pub(super) struct Comparison<'a> {
    /// It keeps so many examples of each kind of difference.
    pub examples: usize,
    /// An old row is no difference if another order of these would have left it.
    pub arrivals: Option<Arrivals>,
    /// They count each pair too, which spares them a reading of both tables.
    pub correctors: Vec<Corrector<'a>>,
}

impl Differences {
    /// Compares the fields that both tables have.
    pub async fn between(
        old: &Table,
        new: &Table,
        comparison: &mut Comparison<'_>,
        workspace: &Workspace,
    ) -> Result<Self> {
        let Comparison { examples, ref mut arrivals, ref mut correctors } = *comparison;
        let shared = shared_fields(old, new);
        let mut found = Self::default();
        let mut old_totals = vec![Total::ZERO; old.numbers.len()];
        let mut new_totals = vec![Total::ZERO; new.numbers.len()];
        let mut pairs = Pairs::new(old, new, workspace).await?;
        while let Some(pair) = pairs.next().await? {
            for corrector in correctors.iter_mut() {
                corrector.count(&pair);
            }
            if let Pair::Old(row) | Pair::Both(row, _) = &pair {
                add_to_totals(&mut old_totals, old, row);
            }
            if let Pair::New(row) | Pair::Both(_, row) = &pair {
                add_to_totals(&mut new_totals, new, row);
            }
            if matches!(&pair, Pair::Both(before, after) if are_same_rows(&shared, before, after)) {
                found.unchanged += 1;
                continue;
            }
            if let Some(arrivals) = arrivals
                && arrivals.could_leave(&pair).await?
            {
                found.reordered += 1;
                continue;
            }
            match pair {
                Pair::Old(row) => found.removed.add(examples, || Ok(old.show_row(&row.values)))?,
                Pair::New(row) => found.added.add(examples, || Ok(new.show_row(&row.values)))?,
                Pair::Both(before, after) => found.changed.add(examples, || {
                    let fields = changed_fields(&shared, &before, &after);
                    Ok(ChangedRow { key: new.show_key(&after.values)?, fields })
                })?,
            }
        }
        found.totals = column_totals((old, &old_totals), (new, &new_totals));
        Ok(found)
    }

    /// How many keys differ.
    pub fn count(&self) -> u64 {
        self.added.count + self.removed.count + self.changed.count
    }
}

/// The name of each field that both have, with its position in either.
fn shared_fields<'a>(old: &'a Table, new: &Table) -> Vec<(&'a str, usize, usize)> {
    let in_both = |(in_old, name)| Some((name, in_old, new.fields.names().position(|other| other == name)?));
    old.fields.names().enumerate().filter_map(in_both).collect()
}

fn are_same_rows(shared: &[(&str, usize, usize)], old: &Row, new: &Row) -> bool {
    old.copies == new.copies
        && shared.iter().all(|&(_, in_old, in_new)| are_same(&old.values[in_old], &new.values[in_new]))
}

fn changed_fields(shared: &[(&str, usize, usize)], old: &Row, new: &Row) -> Vec<ChangedField> {
    let mut fields = Vec::new();
    let mut compare = |name: &str, old: &Value<'_>, new: &Value<'_>| {
        if !are_same(old, new) {
            fields.push(ChangedField { name: name.to_owned(), old: show(old), new: show(new) });
        }
    };
    for &(name, in_old, in_new) in shared {
        compare(name, &old.values[in_old], &new.values[in_new]);
    }
    compare("the number of copies", &Value::Int(old.copies), &Value::Int(new.copies));
    fields
}

fn are_same(one: &Value<'_>, other: &Value<'_>) -> bool {
    if one == other {
        return true;
    }
    if let (Value::List(one), Value::List(other)) = (one, other) {
        return one.len() == other.len() && one.iter().zip(other).all(|(one, other)| are_same(one, other));
    }
    Total::of(one).zip(Total::of(other)).is_some_and(|(one, other)| one.equals(other))
}

fn show(value: &Value<'_>) -> String {
    let mut json = Vec::new();
    write_json(&mut json, value, false);
    shorten(&json)
}

fn add_to_totals(totals: &mut [Total], table: &Table, row: &Row) {
    for (total, &index) in totals.iter_mut().zip(&table.numbers) {
        if let Some(number) = Total::of(&row.values[index]) {
            *total = total.plus(number, row.copies);
        }
    }
}

fn column_totals(old: (&Table, &[Total]), new: (&Table, &[Total])) -> Vec<ColumnTotals> {
    let total_of = |(table, totals): (&Table, &[Total]), name: &str| {
        table.numbers.iter().position(|&index| table.fields[index].name == name).map(|column| totals[column])
    };
    let mut columns = Vec::<ColumnTotals>::new();
    for (table, _) in [new, old] {
        for name in table.numbers.iter().map(|&index| &table.fields[index].name) {
            if columns.iter().all(|column| column.name != *name) {
                columns.push(ColumnTotals { name: name.clone(), old: total_of(old, name), new: total_of(new, name) });
            }
        }
    }
    columns
}
