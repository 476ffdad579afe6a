//! What an edit of a topology touches: which states must be made again, and from what.

use super::{bounds::Bounds, input::Input, workspace::Workspace};
use crate::{
    base::{Error, Result, reset_command},
    logical::NodeId,
    plan::Plan,
    runtime::SpoutNode,
    state::{Checkpoint, Fate},
};
use std::{collections::BTreeSet, sync::Arc};

/// What a user asks a recompute for.
#[derive(Clone)]
pub(crate) struct Request {
    pub old: Arc<Plan>,
    pub new: Arc<Plan>,
    /// The states to make again whether the edit touches them or not.
    pub states: Vec<String>,
    pub from: Bounds,
}

pub(crate) struct Edit {
    pub(super) old: Arc<Plan>,
    pub(super) new: Arc<Plan>,
    /// The job runs the old topology, or else has gone on with the new one without its history.
    pub(super) input: Input,
    /// What all the job's shards say together.
    pub(super) job: Checkpoint,
    pub(super) asked: Vec<String>,
    /// The new topology's states that are made again.
    pub(super) touched: BTreeSet<String>,
    /// The job's states that the new topology lacks.
    pub(super) removed: BTreeSet<String>,
}

impl Edit {
    /// `running` is that of the request's two topologies which the job runs.
    pub fn new(request: Request, running: Arc<Plan>, job: Checkpoint) -> Result<Self> {
        let Request { old, new, states: asked, from } = request;
        refuse_other_sinks(&running, &job)?;
        refuse_renamed_spouts(&running, &new)?;
        let removed =
            running.states.iter().map(|state| state.name.clone()).filter(|name| new.state(name).is_err()).collect();
        let input = Input { running, from, at: Bounds::default() };
        let mut edit = Self { old, new, input, job, asked, touched: BTreeSet::new(), removed };
        edit.touched = edit.touched_states()?;
        Ok(edit)
    }

    pub(super) fn has_run_already(&self) -> bool {
        !Arc::ptr_eq(&self.input.running, &self.old)
    }

    /// Whether a state or a sink is known to lack some of its input, or to have had another meaning for that.
    pub(super) fn is_partial(&self, result: &str) -> bool {
        self.job.history.is_partial(result)
    }

    /// Whether a node of the new topology gets rows from a topic or a file that the job has not read under that spout's name.
    pub(super) fn has_other_input(&self, node: NodeId) -> bool {
        self.new.spouts_upstream([node]).iter().any(|spout| self.input.reads_otherwise(spout))
    }

    /// The tables that the job has just as a replay means them, and whose rows can stand for their records there.
    fn tables_to_take<'a>(&self, replay: &'a Plan) -> Result<Vec<&'a Arc<SpoutNode>>> {
        let fates = replay.fates(&self.job.manifest);
        let mut tables = Vec::new();
        for table in replay.spouts.iter().filter(|spout| replay.needs_only_rows_of(&spout.name)) {
            if keeps_cells(fates.get(&*table.name)) && !self.input.reads_otherwise(table) {
                let running = self.input.running.meaning_of_state(&table.name)?.stored();
                if !running.differs_from(&replay.meaning_of_state(&table.name)?.stored()) {
                    tables.push(table);
                }
            }
        }
        Ok(tables)
    }

    /// The seeds of the new topology's replay: the tables that are left alone.
    pub(super) fn new_seeds(&self, replay: &Plan) -> Result<BTreeSet<String>> {
        let mut seeds = BTreeSet::new();
        for table in self.tables_to_take(replay)? {
            if !self.touched.contains(&*table.name) {
                seeds.insert(table.name.to_string());
            }
        }
        if let Some(table) = seeds.iter().find(|table| self.input.from.names(table)) {
            return Err(Error::invalid(format!("--from names the table `{table}`, which is left alone"))
                .advise(&format!("To make it again from there, add `--state {table}`")));
        }
        Ok(seeds)
    }

    /// The seeds and the input of the old topology's replay.
    ///
    /// Sinks have had the rows that a reset or `--from` cuts off a table, so it reads all that table's records if it can.
    pub(super) async fn old_seeds_and_input(
        &self,
        replay: &Plan,
        workspace: &Workspace,
    ) -> Result<(BTreeSet<String>, Input)> {
        let mut seeds = BTreeSet::from_iter(self.tables_to_take(replay)?.iter().map(|table| table.name.to_string()));
        let mut input = self.input.clone();
        let whole = Input { from: Bounds::default(), ..self.input.clone() };
        for table in replay.spouts.iter().filter(|spout| replay.is_table(&spout.name)) {
            let is_partial_seed = seeds.contains(&*table.name) && self.is_partial(&table.name);
            let is_cut = is_partial_seed || self.input.from.names(&table.name);
            if is_cut && !whole.lacks_records(replay, table, None, &self.job, workspace).await? {
                input.from.forget(&table.name);
                if is_partial_seed {
                    seeds.remove(&*table.name);
                }
            }
        }
        Ok((seeds, input))
    }

    fn touched_states(&self) -> Result<BTreeSet<String>> {
        let mut edited = BTreeSet::new();
        for name in &self.asked {
            edited.insert(self.new.state(name)?.name.as_str());
        }
        let fates = self.new.fates(&self.job.manifest);
        for name in self.new.states.iter().map(|state| state.name.as_str()) {
            let is_edited = self.is_redefined(name)? && (!self.has_run_already() || self.is_partial(name));
            if !keeps_cells(fates.get(name)) || is_edited || self.has_other_input(self.new.writer(name)?) {
                edited.insert(name);
            }
        }
        let mut touched = BTreeSet::new();
        for state in self.new.states.iter() {
            if self.new.states_upstream(self.new.writer(&state.name)?).iter().any(|upstream| edited.contains(upstream))
            {
                touched.insert(state.name.clone());
            }
        }
        Ok(touched)
    }

    /// Whether the new topology has a state that the old one lacks, or gives it another meaning or more fields.
    fn is_redefined(&self, state: &str) -> Result<bool> {
        if self.old.state(state).is_err() {
            return Ok(true);
        }
        let before = self.old.meaning_of_state(state)?.stored();
        let after = self.new.meaning_of_state(state)?.stored();
        let has_more_fields = self.new.state(state)?.fields.names().any(|field| !before.fields.contains_key(field));
        Ok(before.differs_from(&after) || (self.has_run_already() && has_more_fields))
    }
}

fn keeps_cells(fate: Option<&Fate>) -> bool {
    matches!(fate, Some(Fate::Kept(changes)) if changes.added.is_empty())
}

/// The job's states have shown that it runs a topology, unless the difference lies on the way to a sink.
fn refuse_other_sinks(running: &Plan, job: &Checkpoint) -> Result<()> {
    for (name, keyed) in running.keyed_sinks() {
        let meaning = running.meaning_of_sink(&keyed)?.stored();
        if job.history.results.get(&name).is_some_and(|stored| stored.meaning.differs_from(&meaning)) {
            return Err(Error::invalid(format!("the job last ran another topology: the sink {name} got other rows"))
                .advise("Give the file that it runs as --old"));
        }
    }
    Ok(())
}

/// A new spout goes on from where the replay has ended. So sinks that only append would miss rows of a renamed one, or get them twice.
fn refuse_renamed_spouts(running: &Plan, new: &Plan) -> Result<()> {
    let lacks = |plan: &Plan, spout: &SpoutNode| plan.spouts.iter().all(|own| own.name != spout.name);
    for gone in running.spouts.iter().filter(|spout| lacks(new, spout)) {
        let reads_the_same = |spout: &&Arc<SpoutNode>| {
            let has_same_glob = gone.factory.glob().is_some() && gone.factory.glob() == spout.factory.glob();
            has_same_glob || !gone.factory.inputs().is_disjoint(&spout.factory.inputs())
        };
        if let Some(added) = new.spouts.iter().filter(|spout| lacks(running, spout)).find(reads_the_same) {
            let rename = reset_command(format_args!("--spout {} --as {}", gone.name, added.name));
            return Err(Error::invalid(format!("the spout `{}` seems to be renamed to `{}`", gone.name, added.name))
                .advise(&format!("Keep its name in this edit. Afterwards you can rename it with {rename}")));
        }
    }
    Ok(())
}
