//! Replays what an edit touches, and says what would change. All of it can run beside the job.

use super::{
    bounds::Bounds,
    corrections::{Corrections, SinkTables},
    differences::{ChangedField, ColumnTotals, Differences},
    edit::{Edit, SinkSide},
    input::Input,
    job::{AtRest, Job},
    scratch::{Replayed, Scratch},
    table::Table,
    workspace::Workspace,
};
use crate::{
    base::{Error, Result, counted},
    plan::Plan,
    state::{Checkpoint, Store},
};
use std::{collections::BTreeSet, sync::Arc};

/// How many keys of each kind of change are shown for a state.
const EXAMPLES: usize = 3;

pub(crate) struct Recompute {
    pub(super) edit: Edit,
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
    pub fn new(
        edit: Edit,
        from: Bounds,
        [new_store, old_store]: [Arc<dyn Store>; 2],
        workspace: &Workspace,
    ) -> Result<Self> {
        let input = Input { running: edit.old.clone(), from, at: Bounds::default() };
        let new_sides = Vec::from_iter(edit.sinks.iter().map(|sink| &sink.new));
        let new =
            Scratch::new(replay_plan(&edit.new, &edit.touched, &new_sides)?, input.clone(), new_store, workspace)?;
        let old_sides = Vec::from_iter(edit.sinks.iter().flat_map(|sink| &sink.old).filter(|side| side.is_mirrored));
        let mut old = None;
        if !old_sides.is_empty() {
            old =
                Some(Scratch::new(replay_plan(&edit.old, &BTreeSet::new(), &old_sides)?, input, old_store, workspace)?);
        }
        Ok(Self { edit, new, old, workspace: workspace.clone() })
    }

    /// Does the long part, up to a checkpoint of all the job's shards together.
    pub async fn prepare(&self, position: &Checkpoint) -> Result<()> {
        for scratch in self.old.iter().chain([&self.new]) {
            scratch.run_to(position).await?;
        }
        Ok(())
    }

    pub(super) async fn catch_up(&self, job: AtRest) -> Result<Recomputed> {
        let new = self.new.run_to(&job.joined).await?;
        let old = match &self.old {
            Some(scratch) => Some(scratch.run_to(&job.joined).await?),
            None => None,
        };
        let recomputed = Recomputed { job, new, old };
        self.check_foundations(&recomputed).await?;
        Ok(recomputed)
    }

    /// A view that is made again would go wrong if a table under it, which is not, later deleted rows that it never had.
    async fn check_foundations(&self, Recomputed { job, new, .. }: &Recomputed) -> Result<()> {
        let Edit { new: plan, touched, .. } = &self.edit;
        for name in plan.states.iter().map(|state| &state.name).filter(|name| !touched.contains(*name)) {
            if let Some(resting) = plan.states_resting_on(name).into_iter().find(|state| touched.contains(*state))
                && let Some(kept) = job.states.table(name)
                && let Some(replayed) = new.states.table(name)
                && let differing @ 1.. = Differences::between(&kept, &replayed, 0, &self.workspace).await?.count()
            {
                let keys = counted(differing, "key");
                return Err(Error::invalid(format!(
                    "`{resting}` rests on `{name}`, which differs from its input in {keys}"
                ))
                .advise(&format!("To make that again too, add `--state {name}`")));
            }
        }
        Ok(())
    }

    /// Catches up with the job, and gives the lines of `tine diff`.
    pub async fn preview(&self, job: &Job) -> Result<Vec<String>> {
        let recomputed = self.catch_up(job.at_rest(&self.workspace).await?).await?;
        let mut lines = vec![format!("{}, as of {}", self.edit.new.name, recomputed.job.describe_batches())];
        for state in &self.edit.touched {
            lines.extend(self.describe_touched(state, &recomputed).await?);
        }
        lines.extend(self.describe_other_states(&recomputed.job.joined));
        for tables in self.sink_tables(&recomputed)? {
            lines.push(describe_corrections(&tables.sink.name, tables.correct(None, &self.workspace).await?));
        }
        lines.extend(self.describe_other_sinks()?);
        Ok(lines)
    }

    pub(super) fn sink_tables(&self, Recomputed { job, new, old }: &Recomputed) -> Result<Vec<SinkTables<'_>>> {
        let mut all = Vec::new();
        for sink in &self.edit.sinks {
            let wanted = new.states.shown(&sink.new.state)?.keyed_by(&sink.new.keyed.key)?;
            let held = match (&sink.old, old) {
                (None, _) => wanted.emptied(),
                (Some(side), Some(old)) if side.is_mirrored => {
                    old.states.shown(&side.state)?.keyed_by(&side.keyed.key)?
                }
                (Some(side), _) => job.states.shown(&side.state)?.keyed_by(&side.keyed.key)?,
            };
            all.push(SinkTables { sink, old: held, new: wanted });
        }
        Ok(all)
    }

    async fn describe_touched(&self, state: &str, Recomputed { job, new, .. }: &Recomputed) -> Result<Vec<String>> {
        let mut lines = match new.states.table(state) {
            Some(after) => {
                let before = job.states.table(state);
                let found = Differences::between(
                    before.as_ref().unwrap_or(&after.emptied()),
                    &after,
                    EXAMPLES,
                    &self.workspace,
                )
                .await?;
                describe_differences(state, before.as_ref(), &after, &found)
            }
            None => vec![format!("state {state}: is made again, and has no rows to show")],
        };
        if let Some(reason) = self.edit.new.why_unrepeatable(state)? {
            lines.push(format!("  Some of that may not be the edit's doing, because {reason}."));
        }
        Ok(lines)
    }

    pub(super) fn describe_other_states(&self, job: &Checkpoint) -> Vec<String> {
        let Edit { new, touched, removed, .. } = &self.edit;
        let mut lines = Vec::from_iter(removed.iter().map(|state| format!("state {state}: is dropped")));
        for name in new.states.iter().map(|state| &state.name).filter(|name| !touched.contains(*name)) {
            lines.push(if job.history.results.get(name).is_some_and(|provenance| !provenance.is_whole) {
                format!("state {name}: is left alone, though an earlier edit or reset has left it partial. `--state {name}` makes it again")
            } else {
                format!("state {name}: is left alone")
            });
        }
        lines
    }

    pub(super) fn describe_other_sinks(&self) -> Result<Vec<String>> {
        let tables = self.edit.table_sinks()?;
        let mut lines = BTreeSet::new();
        for (name, _) in tables.iter().filter(|(name, _)| self.edit.sinks.iter().all(|sink| sink.name != *name)) {
            lines.insert(format!("sink {name}: is left alone"));
        }
        for (node, label) in self.edit.new.sink_nodes() {
            if !tables.iter().any(|(_, keyed)| keyed.node == node && keyed.sink.label() == **label) {
                lines.insert(format!("sink {label}: only appends, so it gets nothing again"));
            }
        }
        Ok(lines.into_iter().collect())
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

pub(super) fn describe_corrections(sink: &str, Corrections { rows, deletes }: Corrections) -> String {
    format!("sink {sink}: gets {} and {}", counted(rows, "row"), counted(deletes, "delete"))
}

fn describe_differences(state: &str, old: Option<&Table>, new: &Table, found: &Differences) -> Vec<String> {
    let Differences { added, removed, changed, unchanged, totals } = found;
    let mut lines = vec![format!(
        "state {state}: {} added, {} removed, {} changed, {unchanged} the same",
        counted(added.count, "key"),
        removed.count,
        changed.count
    )];
    if let Some(old) = old {
        for (table, other, fate) in [(new, old, "new"), (old, new, "gone")] {
            let own_fields = table.fields.names().filter(|name| other.fields.index_of(name).is_err());
            lines.extend(own_fields.map(|name| format!("  field {name} is {fate}")));
        }
    }
    lines.extend(added.examples.iter().map(|row| format!("  added {row}")));
    lines.extend(removed.examples.iter().map(|row| format!("  removed {row}")));
    for row in &changed.examples {
        let show = |ChangedField { name, old, new }: &ChangedField| format!("{name} {old} -> {new}");
        lines.push(format!("  changed {}: {}", row.key, Vec::from_iter(row.fields.iter().map(show)).join(", ")));
    }
    lines.extend(totals.iter().map(describe_totals));
    lines
}

fn describe_totals(ColumnTotals { name, old, new }: &ColumnTotals) -> String {
    let movement = match (*old, *new) {
        (Some(old), Some(new)) if old.equals(new) => format!("stays {new}"),
        (Some(old), Some(new)) => {
            let change = new.plus(old, -1).to_string();
            format!("{old} -> {new} ({}{change})", if change.starts_with('-') { "" } else { "+" })
        }
        (Some(old), None) => format!("was {old}"),
        (None, new) => format!("is {}", new.map_or("0".to_owned(), |new| new.to_string())),
    };
    format!("  sum of {name}: {movement}")
}
