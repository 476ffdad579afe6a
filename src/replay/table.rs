//! A state as rows, whichever shards or replay it is of.

use crate::{
    base::{Error, Result},
    data::{Fields, NO_WATERMARK, Type, Value},
    engine::Committed,
    plan::Plan,
    runtime::{InnerScan, StartScan, values_as_json},
};
use std::sync::Arc;

/// The fields of an open window's row that tell it from its key's others.
const WINDOW_FIELDS: [&str; 2] = ["window_start", "window_end"];

/// An example has at most so many characters of a row or a value.
const MOST_SHOWN: usize = 300;

/// The states of a job or of a replay, at one moment.
pub(super) struct States {
    pub plan: Arc<Plan>,
    pub shards: Vec<Committed>,
}

#[derive(Clone)]
pub(super) struct Table {
    pub fields: Fields,
    /// The positions of the fields by which a row is paired with one of another table.
    pub key: Vec<usize>,
    /// The positions of the fields whose totals mean something.
    pub numbers: Vec<usize>,
    /// Each shard's rows come in the order of `key`.
    pub is_sorted: bool,
    pub scans: Vec<(StartScan, Committed)>,
}

impl States {
    /// The rows that a state shows, or else its inner ones. `None` if there is no such state, or it has neither.
    pub fn table(&self, name: &str) -> Option<Table> {
        let state = self.plan.state(name).ok()?;
        let Some((fields, start)) = self.plan.scan_of(state) else { return self.inner_rows(name, NO_WATERMARK) };
        let is_sorted = state.hidden_content().is_none();
        let is_in_key = |&index: &usize| {
            let tells_window = state.open_windows.is_some() && WINDOW_FIELDS.contains(&&*fields[index].name);
            index < state.key.len() || tells_window
        };
        let key = Vec::from_iter((0..fields.len()).filter(is_in_key));
        // A view that has no key is stored by its whole rows.
        let has_no_key = state.view.is_some() && key.len() == fields.len();
        let is_number = |&index: &usize| matches!(fields[index].ty, Type::Int | Type::Float | Type::Decimal(..));
        let numbers = (0..fields.len()).filter(is_number).filter(|index| has_no_key || !key.contains(index)).collect();
        Some(Table { fields, key, numbers, is_sorted, scans: self.in_each_shard(&start) })
    }

    /// The versions that a table must still have at a watermark. `None` if it has no history.
    pub fn history(&self, name: &str, watermark: i64) -> Option<Table> {
        if self.plan.has_history(name) { self.inner_rows(name, watermark) } else { None }
    }

    fn inner_rows(&self, name: &str, watermark: i64) -> Option<Table> {
        let InnerScan { fields, key, start } = self.plan.inner_scan(name)?.clone();
        let start: StartScan = Arc::new(move |manifest, wanted| start(manifest, wanted, watermark));
        Some(Table { fields, key, numbers: Vec::new(), is_sorted: false, scans: self.in_each_shard(&start) })
    }

    fn in_each_shard(&self, start: &StartScan) -> Vec<(StartScan, Committed)> {
        self.shards.iter().map(|cells| (start.clone(), cells.clone())).collect()
    }

    /// As [`Self::table`], for a state that is known to show rows.
    pub fn shown(&self, name: &str) -> Result<Table> {
        self.table(name).ok_or_else(|| Error::failed(format!("the state `{name}` has no rows to read")))
    }
}

impl Table {
    /// A table of the same fields with no rows.
    pub fn emptied(&self) -> Self {
        Self { scans: Vec::new(), ..self.clone() }
    }

    pub fn keyed_by(self, names: &[String]) -> Result<Self> {
        let (_, key) = self.fields.select(names)?;
        Ok(Self { is_sorted: self.is_sorted && key == self.key, key, ..self })
    }

    /// Whether equal keys of the two have equal bytes.
    pub fn has_key_types_of(&self, other: &Self) -> bool {
        self.key.iter().map(|&index| &self.fields[index].ty).eq(other.key.iter().map(|&index| &other.fields[index].ty))
    }

    pub fn show_row(&self, values: &[Value<'_>]) -> String {
        shorten(&values_as_json(&self.fields, values))
    }

    pub fn show_key(&self, values: &[Value<'_>]) -> Result<String> {
        let fields = Fields::new(self.key.iter().map(|&index| self.fields[index].clone()))?;
        Ok(shorten(&values_as_json(&fields, &Vec::from_iter(self.key.iter().map(|&index| values[index].clone())))))
    }
}

pub(super) fn shorten(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(json);
    match text.char_indices().nth(MOST_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}
