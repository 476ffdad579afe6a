//! `join`: an equi-join of any number of streams, within one batch.

use super::sides::{JoinPlan, JoinSide, JoinSpec, KeyPlacement, streams_of};
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result},
    data::{CHUNK_ROWS, Chunk, Stamp},
    logical::{Context, Derived, Doubt, InputSide, Lowering, Operation, Pairing, RowOrder},
    runtime::{Operator, Output},
    topology::{Stream, Topology},
};
use arrow::{
    array::{Array, ArrayRef, UInt32Array, new_null_array},
    compute::{interleave, take},
};
use async_trait::async_trait;
use std::sync::Arc;

impl Topology {
    /// Joins streams on equal keys, within each batch. A key with a null matches nothing.
    ///
    /// A row has the key once, then each side's other fields. `names` renames them all, unless it is empty.
    pub fn join(&self, sides: &[JoinSide], names: &[&str]) -> Stream {
        self.combine(&streams_of(sides), BatchJoinNode(JoinSpec::new(sides, names, KeyPlacement::Leading)))
    }

    /// As [`Self::join`], but a row has each side whole. One that it lacks is all nulls, key included.
    pub fn join_preserving(&self, sides: &[JoinSide], names: &[&str]) -> Stream {
        self.combine(&streams_of(sides), BatchJoinNode(JoinSpec::new(sides, names, KeyPlacement::WithEachSide)))
    }
}

struct BatchJoinNode(JoinSpec);

impl Operation for BatchJoinNode {
    fn name(&self) -> &'static str {
        "join"
    }

    fn arguments(&self) -> String {
        self.0.describe()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let join = self.0.bind(context)?;
        let output = join.properties(context.input()).per_batch(context.label);
        let doubt = Doubt::per_batch(
            "an order and its payment meet only if they happen to be in the same one",
            "Write the join as a view, give it `within` and a `state`, or look one side up in a table with `state_query`",
        );
        Ok(Derived { order: RowOrder::MadeBy(join.key_names()), ..output.into() }.doubting([doubt]))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let plan = Arc::new(self.0.bind(context)?);
        let sides = plan.sides.iter().map(|side| InputSide { routing: side.keyed.routing(), limit: None });
        lowering.bring_together(sides.collect(), Pairing::WithinBatch);
        lowering.buffering(move |batch| BatchJoin {
            plan: plan.clone(),
            chunks: vec![Vec::new(); plan.sides.len()],
            held: HeldMemory::new(&batch.memory),
        });
        Ok(())
    }
}

struct BatchJoin {
    plan: Arc<JoinPlan>,
    /// By side.
    chunks: Vec<Vec<Chunk>>,
    held: HeldMemory,
}

/// One row of one side. Sorting these brings each key's rows together, side by side and in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SideRow {
    group: u32,
    side: u32,
    row: u32,
}

/// A row with a null in its key matches nothing, so it gets a group of its own, numbered from here.
const FIRST_LONE_GROUP: u32 = u32::MAX / 2;

/// Joined rows that have yet to be emitted.
struct Joined<'a> {
    plan: &'a JoinPlan,
    /// All the rows of each side.
    sides: &'a [Chunk],
    /// By side, its row in each joined row.
    picks: Vec<Vec<Option<u32>>>,
}

impl Joined<'_> {
    /// Adds every combination of one key's rows. `matches` has them by side.
    fn add_product(&mut self, matches: &[Vec<u32>], out: &mut Output<'_>) -> Result<()> {
        let count = matches.iter().fold(1_usize, |count, rows| count.saturating_mul(rows.len().max(1)));
        for mut combination in 0..count {
            // The last side varies fastest.
            for (picks, rows) in self.picks.iter_mut().zip(matches).rev() {
                let choices = rows.len().max(1);
                picks.push(rows.get(combination % choices).copied());
                combination /= choices;
            }
            if self.len() == CHUNK_ROWS {
                self.flush(out)?;
            }
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.picks[0].len()
    }

    /// The sides that a joined row has, each with its row.
    fn present(&self, joined: usize) -> impl Iterator<Item = (usize, usize)> {
        self.picks.iter().enumerate().filter_map(move |(side, picks)| Some((side, picks[joined]? as usize)))
    }

    fn flush(&mut self, out: &mut Output<'_>) -> Result<()> {
        let rows = self.len();
        if rows == 0 {
            return Ok(());
        }
        let mut columns = match self.plan.key_placement {
            KeyPlacement::Leading => self.key_columns()?,
            KeyPlacement::WithEachSide => Vec::new(),
        };
        let stamps = self.stamps();
        for ((chunk, side), picks) in self.sides.iter().zip(&self.plan.sides).zip(&mut self.picks) {
            let picks = UInt32Array::from(std::mem::take(picks));
            for &column in &side.kept {
                let array = &chunk.columns[column];
                if array.is_empty() {
                    columns.push(new_null_array(array.data_type(), rows));
                } else {
                    columns.push(take(array, &picks, None)?);
                }
            }
        }
        let joined = Chunk::new(columns, rows);
        match stamps {
            Some((times, watermarks)) => out.emit(joined.stamped(times, watermarks)),
            None => out.emit(joined),
        }
    }

    /// The key of each joined row, from the first side that it has.
    fn key_columns(&self) -> Result<Vec<ArrayRef>> {
        let sources: Vec<(usize, usize)> = (0..self.len()).filter_map(|joined| self.present(joined).next()).collect();
        let mut columns = Vec::new();
        for field in 0..self.plan.sides[0].keyed.key.len() {
            let of_sides = self.sides.iter().zip(&self.plan.sides);
            let arrays: Vec<&dyn Array> =
                of_sides.map(|(chunk, side)| &*chunk.columns[side.keyed.key_columns[field]]).collect();
            columns.push(interleave(&arrays, &sources)?);
        }
        Ok(columns)
    }

    /// The times and the watermarks of the joined rows: the latest of their sides'. `None` unless all sides have them.
    fn stamps(&self) -> Option<(Vec<i64>, Vec<i64>)> {
        if self.sides.iter().any(|side| side.len() > 0 && side.stamps().is_none()) {
            return None;
        }
        let mut times = Vec::new();
        let mut watermarks = Vec::new();
        for joined in 0..self.len() {
            let of_sides = self.present(joined).filter_map(|(side, row)| Some(self.sides[side].stamps()?.get(row)));
            let latest = of_sides.reduce(Stamp::latest)?;
            times.push(latest.time);
            watermarks.push(latest.watermark);
        }
        Some((times, watermarks))
    }
}

/// The rows of all sides, sorted by key.
fn sort_by_key(plan: &JoinPlan, sides: &[Chunk]) -> Vec<SideRow> {
    let mut keys = Groups::default();
    let mut groups = Vec::new();
    let mut rows = Vec::new();
    let mut next_lone_group = FIRST_LONE_GROUP;
    for (side, (input, chunk)) in plan.sides.iter().zip(sides).enumerate() {
        input.keyed.assign(chunk, &mut keys, &mut groups);
        for (row, &group) in groups.iter().enumerate() {
            let mut entry = SideRow { group, side: side as u32, row: row as u32 };
            if input.keyed.has_null_key(chunk, row) {
                entry.group = next_lone_group;
                next_lone_group += 1;
            }
            rows.push(entry);
        }
    }
    rows.sort_unstable();
    rows
}

#[async_trait]
impl Operator for BatchJoin {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory() + chunk.len() * 2 * size_of::<SideRow>())?;
        self.chunks[chunk.side].push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let mut sides = Vec::new();
        for (input, chunks) in plan.sides.iter().zip(std::mem::take(&mut self.chunks)) {
            sides.push(Chunk::concat(&chunks, &input.keyed.fields)?);
        }
        let mut joined = Joined { plan, sides: &sides, picks: vec![Vec::new(); sides.len()] };
        let mut matches = vec![Vec::new(); sides.len()];
        for of_one_key in sort_by_key(plan, &sides).chunk_by(|a, b| a.group == b.group) {
            for rows in &mut matches {
                rows.clear();
            }
            for entry in of_one_key {
                matches[entry.side as usize].push(entry.row);
            }
            let lacks_a_side = matches.iter().zip(&plan.sides).any(|(rows, side)| rows.is_empty() && !side.is_outer);
            if !lacks_a_side {
                joined.add_product(&matches, out)?;
            }
        }
        joined.flush(out)
    }
}
