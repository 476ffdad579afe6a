//! An audit: replays the job's own topology, and compares each state with the job's.

use super::{
    arrivals::{Arrivals, by_origin, is_by_origin},
    bounds::Bounds,
    differences::{ChangedField, Comparison, Differences},
    input::Input,
    job::{AtRest, Job},
    scratch::Scratch,
    table::States,
    workspace::Workspace,
};
use crate::{
    base::{Result, counted},
    data::NO_WATERMARK,
    engine::Recent,
    plan::Plan,
    runtime::{Counter, SpoutNode, StateDef},
    state::{Checkpoint, Store},
};
use std::sync::Arc;

/// How many keys of each kind of difference are listed for a state.
const EXAMPLES: usize = 10;

#[derive(Default)]
pub(crate) struct Audit {
    pub lines: Vec<String>,
    /// How many states were compared.
    pub compared: usize,
    /// Those of them that differ.
    pub wrong: Vec<String>,
}

/// `store` is an empty one for the replay.
pub(crate) async fn audit(job: &Job, from: Bounds, store: Arc<dyn Store>, workspace: &Workspace) -> Result<Audit> {
    let plan = &job.plan;
    let position = job.position().await?;
    let mut audited = Vec::new();
    let mut left_out = Vec::new();
    for state in plan.states.iter() {
        match why_left_out(plan, state, &position)? {
            Some(reason) => left_out.push(format!("state {}: can't be audited, because {reason}", state.name)),
            None => audited.push(state.name.as_str()),
        }
    }
    if audited.is_empty() {
        return Ok(Audit { lines: left_out, ..Audit::default() });
    }

    let mut extra = Vec::new();
    for state in &audited {
        if plan.dealer_before(state)?.is_none() {
            extra.extend(plan.by_origin_of(state, &by_origin(state))?);
        }
    }
    let input = Input { running: plan.clone(), from, at: Bounds::default() };
    let scratch = Scratch::new(plan.for_replay(audited.iter().copied(), extra)?, input, store, workspace)?;
    scratch.run_to(&position).await?;
    let at_rest = job.at_rest(workspace).await?;
    let replayed = scratch.run_to(&at_rest.joined).await?;

    let mut audit = Audit { compared: audited.len(), ..Audit::default() };
    audit.lines.push(format!("{}, as of {}", plan.name, at_rest.describe_batches()));
    audit.lines.extend(account_for_input(&scratch, &scratch.monitor.activity.recent()));
    for state in audited {
        let (lines, is_right) = compare(state, &at_rest, &replayed.states, workspace).await?;
        audit.lines.extend(lines);
        if !is_right {
            audit.lines.extend(likely_causes(plan, state, &at_rest.joined)?.iter().map(|cause| format!("  {cause}")));
            audit.wrong.push(state.to_owned());
        }
    }
    audit.lines.extend(left_out);
    Ok(audit)
}

/// Compares a state's rows, and its history if it has one. Gives the report's lines, and whether all is as the input gives.
async fn compare(state: &str, job: &AtRest, replayed: &States, workspace: &Workspace) -> Result<(Vec<String>, bool)> {
    let plan = &job.states.plan;
    let (mut lines, mut differing) = match plan.dealer_before(state)? {
        Some(dealer) if plan.has_history(state) => {
            let reason =
                format!("{dealer} deals a key's versions to different shards or partitions, so any may come last");
            (vec![format!("state {state}: its last rows can't be audited, because {reason}")], 0)
        }
        _ => {
            let rows = compare_rows(state, job, replayed, workspace).await?;
            (describe(&format!("state {state}"), &rows), rows.count())
        }
    };

    // A history forgets later while a stream that reads it is behind, so only what both must have is compared.
    let spouts = plan.spouts_upstream([plan.writer(state)?]);
    let clocks = spouts.iter().filter_map(|spout| job.joined.watermarks.get(&*spout.name));
    let watermark = clocks.filter_map(|clock| clock.watermark.max(clock.closed)).max().unwrap_or(NO_WATERMARK);
    if let Some((kept, given)) = job.states.history(state, watermark).zip(replayed.history(state, watermark)) {
        let versions = Differences::between(&kept, &given, &mut listing(), workspace).await?;
        lines.extend(describe(&format!("history of {state}"), &versions));
        differing += versions.count();
    }
    Ok((lines, differing == 0))
}

async fn compare_rows(state: &str, job: &AtRest, replayed: &States, workspace: &Workspace) -> Result<Differences> {
    let mut comparison = listing();
    if let Some(last_rows) = replayed.table(&by_origin(state)) {
        comparison.arrivals = Some(Arrivals::new(&last_rows, workspace).await?);
    }
    Differences::between(&job.states.shown(state)?, &replayed.shown(state)?, &mut comparison, workspace).await
}

fn listing() -> Comparison<'static> {
    Comparison { examples: EXAMPLES, ..Comparison::default() }
}

/// Why a state can't be audited, in words that follow "because".
fn why_left_out(plan: &Plan, state: &Arc<StateDef>, job: &Checkpoint) -> Result<Option<String>> {
    if let Some(step) = plan.step_of_users_store([plan.writer(&state.name)?]) {
        return Ok(Some(format!("{step} uses a store of your own")));
    }
    if let Some(reason) = plan.why_unrepeatable(&state.name)? {
        return Ok(Some(reason));
    }
    if state.former_in(&job.manifest).is_some() {
        return Ok(Some("it goes on as an earlier release began it".to_owned()));
    }
    Ok(match state.hidden_content() {
        Some(content) if plan.scan_of(state).is_none() && plan.inner_scan(&state.name).is_none() => {
            Some(format!("it holds {content}"))
        }
        _ => None,
    })
}

/// A line for each spout, and for each step that has left out rows which are not of one spout alone.
fn account_for_input(Scratch { plan, input, .. }: &Scratch, counts: &Recent) -> Vec<String> {
    let only_spout_of = |step: &str| match &plan.spouts_upstream(plan.nodes_labelled(step))[..] {
        [only] => Some(only.name.clone()),
        _ => None,
    };
    let mut lines = Vec::new();
    for spout in &plan.spouts {
        let name = &spout.name;
        if !plan.replays_spout(name) {
            lines.push(format!("spout {name}: not read, since no audited state needs it"));
            continue;
        }
        let own_steps =
            counts.by_label(Counter::LateRows).filter(|(step, _)| only_spout_of(step).as_ref() == Some(name));
        let late: u64 = own_steps.map(|(_, rows)| rows).sum();
        let tombstones = counts.count(Counter::Tombstones, name) + counts.count(Counter::KeptTombstones, name);
        let part = if input.from.beginning_of(spout, plan.is_table(name)).is_some() { " since --from" } else { "" };
        lines.push(format!(
            "spout {name}: {} read{part}, {} bad, {late} late, {}",
            counted(counts.count(Counter::RecordsIn, name), "record"),
            counts.count(Counter::BadRecords, name),
            counted(tombstones, "tombstone"),
        ));
    }
    let is_spout = |label: &str| plan.spouts.iter().any(|spout| *spout.name == *label);
    for (step, rows) in counts.by_label(Counter::BadRecords).filter(|(step, _)| !is_spout(step) && !is_by_origin(step))
    {
        lines.push(format!("{step}: {}", counted(rows, "bad row")));
    }
    for (step, rows) in counts.by_label(Counter::LateRows).filter(|(step, _)| only_spout_of(step).is_none()) {
        lines.push(format!("{step}: {}", counted(rows, "late row")));
    }
    lines
}

fn describe(subject: &str, found: &Differences) -> Vec<String> {
    let rows = counted(found.count() + found.unchanged + found.reordered, "row");
    if found.count() == 0 {
        let mut lines = vec![format!("{subject}: {rows}, as the input gives")];
        if found.reordered > 0 {
            lines.push(format!(
                "  For {}, another version came last in the job than in the replay.",
                counted(found.reordered, "key")
            ));
        }
        return lines;
    }
    let mut lines = vec![format!("{subject}: differs in {} of {rows}", found.count())];
    for row in &found.changed.examples {
        let show =
            |ChangedField { name, old, new }: &ChangedField| format!("{name} is {old}, and the input gives {new}");
        lines.push(format!("  {}: {}", row.key, Vec::from_iter(row.fields.iter().map(show)).join("; ")));
    }
    lines.extend(found.removed.examples.iter().map(|row| format!("  {row} is there, and the input gives no such row")));
    lines.extend(found.added.examples.iter().map(|row| format!("  {row} is missing")));
    let unlisted = found.count() - (lines.len() as u64 - 1);
    if unlisted > 0 {
        lines.push(format!("  and {unlisted} more"));
    }
    lines
}

/// What may make a state differ though nothing is damaged.
fn likely_causes(plan: &Plan, state: &str, job: &Checkpoint) -> Result<Vec<String>> {
    let node = plan.writer(state)?;
    let mut causes = Vec::new();
    let is_partial = |state: &&str| job.history.is_partial(state);
    if let Some(partial) = plan.states_upstream(node).into_iter().find(is_partial) {
        causes.push(format!("`{partial}` was added, edited or reset after the job began, which may be why."));
    }
    if let Some(step) = plan.step_by_arrival(node) {
        causes.push(format!(
            "{step} goes by the order of its rows, which differs if one key comes from several partitions."
        ));
    }
    if let Some(spout) =
        plan.spouts_upstream([node]).iter().find(|spout| spout.time.is_some_and(|time| time.idle_after.is_some()))
    {
        causes.push(format!(
            "The spout {} has `idle_after`, so rows may have been late that the replay counts.",
            spout.name
        ));
    }
    let is_kafka_table = |spout: &&&Arc<SpoutNode>| spout.factory.kind().uses_kafka && plan.is_table(&spout.name);
    if let Some(table) = plan.spouts_upstream([node]).iter().find(is_kafka_table) {
        causes.push(format!(
            "If the topic of {} is compacted, that may have taken a record which the job still goes by.",
            table.name
        ));
    }
    Ok(causes)
}
