//! Finds when each operator of a view with `close_after` is done with a row, and which records come too late.
//!
//! Late records are left out where the view reads them. That gives each scan a [`TimeBound`], and each operator passes on those
//! that still hold of its output. An operator closes by a bound that reaches its key, its order or its range.

use super::{
    calls::SortKey,
    over::{OverCall, OverFunction, SessionBound},
    planner::Planner,
    relation::{Aggregate, Branch, Closing, Join, JoinKind, Over, Relation, TimeRange, Top, Windowed},
    scalar::{Scalar, binary, number, reference},
    time_bound::{TimeBound, bound_of, lead},
    time_range::TimeSum,
};
use crate::{
    base::planted,
    data::{Field, Type},
    runtime::{TimeOf, Windows},
};
use datafusion_sql::sqlparser::ast::BinaryOperator;

/// What a view asks for.
#[derive(Clone, Copy)]
pub(crate) struct CloseAfter {
    pub micros: i64,
    /// Each row comes out only once it is final.
    pub waits: bool,
}

/// A record is late for one scan if it meets the conditions, and its watermark is more than `close_after` past its time.
pub(crate) struct LateRule {
    pub input: usize,
    /// Gives that time, from the record's event time.
    pub time: TimeOf,
    pub conditions: Vec<Scalar>,
    /// The columns that the conditions may read, and which of the input's fields each is.
    pub columns: Vec<Field>,
    pub positions: Vec<usize>,
}

/// What time means for a whole plan.
#[derive(Default)]
pub(crate) struct PlanTime {
    pub late_rules: Vec<LateRule>,
    /// Given the event time of the last record, the greatest of these gives that of the last which could change a stored row.
    pub reaches: Vec<TimeOf>,
    /// The positions of the view's fields that give a row's time, and how. With no `close_after`, that is its record's.
    pub fields: Vec<(usize, TimeOf)>,
    /// A row is final once the clock of the plan's root is more than this past its time.
    pub delay: i64,
}

/// Gives the operators their closings, if there is a `close_after`. The plan must have been pruned.
pub(super) fn close(planner: &mut Planner<'_>, root: &mut Relation, close_after: Option<CloseAfter>) -> PlanTime {
    let mut pass = Pass { planner, close_after, shared: Vec::new(), time: PlanTime::default() };
    for index in 0..pass.planner.shared.len() {
        let mut shared = std::mem::take(&mut pass.planner.shared[index]);
        let bounds = pass.bounds(&mut shared, None);
        pass.shared.push(bounds);
        pass.planner.shared[index] = shared;
    }
    if let Some(bound) = pass.bounds(root, None).first() {
        let field = |(field, column): (usize, &Field)| Some((field, bound.time_of(column)?.clone()));
        pass.time.fields = root.columns().iter().enumerate().filter_map(field).collect();
        pass.time.delay = bound.delay;
    }
    pass.time
}

struct Pass<'a, 'p> {
    planner: &'a mut Planner<'p>,
    close_after: Option<CloseAfter>,
    /// By shared relation, its bounds.
    shared: Vec<Vec<TimeBound>>,
    time: PlanTime,
}

/// The windows that some rows are about to be put in. A record is then late only once one of those has closed.
#[derive(Clone)]
struct WindowsAhead {
    /// The windows go by this column, and so many microseconds.
    column: Field,
    shift: i64,
    windows: Windows,
}

impl Pass<'_, '_> {
    fn waits(&self) -> bool {
        self.close_after.is_some_and(|close_after| close_after.waits)
    }

    fn close_after(&self) -> i64 {
        self.close_after.map_or(0, |close_after| close_after.micros)
    }

    fn bounds(&mut self, relation: &mut Relation, ahead: Option<WindowsAhead>) -> Vec<TimeBound> {
        let bounds = match relation {
            _ if relation.stores_rows() && self.close_after.is_none() => Vec::new(),
            Relation::Unit => Vec::new(),
            Relation::Scan { input, columns, positions } => vec![self.scan(*input, columns, positions, ahead)],
            Relation::Shared { index, columns, originals } => {
                self.shared[*index].iter().map(|bound| bound.renamed(originals, columns)).collect()
            }
            Relation::Filter { input, conditions } => {
                let bounds = self.bounds(input, ahead);
                if let Relation::Scan { .. } = **input {
                    self.time.late_rules.last_mut().expect("a scan has a rule").conditions.clone_from(conditions);
                }
                bounds
            }
            Relation::Map { input, values } => {
                let bounds = self.bounds(input, ahead.map(|ahead| self.before_shifts(ahead, values)));
                bounds.into_iter().map(|bound| self.with_shifted_times(bound, values)).collect()
            }
            Relation::Project { input, .. } | Relation::Unnest { input, .. } | Relation::Repeat { input, .. } => {
                self.bounds(input, ahead)
            }
            Relation::Windowed(windowed) if self.close_after.is_none() => self.bounds(&mut windowed.input, None),
            Relation::Windowed(windowed) => self.windowed(windowed),
            Relation::Join(join) => self.join(join),
            Relation::Aggregate(aggregate) => Vec::from_iter(self.aggregate(aggregate)),
            Relation::Top(_) => self.top(relation),
            Relation::Over(over) => {
                let bounds = self.bounds(&mut over.input, None);
                self.over(over, &bounds)
            }
            Relation::Union { columns, branches } => self.union(columns, branches, ahead),
        };
        let columns = relation.columns();
        bounds.into_iter().map(|bound| bound.among(&columns)).filter(|bound| !bound.columns.is_empty()).collect()
    }

    /// Notes how far an operator that closes by this bound holds rows.
    fn note_reach(&mut self, bound: &TimeBound) {
        let further = TimeOf::shifted(bound.delay - self.close_after());
        self.time.reaches.extend(bound.ceilings.iter().map(|ceiling| ceiling.then(&further)));
    }

    fn scan(&mut self, input: usize, columns: &[Field], positions: &[usize], ahead: Option<WindowsAhead>) -> TimeBound {
        let column = |(field, time): &(usize, TimeOf)| {
            Some((columns[positions.iter().position(|known| known == field)?].clone(), time.clone()))
        };
        let mut times: Vec<(Field, TimeOf)> =
            self.planner.inputs[input].time_fields.iter().filter_map(column).collect();
        let mut time = TimeOf::default();
        if let Some(WindowsAhead { column, shift, windows }) = ahead
            && times.contains(&(column, TimeOf::default()))
        {
            time = TimeOf::shifted(shift)
                .then(&TimeOf::first_window(windows))
                .then(&TimeOf::shifted(shift.saturating_neg()));
        }
        for (_, own) in &mut times {
            *own = own.then(&time);
        }
        let bound = TimeBound { columns: times, delay: self.close_after(), ceilings: vec![time.clone()] };
        let rule =
            LateRule { input, time, conditions: Vec::new(), columns: columns.to_vec(), positions: positions.to_vec() };
        self.time.late_rules.push(rule);
        bound
    }

    /// The column and the microseconds, if a value is a time and a fixed interval.
    fn as_shift(&self, value: &Scalar) -> Option<(Field, i64)> {
        let TimeSum { added, subtracted, least, most } = TimeSum::of(value, &self.planner.functions)?;
        let [original] = &added[..] else { return None };
        (subtracted.is_empty() && least == most).then(|| (original.clone(), least))
    }

    /// The same windows, by the column that theirs is worked out from.
    fn before_shifts(&self, mut ahead: WindowsAhead, values: &[(Field, Scalar)]) -> WindowsAhead {
        for (column, value) in values.iter().rev() {
            if *column == ahead.column
                && let Some((original, shift)) = self.as_shift(value)
            {
                ahead.column = original;
                ahead.shift = ahead.shift.saturating_add(shift);
            }
        }
        ahead
    }

    /// Adds the values that are one of the bound's columns, or that and a fixed interval.
    fn with_shifted_times(&self, mut bound: TimeBound, values: &[(Field, Scalar)]) -> TimeBound {
        for (column, value) in values.iter().filter(|(column, _)| column.ty == Type::Timestamp) {
            if let Some((original, shift)) = self.as_shift(value)
                && let Some(time) = bound.time_of(&original)
            {
                bound.columns.push((column.clone(), TimeOf::shifted(shift.saturating_neg()).then(time)));
            }
        }
        bound
    }

    /// A window is final once a row at its last instant would be.
    fn windowed(&mut self, windowed: &mut Windowed) -> Vec<TimeBound> {
        let Windowed { input, time, windows, start, end } = windowed;
        let mut bounds = self.bounds(input, Some(WindowsAhead { column: time.clone(), shift: 0, windows: *windows }));
        let Some((bound, _)) = bound_of(&bounds, std::slice::from_ref(time)) else { return bounds };
        let first_window = TimeOf::first_window(*windows);
        let of_rows = bound.time_of(time).expect("the bound was found by it");
        // A scan that knew of these windows has its rows wait for their first one already.
        let after_window = of_rows.after(&first_window);
        let is_windowed = after_window.is_some();
        let of_last_instant = after_window.unwrap_or_else(|| of_rows.clone());

        // Each column gives its window's last instant, and that gives the time at which the window is final.
        let mut columns = vec![(start.clone(), TimeOf::window_start(*windows)), (end.clone(), TimeOf::window_end())];
        if windows.tumbles() {
            columns.push((time.clone(), first_window));
        }
        for (_, time) in &mut columns {
            *time = time.then(&of_last_instant);
        }
        // The greatest time of a row gives the greatest value of its column, and that gives the last window.
        let to_column = TimeOf::shifted(of_rows.distances().start().saturating_neg());
        let to_last_window = to_column.then(&TimeOf::last_window(*windows)).then(&of_last_instant);
        let ceilings = bound.ceilings.iter().map(|ceiling| ceiling.then(&to_last_window)).collect();
        // A bound that closes sooner comes first.
        bounds.insert(if is_windowed { 0 } else { bounds.len() }, TimeBound { columns, delay: bound.delay, ceilings });
        bounds
    }

    /// A row is done with once it is final itself, and so are all the rows that it may match.
    fn join(&mut self, join: &mut Join) -> Vec<TimeBound> {
        let sides = [self.bounds(&mut join.left, None), self.bounds(&mut join.right, None)];
        let of_keys = join.keys.iter().map(|key| TimeRange {
            left: key.left.clone(),
            right: key.right.clone(),
            least: Some(0),
            most: Some(0),
        });
        let linked = |(index, range): (usize, TimeRange)| {
            let (left, _) = bound_of(&sides[0], std::slice::from_ref(&range.left))?;
            let (right, _) = bound_of(&sides[1], std::slice::from_ref(&range.right))?;
            Some((left, right, range, index < join.keys.len()))
        };
        let Some((left, right, range, is_key)) = of_keys.chain(join.range.clone()).enumerate().find_map(linked) else {
            return Vec::new();
        };
        let times = [left.closing(&range.left, false).time, right.closing(&range.right, false).time];
        let with_matches = |own: &TimeBound, lead: i64, other: &TimeBound| {
            own.with_delay(own.delay.max(if planted!(JoinClosesEarly) { 0 } else { lead.saturating_add(other.delay) }))
        };
        let left_done = range.most.map(|most| with_matches(&left, lead(&times[0], &times[1], most), &right));
        let right_done =
            range.least.map(|least| with_matches(&right, lead(&times[1], &times[0], least.saturating_neg()), &left));

        let (can_wait, outputs) = match join.kind {
            JoinKind::Inner => (false, vec![&left_done, &right_done]),
            JoinKind::Semi => (false, vec![&left_done]),
            JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => (left_done.is_some(), vec![&left_done]),
            JoinKind::Full => (left_done.is_some() && right_done.is_some(), Vec::new()),
        };
        let waits = can_wait && self.waits();
        let of_left = left_done.as_ref().map(|bound| bound.closing(&range.left, waits));
        let of_right = match &of_left {
            // Both bags of a key go at once, since each says whether the other's rows have a match.
            Some(closing) if is_key => Some(Closing { column: range.right, ..closing.clone() }),
            _ => right_done.as_ref().map(|bound| bound.closing(&range.right, waits)),
        };
        join.closings = [of_left, of_right];
        for bound in left_done.iter().chain(&right_done) {
            self.note_reach(bound);
        }
        outputs.into_iter().flatten().cloned().collect()
    }

    fn aggregate(&mut self, aggregate: &mut Aggregate) -> Option<TimeBound> {
        let mut bounds = self.bounds(&mut aggregate.input, None);
        if let Some(seed) = &mut aggregate.seed {
            self.bounds(&mut seed.relation, None);
            return None;
        }
        let mut columns = aggregate.keys.clone();
        if let Some(end) = aggregate.calls.iter().find(|call| Some(&call.output) == aggregate.session_end.as_ref()) {
            let outputs = std::slice::from_ref(&end.output);
            let of_ends = Vec::from_iter(bounds.iter().map(|bound| bound.renamed(end.value.as_slice(), outputs)));
            bounds.extend(of_ends);
            columns.push(end.output.clone());
        }
        let (bound, column) = bound_of(&bounds, &columns)?;
        aggregate.closing = Some(bound.closing(&column, self.waits()));
        self.note_reach(&bound);
        Some(bound)
    }

    fn top(&mut self, relation: &mut Relation) -> Vec<TimeBound> {
        let Relation::Top(top) = relation else { unreachable!("it is a top-N") };
        let bounds = self.bounds(&mut top.input, None);
        if let Some((bound, column)) = bound_of(&bounds, &top.partition) {
            top.closing = Some(bound.closing(&column, self.waits()));
            self.note_reach(&bound);
            return vec![bound];
        }
        if !self.waits() || bound_of_order(&bounds, &top.order).is_none() {
            return Vec::new();
        }
        // The first rows by time are final one by one, as those of a window function are.
        let columns = relation.columns();
        let Relation::Top(top) = std::mem::take(relation) else { unreachable!("it is a top-N") };
        let Top { input, partition, order, tie_breakers, ranking, limit, rank, .. } = *top;
        let rank = rank.unwrap_or_else(|| self.planner.column("rank", Type::Int));
        let is_first = self.planner.scalar(binary(reference(&rank), BinaryOperator::LtEq, number(limit)));
        let calls = vec![OverCall { function: OverFunction::Rank(ranking), output: rank }];
        let mut over = Over { input, tie_breakers, calls, ..Over::new(partition, order) };
        let bounds = self.over(&mut over, &bounds);
        let first_rows = Relation::Over(Box::new(over)).filter(vec![is_first]);
        *relation = Relation::Project { input: Box::new(first_rows), columns };
        bounds
    }

    /// `bounds` are those of its input.
    fn over(&mut self, over: &mut Over, bounds: &[TimeBound]) -> Vec<TimeBound> {
        if let Some((bound, column)) = bound_of(bounds, &over.partition) {
            over.closing = Some(bound.closing(&column, self.waits()));
            self.note_reach(&bound);
            return vec![bound];
        }
        let following = over.following();
        let Some((bound, column)) = bound_of_order(bounds, &over.order) else { return Vec::new() };
        if following.is_all() {
            return Vec::new();
        }
        let closing = bound.closing(&column, self.waits());
        let lookahead = if planted!(OverClosesEarly) { 0 } else { over.lookahead() };
        let of_rows = bound.with_delay(bound.delay.saturating_add(lead(&closing.time, &closing.time, lookahead)));
        self.note_reach(&of_rows);
        let of_end = |end: &Field| {
            let columns = vec![(end.clone(), TimeOf::window_end().then(&closing.time))];
            let to_end = TimeOf::shifted(of_rows.delay - bound.delay);
            let ceilings = bound.ceilings.iter().map(|ceiling| ceiling.then(&to_end)).collect();
            TimeBound { columns, delay: bound.delay, ceilings }
        };
        // The end of a session's last row is null for its others, but only the aggregate of the sessions reads that.
        let outputs = match over.session_bound(SessionBound::End).or(over.session_bound(SessionBound::EndOfLast)) {
            Some(end) => vec![of_end(end)],
            // The next row of a partition may come at any time.
            None if following.rows > 0 => Vec::new(),
            None => vec![of_rows.clone()],
        };
        over.closing = Some(closing);
        outputs
    }

    fn union(&mut self, columns: &[Field], branches: &mut [Branch], ahead: Option<WindowsAhead>) -> Vec<TimeBound> {
        let mut common = None::<Vec<TimeBound>>;
        for Branch { relation, columns: own } in branches {
            let renamed = |ahead: &WindowsAhead| {
                let position = columns.iter().position(|column| *column == ahead.column)?;
                Some(WindowsAhead { column: own[position].clone(), ..*ahead })
            };
            let bounds = self.bounds(relation, ahead.as_ref().and_then(renamed));
            let bounds = Vec::from_iter(bounds.iter().map(|bound| bound.renamed(own, columns)));
            let merge = |known: &TimeBound| {
                bounds.iter().map(|bound| known.merged(bound)).find(|merged| !merged.columns.is_empty())
            };
            common = Some(common.map_or(bounds.clone(), |known| known.iter().filter_map(merge).collect()));
        }
        common.unwrap_or_default()
    }
}

/// The bound of an order that begins with the earliest rows.
fn bound_of_order(bounds: &[TimeBound], order: &[SortKey]) -> Option<(TimeBound, Field)> {
    let first = order.first().filter(|key| !key.direction.descending)?;
    bound_of(bounds, std::slice::from_ref(&first.column))
}
