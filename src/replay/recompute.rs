//! Replays what an edit touches, and says what would change. All of it can run beside the job.

use super::{
    corrections::{Corrections, Corrector, SinkTables},
    differences::{Comparison, Differences},
    edit::Edit,
    job::{AtRest, Job},
    listing::Listing,
    report,
    scratch::{Replayed, Scratch},
    sink_edit::{Resend, SinkEdit, SinkSide},
    workspace::Workspace,
};
use crate::{
    base::{Error, Result, counted},
    kafka::Limits,
    plan::Plan,
    runtime::OnFailure,
    state::Store,
};
use std::{collections::BTreeSet, sync::Arc};

/// How many keys of each kind of change are shown for a state.
const EXAMPLES: usize = 3;

pub(crate) struct Recompute {
    pub(super) edit: Edit,
    pub(super) sinks: Vec<SinkEdit>,
    /// What the new topology's output topics ask of a record.
    pub(super) limits: Limits,
    /// Makes the touched states, and the rows that the sinks should have.
    pub(super) new: Scratch,
    /// Makes the rows of those sinks whose old rows are in no state, if there are any.
    old: Option<Scratch>,
    pub(super) workspace: Workspace,
}

/// The job and the replays, all at the same positions.
pub(super) struct Recomputed {
    pub job: AtRest,
    pub new: Replayed,
    old: Option<Replayed>,
}

impl Recompute {
    /// `stores` are for the replays of the new and the old topology. They may hold an earlier run's.
    pub async fn new(
        edit: Edit,
        limits: Limits,
        [new_store, old_store]: [Arc<dyn Store>; 2],
        workspace: &Workspace,
    ) -> Result<Self> {
        let mut sinks = edit.changed_sinks(&limits)?;
        let new_sides = Vec::from_iter(sinks.iter().map(|sink| &sink.new));
        let plan = replay_plan(&edit.new, &edit.touched, &new_sides)?;
        let seeds = edit.new_seeds(&plan)?;
        let new = Scratch { seeds, ..Scratch::new(plan, edit.input.clone(), new_store, workspace)? };
        if let Some(state) = new.plan.keyed_by_clock()? {
            let what = if edit.new.state(state).is_err() { "a sink".to_owned() } else { format!("`{state}`") };
            return Err(Error::invalid(format!(
                "{what} has keys or windows that go by the clock, so a replay would count all input as new"
            ))
            .advise("Have them go by event time, or start the new topology with no recompute"));
        }
        let old_sides = Vec::from_iter(sinks.iter().filter(|sink| sink.needs_old_replay).flat_map(|sink| &sink.old));
        let mut old = None;
        if !old_sides.is_empty() {
            let plan = replay_plan(&edit.old, &BTreeSet::new(), &old_sides)?;
            let (seeds, input) = edit.old_seeds_and_input(&plan, workspace).await?;
            let scratch = Scratch { seeds, ..Scratch::new(plan, input, old_store, workspace)? };
            for sink in &mut sinks {
                sink.doubt_a_part(&scratch)?;
            }
            old = Some(scratch);
        }
        Ok(Self { edit, sinks, limits, new, old, workspace: workspace.clone() })
    }

    /// Whether it makes no state again, and corrects no sink.
    pub fn is_empty(&self) -> bool {
        self.edit.touched.is_empty() && self.sinks.is_empty()
    }

    /// Does the long part, up to where the job stood when the edit was worked out. Seeds must wait for a job at rest.
    pub async fn prepare(&self) -> Result<()> {
        for scratch in self.old.iter().chain([&self.new]) {
            if !scratch.needs_seeding(&self.edit.job).await? {
                scratch.run_to(&self.edit.job).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn catch_up(&self, job: AtRest) -> Result<Recomputed> {
        let new = self.new.catch_up(&job).await?;
        let old = match &self.old {
            Some(scratch) => Some(scratch.catch_up(&job).await?),
            None => None,
        };
        let recomputed = Recomputed { job, new, old };
        self.check_foundations(&recomputed).await?;
        Ok(recomputed)
    }

    /// A view that is made again would go wrong if a table under it, which is not, later deleted rows that it never had.
    async fn check_foundations(&self, Recomputed { job, new, .. }: &Recomputed) -> Result<()> {
        let Edit { new: plan, touched, .. } = &self.edit;
        let is_made_twice = |name: &&String| !touched.contains(*name) && !self.new.seeds.contains(*name);
        for name in plan.states.iter().map(|state| &state.name).filter(is_made_twice) {
            if let Some(resting) = plan.states_resting_on(name).into_iter().find(|state| touched.contains(*state))
                && let Some(kept) = job.states.table(name)
                && let Some(replayed) = new.states.table(name)
                && let differing @ 1.. =
                    Differences::between(&kept, &replayed, &mut Comparison::default(), &self.workspace).await?.count()
            {
                let keys = counted(differing, "key");
                let cause = format!("`{resting}` rests on `{name}`, which differs from the replay's in {keys}");
                return Err(Error::invalid(cause).advise(&self.cure_of_foundation(name)?));
            }
        }
        Ok(())
    }

    fn cure_of_foundation(&self, state: &str) -> Result<String> {
        Ok(if self.new.reads_a_part_for(state)? {
            format!("`--state {state}` would make that again too, and drop all that it has from before `--from`")
        } else {
            format!("To make that again too, add `--state {state}`")
        })
    }

    /// Fails if a check that stops the job would have rows after the switch.
    pub(super) async fn check_checks(&self, Recomputed { job, new, .. }: &Recomputed) -> Result<()> {
        for check in self.edit.new.checks().iter().filter(|check| check.on_failure == OnFailure::Stop) {
            let states = if self.edit.touched.contains(&*check.name) { &new.states } else { &job.states };
            let table = states.shown(&check.name)?;
            if let Some(row) = Listing::new(&table, &self.workspace).await?.next().await? {
                let cause =
                    format!("the check `{}` would have rows, such as {}", check.name, table.show_row(&row.values));
                return Err(Error::failed(cause)
                    .advise("The job is unchanged. To switch over all the same, set `on_failure: alert`"));
            }
        }
        Ok(())
    }

    /// Catches up with the job, and gives the lines of `tine diff`.
    pub async fn preview(&self, job: &Job) -> Result<Vec<String>> {
        let recomputed = self.catch_up(job.at_rest(&self.workspace).await?).await?;
        let mut lines = vec![format!("{}, as of {}", self.edit.new.name, recomputed.job.describe_batches())];
        let sinks = self.sink_tables(&recomputed)?;
        let mut counts = vec![None; sinks.len()];
        for state in &self.edit.touched {
            lines.extend(self.describe_touched(state, &recomputed, &sinks, &mut counts).await?);
        }
        lines.extend(report::other_states(&self.edit));
        for (tables, counts) in sinks.iter().zip(counts) {
            let counts = match counts {
                Some(counts) => counts,
                None => tables.correct(None, &self.workspace).await?,
            };
            lines.extend(report::corrected_sink(tables.sink, counts));
            if tables.sink.resend != Resend::Nothing
                && let Err(fault) = tables.sink.new.encoder.writer.check_table().await
            {
                lines.push(format!("  It is not ready for the switch: {fault}"));
            }
        }
        lines.extend(report::other_sinks(&self.edit, &self.sinks, &self.limits)?);
        Ok(lines)
    }

    pub(super) fn sink_tables(&self, Recomputed { job, new, old }: &Recomputed) -> Result<Vec<SinkTables<'_>>> {
        let mut all = Vec::new();
        for sink in &self.sinks {
            let wanted = new.states.shown(&sink.new.state)?.keyed_by(&sink.new.keyed.key)?;
            let old_states = match old {
                Some(replayed) if sink.needs_old_replay => &replayed.states,
                _ => &job.states,
            };
            let held = match &sink.old {
                Some(side) => old_states.shown(&side.state)?.keyed_by(&side.keyed.key)?,
                None => wanted.emptied(),
            };
            all.push(SinkTables { sink, old: held, new: wanted });
        }
        Ok(all)
    }

    /// Also fills in the `counts` of those `sinks` that have the state's rows.
    async fn describe_touched(
        &self,
        state: &str,
        Recomputed { job, new, .. }: &Recomputed,
        sinks: &[SinkTables<'_>],
        counts: &mut [Option<Corrections>],
    ) -> Result<Vec<String>> {
        let Some(after) = new.states.table(state) else {
            return Ok(vec![format!("state {state}: is made again, and has no rows to show")]);
        };
        let before = job.states.table(state).unwrap_or_else(|| after.emptied());
        let own = Vec::from_iter((0..sinks.len()).filter(|&sink| sinks[sink].are_paired_as(state, &before, &after)));
        let correctors = own.iter().map(|&sink| Corrector::new(&sinks[sink])).collect::<Result<_>>()?;
        let mut comparison = Comparison { examples: EXAMPLES, arrivals: None, correctors };
        let found = Differences::between(&before, &after, &mut comparison, &self.workspace).await?;
        for (sink, corrector) in own.into_iter().zip(comparison.correctors) {
            counts[sink] = Some(corrector.counts);
        }
        let mut lines = report::differences(state, &before, &after, &found);
        if self.new.reads_a_part_for(state)? {
            lines.push(report::FROM_A_PART.to_owned());
        }
        if let Some(reason) = self.edit.new.why_unrepeatable(state)? {
            lines.push(format!("  Some of that may not be the edit's doing, because {reason}."));
        }
        Ok(lines)
    }
}

/// The plan that makes some states, and the rows of some sinks.
fn replay_plan(plan: &Plan, states: &BTreeSet<String>, sinks: &[&SinkSide]) -> Result<Plan> {
    let mut wanted = Vec::from_iter(states.iter().map(String::as_str));
    let mut mirrors = Vec::new();
    for side in sinks {
        if side.is_mirrored {
            mirrors.push(plan.mirror_of(&side.keyed, &side.state)?);
        } else {
            wanted.push(&side.state);
        }
    }
    plan.for_replay(wanted, mirrors)
}
