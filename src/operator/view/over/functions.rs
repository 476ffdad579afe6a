//! The value of one window function for each of some rows that follow each other.

use super::{plan::CallPlan, row::Row};
use crate::{
    base::{HeldMemory, Result, planted, put_signed_64},
    data::{Arena, Value},
    operator::view::aggregate::{Answer, Totals, new_totals},
    sql::{AggregateFunction, Call, Frame, FrameBound, OverFunction, Ranking, SessionBound},
    state::{Reader, key},
};
use std::{collections::VecDeque, ops::Range};

/// One function's values. Both lists have an item for each row.
#[derive(Default)]
pub(super) struct Answers {
    pub values: Vec<Answer>,
    /// What lets the function begin at that row. The list is empty if it has no running value.
    pub running: Arena,
}

/// One function's work on some rows, in which each copy of a row stands by itself.
pub(super) struct Evaluation<'a> {
    pub call: &'a CallPlan,
    pub rows: &'a [&'a Row],
    /// The running value of the first row, unless its partition begins there.
    pub running: Option<&'a [u8]>,
}

impl<'a> Evaluation<'a> {
    pub fn answers(&self, held: &mut HeldMemory) -> Result<Answers> {
        match &self.call.function {
            OverFunction::Rank(ranking) => self.ranks(*ranking),
            OverFunction::Offset { rows, .. } => Ok(self.offsets(*rows)),
            OverFunction::First { value, frame } => {
                let earlier = self.running.filter(|first| !first.is_empty());
                let first = earlier.map(|first| key::decode(&mut Reader(first), &value.ty)).transpose()?;
                Ok(self.firsts(*frame, first))
            }
            OverFunction::Last { frame, .. } => {
                Ok(self.by_frame(*frame, |rows| rows.last().map_or(Value::Null, |row| self.value(row).clone())))
            }
            OverFunction::Aggregate { call, frame } => match call.function {
                AggregateFunction::ArrayAgg | AggregateFunction::StringAgg => self.lists(call, *frame, held),
                AggregateFunction::Min | AggregateFunction::Max if frame.start != FrameBound::Unbounded => {
                    Ok(self.sliding_extremes(call, *frame))
                }
                _ => self.totals(call, *frame),
            },
            OverFunction::Session { bound: SessionBound::Start, gap } => self.session_starts(*gap),
            OverFunction::Session { bound, gap } => Ok(self.session_ends(*bound, *gap)),
        }
    }

    /// `count(*)` has a value for every row.
    fn value(&self, row: &'a Row) -> &'a Value<'static> {
        self.call.value.map_or(&Value::Bool(true), |column| &row.values[column])
    }

    /// The indices of each row's frame. Neither their start nor their end ever goes back.
    fn frames(&self, Frame { start, end }: Frame) -> impl Iterator<Item = Range<usize>> {
        let rows = self.rows;
        (0..rows.len()).map(move |index| {
            let own = rows[index];
            let at = |distance: i64| (index as i64 + distance).clamp(0, rows.len() as i64) as usize;
            let start = match start {
                FrameBound::Unbounded => 0,
                FrameBound::Rows(distance) => at(distance),
                FrameBound::Peers => rows.partition_point(|row| row.order() < own.order()),
                FrameBound::Range(distance) => rows.partition_point(|row| row.position < own.position_at(distance)),
            };
            let end = match end {
                FrameBound::Unbounded => rows.len(),
                FrameBound::Rows(distance) => at(distance + 1),
                FrameBound::Peers if planted!(PeersLeftOut) => index + 1,
                FrameBound::Peers => rows.partition_point(|row| row.order() <= own.order()),
                FrameBound::Range(distance) => rows.partition_point(|row| row.position <= own.position_at(distance)),
            };
            start.min(end)..end
        })
    }

    fn by_frame(&self, frame: Frame, mut value: impl FnMut(&'a [&'a Row]) -> Value<'static>) -> Answers {
        let values = self.frames(frame).map(|rows| Ok(value(&self.rows[rows]))).collect();
        Answers { values, running: Arena::default() }
    }

    /// The running value is the row's number, and its rank.
    fn ranks(&self, ranking: Ranking) -> Result<Answers> {
        let mut first_number = 1;
        let mut rank = 1;
        if let Some(running) = self.running {
            let mut reader = Reader(running);
            first_number = reader.time()?;
            rank = reader.time()?;
        }
        let mut answers = Answers::default();
        for (index, row) in self.rows.iter().enumerate() {
            let number = first_number + index as i64;
            let is_peer = index == 0 || self.rows[index - 1].order() == row.order();
            rank = match ranking {
                Ranking::Rank | Ranking::DenseRank if is_peer => rank,
                Ranking::RowNumber | Ranking::Rank => number,
                Ranking::DenseRank => rank + 1,
            };
            answers.values.push(Ok(Value::Int(rank)));
            answers.running.push_with(|out| {
                put_signed_64(out, number);
                put_signed_64(out, rank);
            });
        }
        Ok(answers)
    }

    fn offsets(&self, distance: i64) -> Answers {
        let mut answers = Answers::default();
        for (index, row) in self.rows.iter().enumerate() {
            let other = index.checked_add_signed(distance as isize).and_then(|other| self.rows.get(other));
            let default = self.call.second.map_or(&Value::Null, |column| &row.values[column]);
            answers.values.push(Ok(other.map_or(default, |other| self.value(other)).clone()));
        }
        answers
    }

    /// The running value is that of the partition's first row, and empty for that row itself. `earlier` is it, decoded.
    fn firsts(&self, frame: Frame, earlier: Option<Value<'static>>) -> Answers {
        let first_of = |rows: &'a [&'a Row]| earlier.as_ref().or(rows.first().map(|row| self.value(row)));
        let mut answers = self.by_frame(frame, |rows| first_of(rows).cloned().unwrap_or(Value::Null));
        if self.call.function.runs() {
            for index in 0..self.rows.len() {
                answers.running.push_with(|out| {
                    if let Some(first) = first_of(&self.rows[..index]) {
                        key::encode(out, first);
                    }
                });
            }
        }
        answers
    }

    /// The running value is the totals of all rows before.
    fn totals(&self, call: &Call, frame: Frame) -> Result<Answers> {
        /// The groups of the totals: the rows of the frame, and those before the row.
        const FRAME: usize = 0;
        const BEFORE: usize = 1;
        let mut totals = new_totals(call);
        totals.resize(2);
        for group in [FRAME, BEFORE] {
            totals.merge(group, self.running.unwrap_or_default())?;
        }
        let add = |totals: &mut dyn Totals, group: usize, rows: Range<usize>, weight: i64| {
            for value in self.rows[rows].iter().map(|row| self.value(row)).filter(|value| !value.is_null()) {
                totals.add_value(group, value, weight);
            }
        };
        let runs = self.call.function.runs();
        let mut answers = Answers::default();
        let mut last = 0..0;
        for (index, rows) in self.frames(frame).enumerate() {
            add(&mut *totals, FRAME, last.end..rows.end, 1);
            add(&mut *totals, FRAME, last.start..rows.start, -1);
            last = rows;
            answers.values.push(totals.answer(FRAME)?);
            if runs {
                answers.running.push_with(|out| totals.save(BEFORE, out));
                add(&mut *totals, BEFORE, index..index + 1, 1);
            }
        }
        Ok(answers)
    }

    /// Keeps a queue of the frame's rows that no later one beats. The first of those is the answer.
    fn sliding_extremes(&self, call: &Call, frame: Frame) -> Answers {
        let direction = key::Direction { descending: call.function == AggregateFunction::Max, nulls_first: false };
        let mut encoded = Arena::default();
        for row in self.rows {
            encoded.push_with(|out| key::encode_as_postgres(out, self.value(row), direction));
        }
        let mut answers = Answers::default();
        let mut unbeaten = VecDeque::<usize>::new();
        let mut next = 0;
        for rows in self.frames(frame) {
            for index in next..rows.end {
                while unbeaten.pop_back_if(|last| encoded.bytes(*last) >= encoded.bytes(index)).is_some() {}
                unbeaten.push_back(index);
            }
            next = rows.end;
            while unbeaten.pop_front_if(|first| *first < rows.start).is_some() {}
            answers.values.push(Ok(unbeaten.front().map_or(Value::Null, |&best| self.value(self.rows[best]).clone())));
        }
        answers
    }

    fn lists(&self, call: &Call, frame: Frame, held: &mut HeldMemory) -> Result<Answers> {
        let mut answers = Answers::default();
        for indices in self.frames(frame) {
            let rows = &self.rows[indices];
            held.add(rows.iter().map(|row| row.bytes.len() + size_of::<Value<'_>>()).sum())?;
            let value = if call.function == AggregateFunction::ArrayAgg { self.array(rows) } else { self.text(rows) };
            answers.values.push(Ok(value));
        }
        Ok(answers)
    }

    fn array(&self, rows: &[&'a Row]) -> Value<'static> {
        let passes = |row: &&&Row| self.call.filter.is_none_or(|column| row.values[column] == Value::Bool(true));
        let items: Vec<Value<'static>> = rows.iter().filter(passes).map(|row| self.value(row).clone()).collect();
        if items.is_empty() { Value::Null } else { Value::List(items) }
    }

    fn text(&self, rows: &[&'a Row]) -> Value<'static> {
        let mut text = None::<String>;
        for row in rows {
            let Value::String(value) = self.value(row) else { continue };
            if let Some(text) = &mut text
                && let Some(Value::String(separator)) = self.call.second.map(|column| &row.values[column])
            {
                text.push_str(separator);
            }
            text.get_or_insert_default().push_str(value);
        }
        text.into()
    }

    /// The rows of each session. All rows with no time make one more.
    fn sessions(&self, gap: i64) -> impl Iterator<Item = &'a [&'a Row]> {
        let gap = u128::from(gap.unsigned_abs()) + u128::from(planted!(GapJoinsSessions));
        self.rows.chunk_by(move |row, next| row.position.abs_diff(next.position) < gap)
    }

    /// The running value is the start itself.
    fn session_starts(&self, gap: i64) -> Result<Answers> {
        let mut earlier = self.running.map(|start| Reader(start).time()).transpose()?;
        let mut answers = Answers::default();
        for rows in self.sessions(gap) {
            let start = earlier.take().unwrap_or(rows[0].position as i64);
            for row in rows {
                answers.values.push(Ok(if row.has_null_position() { Value::Null } else { Value::Timestamp(start) }));
                answers.running.push_with(|out| put_signed_64(out, start));
            }
        }
        Ok(answers)
    }

    fn session_ends(&self, bound: SessionBound, gap: i64) -> Answers {
        let mut answers = Answers::default();
        for rows in self.sessions(gap) {
            let last = rows[rows.len() - 1];
            let end = if last.has_null_position() {
                Value::Null
            } else {
                Value::Timestamp((last.position as i64).saturating_add(gap))
            };
            let of_others = if bound == SessionBound::End { end.clone() } else { Value::Null };
            answers.values.extend(std::iter::repeat_n(Ok(of_others), rows.len() - 1));
            answers.values.push(Ok(end));
        }
        answers
    }
}
