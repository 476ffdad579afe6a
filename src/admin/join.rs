//! What the checkpoints of all shards say together of the job's input.

use crate::{
    base::Result,
    plan::Plan,
    state::{Beginning, Checkpoint, History, Manifest, Watermarks},
};
use std::sync::Arc;

/// A checkpoint with the shards' latest time, and with all their positions, watermarks and history.
pub(crate) fn join_checkpoints(plan: &Plan, shards: &[&Checkpoint]) -> Result<Checkpoint> {
    let time_ms = shards.iter().map(|each| each.time_ms).fold(0, i64::max);
    let mut joined = Checkpoint::first(Manifest::clone(&shards[0].manifest), time_ms);
    joined.inputs = shards[0].inputs.clone();
    joined.closing = shards[0].closing.clone();
    // Cells move between shards with their txids, which a shard's own txid at a reset says nothing of.
    joined.set_back = shards.iter().filter_map(|each| each.set_back).min_by_key(|set_back| set_back.txid);
    for node in &plan.spouts {
        let name = node.name.to_string();
        let positions = shards.iter().filter_map(|each| each.positions.get(&name).cloned()).collect();
        joined.positions.insert(name.clone(), node.factory.join(positions)?);
        let watermarks = shards.iter().map(|each| each.watermarks.get(&name).cloned().unwrap_or_default());
        if node.time.is_some()
            && let Some(watermarks) = watermarks.reduce(join_watermarks)
        {
            joined.watermarks.insert(name, watermarks);
        }
    }
    joined.history = Arc::new(join_histories(plan, shards)?);
    Ok(joined)
}

/// What any one shard lacks of its history, the job lacks.
fn join_histories(plan: &Plan, shards: &[&Checkpoint]) -> Result<History> {
    let mut joined = History { results: shards[0].history.results.clone(), ..History::default() };
    for (name, provenance) in &mut joined.results {
        let is_whole = |each: &&Checkpoint| each.history.results.get(name).is_some_and(|own| own.is_whole);
        provenance.is_whole = shards.iter().all(is_whole);
    }
    for node in &plan.spouts {
        let beginnings = Vec::from_iter(shards.iter().filter_map(|each| each.history.spouts.get(&*node.name)));
        let starts = Vec::from_iter(beginnings.iter().filter_map(|beginning| beginning.position().cloned()));
        let began = if starts.len() == shards.len() { Some(node.factory.join(starts)?) } else { None };
        let reset = beginnings.iter().rfind(|beginning| matches!(beginning, Beginning::Reset { .. }));
        let beginning = match (reset, began) {
            (Some(Beginning::Reset { change, .. }), began) => Beginning::Reset { change: change.clone(), began },
            (_, Some(began)) => Beginning::At(began),
            (_, None) => continue,
        };
        joined.spouts.insert(node.name.to_string(), beginning);
    }
    Ok(joined)
}

/// Joins two shards' watermarks of one spout.
///
/// The lesser watermark is safe: no window has fired past it, and no row that has yet to come is late by it.
fn join_watermarks(mut joined: Watermarks, other: Watermarks) -> Watermarks {
    joined.watermark = joined.watermark.min(other.watermark);
    joined.greatest = joined.greatest.max(other.greatest);
    for (origin, time) in other.origins {
        let known = joined.origins.entry(origin).or_insert(time);
        *known = time.max(*known);
    }
    joined
}
