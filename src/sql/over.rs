//! Window functions: each gives a row a value, from the rows around it in the order of its partition.

use super::calls::{Call, Ranking};
use crate::data::Field;

#[derive(Clone, Debug)]
pub(crate) struct OverCall {
    pub function: OverFunction,
    pub output: Field,
}

#[derive(Clone, Debug)]
pub(crate) enum OverFunction {
    Rank(Ranking),
    /// `lead`, or `lag` if `rows` is negative.
    Offset {
        value: Field,
        rows: i64,
        default: Option<Field>,
    },
    First {
        value: Field,
        frame: Frame,
    },
    Last {
        value: Field,
        frame: Frame,
    },
    Aggregate {
        call: Call,
        frame: Frame,
    },
    /// A bound of the row's session, which is a run of rows that are less than `gap` microseconds apart.
    Session {
        bound: SessionBound,
        gap: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SessionBound {
    Start,
    End,
    /// The end for a session's last row, and null for its others. So a row that extends a session changes only one more.
    EndOfLast,
}

/// The rows that a function sees for one row. Both bounds are among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Frame {
    pub start: FrameBound,
    pub end: FrameBound,
}

/// A negative number is before the row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FrameBound {
    Unbounded,
    Rows(i64),
    /// The row's first or last **peer**, which is a row that the order does not tell apart from it.
    Peers,
    /// A distance in the order's one column: in microseconds, or in a number's last place.
    Range(i128),
}

/// How far from a row some others may lie. A row is within it if it is so by any of the three.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub rows: u64,
    pub distance: i128,
    pub has_peers: bool,
}

impl Extent {
    pub const ALL: Self = Self { rows: u64::MAX, distance: 0, has_peers: false };

    pub fn is_all(self) -> bool {
        self.rows == u64::MAX
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            rows: self.rows.max(other.rows),
            distance: self.distance.max(other.distance),
            has_peers: self.has_peers || other.has_peers,
        }
    }

    /// How far a bound lies on one side: before the row for the `sign` -1, and after it for 1.
    fn of(bound: FrameBound, sign: i8) -> Self {
        match bound {
            FrameBound::Unbounded => Self::default(),
            FrameBound::Rows(rows) => Self { rows: (rows * i64::from(sign)).max(0).unsigned_abs(), ..Self::default() },
            FrameBound::Peers => Self { has_peers: true, ..Self::default() },
            FrameBound::Range(distance) => {
                Self { rows: 0, distance: (distance * i128::from(sign)).max(0), has_peers: true }
            }
        }
    }
}

impl OverFunction {
    /// Fingerprints hold these names, so they must never change.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Rank(ranking) => ranking.name(),
            Self::Offset { rows: ..0, .. } => "lag",
            Self::Offset { .. } => "lead",
            Self::First { .. } => "first_value",
            Self::Last { .. } => "last_value",
            Self::Aggregate { call, .. } => call.function.name(),
            Self::Session { bound: SessionBound::Start, .. } => "session_start",
            Self::Session { bound: SessionBound::End, .. } => "session_end",
            Self::Session { bound: SessionBound::EndOfLast, .. } => "session_end_of_last",
        }
    }

    /// The columns that it reads.
    pub fn reads(&self) -> Vec<&Field> {
        match self {
            Self::Rank(_) | Self::Session { .. } => Vec::new(),
            Self::Offset { value, default, .. } => [value].into_iter().chain(default).collect(),
            Self::First { value, .. } | Self::Last { value, .. } => vec![value],
            Self::Aggregate { call, .. } => call.reads().collect(),
        }
    }

    pub fn frame(&self) -> Option<Frame> {
        match *self {
            Self::Rank(_) | Self::Session { .. } => None,
            Self::Offset { rows, .. } => Some(Frame { start: FrameBound::Rows(rows), end: FrameBound::Rows(rows) }),
            Self::First { frame, .. } | Self::Last { frame, .. } | Self::Aggregate { frame, .. } => Some(frame),
        }
    }

    /// Whether it has a **running value**, which stands for all earlier rows, so that those need not be read.
    pub fn runs(&self) -> bool {
        let is_running = |frame: &Frame| frame.start == FrameBound::Unbounded && frame.end != FrameBound::Unbounded;
        match self {
            Self::Rank(_) => true,
            Self::Offset { .. } | Self::Last { .. } => false,
            Self::First { frame, .. } => is_running(frame),
            Self::Aggregate { call, frame } => is_running(frame) && !call.function.makes_list(),
            Self::Session { bound, .. } => *bound == SessionBound::Start,
        }
    }

    /// The earlier rows that a row's value depends on, beside a running value and a session's own rows.
    pub fn preceding(&self) -> Extent {
        let Some(Frame { start, end }) = self.frame() else { return Extent::default() };
        // The last row before some distance may be any way back.
        let is_near_end = matches!(self, Self::Last { .. }) && !matches!(end, FrameBound::Range(..0));
        if start == FrameBound::Unbounded && !self.runs() && !is_near_end {
            return Extent::ALL;
        }
        Extent::of(start, -1).union(Extent::of(end, -1))
    }

    /// The same for later rows.
    pub fn following(&self) -> Extent {
        match self.frame() {
            None => Extent::default(),
            Some(Frame { end: FrameBound::Unbounded, .. }) => Extent::ALL,
            Some(Frame { start, end }) => Extent::of(start, 1).union(Extent::of(end, 1)),
        }
    }
}
