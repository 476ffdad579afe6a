//! `join`: an equi-join of any number of streams, within one batch.

use crate::{
    aggregate::Groups,
    base::Result,
    data::{CHUNK_ROWS, Chunk, Fields, Stamp},
    runtime::{HeldMemory, Operator, Output},
};
use arrow::{
    array::{Array, UInt32Array},
    compute::{interleave, take},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(crate) struct JoinInput {
    pub fields: Fields,
    pub key: (Fields, Vec<usize>),
    /// The columns that it gives to a joined row.
    pub kept: Vec<usize>,
    /// A joined row may lack this side.
    pub is_outer: bool,
}

pub(crate) struct JoinPlan {
    pub sides: Vec<JoinInput>,
    /// The key comes first, once, from whichever side is there.
    pub leads_with_key: bool,
}

pub(crate) struct Join {
    plan: Arc<JoinPlan>,
    chunks: Vec<Vec<Chunk>>,
    held: HeldMemory,
}

impl Join {
    pub fn new(plan: Arc<JoinPlan>) -> Self {
        Self { chunks: vec![Vec::new(); plan.sides.len()], plan, held: HeldMemory::default() }
    }

    /// `picked` has, for each side, its row in each joined row.
    fn emit(&self, sides: &[Chunk], picked: &mut [Vec<Option<u32>>], out: &mut Output<'_>) -> Result<()> {
        let (rows, mut columns) = (picked[0].len(), Vec::new());
        if self.plan.leads_with_key && rows > 0 {
            let present =
                |row: usize| picked.iter().enumerate().find_map(|(side, picks)| Some((side, picks[row]? as usize)));
            let present: Vec<_> = (0..rows).filter_map(present).collect();
            for field in 0..self.plan.sides[0].key.1.len() {
                let arrays: Vec<&dyn Array> =
                    sides.iter().zip(&self.plan.sides).map(|(rows, side)| &*rows.columns[side.key.1[field]]).collect();
                columns.push(interleave(&arrays, &present)?);
            }
        }
        let stamps = sides.iter().filter(|side| side.len() > 0).all(|side| side.stamps().is_some()).then(|| {
            let of_side = |row: usize, side: usize| Some(sides[side].stamps()?.get(picked[side][row]? as usize));
            let of_row = |row| (0..sides.len()).filter_map(|side| of_side(row, side)).reduce(Stamp::latest);
            (0..rows).filter_map(of_row).map(|stamp| (stamp.time, stamp.mark)).collect::<(Vec<_>, Vec<_>)>()
        });
        for ((rows, side), picks) in sides.iter().zip(&self.plan.sides).zip(picked) {
            let picks = UInt32Array::from(std::mem::take(picks));
            for &column in &side.kept {
                let array = &rows.columns[column];
                columns.push(if array.is_empty() {
                    arrow::array::new_null_array(array.data_type(), picks.len())
                } else {
                    take(array, &picks, None)?
                });
            }
        }
        let joined = Chunk::new(columns, rows);
        out.emit(if let Some((times, marks)) = stamps { joined.stamped(times, marks) } else { joined })
    }
}

#[async_trait]
impl Operator for Join {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory() + chunk.len() * 2 * size_of::<(u32, u32, u32)>(), out)?;
        self.chunks[chunk.side].push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (mut groups, mut assigned, mut sides) = (Groups::default(), Vec::new(), Vec::new());
        // Each row's group, side and place. A row with a null in its key matches nothing, so it is a group alone.
        let (mut entries, mut loners) = (Vec::<(u32, u32, u32)>::new(), u32::MAX / 2..);
        for (side, (plan, chunks)) in (0..).zip(self.plan.sides.iter().zip(std::mem::take(&mut self.chunks))) {
            let rows = Chunk::concat(&chunks, &plan.fields)?;
            let keys = rows.select(&plan.key.1);
            groups.assign(&keys.views(&plan.key.0), rows.len(), &mut assigned);
            for (row, &group) in (0..).zip(&assigned) {
                let has_null = keys.columns.iter().any(|column| column.is_null(row as usize));
                entries.push((if has_null { loners.next().unwrap_or(u32::MAX) } else { group }, side, row));
            }
            sides.push(rows);
        }
        entries.sort_unstable();
        let (mut picked, mut matches) = (vec![Vec::new(); sides.len()], vec![Vec::new(); sides.len()]);
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            matches.iter_mut().for_each(Vec::clear);
            group.iter().for_each(|&(_, side, row)| matches[side as usize].push(row));
            if matches.iter().zip(&self.plan.sides).any(|(rows, side)| rows.is_empty() && !side.is_outer) {
                continue;
            }
            for mut combination in
                0..matches.iter().fold(1_usize, |count, rows| count.saturating_mul(rows.len().max(1)))
            {
                // The last side varies fastest.
                for (picks, rows) in picked.iter_mut().zip(&matches).rev() {
                    picks.push(rows.get(combination % rows.len().max(1)).copied());
                    combination /= rows.len().max(1);
                }
                if picked[0].len() == CHUNK_ROWS {
                    self.emit(&sides, &mut picked, out)?;
                }
            }
        }
        self.emit(&sides, &mut picked, out)
    }
}
