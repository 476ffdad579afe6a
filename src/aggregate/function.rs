//! An aggregate function as the plan holds it: what it gives, what it saves, and how to start it.

use super::{accumulator::Accumulator, keeps::Keeps};
use crate::{
    base::{Error, Result},
    data::Type,
};
use std::sync::Arc;

/// What an aggregate's saved form is good for. Each kind can do less than the one before, so a step with several
/// aggregates is of the greatest of their kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Partial results merge, and their size is bounded.
    Combiner,
    /// Partial results merge, and grow with their rows.
    Collection,
    /// The running value can be stored and gone on with, but partial results don't merge: it needs every row.
    Reducer,
    /// The aggregate has no saved form.
    General,
}

/// An aggregate function, fitted to the types of its arguments.
#[derive(Clone)]
pub(crate) struct Aggregate {
    /// The types of its answer. Only a general aggregator may have other than one.
    pub outputs: Vec<Type>,
    pub kind: Kind,
    pub keeps: Keeps,
    is_sketch: bool,
    start: Arc<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

impl Aggregate {
    /// An aggregate whose accumulators `start` makes.
    pub(super) fn new<A: Accumulator + 'static>(
        kind: Kind,
        outputs: Vec<Type>,
        start: impl Fn() -> A + Send + Sync + 'static,
    ) -> Self {
        Self { outputs, kind, keeps: Keeps::Nothing, is_sketch: false, start: Arc::new(move || Box::new(start())) }
    }

    /// A combiner of one output, whose accumulators are clones of `empty`.
    pub(super) fn combiner(output: Type, empty: impl Accumulator + Clone + Sync + 'static) -> Self {
        Self::new(Kind::Combiner, vec![output], move || empty.clone())
    }

    pub(super) fn keeping(self, keeps: Keeps) -> Self {
        Self { keeps, ..self }
    }

    /// Whether this is a distinct count, whose accumulators have elements to take out.
    pub fn is_distinct(&self) -> bool {
        self.keeps == Keeps::Elements
    }

    /// Whether its stored value has every row's, as that of `array_agg` does.
    pub fn grows(&self) -> bool {
        self.kind == Kind::Collection && self.keeps == Keeps::Items
    }

    pub(super) fn sketching(self) -> Self {
        Self { is_sketch: true, ..self }
    }

    /// Whether its stored value is no more than a few numbers, or one of its values.
    pub fn is_small(&self) -> bool {
        self.kind == Kind::Combiner && !self.is_sketch
    }

    /// A new accumulator, with no groups.
    pub fn start(&self) -> Box<dyn Accumulator> {
        (self.start)()
    }
}

/// Refuses the argument of an aggregate that works only on numbers, unless it is one.
pub(super) fn need_number(ty: &Type) -> Result<()> {
    if matches!(ty, Type::Int | Type::Float | Type::Decimal(..)) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "it takes only numbers, and this is {ty}. Declare the field as int, float or decimal(p,s), or cast it"
    )))
}
