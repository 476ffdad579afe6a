//! What an edit of a topology touches: which states must be made again, and which sinks corrected.

use crate::{
    base::{Error, Result},
    kafka::Limits,
    plan::{KeyedSink, Plan},
    runtime::ToSink,
    state::{Checkpoint, Fate},
};
use std::{collections::BTreeSet, sync::Arc};

pub(crate) struct Edit {
    pub(super) old: Arc<Plan>,
    pub(super) new: Arc<Plan>,
    /// The new topology's states that are made again.
    pub(super) touched: BTreeSet<String>,
    /// The old topology's states that the new one lacks.
    pub(super) removed: BTreeSet<String>,
    pub(super) sinks: Vec<SinkEdit>,
    /// What the new topology's output topics ask of a record.
    pub(super) limits: Limits,
}

/// A sink that holds a row for each key, and may now be meant to hold others.
pub(super) struct SinkEdit {
    /// Its name among the job's results.
    pub name: String,
    /// `None` if the sink is new.
    pub old: Option<SinkSide>,
    pub new: SinkSide,
    pub resend: Resend,
}

/// A sink as one of the two topologies has it.
pub(super) struct SinkSide {
    pub keyed: KeyedSink,
    pub encoder: ToSink,
    /// The state that has the sink's rows: one of the topology's, or else a mirror.
    pub state: String,
    pub is_mirrored: bool,
}

/// Which rows a sink gets, besides a delete for each key that is gone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resend {
    Changed,
    /// The sink may not have just the old rows, or has them in another form.
    All,
    /// All rows, after a delete for each old one, since keys are now written otherwise.
    AllUnderNewKeys,
}

impl Edit {
    /// `job` is the checkpoint of all shards together. `asked` names states to make again whether edited or not.
    pub fn new(old: Arc<Plan>, new: Arc<Plan>, job: &Checkpoint, asked: &[String], limits: Limits) -> Result<Self> {
        let touched = touched_states(&old, &new, job, asked)?;
        let removed =
            old.states.iter().map(|state| state.name.clone()).filter(|name| new.state(name).is_err()).collect();
        let mut edit = Self { old, new, touched, removed, sinks: Vec::new(), limits };
        edit.sinks = edit.changed_sinks(job)?;
        Ok(edit)
    }

    /// The new topology's sinks that hold a row for each key.
    pub(super) fn table_sinks(&self) -> Result<Vec<(String, KeyedSink)>> {
        let mut sinks = Vec::new();
        for (name, keyed) in self.new.keyed_sinks() {
            let topics = self.new.encoder(&keyed)?.writer.topics();
            if keyed.is_table || topics.iter().all(|topic| self.limits.of_record(topic).needs_key) {
                sinks.push((name, keyed));
            }
        }
        Ok(sinks)
    }

    fn changed_sinks(&self, job: &Checkpoint) -> Result<Vec<SinkEdit>> {
        let mut old_sinks = self.old.keyed_sinks();
        let mut all = Vec::new();
        let mut changed_labels = BTreeSet::new();
        for (index, (name, keyed)) in self.table_sinks()?.into_iter().enumerate() {
            let new = SinkSide::new(&self.new, keyed, index)?;
            let old = old_sinks.remove(&name).map(|keyed| SinkSide::new(&self.old, keyed, index)).transpose()?;
            let old = old.filter(|old| old.is_in_place_of(&new));
            let mut sink = SinkEdit { name, old, new, resend: Resend::All };
            if self.changes(&sink)? {
                changed_labels.insert(sink.new.keyed.sink.label());
                sink.resend = self.resend(&sink, job)?;
            }
            all.push(sink);
        }
        // One sink's delete may take a row that another has written to the same place, so all of those send theirs again.
        all.retain(|sink| changed_labels.contains(&sink.new.keyed.sink.label()));
        let labels = Vec::from_iter(all.iter().map(|sink| sink.new.keyed.sink.label()));
        for sink in all.iter_mut().filter(|sink| sink.resend == Resend::Changed) {
            if labels.iter().filter(|label| **label == sink.new.keyed.sink.label()).count() > 1 {
                sink.resend = Resend::All;
            }
        }
        Ok(all)
    }

    fn changes(&self, SinkEdit { old, new, .. }: &SinkEdit) -> Result<bool> {
        let Some(old) = old else { return Ok(true) };
        let rests_on_touched =
            self.new.states_upstream(new.keyed.node).iter().any(|state| self.touched.contains(*state));
        let before = self.old.meaning_of_sink(&old.keyed)?.stored();
        let means_otherwise = before.differs_from(&self.new.meaning_of_sink(&new.keyed)?.stored());
        Ok(rests_on_touched || means_otherwise || !old.writes_rows_as(new))
    }

    fn resend(&self, SinkEdit { name, old, new, .. }: &SinkEdit, job: &Checkpoint) -> Result<Resend> {
        let Some(old) = old else { return Ok(Resend::All) };
        if new.encoder.writer.target().is_some() && old.keyed.key != new.keyed.key {
            return Err(Error::invalid(format!(
                "the edit changes the key of the sink {name}, which is its table's too"
            ))
            .advise("Have the new topology write to another table, which then gets all rows"));
        }
        if new.encoder.writer.target().is_none() && !old.writes_keys_as(new)? {
            return Ok(Resend::AllUnderNewKeys);
        }
        let meaning = self.old.meaning_of_sink(&old.keyed)?;
        let has_all = job
            .history
            .results
            .get(name)
            .is_some_and(|provenance| provenance.is_whole && !provenance.meaning.differs_from(&meaning.stored()));
        // A replay of the old topology may not come to just what the job did.
        let is_in_doubt =
            !old.keyed.is_repeatable || meaning.reads_clock() || self.old.step_by_arrival(old.keyed.node).is_some();
        let are_rows_known = has_all && !(old.is_mirrored && is_in_doubt);
        Ok(if are_rows_known && old.writes_rows_as(new) { Resend::Changed } else { Resend::All })
    }
}

impl SinkSide {
    /// `index` tells its mirror from those of other sinks.
    fn new(plan: &Plan, keyed: KeyedSink, index: usize) -> Result<Self> {
        let encoder = plan.encoder(&keyed)?;
        let has_fields = |state: &&String| {
            let shown = plan.state(state).ok().filter(|state| state.hidden_content().is_none());
            shown.is_some_and(|state| {
                state.ttl.is_none() && encoder.writer.fields.iter().all(|field| state.fields.contains(field))
            })
        };
        let stored = keyed.rows_in.as_ref().filter(has_fields).cloned();
        Ok(Self {
            is_mirrored: stored.is_none(),
            state: stored.unwrap_or(format!("tine_mirror_{index}")),
            keyed,
            encoder,
        })
    }

    fn is_in_place_of(&self, other: &Self) -> bool {
        let place = |side: &Self| {
            side.encoder.writer.target().map(|target| (target.name().to_owned(), target.place().to_owned()))
        };
        place(self) == place(other)
    }

    fn writes_keys_as(&self, other: &Self) -> Result<bool> {
        let key = |side: &Self| side.encoder.writer.fields.select(&side.keyed.key).map(|(fields, _)| fields);
        Ok(self.keyed.sink.definition_of_key() == other.keyed.sink.definition_of_key() && key(self)? == key(other)?)
    }

    fn writes_rows_as(&self, other: &Self) -> bool {
        self.encoder.writer.fields == other.encoder.writer.fields
            && self.keyed.sink.definition_of_values() == other.keyed.sink.definition_of_values()
    }
}

fn touched_states(old: &Plan, new: &Plan, job: &Checkpoint, asked: &[String]) -> Result<BTreeSet<String>> {
    let mut edited = BTreeSet::new();
    for name in asked {
        edited.insert(new.state(name)?.name.as_str());
    }
    let fates = new.fates(&job.manifest);
    for name in new.states.iter().map(|state| state.name.as_str()) {
        let keeps_cells = matches!(fates.get(name), Some(Fate::Kept(changes)) if changes.added.is_empty());
        let has_new_spout =
            new.spouts_upstream([new.writer(name)?]).iter().any(|spout| !job.positions.contains_key(&*spout.name));
        if !keeps_cells
            || has_new_spout
            || old.meaning_of_state(name)?.stored().differs_from(&new.meaning_of_state(name)?.stored())
        {
            edited.insert(name);
        }
    }
    let mut touched = BTreeSet::new();
    for state in new.states.iter() {
        if new.states_upstream(new.writer(&state.name)?).iter().any(|upstream| edited.contains(upstream)) {
            touched.insert(state.name.clone());
        }
    }
    Ok(touched)
}
