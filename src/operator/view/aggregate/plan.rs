//! What each call of an aggregate keeps, and the partial results that carry a batch's rows there.
//!
//! A partial result is a group's key and an **entry**, which starts with a number of two bytes. After 0 come the group's
//! count of rows and its totals. After n comes a row for the bag of the n-th call, and the result's weight is that row's.

use super::totals::{Totals, new_totals};
use crate::{
    base::{Result, planted},
    data::{Field, Fields, Type},
    operator::view::{
        closer::ClosingPlan,
        rows::{RowCoding, unnamed},
    },
    runtime::{SortedMapState, ValueState},
    sql::{Aggregate, AggregateFunction, Call},
    state::key::Direction,
};

/// Starts an entry of totals.
pub(super) const TOTALS: [u8; 2] = [0, 0];

/// An entry that only says that its group has been woken. It never leaves its operator.
pub(super) const WOKEN: [u8; 2] = [0xFF, 0xFF];

pub(in crate::operator::view) fn partial_fields() -> Fields {
    Fields::unnamed([Type::Bytes, Type::Bytes])
}

/// What a call keeps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeps {
    Totals,
    /// A bag of its values, and the totals of the distinct ones.
    DistinctTotals,
    /// A bag, whose first value is the answer. The group's cell has that too, so that most changes need no look at it.
    First,
    /// A bag, all of whose values make the answer.
    All,
}

pub(super) struct CallPlan {
    pub call: Call,
    pub keeps: Keeps,
    /// The input's columns of the value, and of the filter.
    pub value: Option<usize>,
    pub filter: Option<usize>,
    /// The input's columns that make a row of its bag: those that it is ordered by, the value, and the separator.
    pub bag_columns: Vec<usize>,
    pub bag_coding: RowCoding,
}

impl CallPlan {
    fn new(call: &Call, input: &[Field], appends: bool) -> Self {
        use AggregateFunction::{ArrayAgg, Max, Min, StringAgg};
        let keeps = match call.function {
            Min | Max if appends || planted!(ExtremeKeepsOne) => Keeps::Totals,
            Min | Max => Keeps::First,
            ArrayAgg | StringAgg => Keeps::All,
            _ if call.is_distinct => Keeps::DistinctTotals,
            _ => Keeps::Totals,
        };
        let index = |column: &Field| input.iter().position(|known| known == column).expect("the input has its columns");
        let ordered_by = call.order.iter().map(|key| &key.column);
        let columns: Vec<Field> = ordered_by.chain(&call.value).chain(&call.separator).cloned().collect();
        let value_direction = Direction { descending: call.function == Max, nulls_first: false };
        let directions = call.order.iter().map(|key| key.direction).chain([value_direction]);
        Self {
            call: call.clone(),
            keeps,
            value: call.value.as_ref().map(index),
            filter: call.filter.as_ref().map(index),
            bag_columns: columns.iter().map(index).collect(),
            bag_coding: RowCoding::new(&columns, 0).ordered(directions),
        }
    }
}

pub(in crate::operator::view) struct AggregatePlan {
    pub key: Fields,
    pub(super) calls: Vec<CallPlan>,
    pub(super) output: Fields,
    /// Each group's count of rows, its totals, and the first row of each bag of a `min` or a `max`.
    pub totals: ValueState,
    /// Under each group, the bag of each call that has one.
    pub(super) bags: SortedMapState,
    /// Its column is one of the output's.
    pub(super) closing: Option<ClosingPlan>,
}

impl AggregatePlan {
    /// `appends` says that no row of the input is ever deleted.
    pub fn new(aggregate: &Aggregate, appends: bool, totals: ValueState, bags: SortedMapState) -> Result<Self> {
        let input = aggregate.input.columns();
        let outputs = aggregate.calls.iter().map(|call| &call.output);
        let output = Vec::from_iter(aggregate.keys.iter().chain(outputs).cloned());
        Ok(Self {
            key: Fields::new(aggregate.keys.clone())?,
            calls: aggregate.calls.iter().map(|call| CallPlan::new(call, &input, appends)).collect(),
            output: unnamed(&output),
            closing: aggregate.closing.as_ref().map(|closing| ClosingPlan::new(closing, &output)),
            totals,
            bags,
        })
    }

    pub(super) fn waits(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| closing.waits)
    }

    /// One for each call. A call that has only a bag has none.
    pub(super) fn new_totals(&self) -> Vec<Option<Box<dyn Totals>>> {
        let has_totals = |call: &CallPlan| matches!(call.keeps, Keeps::Totals | Keeps::DistinctTotals);
        self.calls.iter().map(|call| has_totals(call).then(|| new_totals(&call.call))).collect()
    }
}

/// What starts the entries of a call's bag, and ends the key of that bag's cell.
pub(super) fn bag_tag(call: usize) -> [u8; 2] {
    (call as u16 + 1).to_be_bytes()
}
