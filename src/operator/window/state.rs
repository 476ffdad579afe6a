//! What a window declares of its state.

use super::shape::{StoredShape, WindowShape};
use crate::{
    base::{Warning, reset_command},
    data::Fields,
    logical::DoubtKind,
    operator::aggregate::{AggregateInput, Aggregation, DistinctElements},
    runtime::{FormerKind, KeyspaceId, Layout, SortedMapState, StateDef, Time, ValueState},
};
use std::sync::Arc;

/// What a window's state holds in place of rows that can be looked up.
pub(super) const OPEN_WINDOWS: &str = "open windows";

const BUCKETS: Layout = Layout::windowed(1);

/// The collections of one window step.
#[derive(Clone)]
pub(super) struct WindowCollections {
    /// What each key has open: its slices, or its sessions. Tumbling windows of time need none.
    pub open_windows: ValueState,
    /// A bucket's totals, or else its last rows.
    pub buckets: ValueState,
    /// The earlier rows of a bucket that holds rows, in numbered pieces.
    pub pieces: SortedMapState,
    pub elements: DistinctElements,
}

/// All that the operators of one window step share.
pub(super) struct WindowPlan {
    pub state: Arc<StateDef>,
    pub collections: WindowCollections,
    pub aggregation: Arc<Aggregation>,
    pub shape: WindowShape,
    pub stored_shape: StoredShape,
    pub time: Time,
    pub input: AggregateInput,
    pub output: Fields,
}

/// Declares all but the timers and the `ttl`, which depend on the kind of window.
pub(super) fn declare_window(stored: &StoredShape, aggregation: &Aggregation) -> (StateDef, WindowCollections) {
    let StoredShape { shape, time, .. } = *stored;
    let mut state =
        StateDef::new(&stored.state, aggregation.key.clone(), kind(shape, time, aggregation), aggregation.parts());
    state.former = stored.former.map(|former| FormerKind {
        kind: kind(former, time, aggregation),
        warning: Warning {
            name: DoubtKind::MonthLength.name(),
            message: format!(
                "the state `{0}` was stored with months of 30.44 days, and keeps those. For months of the calendar, drop \
                 its open windows with {1}",
                stored.state,
                reset_command(format_args!("--state {}", stored.state))
            ),
        },
    });
    state.hide(OPEN_WINDOWS);
    state.fields = aggregation.fields.clone();
    state.summary = format!("{}\n  {}", aggregation.fields, shape.describe(time));
    // A key's sliding windows and sessions fire in order, so after later ones it would take no row of an earlier time.
    state.needs_rising_clock = time == Time::Processing && shape.is_of_time() && !shape.tumbles();
    let mut collections = WindowCollections {
        open_windows: state.value(KeyspaceId::OWN, Layout::tagged(0)),
        buckets: state.value(KeyspaceId::OWN, BUCKETS),
        pieces: state.sorted_map(KeyspaceId::OWN, Layout::windowed(4)),
        elements: DistinctElements::default(),
    };
    if !aggregation.stores_rows {
        collections.elements = DistinctElements::declare(&mut state, aggregation, BUCKETS);
        state.value_with_parts = Some(collections.buckets.clone());
    }
    (state, collections)
}

/// The kind that format 1 records. It must never be reworded.
fn kind(shape: WindowShape, time: Time, aggregation: &Aggregation) -> String {
    if !aggregation.stores_rows {
        return format!("{} of totals", shape.describe(time));
    }
    // Stored rows have the arguments of exactly these aggregates.
    let calls: Vec<&str> = aggregation.members.iter().map(|member| member.call.as_str()).collect();
    format!("{} of rows [{}] for {}", shape.describe(time), aggregation.prepared, calls.join(", "))
}
