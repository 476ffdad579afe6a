//! What a start makes of views that are new, and of those whose inputs are.

use crate::{
    base::{Error, RECOMPUTE_ADVICE, Result, Shard, reset_command},
    plan::Plan,
    runtime::ViewState,
    state::{Checkpoint, Fate, Fills, users_name},
};
use std::collections::BTreeMap;

fn views(plan: &Plan) -> impl Iterator<Item = (&str, &ViewState)> {
    plan.states.iter().filter_map(|state| Some((state.name.as_str(), state.view.as_ref()?)))
}

/// Refuses an edited view, and a start in which a state would get rows twice, or deletes of rows that it never had.
///
/// It names one reset for all the states that must begin afresh together.
pub(super) fn check_views(plan: &Plan, checkpoint: &Checkpoint) -> Result<()> {
    let stored = &checkpoint.manifest;
    let fates = plan.fates(stored);
    let mut stale = Vec::<&str>::new();
    let mut first_cause = None;
    loop {
        let is_kept = |name: &str| stored.states.contains_key(name) && !stale.contains(&name);
        let found = edited_view(plan, &fates, is_kept)
            .or_else(|| cut_off_fill(plan, &checkpoint.fills, is_kept))
            .or_else(|| left_behind(plan, is_kept))
            .or_else(|| unfit_to_fill(plan, is_kept));
        let Some((state, cause)) = found else { break };
        stale.push(state);
        first_cause.get_or_insert(cause);
    }
    first_cause.map_or(Ok(()), |cause| Err(Error::invalid(cause).advise(RECOMPUTE_ADVICE).advise(&cure(plan, &stale))))
}

/// A state that must be reset, and why.
type Stale<'a> = Option<(&'a str, String)>;

fn edited_view<'a>(plan: &'a Plan, fates: &BTreeMap<String, Fate>, is_kept: impl Fn(&str) -> bool) -> Stale<'a> {
    views(plan).filter(|(view, _)| is_kept(view)).find_map(|(view, _)| match fates.get(view)? {
        Fate::Incompatible(change) => Some((view, format!("the view `{view}` can't keep its rows, because {change}"))),
        Fate::New | Fate::Kept(_) => None,
    })
}

/// An edit of a stream has put steps between a view and the state that it is filling from.
fn cut_off_fill<'a>(plan: &'a Plan, fills: &Fills, is_kept: impl Fn(&str) -> bool) -> Stale<'a> {
    views(plan).filter(|(view, _)| is_kept(view)).find_map(|(view, state)| {
        let is_cut_off = |fill: &String| users_name(fill) == view && state.fills().all(|known| known != fill);
        let cause = format!("the view `{view}` is still filling, from a state that its input no longer ends in");
        fills.keys().any(is_cut_off).then_some((view, cause))
    })
}

fn left_behind(plan: &Plan, is_kept: impl Fn(&str) -> bool) -> Stale<'_> {
    plan.states.iter().map(|state| &state.name).filter(|name| !is_kept(name)).find_map(|fresh| {
        let state = plan.states_resting_on(fresh).into_iter().find(|state| is_kept(state))?;
        Some((state, format!("`{fresh}` begins afresh, and `{state}` still has what it made of earlier rows")))
    })
}

/// A view that changes and is not stored can give a new one all its rows only by making them again.
fn unfit_to_fill(plan: &Plan, is_kept: impl Fn(&str) -> bool) -> Stale<'_> {
    views(plan).filter(|(view, _)| !is_kept(view)).find_map(|(view, state)| {
        let input = state.inputs.iter().find(|input| input.changes && input.fill.is_none() && is_kept(&input.name))?;
        Some((
            input.name.as_str(),
            format!("the view `{view}` can't be filled from `{}`, which is not stored", input.name),
        ))
    })
}

fn cure(plan: &Plan, stale: &[&str]) -> String {
    let reset = reset_command(Vec::from_iter(stale.iter().map(|name| format!("--state {name}"))).join(" "));
    let mut stale_views = views(plan).filter(|(view, _)| stale.contains(view));
    match stale_views.find_map(|(view, state)| Some((view, state.unstored_input()?))) {
        Some((view, input)) => format!(
            "Or have all input read again with {}, since `{view}` has counted rows of `{input}`, which are not \
             stored. To go on without those rows, run {reset}",
            reset_command("--all")
        ),
        None => format!("Or have the rows made afresh with {reset}, which leaves old rows in the sinks"),
    }
}

/// Begins the fills of the views that the checkpoint's manifest lacks, and ends those of views that are gone.
pub(super) fn begin_fills(plan: &Plan, shard: Shard, checkpoint: &mut Checkpoint) {
    let stored = &checkpoint.manifest.states;
    checkpoint.fills.retain(|fill, _| stored.contains_key(users_name(fill)));
    for (view, state) in views(plan).filter(|(view, _)| !stored.contains_key(*view)) {
        for fill in state.fills().filter(|&fill| shard.index == 0 || Some(fill) != state.first_row.as_ref()) {
            checkpoint.fills.insert(fill.clone(), Vec::new());
        }
        // With no position, as after a reset of all, the input is read from its start.
        if !checkpoint.positions.is_empty() && !plan.is_replay() {
            log_new_view(view, state);
        }
    }
}

fn log_new_view(view: &str, state: &ViewState) {
    for input in &state.inputs {
        if input.fill.is_some() {
            tracing::info!("The view `{view}` is new, and fills itself from `{}`", input.name);
        }
        if input.has_unstored_rows {
            tracing::warn!(
                "The view `{view}` is new, and starts without the earlier rows of `{}`, which are not stored. To count \
                 those too, stop the job and run `tine recompute` with `--state {view}`",
                input.name
            );
        }
    }
}
