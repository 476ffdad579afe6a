//! Trident's three kinds of aggregator, and how each lowers onto an accumulator.

use super::{Accumulator, Aggregate, Kind};
use crate::{
    base::{Error, Result, users_code},
    data::{Chunk, Collector, Fields, FromValue, Tuple, Type, Value},
    state::{Reader, key},
};
use std::sync::Arc;

/// A running value that can be stored: `i64`, `f64`, `bool`, `String`, `Decimal`, or an `Option` or `Vec` of those.
pub trait Storable: Clone + Send + Into<Value<'static>> + FromValue<'static> + 'static {}

impl<T: Clone + Send + Into<Value<'static>> + FromValue<'static> + 'static> Storable for T {}

/// An aggregator whose partial results combine. It is the fastest kind, since it runs before the repartition.
pub trait CombinerAggregator: Send + Sync + 'static {
    /// Its running value and its result.
    type Value: Storable;

    /// The value of one row.
    fn init(&self, tuple: &Tuple<'_>) -> Result<Self::Value>;

    /// It must be associative. `first` is of the earlier rows.
    fn combine(&self, first: Self::Value, second: Self::Value) -> Result<Self::Value>;

    /// The result over no rows.
    fn zero(&self) -> Self::Value;
}

/// An aggregator that folds each row into one value, in order.
pub trait ReducerAggregator: Send + Sync + 'static {
    /// Its running value and its result.
    type Value: Storable;

    /// The value before any row.
    fn init(&self) -> Self::Value;

    /// The value after one more row.
    fn reduce(&self, current: Self::Value, tuple: &Tuple<'_>) -> Result<Self::Value>;
}

/// An aggregator that may emit any rows at any time. Its state is not stored, so it serves one batch or one window.
pub trait Aggregator: Send + Sync + 'static {
    /// What it keeps for one group.
    type State: Send + 'static;

    /// Called before a group's first row.
    fn init(&self, out: &mut Collector) -> Result<Self::State>;

    /// Called for each row of the group.
    fn aggregate(&self, state: &mut Self::State, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()>;

    /// Called after its last.
    fn complete(&self, state: Self::State, out: &mut Collector) -> Result<()>;
}

/// A user's aggregator, waiting for the fields of its input and output.
pub(crate) type UsersAggregate = Arc<dyn Fn(&Fields, &Fields) -> Aggregate + Send + Sync>;

pub(crate) fn combiner(combiner: impl CombinerAggregator) -> UsersAggregate {
    stored(Kind::Combiner, Combining(combiner))
}

pub(crate) fn reducer(reducer: impl ReducerAggregator) -> UsersAggregate {
    stored(Kind::Reducer, Reducing(reducer))
}

pub(crate) fn general(aggregator: impl Aggregator) -> UsersAggregate {
    let aggregator = Arc::new(aggregator);
    Arc::new(move |input, output| {
        let (aggregator, input, output) = (aggregator.clone(), input.clone(), output.clone());
        let types = output.iter().map(|field| field.ty.clone()).collect();
        let start = move || General {
            aggregator: aggregator.clone(),
            input: input.clone(),
            out: Collector::new(&output),
            groups: Vec::new(),
        };
        Aggregate::of(Kind::General, types, start)
    })
}

/// What combiners and reducers have in common. `None` is a group with no rows yet.
trait Folding: Send + Sync + 'static {
    type Value: Storable;
    fn add(&self, current: Option<Self::Value>, tuple: &Tuple<'_>) -> Result<Self::Value>;
    fn merge(&self, current: Option<Self::Value>, later: Self::Value) -> Result<Self::Value>;
    fn empty(&self) -> Self::Value;
}

struct Combining<C>(C);

impl<C: CombinerAggregator> Folding for Combining<C> {
    type Value = C::Value;

    fn add(&self, current: Option<C::Value>, tuple: &Tuple<'_>) -> Result<C::Value> {
        self.merge(current, self.0.init(tuple)?)
    }

    fn merge(&self, current: Option<C::Value>, later: C::Value) -> Result<C::Value> {
        match current {
            Some(current) => self.0.combine(current, later),
            None => Ok(later),
        }
    }

    fn empty(&self) -> C::Value {
        self.0.zero()
    }
}

struct Reducing<R>(R);

impl<R: ReducerAggregator> Folding for Reducing<R> {
    type Value = R::Value;

    fn add(&self, current: Option<R::Value>, tuple: &Tuple<'_>) -> Result<R::Value> {
        self.0.reduce(current.unwrap_or_else(|| self.0.init()), tuple)
    }

    /// A reducer is only ever loaded, into an empty group.
    fn merge(&self, _current: Option<R::Value>, stored: R::Value) -> Result<R::Value> {
        Ok(stored)
    }

    fn empty(&self) -> R::Value {
        self.0.init()
    }
}

fn stored(kind: Kind, folding: impl Folding) -> UsersAggregate {
    let folding = Arc::new(folding);
    Arc::new(move |input, output| {
        let (folding, input, ty) = (folding.clone(), input.clone(), output[0].ty.clone());
        Aggregate::of(kind, vec![ty.clone()], move || Stored {
            folding: folding.clone(),
            input: input.clone(),
            ty: ty.clone(),
            groups: Vec::new(),
        })
    })
}

struct Stored<F: Folding> {
    folding: Arc<F>,
    input: Fields,
    ty: Type,
    groups: Vec<Option<F::Value>>,
}

/// Saved in place of a value that is not of the declared type, so that reading it fails and says so.
const MISFIT: &[u8] = &[0xFF];

impl<F: Folding> Accumulator for Stored<F> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, None);
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let columns = arguments.views(&self.input);
        users_code(|| {
            groups.iter().enumerate().try_for_each(|(row, &group)| {
                let current = &mut self.groups[group as usize];
                *current = Some(self.folding.add(current.take(), &Tuple::new(&columns, &self.input, row))?);
                Ok(())
            })
        })
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        if saved.is_empty() {
            return Ok(());
        }
        let value = (saved != MISFIT).then(|| key::decode(&mut Reader(saved), &self.ty)).transpose()?;
        users_code(|| {
            let later = value.and_then(F::Value::from_value);
            let later =
                later.ok_or_else(|| Error::failed(format!("its value is not of the declared type, {}", self.ty)))?;
            self.groups[group] = Some(self.folding.merge(self.groups[group].take(), later)?);
            Ok(())
        })
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        match self.groups[group].clone().map(|value| value.into().conform(&self.ty)) {
            Some(Ok(value)) => key::encode(out, &value),
            Some(Err(_)) => out.extend_from_slice(MISFIT),
            None => {}
        }
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        let value = || self.groups[group].clone().unwrap_or_else(|| self.folding.empty()).into().conform(&self.ty);
        users_code(value).map(|value| out.push(value))
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }
}

struct General<A: Aggregator> {
    aggregator: Arc<A>,
    input: Fields,
    out: Collector,
    /// Each group's state, and the values that it has emitted so far.
    groups: Vec<(Option<A::State>, Vec<Value<'static>>)>,
}

impl<A: Aggregator> General<A> {
    fn state(&mut self, group: usize) -> Result<A::State> {
        self.out.parent = group as u32;
        self.groups[group].0.take().map_or_else(|| self.aggregator.init(&mut self.out), Ok)
    }

    /// Hands what was emitted to the groups that emitted it.
    fn deal(&mut self) -> Result<()> {
        let (chunk, groups) = self.out.take()?;
        let columns = chunk.views(&self.out.fields);
        for (row, group) in groups.into_iter().enumerate() {
            self.groups[group as usize].1.extend(columns.iter().map(|column| column.get(row).into_owned()));
        }
        Ok(())
    }
}

impl<A: Aggregator> Accumulator for General<A> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize_with(groups, Default::default);
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let input = self.input.clone();
        let columns = arguments.views(&input);
        users_code(|| {
            for (row, &group) in groups.iter().enumerate() {
                let mut state = self.state(group as usize)?;
                self.aggregator.aggregate(&mut state, &Tuple::new(&columns, &input, row), &mut self.out)?;
                self.groups[group as usize].0 = Some(state);
            }
            self.deal()
        })
    }

    fn merge(&mut self, _group: usize, _saved: &[u8]) -> Result<()> {
        Err(Error::failed("a general aggregator has no saved form"))
    }

    fn save(&self, _group: usize, _out: &mut Vec<u8>) {}

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        users_code(|| self.state(group).and_then(|state| self.aggregator.complete(state, &mut self.out)))?;
        self.deal().map(|()| out.append(&mut self.groups[group].1))
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }
}
