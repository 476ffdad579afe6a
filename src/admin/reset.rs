//! A reset: the last checkpoint, committed again with states or positions changed.
//!
//! That is one record of the ledger, so a crash leaves all of it or none. The txid stays, and later batches go on
//! from it. A dropped state only leaves the manifest: later batches delete its cells.

use crate::{
    base::{Error, ErrorKind, Result, reset_command, unknown_name},
    data::show_time,
    engine::{Engine, drain_first, identity, open_ledger, open_spout},
    ledger::{End, Head},
    plan::Plan,
    spout::{Environment, Moved, ResetTarget},
    state::{
        Beginning, Checkpoint, Closing, Exchanged, Position, Receipt, SetBack, StateId, Switch, SwitchStage,
        journal::Stored, users_name,
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A change to a stopped job, for [`Daemon::reset`](crate::Daemon::reset).
#[derive(Clone, Debug)]
pub struct Reset(Change);

#[derive(Clone, Debug)]
enum Change {
    All,
    Clock,
    Sink(String),
    SetAside,
    States(Vec<String>),
    Move { spout: String, to: ResetTarget },
    Forget { spout: String },
    Rename { spout: String, to: String },
}

impl Reset {
    /// Drops every state, and forgets every spout's position.
    pub fn all() -> Self {
        Self(Change::All)
    }

    /// Drops these states. Spouts stay where they are.
    pub fn states(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Change::States(names.into_iter().map(Into::into).collect()))
    }

    /// Moves a spout, and keeps all state. `to` is as `tine reset --to` takes it.
    pub fn move_spout(spout: &str, to: &str) -> Result<Self> {
        Ok(Self(Change::Move { spout: spout.to_owned(), to: ResetTarget::parse(to)? }))
    }

    /// Forgets a spout's position. If the topology still has it, it begins as at a first start.
    pub fn forget_spout(spout: &str) -> Self {
        Self(Change::Forget { spout: spout.to_owned() })
    }

    /// Hands the position of a spout that was renamed to its new name.
    pub fn rename_spout(old: &str, new: &str) -> Self {
        Self(Change::Rename { spout: old.to_owned(), to: new.to_owned() })
    }

    /// Sets the job's processing time back to this machine's clock, after a run whose clock was ahead.
    pub fn clock() -> Self {
        Self(Change::Clock)
    }

    /// Goes on with a Postgres table as it is, though it has lost batches. `name` is as `postgres:DATABASE/TABLE`.
    pub fn sink(name: &str) -> Self {
        Self(Change::Sink(name.to_owned()))
    }

    /// Has the next run set aside those of the rows now in the exchange that a step fails on. State and positions stay.
    pub fn set_aside() -> Self {
        Self(Change::SetAside)
    }

    /// Works out what the reset would commit after `head`. It writes nothing.
    pub(crate) async fn apply<'a>(
        &self,
        plan: &'a Plan,
        environment: &Environment,
        head: &Head,
        now_ms: i64,
    ) -> Result<Draft<'a>> {
        let mut draft = Draft { plan, checkpoint: head.checkpoint.clone(), lines: Vec::new() };
        match &self.0 {
            Change::All => draft.reset_all(head.offset, now_ms)?,
            Change::Clock => draft.reset_clock(now_ms)?,
            Change::Sink(name) => draft.accept_sink(name)?,
            Change::SetAside => draft.announce_set_aside()?,
            Change::States(names) => {
                draft.drop_states(names)?;
                draft.require_drained()?;
            }
            Change::Move { spout, to } => {
                let goes_back = draft.move_spout(spout, to, environment).await?;
                if goes_back {
                    draft.require_drained()?;
                }
            }
            Change::Forget { spout } => {
                draft.forget_spout(spout)?;
                draft.require_drained()?;
            }
            Change::Rename { spout, to } => {
                draft.rename_spout(spout, to)?;
                draft.require_drained()?;
            }
        }
        if draft.checkpoint.is_resharding {
            draft.checkpoint.is_resharding = false;
            draft.lines.push("the reshard that did not end is given up".to_owned());
        }
        if !draft.lines.is_empty() && plan.users_states().next().is_some() {
            let line = "your own stores: they keep what they hold, a batch that did not commit included";
            draft.lines.push(line.to_owned());
        }
        Ok(draft)
    }
}

fn check_known(what: &str, name: &str, known: &BTreeSet<String>) -> Result<()> {
    if known.contains(name) {
        return Ok(());
    }
    Err(Error::invalid(unknown_name(what, name, known)))
}

fn rename_key<T>(map: &mut BTreeMap<String, T>, old: &str, new: &str) {
    if let Some(value) = map.remove(old) {
        map.insert(new.to_owned(), value);
    }
}

/// The checkpoint that a reset would commit, and a line for the user about each change in it.
pub(crate) struct Draft<'a> {
    plan: &'a Plan,
    checkpoint: Checkpoint,
    pub lines: Vec<String>,
}

impl Draft<'_> {
    /// `ledger_offset` is where the ledger stands. No state needs a record before it from now on.
    fn reset_all(&mut self, ledger_offset: i64, now_ms: i64) -> Result<()> {
        for name in self.stored_states() {
            self.drop_state(&name);
        }
        let spouts: Vec<String> = self.checkpoint.positions.keys().cloned().collect();
        for spout in spouts {
            self.forget_spout(&spout)?;
        }
        self.checkpoint.history = Arc::default();
        if let Some(Switch { stage: SwitchStage::Correcting(corrections), .. }) = self.checkpoint.switch.take() {
            self.checkpoint.dropped.push(corrections);
            self.lines.push("the corrections of a recompute that have yet to be sent are dropped".to_owned());
        }
        self.checkpoint.closing = Closing::NotBegun;
        self.checkpoint.need_nothing_before(ledger_offset);
        self.set_clock_back(now_ms);
        self.checkpoint.receipts = self.plan.targets.keys().map(|name| (name.clone(), Receipt::BLANK)).collect();
        Ok(())
    }

    fn reset_clock(&mut self, now_ms: i64) -> Result<()> {
        let was_ahead = self.set_clock_back(now_ms);
        if was_ahead {
            self.refuse_ordered_windows()?;
            let line = "keys with a `ttl` that the clock which ran ahead wrote count from now. Its open windows \
                        and joins keep their times, unless their state is reset too";
            self.lines.push(line.to_owned());
        }
        Ok(())
    }

    fn accept_sink(&mut self, name: &str) -> Result<()> {
        check_known("sink", name, &self.plan.targets.keys().cloned().collect())?;
        self.checkpoint.receipts.insert(name.to_owned(), Receipt::BLANK);
        self.lines.push(format!("sink {name}: the job goes on with it as it is, and rows that it has lost stay lost"));
        Ok(())
    }

    /// The change itself needs the end of the exchange, so [`Engine::reset`] makes it.
    fn announce_set_aside(&mut self) -> Result<()> {
        if self.checkpoint.exchange.is_none() {
            return Err(Error::invalid(
                "a job of one shard has no exchange, so a `filter` step reaches every row. Add one",
            ));
        }
        let line = "the exchange: rows that are in it now, and that a step fails on, go to that step's dead \
                    letters, or else to the log. Such a row may stand for several records of its key";
        self.lines.push(line.to_owned());
        Ok(())
    }

    /// Refuses while rows may be in the exchange. They and the watermarks that follow them are of the state and the
    /// positions as they were.
    fn require_drained(&self) -> Result<()> {
        if self.checkpoint.exchange.as_ref().is_some_and(|exchange| !exchange.edges.is_empty()) {
            return Err(Error::invalid(format!("the job's shards send each other rows. {}", drain_first(self.plan))));
        }
        Ok(())
    }

    fn stored_states(&self) -> BTreeSet<String> {
        self.checkpoint.manifest.states.keys().map(|name| users_name(name).to_owned()).collect()
    }

    fn planned_spouts(&self) -> BTreeSet<String> {
        self.plan.spouts.iter().map(|spout| spout.name.to_string()).collect()
    }

    fn drop_states(&mut self, names: &[String]) -> Result<()> {
        let mut known = self.stored_states();
        known.extend(self.plan.states.iter().map(|state| state.name.clone()));
        for name in names {
            check_known("state", name, &known)?;
            self.drop_state(name);
            if let Some(input) = self.plan.state(name).ok().and_then(|state| state.view.as_ref()?.unstored_input()) {
                self.lines
                    .push(format!("view {name}: it begins without the earlier rows of {input}, which are not stored"));
            }
        }
        if !self.lines.is_empty() {
            self.name_stale_sinks(names);
        }
        Ok(())
    }

    /// A sink that holds a row for each key keeps those which the dropped states don't give again.
    fn name_stale_sinks(&mut self, dropped: &[String]) {
        for (name, sink) in self.plan.keyed_sinks() {
            let is_dropped = |state: &&str| dropped.iter().any(|name| name == state);
            if sink.is_table && self.plan.states_upstream(sink.node).iter().any(is_dropped) {
                self.lines.push(format!(
                    "sink {name}: gets no deletes, so it may keep old rows. `tine recompute` in place of this sends them"
                ));
            }
        }
    }

    /// Drops a user's state, and the hidden keyspaces that serve it.
    fn drop_state(&mut self, name: &str) {
        let states = &mut Arc::make_mut(&mut self.checkpoint.manifest).states;
        let ids: Vec<StateId> =
            states.extract_if(.., |stored, _| users_name(stored) == name).map(|(_, state)| state.id).collect();
        self.checkpoint.dropped.extend(&ids);
        if let Closing::Emitting { state, .. } = &self.checkpoint.closing
            && self.checkpoint.dropped.contains(state)
        {
            self.checkpoint.closing = self.closing_after(name);
        }
        if !ids.is_empty() {
            self.lines.push(format!("state {name}: all its rows are dropped"));
        }
    }

    /// Where `emit: final` goes on once the state that was emitting is dropped. The states before that one have
    /// emitted their rows. If it has left the topology, there is no telling which those are.
    fn closing_after(&self, dropped: &str) -> Closing {
        let final_states = &self.plan.final_states;
        let Some(index) = final_states.iter().position(|state| state == dropped) else { return Closing::NotBegun };
        match final_states[index + 1..].iter().find_map(|state| self.checkpoint.manifest.states.get(state)) {
            Some(next) => Closing::Emitting { state: next.id, after: None },
            None => Closing::Done,
        }
    }

    /// A key's sliding windows and sessions fire in order, so after later ones it would take no row of an earlier
    /// time.
    fn refuse_ordered_windows(&self) -> Result<()> {
        let mut flags = Vec::new();
        for state in self.plan.states.iter().filter(|state| self.checkpoint.manifest.states.contains_key(&state.name)) {
            if state.needs_rising_clock {
                flags.push(format!("--state {}", state.name));
            }
        }
        if flags.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "sliding windows and sessions can't go back in time. First drop those that are open, with {}",
            reset_command(flags.join(" "))
        )))
    }

    /// Takes the job's processing time back to `now_ms`. Gives whether it was ahead of that.
    fn set_clock_back(&mut self, now_ms: i64) -> bool {
        let Checkpoint { txid, time_ms, set_back, planned, .. } = &mut self.checkpoint;
        let latest_ms = planned.iter().map(|batch| batch.time_ms).fold(*time_ms, i64::max);
        if latest_ms <= now_ms {
            return false;
        }
        *time_ms = now_ms.min(*time_ms);
        for batch in planned {
            batch.time_ms = now_ms.min(batch.time_ms);
        }
        *set_back = Some(SetBack { txid: *txid, time_ms: now_ms });
        let ahead = show_time(latest_ms.saturating_mul(1000));
        self.lines.push(format!("processing time: goes back from {ahead} to this machine's clock"));
        true
    }

    fn forget_spout(&mut self, spout: &str) -> Result<()> {
        let planned = self.planned_spouts();
        check_known("spout", spout, &planned.iter().chain(self.checkpoint.positions.keys()).cloned().collect())?;
        self.checkpoint.watermarks.remove(spout);
        if self.checkpoint.positions.remove(spout).is_some() {
            let then = if planned.contains(spout) { ", so it begins as at a first start" } else { "" };
            self.lines.push(format!("spout {spout}: its position is forgotten{then}"));
            let is_read_on = planned.contains(spout);
            let beginning = Beginning::Reset { change: "its position was forgotten".to_owned(), began: None };
            self.note_beginning(spout, is_read_on.then_some(beginning));
            self.forget_recorded(spout);
        }
        Ok(())
    }

    /// Gives whether the spout goes back, to records that it has read.
    async fn move_spout(&mut self, spout: &str, to: &ResetTarget, environment: &Environment) -> Result<bool> {
        check_known("spout", spout, &self.planned_spouts())?;
        let mut has_gone_back = false;
        for node in self.plan.spouts.iter().filter(|node| *node.name == *spout) {
            let positions = &mut self.checkpoint.positions;
            let moved = open_spout(node, environment).await?.moved(positions.remove(spout), to).await;
            let Moved { position, mut lines, goes_back } = moved.map_err(|error| node.blame(error))?;
            if let Some(position) = position {
                positions.insert(spout.to_owned(), position);
            }
            if let Some(first_move) = lines.first() {
                let began = self.checkpoint.history.spouts.get(spout).and_then(Beginning::position);
                let still_holds = |began: &&Position| {
                    positions.get(spout).is_some_and(|position| node.offsets_ahead(began, position).is_none())
                };
                let began = began.filter(still_holds).cloned();
                self.note_beginning(spout, Some(Beginning::Reset { change: first_move.clone(), began }));
            }
            if goes_back {
                has_gone_back = true;
                let effect = if self.plan.is_table(spout) {
                    "its keys go through their earlier rows again, and views follow"
                } else {
                    "records count a second time"
                };
                lines.push(effect.to_owned());
                if self.checkpoint.watermarks.remove(spout).is_some() {
                    lines.push("its watermark starts afresh, so windows that have fired may fire again".to_owned());
                }
            }
            self.lines.extend(lines.iter().map(|line| format!("spout {spout}: {line}")));
        }
        self.forget_recorded(spout);
        Ok(has_gone_back)
    }

    fn rename_spout(&mut self, old: &str, new: &str) -> Result<()> {
        check_known("spout", new, &self.planned_spouts())?;
        let Checkpoint { positions, watermarks, planned, .. } = &mut self.checkpoint;
        if positions.contains_key(new) {
            return Err(Error::invalid(format!("the spout `{new}` has a position already. Nothing was changed")));
        }
        check_known("stored spout", old, &positions.keys().cloned().collect())?;
        rename_key(positions, old, new);
        rename_key(watermarks, old, new);
        for batch in planned {
            rename_key(&mut batch.until, old, new);
            rename_key(&mut batch.records, old, new);
        }
        rename_key(&mut Arc::make_mut(&mut self.checkpoint.history).spouts, old, new);
        self.lines.push(format!("spout {new}: goes on from where {old} stood"));
        Ok(())
    }

    /// Tells later replays what a spout has read. `None` is for one that has left the job.
    fn note_beginning(&mut self, spout: &str, beginning: Option<Beginning>) {
        let spouts = &mut Arc::make_mut(&mut self.checkpoint.history).spouts;
        match beginning {
            Some(beginning) => spouts.insert(spout.to_owned(), beginning),
            None => spouts.remove(spout),
        };
    }

    /// Takes a spout out of the recorded batches, whose ranges start at its old position. Other spouts keep theirs.
    fn forget_recorded(&mut self, spout: &str) {
        for batch in &mut self.checkpoint.planned {
            let until = batch.until.remove(spout);
            let records = batch.records.remove(spout);
            if until.is_some() && records.is_some() {
                let txid = batch.txid;
                self.lines.push(format!("spout {spout}: batch {txid} was recorded and not committed, and is cut anew"));
            }
        }
        self.checkpoint.planned.retain(|batch| !batch.until.is_empty());
    }
}

impl Engine {
    /// Takes the shard, commits the reset and lets go. Gives a line for each change.
    pub async fn reset(&self, reset: &Reset) -> Result<Vec<String>> {
        let outcome = self.commit_reset(reset).await;
        self.ownership.release().await;
        outcome
    }

    async fn commit_reset(&self, reset: &Reset) -> Result<Vec<String>> {
        let never_ran = || Error::failed("the job has never run, so there is nothing to reset");
        // A reset needs no cells, so a store that can't be read is no obstacle.
        let stored = Stored::read(&*self.store).await.unwrap_or(Stored::Nothing);
        let description = open_ledger(&*self.ledger, &stored, self.plan.shards() > 1).await?.ok_or_else(never_ran)?;
        let seen = self.ledger.head(End::Stable).await?.ok_or_else(never_ran)?;
        identity(self.plan.shards(), &self.deployment, &description).check(&seen.checkpoint.manifest.identity)?;
        self.ownership.acquire().await?;
        self.ledger.fence(&description).await?;
        let head = self.ledger.head(End::True).await?.ok_or_else(never_ran)?;
        let Draft { mut checkpoint, lines, .. } =
            reset.apply(&self.plan, &self.environment, &head, self.clock.now_ms()).await?;
        if let (Change::All, Some((topic, _))) = (&reset.0, description.exchange) {
            let end = self.ledger.exchange_end().await?;
            checkpoint.exchange = Some(Exchanged::new(topic, end, self.plan.shards(), self.clock.now_ms()));
        }
        if let (Change::SetAside, Some(exchange)) = (&reset.0, &mut checkpoint.exchange) {
            exchange.sets_aside_before = Some(self.ledger.exchange_end().await?);
        }
        match self.ledger.record(checkpoint).await {
            Ok(_) => Ok(lines),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Err(error.advise("The reset took effect whole or not at all. To see which, run it without --yes"))
            }
            Err(error) => Err(error),
        }
    }
}
