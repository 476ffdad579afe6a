//! What the window functions of one operator read, and how far around a change that may reach.

use crate::{
    base::Result,
    data::{Field, Fields},
    operator::view::{
        closer::ClosingPlan,
        rows::{RowCoding, unnamed},
    },
    runtime::ValueState,
    sql::{self, Extent, OverFunction, SessionBound},
    state::key::Direction,
};

pub(in crate::operator::view) struct OverPlan {
    /// Its key is the partition.
    pub(super) coding: RowCoding,
    /// One for each column of the order.
    pub(super) directions: Vec<Direction>,
    pub(super) calls: Vec<CallPlan>,
    /// The input's columns under their names, for messages.
    pub(super) input: Fields,
    pub(super) output: Fields,
    pub(super) bags: ValueState,
    /// What a region has before its first change, and after its last.
    pub(super) before: Margin,
    pub(super) after: Margin,
    /// Which end its sessions have, if it finds any.
    pub(super) session_end: Option<SessionBound>,
    pub(super) closing: Option<ClosingPlan>,
    /// The end of the input closes every row.
    pub(super) is_finite: bool,
}

pub(super) struct CallPlan {
    pub function: OverFunction,
    pub name: String,
    /// The input's columns of its value, of its default or its separator, and of its filter.
    pub value: Option<usize>,
    pub second: Option<usize>,
    pub filter: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Margin {
    /// The rows whose values a change may alter.
    pub altered: Extent,
    /// The rows that their frames hold. It is measured from the last of those.
    pub framed: Extent,
    /// It also has the rest of the session, which ends at such a gap.
    pub gap: Option<i64>,
}

impl CallPlan {
    fn new(function: &OverFunction, output: &Field, input: &[Field]) -> Self {
        let index = |column: &Field| input.iter().position(|known| known == column).expect("the input has its columns");
        let [value, second, filter] = match function {
            OverFunction::Rank(_) | OverFunction::Session { .. } => [None; 3],
            OverFunction::Offset { value, default, .. } => [Some(value), default.as_ref(), None],
            OverFunction::First { value, .. } | OverFunction::Last { value, .. } => [Some(value), None, None],
            OverFunction::Aggregate { call, .. } => {
                [call.value.as_ref(), call.separator.as_ref(), call.filter.as_ref()]
            }
        }
        .map(|column| column.map(index));
        Self { function: function.clone(), name: output.name.clone(), value, second, filter }
    }
}

impl OverPlan {
    pub fn new(over: &sql::Over, bags: ValueState, is_finite: bool) -> Result<Self> {
        let input = Fields::new(over.input.columns())?;
        let directions: Vec<Direction> = over.order.iter().map(|key| key.direction).collect();
        let outputs = over.calls.iter().map(|call| &call.output);
        let [before, after] = margins(over);
        let closing = |closing| ClosingPlan { lookahead: over.lookahead(), ..ClosingPlan::new(closing, &input) };
        let ends = [SessionBound::End, SessionBound::EndOfLast];
        Ok(Self {
            session_end: ends.into_iter().find(|&end| over.session_bound(end).is_some()),
            closing: over.closing.as_ref().map(closing),
            is_finite,
            coding: RowCoding::new(&input, over.partition.len()).ordered(directions.iter().copied()),
            directions,
            calls: over.calls.iter().map(|call| CallPlan::new(&call.function, &call.output, &input)).collect(),
            output: unnamed(&Vec::from_iter(input.iter().chain(outputs).cloned())),
            input,
            bags,
            before,
            after,
        })
    }

    pub(super) fn waits(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| closing.waits)
    }
}

/// A change alters the rows whose frames hold it, and all later running values. Those begin at the row before.
fn margins(over: &sql::Over) -> [Margin; 2] {
    let one_row = Extent { rows: 1, ..Extent::default() };
    if let Some(gap) = over.session_gap() {
        let gap_before = over.session_bound(SessionBound::End).map(|_| gap);
        return [gap_before, Some(gap)].map(|gap| Margin { altered: one_row, framed: Extent::default(), gap });
    }
    let mut before = Margin { altered: over.following(), framed: over.preceding(), gap: None };
    let mut after = Margin { altered: over.preceding(), framed: over.following(), gap: None };
    if over.calls.iter().any(|call| call.function.runs()) {
        before.framed = before.framed.union(one_row);
        after.altered = Extent::ALL;
    }
    [before, after]
}
