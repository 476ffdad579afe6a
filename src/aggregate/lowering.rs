//! How each of Trident's three kinds of aggregator lowers onto an accumulator.
//!
//! A user's `init`, `combine`, `reduce` and the like run inside [`users_code`], so that a panic fails only the step.

use super::{
    accumulator::Accumulator,
    function::{Aggregate, Kind},
    users::{Aggregator, CombinerAggregator, ReducerAggregator, Storable},
};
use crate::{
    base::{Error, Result, users_code},
    data::{Chunk, Collector, Fields, FromValue, Tuple, Type, Value},
    state::{Reader, key},
};
use std::sync::Arc;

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
        let aggregator = aggregator.clone();
        let input = input.clone();
        let output = output.clone();
        let types = output.iter().map(|field| field.ty.clone()).collect();
        let start = move || General {
            aggregator: aggregator.clone(),
            input: input.clone(),
            out: Collector::new(&output),
            groups: Vec::new(),
        };
        Aggregate::new(Kind::General, types, start)
    })
}

/// What combiners and reducers have in common. A `current` of `None` is a group with no rows yet.
trait Folding: Send + Sync + 'static {
    type Value: Storable;

    /// The value after one more row.
    fn add(&self, current: Option<Self::Value>, tuple: &Tuple<'_>) -> Result<Self::Value>;

    /// The value after the rows of a saved one.
    fn merge(&self, current: Option<Self::Value>, later: Self::Value) -> Result<Self::Value>;

    /// The answer of a group with no rows.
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
        let folding = folding.clone();
        let input = input.clone();
        let ty = output[0].ty.clone();
        Aggregate::new(kind, vec![ty.clone()], move || Stored {
            folding: folding.clone(),
            input: input.clone(),
            ty: ty.clone(),
            groups: Vec::new(),
        })
    })
}

/// The accumulator of a combiner or a reducer. It saves a value as a key's field, and a group with no rows as nothing.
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
            for (row, &group) in groups.iter().enumerate() {
                let tuple = Tuple::new(&columns, &self.input, row);
                let current = &mut self.groups[group as usize];
                *current = Some(self.folding.add(current.take(), &tuple)?);
            }
            Ok(())
        })
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        if saved.is_empty() {
            return Ok(());
        }
        let value = if saved == MISFIT { None } else { Some(key::decode(&mut Reader(saved), &self.ty)?) };
        users_code(|| {
            let Some(later) = value.and_then(F::Value::from_value) else {
                return Err(Error::failed(format!("its value is not of the declared type, {}", self.ty)));
            };
            let current = self.groups[group].take();
            self.groups[group] = Some(self.folding.merge(current, later)?);
            Ok(())
        })
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        let Some(value) = self.groups[group].clone() else { return };
        match value.into().conform(&self.ty) {
            Ok(value) => key::encode(out, &value),
            Err(_) => out.extend_from_slice(MISFIT),
        }
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        let answer = users_code(|| {
            let value = self.groups[group].clone().unwrap_or_else(|| self.folding.empty());
            value.into().conform(&self.ty)
        })?;
        out.push(answer);
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }
}

/// The accumulator of a general aggregator.
struct General<A: Aggregator> {
    aggregator: Arc<A>,
    input: Fields,
    /// Takes the rows of all groups. Each row's parent is the group that emitted it.
    out: Collector,
    groups: Vec<GeneralGroup<A::State>>,
}

struct GeneralGroup<S> {
    /// `None` before the group's first row.
    state: Option<S>,
    /// The values of the rows that the group has emitted so far, row after row.
    emitted: Vec<Value<'static>>,
}

impl<A: Aggregator> General<A> {
    /// Takes out a group's state, or makes its first. What is emitted from now on belongs to this group.
    fn enter(&mut self, group: usize) -> Result<A::State> {
        self.out.parent = group as u32;
        match self.groups[group].state.take() {
            Some(state) => Ok(state),
            None => self.aggregator.init(&mut self.out),
        }
    }

    /// Hands what was emitted to the groups that emitted it.
    fn distribute(&mut self) -> Result<()> {
        let (chunk, groups) = self.out.take()?;
        let columns = chunk.views(&self.out.fields);
        for (row, group) in groups.into_iter().enumerate() {
            self.groups[group as usize].emitted.extend(columns.iter().map(|column| column.get(row).into_owned()));
        }
        Ok(())
    }
}

impl<A: Aggregator> Accumulator for General<A> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize_with(groups, || GeneralGroup { state: None, emitted: Vec::new() });
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        let input = self.input.clone();
        let columns = arguments.views(&input);
        users_code(|| {
            for (row, &group) in groups.iter().enumerate() {
                let mut state = self.enter(group as usize)?;
                self.aggregator.aggregate(&mut state, &Tuple::new(&columns, &input, row), &mut self.out)?;
                self.groups[group as usize].state = Some(state);
            }
            self.distribute()
        })
    }

    fn merge(&mut self, _group: usize, _saved: &[u8]) -> Result<()> {
        Err(Error::failed("a general aggregator has no saved form"))
    }

    fn save(&self, _group: usize, _out: &mut Vec<u8>) {}

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        users_code(|| {
            let state = self.enter(group)?;
            self.aggregator.complete(state, &mut self.out)
        })?;
        self.distribute()?;
        out.append(&mut self.groups[group].emitted);
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }
}
