//! A shard's open spouts: where each stands after the last cut, and whether it has caught up.

use crate::{
    base::{Error, Result, Txid, reset_command},
    data::Origin,
    engine::{Engine, Goal},
    runtime::SpoutNode,
    spout::{Cut, CutRequest, OpenSpout, Part, Replay, Supply},
    state::Positions,
};
use std::collections::BTreeSet;
use tokio_util::sync::CancellationToken;

/// What one spout does in a cut.
pub(super) enum Instruction {
    /// The spout reads new records.
    Read(CutRequest),
    /// The spout reads its part of a recorded batch again.
    Replay(Replay),
    /// The spout gives nothing, and keeps its position.
    Wait,
}

/// How far a spout has come with `load_first`, which makes the other spouts wait until it has caught up once.
enum Load {
    /// A busy topic may never have all its partitions at their ends at once, so each need only have been there.
    Loading { caught_up: BTreeSet<Origin> },
    /// The spout has caught up, or nothing waits for it.
    Done,
}

/// An open spout, and what its cuts have said of it.
struct TrackedSpout<'a> {
    node: &'a SpoutNode,
    open: Box<dyn OpenSpout>,
    /// What the spout had left after its last cut.
    supply: Supply,
    load: Load,
}

pub(super) struct Spouts<'a> {
    goal: Goal,
    /// In the plan's order.
    spouts: Vec<TrackedSpout<'a>>,
    positions: Positions,
}

impl<'a> Spouts<'a> {
    pub fn new(engine: &'a Engine, open: Vec<Box<dyn OpenSpout>>, positions: Positions) -> Self {
        assert_eq!(open.len(), engine.plan.spouts.len(), "recovery opens every spout of the plan");
        // A drain reads no new input, so its spouts count as caught up throughout.
        let mut spouts = Vec::new();
        for (node, open) in engine.plan.spouts.iter().zip(open) {
            spouts.push(TrackedSpout { node, open, supply: Supply::CaughtUp, load: Load::Done });
        }
        let mut spouts = Self { goal: engine.goal, spouts, positions };
        spouts.forget_catching_up();
        spouts
    }

    /// Makes each spout show anew, in a later cut, that it has caught up.
    pub fn forget_catching_up(&mut self) {
        if self.goal.is_drain() {
            return;
        }
        for spout in &mut self.spouts {
            spout.supply = Supply::Some;
            if spout.node.loads_first {
                spout.load = Load::Loading { caught_up: BTreeSet::new() };
            }
        }
    }

    /// Where the spouts stand after the last cut that was accepted.
    pub fn positions(&self) -> &Positions {
        &self.positions
    }

    /// Whether a spout with `load_first` has yet to catch up.
    pub fn is_loading(&self) -> bool {
        self.spouts.iter().any(|spout| matches!(spout.load, Load::Loading { .. }))
    }

    /// Whether each spout has given all that it has for now.
    pub fn are_caught_up(&self) -> bool {
        self.spouts.iter().all(|spout| matches!(spout.supply, Supply::CaughtUp | Supply::Ended))
    }

    pub fn have_all_ended(&self) -> bool {
        self.spouts.iter().all(|spout| spout.supply == Supply::Ended)
    }

    /// This is also true where no spout is finite.
    pub fn have_finite_ended(&self) -> bool {
        let mut finite = self.spouts.iter().filter(|spout| spout.node.factory.kind().is_finite);
        finite.all(|spout| spout.supply == Supply::Ended)
    }

    /// Has all spouts follow their instructions side by side. The first to fill its part of the batch cancels `hurry`.
    pub async fn cut(
        &mut self,
        txid: Txid,
        instructions: Vec<Instruction>,
        hurry: &CancellationToken,
    ) -> Result<Vec<Option<Cut>>> {
        let mut cuts = Vec::new();
        for (spout, instruction) in self.spouts.iter_mut().zip(instructions) {
            cuts.push(spout.cut(txid, instruction, hurry));
        }
        futures::future::try_join_all(cuts).await
    }

    /// Moves a spout past its cut, and gives the cut's records.
    pub fn accept(&mut self, index: usize, cut: Cut) -> Vec<Part> {
        let spout = &mut self.spouts[index];
        spout.note_loading(&cut);
        if !self.goal.is_drain() {
            spout.supply = cut.supply;
        }
        self.positions.insert(spout.node.name.to_string(), cut.position);
        cut.parts
    }

    /// Tells the spouts that the batches up to `txid` have committed, and where that one ended.
    pub async fn ack(&mut self, txid: Txid, mut positions: Positions) -> Result<()> {
        for spout in &mut self.spouts {
            let position = positions.remove(&*spout.node.name).unwrap_or_default();
            spout.open.ack(txid, position).await?;
        }
        Ok(())
    }
}

impl TrackedSpout<'_> {
    async fn cut(&mut self, txid: Txid, instruction: Instruction, hurry: &CancellationToken) -> Result<Option<Cut>> {
        let outcome = match instruction {
            Instruction::Read(request) => self.open.cut(request).await,
            Instruction::Replay(part) => self.replay(txid, part).await,
            Instruction::Wait => return Ok(None),
        };
        let cut = outcome.map_err(|error| self.node.blame(error))?;
        if cut.supply == Supply::Plenty {
            hurry.cancel();
        }
        Ok(Some(cut))
    }

    /// Fails unless the spout still has as many records as were recorded.
    async fn replay(&mut self, txid: Txid, part: Replay) -> Result<Cut> {
        let recorded = part.records;
        let cut = self.open.replay(part).await?;
        if cut.count() != recorded {
            return Err(Error::failed(format!(
                "batch {txid} had {recorded} records, and {} are there now, so it can't be replayed exactly. \
                 To go on with the records that are left, run {}",
                cut.count(),
                reset_command(format_args!("--spout {} --to committed", self.node.name))
            )));
        }
        Ok(cut)
    }

    fn note_loading(&mut self, cut: &Cut) {
        let Load::Loading { caught_up } = &mut self.load else { return };
        for (origin, supply) in &cut.origins {
            if *supply == Supply::CaughtUp {
                caught_up.insert(origin.clone());
            }
        }
        let has_each_caught_up = !caught_up.is_empty() && caught_up.len() >= cut.origins.len();
        if has_each_caught_up || matches!(cut.supply, Supply::CaughtUp | Supply::Ended) {
            self.load = Load::Done;
        }
    }
}
