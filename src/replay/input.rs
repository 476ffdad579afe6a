//! Which records a replay reads: for each spout, from where the job's began to where it stands.

use super::{bounds::Bounds, workspace::Workspace};
use crate::{
    base::{Error, ErrorKind, Result},
    data::NO_WATERMARK,
    engine::open_spout,
    plan::Plan,
    runtime::SpoutNode,
    spout::{Needed, SpoutTime, Stretch, StretchEnd, StretchSpout},
    state::{Beginning, Checkpoint, Closing, Position},
};
use std::{sync::Arc, time::Duration};

/// What a user must know before a table is made from a part of its records.
const TABLE_FROM_A_PART: &str =
    "The table then lacks each row that has had no record since. So first have its source send all rows again";

/// How a replay's spouts relate to the job's.
#[derive(Clone)]
pub(crate) struct Input {
    /// The topology that the job runs.
    pub running: Arc<Plan>,
    pub from: Bounds,
    /// Where the replay ends, if not where the job stands.
    pub at: Bounds,
}

impl Input {
    /// The replay's spouts for its next run, which takes it from its own `last` checkpoint to that of the `job`.
    pub(super) async fn spouts(
        &self,
        replay: &Plan,
        last: Option<&Checkpoint>,
        job: &Checkpoint,
        workspace: &Workspace,
    ) -> Result<Vec<Arc<SpoutNode>>> {
        self.check_final_rows(replay, job)?;
        let mut spouts = Vec::new();
        for node in &replay.spouts {
            let mut stretch = None;
            if replay.replays_spout(&node.name) {
                let found = self.stretch(replay, node, last, job, workspace).await;
                stretch = Some(found.map_err(|error| node.blame(error))?);
            }
            let factory = Arc::new(StretchSpout { spout: node.factory.clone(), stretch });
            let time = self.time(replay, node, job)?;
            spouts.push(Arc::new(SpoutNode { factory, time, ..SpoutNode::clone(node) }));
        }
        Ok(spouts)
    }

    /// A replay emits final rows wherever it ends, so that must be where the job did.
    fn check_final_rows(&self, replay: &Plan, job: &Checkpoint) -> Result<()> {
        let has_ended =
            |node: &Arc<SpoutNode>| job.positions.get(&*node.name).is_none_or(|at| node.factory.has_ended(at));
        let has_emitted = self.running.final_states.is_empty() || job.closing == Closing::Done;
        match replay.final_states.first() {
            Some(state) if !has_emitted || !replay.spouts.iter().all(has_ended) => Err(Error::invalid(format!(
                "`{state}` emits its rows when the input ends, and the job has not come that far. Let it finish first"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether a spout could not go on from the replay's `last` checkpoint, or with none from its beginning.
    pub(super) async fn lacks_records(
        &self,
        replay: &Plan,
        node: &SpoutNode,
        last: Option<&Checkpoint>,
        job: &Checkpoint,
        workspace: &Workspace,
    ) -> Result<bool> {
        match self.stretch(replay, node, last, job, workspace).await {
            Ok(_) => Ok(false),
            Err(refusal) if refusal.kind() == ErrorKind::Invalid => Ok(true),
            Err(error) => Err(node.blame(error)),
        }
    }

    async fn stretch(
        &self,
        replay: &Plan,
        node: &SpoutNode,
        last: Option<&Checkpoint>,
        job: &Checkpoint,
        workspace: &Workspace,
    ) -> Result<Stretch> {
        let mut spout = open_spout(node, &workspace.environment).await?;
        let is_table = replay.is_table(&node.name);
        let asked = self.from.beginning_of(node, is_table);
        let mut asked_start = match asked {
            Some(target) => spout.moved(None, target).await.map_err(|error| error.within("--from"))?.position,
            None => None,
        };
        // The records before a table's beginning are of rows that a truncate has dropped.
        if is_table
            && !self.from.names(&node.name)
            && let Some(earliest) = &asked_start
            && let Some(beginning) = job.history.spouts.get(&*node.name).and_then(Beginning::position)
            && let Some(ahead) = node.offsets_ahead(beginning, earliest)
        {
            asked_start = spout.moved(asked_start, &ahead).await?.position;
        }
        let has_other_glob =
            self.running_spout(&node.name).is_some_and(|own| own.factory.glob() != node.factory.glob());
        let mut until = match job.positions.get(&*node.name) {
            Some(position) if !has_other_glob => position.clone(),
            _ => return Ok(Stretch { start: asked_start, end: StretchEnd::Now }),
        };
        if let Some(target) = self.at.end_of(node) {
            let moved = spout.moved(Some(until), target).await.map_err(|error| error.within("--at"))?;
            until = moved.position.ok_or_else(|| Error::invalid("--at: only a Kafka spout can end elsewhere"))?;
        }
        let reached = last.and_then(|last| last.positions.get(&*node.name));
        let needs_record = asked.is_none() && reached.is_none();
        let start = if needs_record { Some(recorded_start(job, &node.name)?.clone()) } else { asked_start };

        // What `--from` finds at first is all that the user asks for.
        let from = if needs_record { start.as_ref() } else { reached };
        if let Some(from) = from {
            let rested = |last: &Checkpoint| Duration::from_millis(workspace.clock.now_ms().abs_diff(last.time_ms));
            let bears_compaction = is_table || asked.is_some();
            let needed =
                Needed { from: from.clone(), until: until.clone(), bears_compaction, rested: last.map(rested) };
            refuse_gaps(&spout.gaps(needed).await?, reached.is_some(), is_table)?;
        }
        let end = if self.reads_otherwise(node) { StretchEnd::AtOrNow(until) } else { StretchEnd::At(until) };
        Ok(Stretch { start, end })
    }

    fn running_spout(&self, name: &str) -> Option<&Arc<SpoutNode>> {
        self.running.spouts.iter().find(|spout| *spout.name == *name)
    }

    /// Whether the job's position says nothing of some of a spout's input.
    pub(super) fn reads_otherwise(&self, node: &SpoutNode) -> bool {
        self.running_spout(&node.name).is_none_or(|running| {
            running.factory.inputs() != node.factory.inputs() || running.factory.glob() != node.factory.glob()
        })
    }

    /// Whether a spout's watermark in the replay should be the one that it has in the job.
    pub(super) fn shares_clock(&self, replay: &Plan, node: &SpoutNode) -> Result<bool> {
        let time_in = |plan: &Plan| -> Result<_> { Ok(plan.meaning_of_spout(&node.name)?.map(|meaning| meaning.time)) };
        let ends_elsewhere = self.at.end_of(node).is_some();
        Ok(!ends_elsewhere && !self.reads_otherwise(node) && time_in(&self.running)? == time_in(replay)?)
    }

    fn time(&self, replay: &Plan, node: &SpoutNode, job: &Checkpoint) -> Result<Option<SpoutTime>> {
        let Some(time) = node.time else { return Ok(None) };
        if !self.shares_clock(replay, node)? {
            // A partition that has reached its stop only seems to be idle.
            return Ok(Some(SpoutTime { idle_after: None, ..time }));
        }
        let watermark = job.watermarks.get(&*node.name).and_then(|watermarks| watermarks.watermark);
        Ok(Some(SpoutTime { ceiling: Some(watermark.unwrap_or(NO_WATERMARK)), ..time }))
    }
}

fn recorded_start<'a>(job: &'a Checkpoint, spout: &str) -> Result<&'a Position> {
    let cause = match job.history.spouts.get(spout) {
        Some(Beginning::At(start)) => return Ok(start),
        Some(Beginning::Reset { change, .. }) => {
            format!("a reset has moved it ({change}), so it has not read each record once")
        }
        None => "the job began under an earlier release, which did not record where".to_owned(),
    };
    Err(Error::invalid(cause).advise("Say where the replay should begin, as with `--from earliest`"))
}

fn refuse_gaps(gaps: &[String], has_begun: bool, is_table: bool) -> Result<()> {
    const SHOWN: usize = 4;
    let list = match gaps.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{}; and {} more", shown.join("; "), rest.len()),
        _ if gaps.is_empty() => return Ok(()),
        _ => gaps.join("; "),
    };
    let afresh =
        if has_begun { "If a recompute was prepared, delete its folder `recompute` to begin afresh. " } else { "" };
    let refusal = Error::invalid(format!("some of its input is gone: {list}"))
        .advise(&format!("{afresh}To go by only the records that are left, pass `--from earliest`"));
    Err(if is_table { refusal.advise(TABLE_FROM_A_PART) } else { refusal })
}
