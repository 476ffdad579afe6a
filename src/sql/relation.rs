//! The operators of a view's plan. Each makes a relation, which is a bag of rows, of its inputs.

use super::{
    calls::{Call, Ranking, SortKey},
    over::{Extent, OverCall, OverFunction, SessionBound},
    scalar::Scalar,
};
use crate::{
    data::Field,
    runtime::{TimeOf, Windows},
};

#[derive(Clone, Debug, Default)]
pub(crate) enum Relation {
    /// One row of no columns.
    #[default]
    Unit,
    /// One of the view's inputs. `positions` says which of its fields each column is.
    Scan {
        input: usize,
        columns: Vec<Field>,
        positions: Vec<usize>,
    },
    /// A relation that the plan reads more than once. Each column is the one of `originals` with the same index.
    Shared {
        index: usize,
        columns: Vec<Field>,
        originals: Vec<Field>,
    },
    Filter {
        input: Box<Self>,
        conditions: Vec<Scalar>,
    },
    /// Appends a column for each value, cast to that column's type. A value may read the columns before its own.
    Map {
        input: Box<Self>,
        values: Vec<(Field, Scalar)>,
    },
    Project {
        input: Box<Self>,
        columns: Vec<Field>,
    },
    /// A row for each item of a list, with that item, and maybe with its position from 1. The list stays only
    /// with `keeps_list`, since a copy of it for each item is costly.
    Unnest {
        input: Box<Self>,
        list: Field,
        keeps_list: bool,
        item: Field,
        position: Option<Field>,
    },
    /// Each row so many times as one of its columns says.
    Repeat {
        input: Box<Self>,
        times: Field,
    },
    Windowed(Box<Windowed>),
    Join(Box<Join>),
    Aggregate(Box<Aggregate>),
    Top(Box<Top>),
    Over(Box<Over>),
    /// The rows of all branches.
    Union {
        columns: Vec<Field>,
        branches: Vec<Branch>,
    },
}

/// A relation, and which of its columns stand for those of the operator that reads it.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub relation: Relation,
    pub columns: Vec<Field>,
}

/// When an operator is done with what it stores of a row: once its input's clock is more than `delay` past the row's time.
#[derive(Clone, Debug)]
pub(crate) struct Closing {
    pub column: Field,
    /// Gives that time, from the column's value.
    pub time: TimeOf,
    pub delay: i64,
    /// The operator emits a row only then, and so never deletes one.
    pub waits: bool,
}

/// `TUMBLE` or `HOP`: a row for each window that holds a row's time. A null time gives one row, with null bounds.
#[derive(Clone, Debug)]
pub(crate) struct Windowed {
    pub input: Relation,
    pub time: Field,
    pub windows: Windows,
    pub start: Field,
    pub end: Field,
}

/// Until the plan is decorrelated, the right side may read the columns of the left.
#[derive(Clone, Debug)]
pub(crate) struct Join {
    pub kind: JoinKind,
    pub left: Relation,
    pub right: Relation,
    /// Two rows match if they agree in all of these, and meet all the conditions.
    pub keys: Vec<JoinKey>,
    pub conditions: Vec<Scalar>,
    /// It follows from the conditions, which are still all worked out.
    pub range: Option<TimeRange>,
    /// For the left side and the right, by a column of the key or by the time of the range.
    pub closings: [Option<Closing>; 2],
}

/// By how many microseconds a right row's time is later than that of a left row which it matches.
#[derive(Clone, Debug)]
pub(crate) struct TimeRange {
    pub left: Field,
    pub right: Field,
    pub least: Option<i64>,
    pub most: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct JoinKey {
    pub left: Field,
    pub right: Field,
    pub are_nulls_equal: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Every left row, with a column that says whether it has a match.
    Mark(Field),
}

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    pub input: Relation,
    pub keys: Vec<Field>,
    /// How many of the last keys only follow from the others, as a table's columns do from its primary key.
    pub dependent_keys: usize,
    pub calls: Vec<Call>,
    /// The keys that have a group even with no rows. For an aggregate with no `GROUP BY`, that is the one empty key.
    pub seed: Option<Branch>,
    /// If each group is a session, the column of the call that gives its end.
    pub session_end: Option<Field>,
    /// By a column of the key, or by the session's end.
    pub closing: Option<Closing>,
}

/// The first rows of each partition.
#[derive(Clone, Debug)]
pub(crate) struct Top {
    pub input: Relation,
    pub partition: Vec<Field>,
    pub order: Vec<SortKey>,
    /// Of rows that the order does not tell apart, the one with the lesser values of these comes first.
    pub tie_breakers: Vec<Field>,
    pub ranking: Ranking,
    /// The greatest rank that is kept.
    pub limit: u64,
    /// The column of each row's rank, if that is wanted.
    pub rank: Option<Field>,
    /// By a column of the partition.
    pub closing: Option<Closing>,
}

/// Each row, with the values of some window functions.
#[derive(Clone, Debug)]
pub(crate) struct Over {
    pub input: Relation,
    pub partition: Vec<Field>,
    /// Its first column is none of the partition's, if a call measures distances in it.
    pub order: Vec<SortKey>,
    /// As for a [`Top`].
    pub tie_breakers: Vec<Field>,
    pub calls: Vec<OverCall>,
    /// By a column of the partition, or by the first of the order.
    pub closing: Option<Closing>,
}

impl Join {
    /// One that is yet to get its keys and its conditions.
    pub(super) fn new(kind: JoinKind, left: Relation, right: Relation) -> Self {
        Self { kind, left, right, keys: Vec::new(), conditions: Vec::new(), range: None, closings: [None, None] }
    }
}

impl Aggregate {
    /// One that is yet to get its keys.
    pub(super) fn new(input: Relation, calls: Vec<Call>, seed: Option<Branch>) -> Self {
        Self { input, keys: Vec::new(), dependent_keys: 0, calls, seed, session_end: None, closing: None }
    }
}

impl Over {
    /// One that is yet to get its input and its calls.
    pub(super) fn new(partition: Vec<Field>, order: Vec<SortKey>) -> Self {
        Self { input: Relation::Unit, partition, order, tie_breakers: Vec::new(), calls: Vec::new(), closing: None }
    }

    pub fn preceding(&self) -> Extent {
        self.calls.iter().map(|call| call.function.preceding()).fold(Extent::default(), Extent::union)
    }

    pub fn following(&self) -> Extent {
        self.calls.iter().map(|call| call.function.following()).fold(Extent::default(), Extent::union)
    }

    /// How many microseconds past a row's own time those of the rows may be that it depends on, by their times alone.
    pub fn lookahead(&self) -> i64 {
        self.session_gap().map_or(i64::try_from(self.following().distance).unwrap_or(i64::MAX), |gap| gap - 1)
    }

    /// The gap, if it finds sessions. It then has no other calls.
    pub fn session_gap(&self) -> Option<i64> {
        match self.calls.first()?.function {
            OverFunction::Session { gap, .. } => Some(gap),
            _ => None,
        }
    }

    /// The column of one bound of its sessions, if it has that.
    pub fn session_bound(&self, wanted: SessionBound) -> Option<&Field> {
        let is_wanted =
            |call: &&OverCall| matches!(call.function, OverFunction::Session { bound, .. } if bound == wanted);
        self.calls.iter().find(is_wanted).map(|call| &call.output)
    }
}

impl JoinKind {
    /// Whether its rows have the right side's columns too.
    pub fn has_pairs(&self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full)
    }

    /// Fingerprints hold these names, so they must never change.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Inner => "inner",
            Self::Left => "left",
            Self::Full => "full",
            Self::Semi => "semi",
            Self::Anti => "anti",
            Self::Mark(_) => "mark",
        }
    }
}

/// Appends those of `more` that the list lacks.
pub(super) fn add_new<'a>(columns: &mut Vec<Field>, more: impl IntoIterator<Item = &'a Field>) {
    for column in more {
        if !columns.contains(column) {
            columns.push(column.clone());
        }
    }
}

impl Relation {
    pub(super) fn filter(self, conditions: Vec<Scalar>) -> Self {
        match self {
            _ if conditions.is_empty() => self,
            Self::Filter { input, conditions: first } => {
                Self::Filter { input, conditions: [first, conditions].concat() }
            }
            _ => Self::Filter { input: Box::new(self), conditions },
        }
    }

    pub(super) fn map(self, column: Field, value: Scalar) -> Self {
        match self {
            Self::Map { input, mut values } => {
                values.push((column, value));
                Self::Map { input, values }
            }
            _ => Self::Map { input: Box::new(self), values: vec![(column, value)] },
        }
    }

    pub(super) fn join(self, kind: JoinKind, right: Self, conditions: Vec<Scalar>) -> Self {
        Self::Join(Box::new(Join { conditions, ..Join::new(kind, self, right) }))
    }

    /// One row for each distinct value of `keys`.
    pub(super) fn group(self, keys: &[Field], calls: Vec<Call>) -> Self {
        let mut aggregate = Aggregate::new(self, calls, None);
        add_new(&mut aggregate.keys, keys);
        Self::Aggregate(Box::new(aggregate))
    }

    /// One row, whether or not this has any.
    pub(super) fn total(self, calls: Vec<Call>) -> Self {
        let seed = Some(Branch { relation: Self::Unit, columns: Vec::new() });
        Self::Aggregate(Box::new(Aggregate::new(self, calls, seed)))
    }

    /// Replaces it by what an operator makes of it.
    pub(super) fn wrap(&mut self, operator: impl FnOnce(Self) -> Self) {
        *self = operator(std::mem::take(self));
    }

    /// Its columns, in the order in which its chunks have them.
    pub fn columns(&self) -> Vec<Field> {
        match self {
            Self::Unit => Vec::new(),
            Self::Scan { columns, .. }
            | Self::Shared { columns, .. }
            | Self::Project { columns, .. }
            | Self::Union { columns, .. } => columns.clone(),
            Self::Filter { input, .. } | Self::Repeat { input, .. } => input.columns(),
            Self::Map { input, values } => input.columns_and(values.iter().map(|(column, _)| column)),
            Self::Unnest { input, list, keeps_list, item, position } => {
                let mut columns = input.columns_and([item].into_iter().chain(position));
                columns.retain(|column| *keeps_list || column != list);
                columns
            }
            Self::Windowed(windowed) => windowed.input.columns_and([&windowed.start, &windowed.end]),
            Self::Join(join) => match &join.kind {
                JoinKind::Inner | JoinKind::Left | JoinKind::Full => join.left.columns_and(&join.right.columns()),
                JoinKind::Semi | JoinKind::Anti => join.left.columns(),
                JoinKind::Mark(mark) => join.left.columns_and([mark]),
            },
            Self::Aggregate(aggregate) => {
                aggregate.keys.iter().chain(aggregate.calls.iter().map(|call| &call.output)).cloned().collect()
            }
            Self::Top(top) => top.input.columns_and(&top.rank),
            Self::Over(over) => over.input.columns_and(over.calls.iter().map(|call| &call.output)),
        }
    }

    /// Whether this operator itself keeps anything from batch to batch.
    pub fn stores_rows(&self) -> bool {
        matches!(self, Self::Join(_) | Self::Aggregate(_) | Self::Top(_) | Self::Over(_))
    }

    /// When this operator itself is done with what it keeps.
    pub fn closings(&self) -> Vec<&Closing> {
        match self {
            Self::Join(join) => join.closings.iter().flatten().collect(),
            Self::Aggregate(aggregate) => Vec::from_iter(&aggregate.closing),
            Self::Top(top) => Vec::from_iter(&top.closing),
            Self::Over(over) => Vec::from_iter(&over.closing),
            _ => Vec::new(),
        }
    }

    fn columns_and<'a>(&self, more: impl IntoIterator<Item = &'a Field>) -> Vec<Field> {
        let mut columns = self.columns();
        columns.extend(more.into_iter().cloned());
        columns
    }

    pub fn inputs(&self) -> Vec<&Self> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Shared { .. } => Vec::new(),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Project { input, .. }
            | Self::Unnest { input, .. }
            | Self::Repeat { input, .. } => vec![input],
            Self::Windowed(windowed) => vec![&windowed.input],
            Self::Join(join) => vec![&join.left, &join.right],
            Self::Aggregate(aggregate) => {
                [&aggregate.input].into_iter().chain(aggregate.seed.iter().map(|seed| &seed.relation)).collect()
            }
            Self::Top(top) => vec![&top.input],
            Self::Over(over) => vec![&over.input],
            Self::Union { branches, .. } => branches.iter().map(|branch| &branch.relation).collect(),
        }
    }

    pub(super) fn inputs_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Shared { .. } => Vec::new(),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Project { input, .. }
            | Self::Unnest { input, .. }
            | Self::Repeat { input, .. } => vec![input],
            Self::Windowed(windowed) => vec![&mut windowed.input],
            Self::Join(join) => vec![&mut join.left, &mut join.right],
            Self::Aggregate(aggregate) => {
                let seed = aggregate.seed.iter_mut().map(|seed| &mut seed.relation);
                [&mut aggregate.input].into_iter().chain(seed).collect()
            }
            Self::Top(top) => vec![&mut top.input],
            Self::Over(over) => vec![&mut over.input],
            Self::Union { branches, .. } => branches.iter_mut().map(|branch| &mut branch.relation).collect(),
        }
    }

    /// The expressions of this operator alone.
    fn scalars(&self) -> Vec<&Scalar> {
        match self {
            Self::Filter { conditions, .. } => conditions.iter().collect(),
            Self::Map { values, .. } => values.iter().map(|(_, value)| value).collect(),
            Self::Join(join) => join.conditions.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Has the expressions of this operator alone read `new` in the place of `old`.
    pub(super) fn replace_own(&mut self, old: &[Field], new: &[Field]) {
        let scalars: Vec<&mut Scalar> = match self {
            Self::Filter { conditions, .. } => conditions.iter_mut().collect(),
            Self::Map { values, .. } => values.iter_mut().map(|(_, value)| value).collect(),
            Self::Join(join) => join.conditions.iter_mut().collect(),
            _ => Vec::new(),
        };
        for scalar in scalars {
            scalar.replace(old, new);
        }
    }

    /// Has it read `new` in the place of the columns `old` of an outer query. Only expressions read such columns.
    pub(super) fn replace(&mut self, old: &[Field], new: &[Field]) {
        self.replace_own(old, new);
        for input in self.inputs_mut() {
            input.replace(old, new);
        }
    }

    /// Those of an outer query's columns that it reads, in their order.
    pub(super) fn reads_of(&self, outer: &[Field]) -> Vec<Field> {
        self.reads_where(outer, |_| true)
    }

    /// As [`Self::reads_of`], for only the expressions that pass a test.
    pub(super) fn reads_where(&self, outer: &[Field], test: impl Fn(&Scalar) -> bool) -> Vec<Field> {
        let mut read = Vec::new();
        let mut waiting = vec![self];
        while let Some(relation) = waiting.pop() {
            let chosen = relation.scalars().into_iter().filter(|scalar| scalar.reads_any(outer) && test(scalar));
            add_new(&mut read, chosen.flat_map(|scalar| &scalar.columns));
            waiting.extend(relation.inputs());
        }
        outer.iter().filter(|column| read.contains(column)).cloned().collect()
    }

    pub(super) fn reads_any(&self, outer: &[Field]) -> bool {
        !self.reads_of(outer).is_empty()
    }
}
