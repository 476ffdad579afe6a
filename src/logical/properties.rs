//! What is known of a node's rows before any has been read.

use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type},
    runtime::{Time, TimeOf},
};
use std::{collections::BTreeSet, sync::Arc};

/// A node's index in its graph.
pub(crate) type NodeId = usize;

#[derive(Clone)]
pub(crate) struct Properties {
    pub fields: Fields,
    pub changes: ChangeKind,
    /// The fields in which no two rows agree, or by which a row restates an earlier one. `None` if none are known.
    pub key: Option<Vec<String>>,
    pub time: RowTime,
    /// The fields from which each row's event time follows, and how it does.
    pub time_fields: Vec<(String, TimeOf)>,
    pub partitioning: Partitioning,
    /// The first step upstream whose result depends on where batches end or on when they run, if there is one.
    pub depends_on_batches: Option<Arc<str>>,
    /// Its rows restate their key, and each key's last one is the same wherever batches end. So it reads as a table.
    pub reads_as_table: bool,
    /// The state that has each key's last row as it is here, if the rows read as a table and one does.
    pub last_rows_in: Option<String>,
    /// As `last_rows_in`, also where those rows depend on where batches ended.
    pub restated_from: Option<String>,
    /// Set for the rows of a table or a view, until a step has been at them.
    pub relation: Option<Arc<RelationFacts>>,
    /// Every spout upstream ends.
    pub is_finite: bool,
    /// The query that the rows are part of. `None` for the rows of spouts.
    pub query: Option<Arc<str>>,
}

/// What a row means for the rows before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ChangeKind {
    /// Each row is a new fact.
    Appends,
    /// A row replaces the last one of its key, as a change event does.
    Restates,
    /// As `Restates`, and only a key's last row of each batch comes. A state passes its rows on so.
    RestatesLast,
    /// Each row has a weight, and so inserts or deletes. Only views and their sinks take such rows.
    Weighted,
}

/// What a view must know of a table or another view that it reads.
pub(crate) struct RelationFacts {
    pub name: String,
    /// Its rows are in the state of its name.
    pub is_stored: bool,
    /// Its changes come from that state, so a new view can read its earlier rows there.
    pub can_fill: bool,
    /// Old rows leave that state with no delete, so a fill lacks them.
    pub forgets_rows: bool,
    /// For a view, the fingerprint of its query.
    pub definition: Option<u64>,
    /// The positions of a view's fields that hold local times.
    pub local_times: Vec<usize>,
    /// For a view, its own name and those of all the views that its rows come through.
    pub views: Vec<String>,
    /// What its state grows with, a line for each part.
    pub keeps: Vec<String>,
    /// If that is every record, what would bound it.
    pub unbounded: Option<&'static str>,
}

/// The event time of a node's rows.
#[derive(Clone)]
pub(crate) enum RowTime {
    /// No spout upstream has one.
    Absent,
    /// The event clocks of these nodes say how far it has come. They are spouts, and steps that hold rows back.
    Event(BTreeSet<NodeId>),
    /// Some spout upstream has one, and this step did not keep it.
    Lost(Arc<str>),
}

/// Which rows are known to be in the same partition.
#[derive(Clone, PartialEq)]
pub(crate) enum Partitioning {
    Any,
    /// Rows that agree in these fields are together. With no fields, all the rows of a batch are.
    By(Vec<String>),
}

impl Properties {
    /// Describes rows about which nothing is known but their fields.
    pub fn new(fields: Fields) -> Self {
        Self {
            fields,
            changes: ChangeKind::Appends,
            key: None,
            time: RowTime::Absent,
            time_fields: Vec::new(),
            partitioning: Partitioning::Any,
            depends_on_batches: None,
            reads_as_table: false,
            last_rows_in: None,
            restated_from: None,
            relation: None,
            is_finite: true,
            query: None,
        }
    }

    /// Describes the rows of two streams together, under the fields of the first.
    pub(super) fn merged(mut self, other: &Self) -> Self {
        let others_times = other.time_columns();
        let is_shared = |(name, time): &(String, TimeOf)| {
            self.fields.index_of(name).is_ok_and(|column| others_times.contains(&(column, time.clone())))
        };
        self.time_fields.retain(is_shared);
        Self {
            changes: self.changes.max(other.changes),
            key: None,
            time: self.time.merged(&other.time),
            partitioning: Partitioning::Any,
            depends_on_batches: self.depends_on_batches.or_else(|| other.depends_on_batches.clone()),
            reads_as_table: false,
            restated_from: None,
            relation: None,
            is_finite: self.is_finite && other.is_finite,
            ..self
        }
    }

    /// As `time_fields`, with each field's position.
    pub fn time_columns(&self) -> Vec<(usize, TimeOf)> {
        let column = |(name, time): &(String, TimeOf)| Some((self.fields.index_of(name).ok()?, time.clone()));
        self.time_fields.iter().filter_map(column).collect()
    }

    /// Notes that the rows get other fields. `is_kept` says which of the old fields are still there, unchanged.
    pub fn with_fields(mut self, fields: Fields, is_kept: impl Fn(&str) -> bool) -> Self {
        let are_kept = |names: &[String]| names.iter().all(|name| is_kept(name));
        if self.key.as_deref().is_some_and(|key| !are_kept(key)) {
            self.key = None;
        }
        if matches!(&self.partitioning, Partitioning::By(key) if !are_kept(key)) {
            self.partitioning = Partitioning::Any;
        }
        self.time_fields.retain(|(name, _)| is_kept(name));
        Self { fields, ..self }
    }

    /// Whether all these fields are part of the rows' key, and so are the same in each row that restates another.
    pub fn are_of_key<'n>(&self, fields: impl IntoIterator<Item = &'n str>) -> bool {
        fields.into_iter().all(|field| self.key.iter().flatten().any(|known| known == field))
    }

    /// The fields of the rows as changes, each of which says whether it inserts or deletes.
    pub fn fields_with_diff(&self) -> Result<Fields> {
        let error =
            |_| Error::invalid("it has a field called `diff`, and its changes need that name. Rename the field");
        self.fields.with([Field::new("diff", Type::Int)]).map_err(error)
    }

    /// Notes that the rows get more fields after their own.
    pub fn appending(self, more: impl IntoIterator<Item = Field>) -> Result<Self> {
        Ok(Self { fields: self.fields.with(more)?, ..self })
    }

    /// Notes that each row may become several, so that no key is unique any more.
    pub fn multiplied(self) -> Self {
        Self { key: None, ..self }
    }

    /// Notes that the rows are replaced by aggregates of them, which have these fields.
    pub fn summed_up(self, fields: Fields) -> Self {
        Self {
            fields,
            changes: ChangeKind::Appends,
            key: None,
            time_fields: Vec::new(),
            partitioning: Partitioning::Any,
            reads_as_table: false,
            ..self
        }
    }

    pub fn partitioned_by(self, key: &Fields) -> Self {
        Self { partitioning: Partitioning::By(key.names().map(str::to_owned).collect()), ..self }
    }

    pub fn keyed_by(self, key: &Fields) -> Self {
        Self { key: Some(key.names().map(str::to_owned).collect()), ..self }
    }

    /// Notes that each row replaces its key's last, as the rows that a state passes on do.
    pub fn restating(self, key: &Fields) -> Self {
        Self { changes: ChangeKind::RestatesLast, ..self }.keyed_by(key).partitioned_by(key)
    }

    /// Notes that the result of `step` depends on where batches end, or on when they run.
    pub fn per_batch(mut self, step: &Arc<str>) -> Self {
        self.depends_on_batches.get_or_insert_with(|| step.clone());
        Self { reads_as_table: false, ..self }
    }

    /// Notes that `step` makes rows which don't stem from single rows of its input, and so have no event time.
    pub fn losing_time(mut self, step: &Arc<str>) -> Self {
        if let RowTime::Event(_) = self.time {
            self.time = RowTime::Lost(step.clone());
        }
        self
    }
}

impl RowTime {
    fn merged(self, other: &Self) -> Self {
        match (self, other) {
            (Self::Event(ours), Self::Event(theirs)) => Self::Event(&ours | theirs),
            (Self::Absent, Self::Absent) => Self::Absent,
            (Self::Lost(step), _) => Self::Lost(step),
            (_, Self::Lost(step)) => Self::Lost(step.clone()),
            (Self::Event(_), Self::Absent) | (Self::Absent, Self::Event(_)) => {
                Self::Lost("a merge or join with a spout that has no `event_time`".into())
            }
        }
    }

    /// The time that a step over these rows goes by, given the one that the user asked for.
    pub fn choose(&self, asked: Option<Time>) -> Result<Time> {
        match (self, asked) {
            (Self::Event(_), None | Some(Time::Event)) => Ok(Time::Event),
            (Self::Absent, None) | (_, Some(Time::Processing)) => Ok(Time::Processing),
            (Self::Absent, Some(Time::Event)) => {
                Err(Error::invalid("it needs event time. Give the spout an `event_time: {field: …}`"))
            }
            (Self::Lost(step), None | Some(Time::Event)) => Err(Error::invalid(format!(
                "its rows have no event time after {step}. Put this step before that, or set `time: processing`"
            ))),
        }
    }
}
