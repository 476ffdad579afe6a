//! Which sinks an edit must correct, and how their rows are known.

use super::{edit::Edit, scratch::Scratch};
use crate::{
    base::{Error, Result},
    kafka::Limits,
    plan::{KeyedSink, Plan},
    runtime::{SpoutNode, ToSink},
    state::Beginning,
};
use std::{collections::BTreeSet, sync::Arc};

/// A sink that holds a row for each key, and may now be meant to hold others.
#[derive(Clone)]
pub(super) struct SinkEdit {
    /// Its name among the job's results.
    pub name: String,
    /// `None` if the sink is new.
    pub old: Option<SinkSide>,
    pub new: SinkSide,
    /// The job's states don't have the sink's old rows, so a replay of the old topology must make them.
    pub needs_old_replay: bool,
    pub resend: Resend,
    /// Why not all the keys that the sink holds may be known, in words that follow "since".
    pub doubt: Option<&'static str>,
}

impl SinkEdit {
    /// Notes a doubt if the old topology's replay makes the sink's old rows from only a part of their input.
    pub fn doubt_a_part(&mut self, old_replay: &Scratch) -> Result<()> {
        if let Some(old) = &self.old
            && self.needs_old_replay
            && old_replay.reads_a_part_for(&old.state)?
        {
            self.doubt = Some("it has had rows from before `--from`");
        }
        Ok(())
    }
}

/// A sink as one of the two topologies has it.
#[derive(Clone)]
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
    /// Another edit of the same sink sends its rows.
    Nothing,
    Changed,
    /// The sink may not have just the old rows, or has them in another form.
    All,
    /// All rows, after a delete for each old one, since keys are now written otherwise.
    AllUnderNewKeys,
}

/// A topology's sinks that hold a row for each key. `limits` tell which topics are compacted.
pub(super) fn table_sinks(plan: &Plan, limits: &Limits) -> Result<Vec<(String, KeyedSink)>> {
    let mut sinks = Vec::new();
    for (name, keyed) in plan.keyed_sinks() {
        let topics = plan.encoder(&keyed)?.writer.topics();
        if keyed.is_table || topics.iter().all(|topic| limits.of_record(topic).needs_key) {
            sinks.push((name, keyed));
        }
    }
    Ok(sinks)
}

impl Edit {
    pub(super) fn changed_sinks(&self, limits: &Limits) -> Result<Vec<SinkEdit>> {
        let new_sinks = table_sinks(&self.new, limits)?;
        let mut old_sinks = self.old.keyed_sinks();
        let mut all = Vec::new();
        let mut changed_labels = BTreeSet::new();
        for (name, keyed) in &new_sinks {
            let sink = self.sink_edit(name, old_sinks.remove(name), keyed, all.len())?;
            if self.changes(&sink)? {
                changed_labels.insert(keyed.sink.label());
            }
            all.push(sink);
        }
        // The rows of a sink that is gone must leave a place that another still writes to.
        let mut deleting = Vec::new();
        for (name, gone) in old_sinks {
            if let Some((_, keyed)) = new_sinks.iter().find(|(_, keyed)| keyed.sink.label() == gone.sink.label()) {
                changed_labels.insert(keyed.sink.label());
                deleting.push(self.sink_edit(&name, Some(gone), keyed, all.len() + deleting.len())?);
            }
        }
        all.retain(|sink| changed_labels.contains(&sink.new.keyed.sink.label()));
        let labels = Vec::from_iter(all.iter().chain(&deleting).map(|sink| sink.new.keyed.sink.label()));
        for (sink, label) in all.iter_mut().zip(&labels) {
            // One sink's delete may take a row that another has written to the same place.
            let is_alone = labels.iter().filter(|&other| other == label).count() == 1;
            sink.resend = self.resend(sink, is_alone)?;
            sink.doubt = self.doubt_of_keys(sink)?;
            // A state that was reset has forgotten keys that its sink still has.
            if !sink.needs_old_replay && sink.old.as_ref().is_some_and(|old| self.is_partial(&old.state)) {
                deleting.push(SinkEdit { needs_old_replay: true, resend: Resend::Nothing, ..sink.clone() });
            }
            // An edit that has run on top of the old states has written keys that neither topology's replay gives.
            if self.has_run_on_old_states(&sink.new) && !sink.new.is_mirrored {
                let old = Some(sink.new.clone());
                deleting.push(SinkEdit { old, needs_old_replay: false, resend: Resend::Nothing, ..sink.clone() });
            }
        }
        all.extend(deleting);
        Ok(all)
    }

    fn has_run_on_old_states(&self, new: &SinkSide) -> bool {
        self.has_run_already() && self.new.states_upstream(new.keyed.node).iter().any(|state| self.is_partial(state))
    }

    fn doubt_of_keys(
        &self,
        SinkEdit { name, old, new, needs_old_replay, .. }: &SinkEdit,
    ) -> Result<Option<&'static str>> {
        if new.is_mirrored && self.has_run_on_old_states(new) {
            return Ok(Some("the edited topology has written to it from states that the old one had begun"));
        }
        let Some(old) = old else { return Ok(None) };
        let spouts = self.old.spouts_upstream([old.keyed.node]);
        let tables = Vec::from_iter(spouts.into_iter().filter(|spout| self.old.is_table(&spout.name)));
        Ok(if tables.iter().any(|table| self.is_partial(&table.name)) {
            Some("a table under it was edited or reset, and a replay knows only its present rows")
        } else if !needs_old_replay {
            None
        } else if !tables.is_empty() && self.has_run_already() {
            Some("its tables may have changed after the old topology last ran")
        } else if !old.keyed.is_repeatable || self.old.meaning_of_sink(&old.keyed)?.reads_clock() {
            Some("what the job wrote to it depends on batches or on the clock")
        } else if self.is_partial(name) && !self.has_run_already() {
            Some("an earlier topology has written to it too. To have that one's keys deleted, give it as --old")
        } else {
            None
        })
    }

    /// `index` tells its mirrors from those of other sinks.
    fn sink_edit(&self, name: &str, old: Option<KeyedSink>, new: &KeyedSink, index: usize) -> Result<SinkEdit> {
        let new = SinkSide::new(&self.new, new.clone(), index)?;
        let old =
            old.map(|keyed| SinkSide::new(&self.old, keyed, index)).transpose()?.filter(|old| old.is_in_place_of(&new));
        let needs_old_replay = old.as_ref().is_some_and(|old| old.is_mirrored || self.has_run_already());
        Ok(SinkEdit { name: name.to_owned(), old, new, needs_old_replay, resend: Resend::Nothing, doubt: None })
    }

    fn changes(&self, SinkEdit { name, old, new, .. }: &SinkEdit) -> Result<bool> {
        let node = new.keyed.node;
        if self.new.states_upstream(node).iter().any(|state| self.touched.contains(*state))
            || self.has_other_input(node)
        {
            return Ok(true);
        }
        if self.has_run_already() && !self.is_partial(name) {
            return Ok(false);
        }
        let Some(old) = old else { return Ok(true) };
        let before = self.old.meaning_of_sink(&old.keyed)?.stored();
        Ok(before.differs_from(&self.new.meaning_of_sink(&new.keyed)?.stored()) || !old.writes_rows_as(new))
    }

    fn resend(&self, SinkEdit { name, old, new, needs_old_replay, .. }: &SinkEdit, is_alone: bool) -> Result<Resend> {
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
        let meaning = self.old.meaning_of_sink(&old.keyed)?.stored();
        let has_had_all =
            self.job.history.results.get(name).is_some_and(|had| had.is_whole && !had.meaning.differs_from(&meaning));
        let are_rows_known = has_had_all && (!needs_old_replay || self.is_replayed_faithfully(&old.keyed)?);
        Ok(if is_alone && are_rows_known && old.writes_rows_as(new) { Resend::Changed } else { Resend::All })
    }

    /// Whether a replay of the old topology is sure to give a sink just the rows that the job has.
    fn is_replayed_faithfully(&self, sink: &KeyedSink) -> Result<bool> {
        let is_doubted = |state: &&str| self.is_partial(state) || self.asked.iter().any(|asked| asked == state);
        let is_read_alike = |spout: &&Arc<SpoutNode>| {
            matches!(self.job.history.spouts.get(&*spout.name), Some(Beginning::At(_)))
                && self.input.from.beginning_of(spout, self.old.is_table(&spout.name)).is_none()
                && spout.time.is_none_or(|time| time.idle_after.is_none())
        };
        Ok(sink.is_repeatable
            && !self.old.meaning_of_sink(sink)?.reads_clock()
            && self.old.step_by_arrival(sink.node).is_none()
            && !self.old.states_upstream(sink.node).iter().any(is_doubted)
            && self.old.spouts_upstream([sink.node]).iter().all(is_read_alike))
    }
}

impl SinkSide {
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
