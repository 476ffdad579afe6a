//! Aggregating, by key or over a whole stream.

use super::{
    aggregates::Agg, options::StateOptions, states::TridentState, stream::Stream, strings, users_states::UsersState,
};
use crate::{
    aggregate::Kind,
    base::{Error, Result},
    data::Type,
    external::MapState,
    operator::{EmitsZero, Feed, Function, PerBatch, Persist, PersistInto, Totals, WindowConfig, WindowSize},
    runtime::{Access, Holds, Routing, Time},
};

/// A stream whose next aggregate or window is by key. A null is a key like any other.
#[derive(Clone)]
#[must_use = "grouping does nothing until an aggregate follows"]
pub struct GroupedStream {
    pub(super) stream: Stream,
    pub(super) key: Vec<String>,
}

impl GroupedStream {
    /// The stream with no grouping. Its rows are where they were.
    pub fn to_stream(&self) -> Stream {
        self.stream.clone()
    }

    /// As [`Stream::each`]. The stream stays grouped.
    pub fn each(&self, inputs: &[&str], function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.stream.each(inputs, function, outputs).regroup(&self.key)
    }

    /// As [`Stream::state_query`], by the group's key. It ends the grouping.
    pub fn state_query(&self, state: &TridentState) -> Stream {
        self.stream.state_query(state, &self.key.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Aggregates each key's rows within each partition of each batch. The stream stays grouped.
    pub fn partition_aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        let stream = self.stream.step("partition_aggregate", |tip| {
            let aggregation = tip.prepare(&self.key, aggregates)?;
            let fields = aggregation.fields.clone();
            tip.add(fields, Access::default(), move |_| {
                Ok(PerBatch::new(Feed::Rows, EmitsZero::Each, Totals::new(&aggregation)))
            })?;
            self.mind_zeros(tip);
            Ok(())
        });
        stream.regroup(&self.key)
    }

    /// Aggregates each key's rows within each batch: the key's fields, then the aggregates'.
    pub fn aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Stream {
        self.stream.step("aggregate", |tip| {
            let aggregation = tip.prepare(&self.key, aggregates)?;
            let (feed, fields) =
                (tip.gather(&aggregation, aggregation.combines(), Routing::Global)?, aggregation.fields.clone());
            tip.add(fields, Access::default(), move |_| {
                Ok(PerBatch::new(feed, EmitsZero::First, Totals::new(&aggregation)))
            })?;
            self.mind_zeros(tip);
            Ok(())
        })
    }

    /// With no key there is a result even over no rows, and that has no event time.
    fn mind_zeros(&self, tip: &mut super::stream::Tip<'_>) {
        if self.key.is_empty() {
            tip.lose_time();
        }
    }

    /// Keeps each key's aggregates across batches, exactly once, in Tine's own state of this name.
    pub fn persistent_aggregate(
        &self,
        state: impl Into<StateOptions>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> TridentState {
        let state: StateOptions = state.into();
        let stream = self.stream.step("persistent_aggregate", |tip| {
            state.allow(&["ttl"])?;
            let aggregation = tip.aggregation(&self.key, aggregates)?;
            let (ttl, access) = tip.ttl(&state, &[])?;
            can_persist(aggregation.kind)?;
            // By event time a key may expire between two rows of one batch.
            let combines = aggregation.combines() && ttl.as_ref().is_none_or(|ttl| ttl.time != Time::Event);
            let keyless = ttl.as_ref().map_or(Routing::Global, |_| Routing::by_no_key());
            let def = tip.define(&state.name, Holds::Aggregates, &aggregation, ttl)?;
            tip.prepare_for(&def, 0..0)?;
            let feed = tip.gather(&aggregation, combines, keyless)?;
            tip.add(def.fields.clone(), access, move |batch| Persist::new(&def, feed, None, batch))
        });
        TridentState::written(&state.name, stream)
    }

    /// Keeps each key's aggregates in a user's map, as a JSON object of their fields. Gives the stream of new values.
    pub fn persistent_aggregate_into<M: MapState>(
        &self,
        state: &UsersState<M>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.stream.step("persistent_aggregate", |tip| {
            let aggregation = tip.prepare(&self.key, aggregates)?;
            can_persist(aggregation.kind)?;
            let (feed, map, access) = (
                tip.gather(&aggregation, aggregation.combines(), Routing::Global)?,
                state.state.clone(),
                state.writing(tip)?,
            );
            tip.add(aggregation.fields.clone(), access, move |_| {
                let (totals, (chunks, held)) = (Some(Totals::new(&aggregation)), Default::default());
                Ok(PersistInto { map: map.clone(), feed, totals, chunks, held })
            })?;
            tip.lose_time();
            Ok(())
        })
    }

    /// [`Self::window`], for windows that follow each other.
    pub fn tumbling_window(
        &self,
        state: impl Into<StateOptions>,
        size: impl WindowSize,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.window(state, size.sliding_by(size), aggregates)
    }

    /// [`Self::window`], for windows that overlap.
    pub fn sliding_window<S: WindowSize>(
        &self,
        state: impl Into<StateOptions>,
        length: S,
        slide: S,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.window(state, length.sliding_by(slide), aggregates)
    }

    /// Aggregates each key's rows over windows, which are kept in the state of this name until they fire.
    ///
    /// A row has the key's fields, then `window_start` and `window_end` if the window is of time, then the aggregates'.
    /// Its event time is just before the window's end. A window with no rows emits none. The end of finite input closes time windows, but not count windows.
    pub fn window(
        &self,
        state: impl Into<StateOptions>,
        config: WindowConfig,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        let aggregates = aggregates.into_iter().map(Into::into).collect();
        self.stream.step("window", |tip| tip.window(&self.key, &state.into(), config.shape()?, aggregates))
    }
}

fn can_persist(kind: Kind) -> Result<()> {
    if kind == Kind::General {
        return Err(Error::invalid("a general aggregator has no value to store. Use a combiner or a reducer"));
    }
    Ok(())
}

/// Aggregates over all rows. Each is [`GroupedStream`]'s of the same name, with a key of no fields.
impl Stream {
    /// Groups the next aggregate or window by these fields. By itself it moves no rows.
    pub fn group_by(&self, fields: &[&str]) -> GroupedStream {
        let key = strings(fields.iter().copied());
        self.step("group_by", |tip| tip.fields().select(&key).map(drop)).regroup(&key)
    }

    pub(crate) fn regroup(&self, key: &[String]) -> GroupedStream {
        GroupedStream { stream: self.clone(), key: key.to_vec() }
    }

    /// One result for each partition of each batch, even a partition with no rows.
    pub fn partition_aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        self.regroup(&[]).partition_aggregate(aggregates).stream
    }

    /// One result for each batch, even if none of its rows came this far.
    pub fn aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        self.regroup(&[]).aggregate(aggregates)
    }

    /// One result across batches.
    pub fn persistent_aggregate(
        &self,
        state: impl Into<StateOptions>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> TridentState {
        self.regroup(&[]).persistent_aggregate(state, aggregates)
    }

    /// One result across batches, as the snapshot of a user's map.
    pub fn persistent_aggregate_into<M: MapState>(
        &self,
        state: &UsersState<M>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.regroup(&[]).persistent_aggregate_into(state, aggregates)
    }

    /// [`Self::window`], for windows that follow each other.
    pub fn tumbling_window(
        &self,
        state: impl Into<StateOptions>,
        size: impl WindowSize,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.window(state, size.sliding_by(size), aggregates)
    }

    /// [`Self::window`], for windows that overlap.
    pub fn sliding_window<S: WindowSize>(
        &self,
        state: impl Into<StateOptions>,
        length: S,
        slide: S,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.window(state, length.sliding_by(slide), aggregates)
    }

    /// One result for each window.
    pub fn window(
        &self,
        state: impl Into<StateOptions>,
        config: WindowConfig,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.regroup(&[]).window(state, config, aggregates)
    }
}
