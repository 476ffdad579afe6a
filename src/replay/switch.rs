//! The switch of a recompute, which makes a stopped job the edited one.
//!
//! 1. The caller runs an engine of the job's topology for each shard with [`Goal::Drain`](crate::engine::Goal::Drain). That
//!    fences earlier owners, empties the exchange and applies the outbox.
//! 2. The replays catch up with where the shards stand.
//! 3. Each engine marks its shard's checkpoint, the first shard's first. A mark commits only if no one has fenced the
//!    engine, so the shards still stand there. Whoever takes a marked shard waits until the first has no such mark, and
//!    whoever takes the first ends the recompute. So the first shard's fence now covers all.
//! 4. The touched states and the corrections are copied into the ledger, under ids that count as dropped.
//! 5. One transaction commits every shard's new checkpoint.
//! 6. Any engine of the new topology sends the corrections before it reads input. The caller runs one.

use super::{
    corrections::CorrectionWriter,
    edit::Edit,
    job::AtRest,
    recompute::{Recompute, Recomputed},
    report,
};
use crate::{
    admin::{Copier, Stamping},
    base::{Error, Result, counted},
    engine::{Committed, Engine, admit_edits},
    ledger::{Description, End},
    state::{
        Beginning, Checkpoint, Closing, Exchanged, History, Provenance, StoredState, Switch, SwitchStage,
        journal::Stored, users_name,
    },
};
use std::{collections::BTreeMap, sync::Arc};

/// The name under which the corrections get an id. No state can have it.
const CORRECTIONS: &str = "(corrections)";

pub(crate) struct Switchover<'a> {
    pub recompute: &'a Recompute,
    /// The job's engine of each shard, in order. All have drained and stopped, and have kept their shards.
    pub drained: &'a [Arc<Engine>],
    /// Copied cells are committed each time that they have reached this size.
    pub transaction_bytes: usize,
}

impl Switchover<'_> {
    /// Takes steps 2 to 5, and gives a line for each state and sink.
    pub async fn run(&self) -> Result<Vec<String>> {
        let Recompute { edit, sinks, limits, workspace, .. } = self.recompute;
        let ledger = &*self.drained[0].ledger;
        let description = ledger.open(false).await?.ok_or_else(|| Error::failed("the ledger topic is gone"))?;
        let recomputed = self.recompute.catch_up(self.drained_job().await?).await?;
        self.recompute.check_checks(&recomputed).await?;
        for side in sinks.iter().flat_map(|sink| sink.old.iter().chain([&sink.new])) {
            side.encoder.writer.prepare().await?;
        }
        let mut switch = Switch { id: Checkpoint::new_attempt(), stage: SwitchStage::Copying };
        let marked = self.mark(&recomputed.job.shards, switch).await?;

        let mut copier = Copier::new(&edit.new, ledger, marked, edit.new.shards(), self.transaction_bytes);
        let replayed = &recomputed.new;
        copier.begin_after(replayed.checkpoint.txid);
        let mut keyspaces = replayed.checkpoint.manifest.states.clone();
        keyspaces.retain(|name, _| edit.touched.contains(users_name(name)));
        for (name, keyspace) in &mut keyspaces {
            keyspace.id = copier.new_id(name);
        }
        let id = copier.new_id(CORRECTIONS);
        copier.copy(&replayed.checkpoint, &*replayed.states.shards[0].snapshot, Stamping::Copying, drop).await?;
        let mut lines = Vec::new();
        for state in &edit.touched {
            lines.push(format!("state {state}: is made again"));
            if self.recompute.new.reads_a_part_for(state)? {
                lines.push(report::FROM_A_PART.to_owned());
            }
        }
        lines.extend(report::other_states(edit));
        let copied = counted(copier.copied_cells, "cell");

        let time_ms = workspace.clock.now_ms();
        let mut writer = CorrectionWriter { copier: &mut copier, id, new: &edit.new, limits, time_ms, pages: 0 };
        for tables in self.recompute.sink_tables(&recomputed)? {
            lines.extend(report::corrected_sink(tables.sink, tables.correct(Some(&mut writer), workspace).await?));
        }
        lines.extend(report::other_sinks(edit, sinks, limits)?);
        let has_corrections = writer.pages > 0;
        switch.stage = SwitchStage::Correcting(id);

        copier.keep_new_ids();
        for (engine, checkpoint) in self.drained.iter().zip(&mut copier.checkpoints) {
            checkpoint.switch = has_corrections.then_some(switch);
            replace_states(edit, checkpoint, &keyspaces);
            self.replace_spouts(checkpoint, &recomputed)?;
            checkpoint.history = Arc::new(self.history_after(checkpoint, &recomputed)?);
            checkpoint.exchange = exchange_after(engine, &description, time_ms).await?;
            admit_edits(&edit.new, checkpoint)?;
        }
        workspace.check_stop()?;
        copier.finish().await.map_err(|error| error.advise("The job is wholly old or wholly new. Run this again"))?;
        tracing::info!("Switched over, with {copied}");
        Ok(lines)
    }

    async fn drained_job(&self) -> Result<AtRest> {
        let mut shards = Vec::new();
        for engine in self.drained {
            let stored = Stored::read(&*engine.store).await?;
            match engine.ledger.head(End::True).await? {
                Some(head)
                    if stored.last().is_some_and(|last| last.is_same_batch(&head.checkpoint))
                        && !engine.has_unread_rows(&head.checkpoint).await? =>
                {
                    let cells = Committed::new(&head.checkpoint, engine.store.snapshot().await?);
                    shards.push((head.checkpoint, cells));
                }
                _ => return Err(Error::failed("a shard did not stay where its drain had left it")),
            }
        }
        AtRest::new(&self.recompute.edit.input.running, shards)
    }

    /// Gives the marked checkpoints, each with the offset at which its partition now ends.
    async fn mark(&self, shards: &[Checkpoint], switch: Switch) -> Result<Vec<Checkpoint>> {
        let mut marked = Vec::new();
        for (engine, checkpoint) in self.drained.iter().zip(shards) {
            let mut checkpoint = Checkpoint { switch: Some(switch), ..checkpoint.clone() };
            // An earlier release would not heed the mark.
            checkpoint.upgrade();
            checkpoint.ledger_offset = engine.ledger.record(checkpoint.clone()).await?;
            marked.push(checkpoint);
        }
        Ok(marked)
    }

    /// A spout keeps its position and watermarks, unless the replay has read other topics or gone by another time.
    fn replace_spouts(&self, checkpoint: &mut Checkpoint, recomputed: &Recomputed) -> Result<()> {
        let scratch = &self.recompute.new;
        let replayed = &recomputed.new.checkpoint;
        let is_kept = |name: &String| scratch.plan.spouts.iter().any(|spout| *spout.name == **name);
        checkpoint.positions.retain(|name, _| is_kept(name));
        checkpoint.watermarks.retain(|name, _| is_kept(name));
        checkpoint.inputs.retain(|name, _| is_kept(name));
        for spout in scratch.plan.spouts.iter().filter(|spout| scratch.plan.replays_spout(&spout.name)) {
            if scratch.input.reads_otherwise(spout) {
                copy_entry(&replayed.positions, &mut checkpoint.positions, &spout.name);
                copy_entry(&replayed.inputs, &mut checkpoint.inputs, &spout.name);
            }
            if !scratch.input.shares_clock(&scratch.plan, spout)? {
                copy_entry(&replayed.watermarks, &mut checkpoint.watermarks, &spout.name);
            }
        }
        if !scratch.plan.final_states.is_empty() && replayed.closing == Closing::Done {
            checkpoint.closing = Closing::Done;
        }
        Ok(())
    }

    /// Notes what each result now means. One is whole if it has been made from just where its spouts are said to begin.
    fn history_after(&self, checkpoint: &Checkpoint, recomputed: &Recomputed) -> Result<History> {
        let Recompute { edit, sinks, new: scratch, .. } = self.recompute;
        let before = &recomputed.job.joined.history;
        let mut history = History { switched_to: Some(edit.new.signature()?), ..History::clone(&checkpoint.history) };
        history.spouts.retain(|name, _| checkpoint.positions.contains_key(name));
        let mut begun_anew = Vec::new();
        let mut read_in_part = Vec::new();
        for spout in scratch.plan.spouts.iter().filter(|spout| scratch.plan.replays_spout(&spout.name)) {
            let is_recorded = matches!(before.spouts.get(&*spout.name), Some(Beginning::At(_)));
            // A table that is made again from a named place, as after a truncate, must never get its earlier rows back.
            let is_cut = scratch.plan.is_table(&spout.name)
                && edit.touched.contains(&*spout.name)
                && scratch.input.from.names(&spout.name);
            if scratch.seeds.contains(&*spout.name) {
                if before.is_partial(&spout.name) {
                    read_in_part.push(&spout.name);
                }
            } else if !is_recorded || is_cut || scratch.input.reads_otherwise(spout) {
                copy_entry(&recomputed.new.checkpoint.history.spouts, &mut history.spouts, &spout.name);
                begun_anew.push(&spout.name);
            } else if scratch.is_bounded(spout) {
                read_in_part.push(&spout.name);
            }
        }
        history.results.clear();
        for (name, (node, meaning)) in edit.new.results()? {
            let reads = |spouts: &[&Arc<str>]| {
                edit.new.spouts_upstream([node]).iter().any(|spout| spouts.contains(&&spout.name))
            };
            let is_whole = if edit.touched.contains(&name) || sinks.iter().any(|sink| sink.name == name) {
                !reads(&read_in_part)
            } else {
                let was_whole = before
                    .results
                    .get(&name)
                    .is_some_and(|provenance| provenance.is_whole && !provenance.meaning.differs_from(&meaning));
                was_whole && !reads(&begun_anew)
            };
            history.results.insert(name, Provenance { meaning, is_whole });
        }
        Ok(history)
    }
}

/// Drops the keyspaces of the touched and the removed states, and adds the copied ones.
fn replace_states(edit: &Edit, checkpoint: &mut Checkpoint, copied: &BTreeMap<String, StoredState>) {
    let states = &mut Arc::make_mut(&mut checkpoint.manifest).states;
    let goes = |name: &str| edit.touched.contains(name) || edit.removed.contains(name);
    checkpoint.dropped.extend(states.extract_if(.., |name, _| goes(users_name(name))).map(|(_, state)| state.id));
    states.extend(copied.clone());
}

fn copy_entry<T: Clone>(from: &BTreeMap<String, T>, to: &mut BTreeMap<String, T>, name: &str) {
    match from.get(name) {
        Some(value) => to.insert(name.to_owned(), value.clone()),
        None => to.remove(name),
    };
}

/// A shard goes on from the end of the exchange, and has heard nothing of the others' clocks.
async fn exchange_after(engine: &Engine, description: &Description, now_ms: i64) -> Result<Option<Exchanged>> {
    let Some((topic, _)) = &description.exchange else { return Ok(None) };
    Ok(Some(Exchanged::new(topic.clone(), engine.ledger.exchange_end().await?, engine.plan.shards(), now_ms)))
}
