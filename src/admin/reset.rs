//! A reset: the last checkpoint, committed again with states or positions changed.
//!
//! That is one record of the ledger, so a crash leaves all of it or none. The txid stays, and later batches go on from it.

use crate::{
    base::{Error, ErrorKind, Result, reset_command, unknown_name},
    data::show_time,
    engine::{Engine, drain_first, identity, open_ledger, open_spout},
    ledger::{End, Head},
    operator::WindowShape,
    plan::Plan,
    runtime::{Holds, Time},
    spout::{Environment, Moved, ResetTarget},
    state::{Checkpoint, Closing, Exchanged, Receipt, SetBack, journal::Stored, users_name},
};
use std::{collections::BTreeSet, sync::Arc};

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

    /// The checkpoint that it would commit, and a line for each change.
    pub(crate) async fn applied(
        &self,
        plan: &Plan,
        environment: &Environment,
        head: &Head,
        now_ms: i64,
    ) -> Result<(Checkpoint, Vec<String>)> {
        let mut draft = Draft { plan, checkpoint: head.checkpoint.clone(), lines: Vec::new() };
        let mut needs_drain = false;
        match &self.0 {
            Change::All => {
                draft.stored_states().iter().for_each(|name| draft.drop_state(name));
                head.checkpoint.positions.keys().try_for_each(|spout| draft.forget(spout))?;
                (draft.checkpoint.closing, draft.checkpoint.needed_from) = (Closing::NotBegun, Some(head.offset));
                draft.set_clock_back(now_ms);
                draft.checkpoint.receipts = plan.targets.keys().map(|name| (name.clone(), Receipt::BLANK)).collect();
            }
            Change::Sink(name) => {
                check_known("sink", name, &plan.targets.keys().cloned().collect())?;
                draft.checkpoint.receipts.insert(name.clone(), Receipt::BLANK);
                draft.lines.push(format!(
                    "sink {name}: the job goes on with it as it is, and rows that it has lost stay lost"
                ));
            }
            Change::Clock => {
                if draft.set_clock_back(now_ms) {
                    draft.refuse_ordered_windows()?;
                    let lasting = "keys with a `ttl` that the clock which ran ahead wrote count from now. Its open windows \
                                   and joins keep their times, unless their state is reset too";
                    draft.lines.push(lasting.to_owned());
                }
            }
            Change::SetAside if head.checkpoint.exchange.is_none() => {
                return Err(Error::invalid(
                    "a job of one shard has no exchange, so a `filter` step reaches every row. Add one",
                ));
            }
            Change::SetAside => {
                let line = "the exchange: rows that are in it now, and that a step fails on, go to that step's dead \
                            letters, or else to the log. Such a row may stand for several records of its key";
                draft.lines.push(line.to_owned());
            }
            Change::States(names) => {
                needs_drain = true;
                let mut known = draft.stored_states();
                known.extend(plan.states.iter().map(|state| state.name.clone()));
                for name in names {
                    check_known("state", name, &known)?;
                    draft.drop_state(name);
                }
            }
            Change::Move { spout, to } => needs_drain = draft.move_spout(spout, to, environment).await?,
            Change::Forget { spout } => {
                needs_drain = true;
                draft.forget(spout)?;
            }
            Change::Rename { spout, to } => {
                needs_drain = true;
                draft.rename(spout, to)?;
            }
        }
        // Rows on their way, and the watermarks that follow them, are of the state and the positions as they were.
        if needs_drain && head.checkpoint.exchange.as_ref().is_some_and(|exchange| !exchange.crossings.is_empty()) {
            return Err(Error::invalid(format!("its shards send each other rows. {}", drain_first(plan))));
        }
        if std::mem::take(&mut draft.checkpoint.is_resharding) {
            draft.lines.push("the reshard that did not end is given up".to_owned());
        }
        if !draft.lines.is_empty() && plan.users_states().next().is_some() {
            draft
                .lines
                .push("your own stores: they keep what they hold, a batch that did not commit included".to_owned());
        }
        Ok((draft.checkpoint, draft.lines))
    }
}

fn check_known(what: &str, name: &str, known: &BTreeSet<String>) -> Result<()> {
    if known.contains(name) {
        return Ok(());
    }
    Err(Error::invalid(unknown_name(what, name, known)))
}

struct Draft<'a> {
    plan: &'a Plan,
    checkpoint: Checkpoint,
    lines: Vec<String>,
}

impl Draft<'_> {
    fn stored_states(&self) -> BTreeSet<String> {
        self.checkpoint.manifest.states.keys().map(|name| users_name(name).to_owned()).collect()
    }

    fn planned_spouts(&self) -> BTreeSet<String> {
        self.plan.spouts.iter().map(|spout| spout.name.to_string()).collect()
    }

    fn drop_state(&mut self, name: &str) {
        let Checkpoint { manifest, dropped, closing, .. } = &mut self.checkpoint;
        let (states, before) = (&mut Arc::make_mut(manifest).states, dropped.len());
        dropped.extend(states.extract_if(.., |stored, _| users_name(stored) == name).map(|(_, state)| state.id));
        if matches!(closing, Closing::Emitting { state, .. } if dropped.contains(state)) {
            // The states before it have emitted their rows. Where it has left the topology, there is no telling which.
            let mut later = self.plan.final_states.iter().skip_while(|state| *state != name);
            let next = later.next().map(|_| later.find_map(|state| states.get(state)));
            *closing = match next {
                None => Closing::NotBegun,
                Some(None) => Closing::Done,
                Some(Some(next)) => Closing::Emitting { state: next.id, after: None },
            };
        }
        self.lines.extend((dropped.len() > before).then(|| format!("state {name}: all its rows are dropped")));
    }

    /// A key's sliding windows and sessions fire in order, so after later ones it would take no row of an earlier time.
    fn refuse_ordered_windows(&self) -> Result<()> {
        let mut flags = Vec::new();
        for state in self.plan.states.iter().filter(|state| self.checkpoint.manifest.states.contains_key(&state.name)) {
            if let Holds::Windows(shape, Time::Processing) = &state.holds
                && !shape.tumbles()
                && !matches!(shape, WindowShape::Count(_))
            {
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

    /// Gives whether the job was ahead.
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

    fn forget(&mut self, spout: &str) -> Result<()> {
        let planned = self.planned_spouts();
        check_known("spout", spout, &planned.iter().chain(self.checkpoint.positions.keys()).cloned().collect())?;
        self.checkpoint.watermarks.remove(spout);
        if self.checkpoint.positions.remove(spout).is_some() {
            let then = if planned.contains(spout) { ", so it begins as at a first start" } else { "" };
            self.lines.push(format!("spout {spout}: its position is forgotten{then}"));
            self.forget_recorded(spout);
        }
        Ok(())
    }

    /// Gives whether it goes back.
    async fn move_spout(&mut self, spout: &str, to: &ResetTarget, environment: &Environment) -> Result<bool> {
        check_known("spout", spout, &self.planned_spouts())?;
        let mut has_gone_back = false;
        for node in self.plan.spouts.iter().filter(|node| *node.name == *spout) {
            let positions = &mut self.checkpoint.positions;
            let moved = open_spout(node, environment).await?.moved(positions.remove(spout), to).await;
            let Moved { position, mut lines, goes_back } = moved.map_err(|error| node.blame(error))?;
            positions.extend(position.map(|position| (spout.to_owned(), position)));
            has_gone_back |= goes_back;
            if goes_back && self.checkpoint.watermarks.remove(spout).is_some() {
                lines.push("its watermark starts afresh, so windows that have fired may fire again".to_owned());
            }
            self.lines.extend(lines.iter().map(|line| format!("spout {spout}: {line}")));
        }
        self.forget_recorded(spout);
        Ok(has_gone_back)
    }

    fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        check_known("spout", new, &self.planned_spouts())?;
        let Checkpoint { positions, watermarks, planned, .. } = &mut self.checkpoint;
        if positions.contains_key(new) {
            return Err(Error::invalid(format!("the spout `{new}` has a position already. Nothing was changed")));
        }
        check_known("stored spout", old, &positions.keys().cloned().collect())?;
        fn rename<T>(map: &mut std::collections::BTreeMap<String, T>, old: &str, new: &str) {
            let moved = map.remove(old);
            map.extend(moved.map(|value| (new.to_owned(), value)));
        }
        rename(positions, old, new);
        rename(watermarks, old, new);
        for batch in planned {
            rename(&mut batch.until, old, new);
            rename(&mut batch.records, old, new);
        }
        self.lines.push(format!("spout {new}: goes on from where {old} stood"));
        Ok(())
    }

    /// Its recorded ranges start at its old position. Other spouts keep theirs.
    fn forget_recorded(&mut self, spout: &str) {
        for batch in &mut self.checkpoint.planned {
            if batch.until.remove(spout).and(batch.records.remove(spout)).is_some() {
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
        // It needs no cells, so a store that can't be read is no obstacle.
        let stored = Stored::read(&*self.store).await.unwrap_or(Stored::Nothing);
        let description = open_ledger(&*self.ledger, &stored, self.plan.shards() > 1).await?.ok_or_else(never_ran)?;
        let seen = self.ledger.head(End::Stable).await?.ok_or_else(never_ran)?;
        identity(self.plan.shards(), &self.deployment, &description).check(&seen.checkpoint.manifest.identity)?;
        self.ownership.acquire().await?;
        self.ledger.fence(&description).await?;
        let head = self.ledger.head(End::True).await?.ok_or_else(never_ran)?;
        let (mut checkpoint, lines) = reset.applied(&self.plan, &self.environment, &head, self.clock.now_ms()).await?;
        if let (Change::All, Some((topic, _))) = (&reset.0, description.exchange) {
            let end = self.ledger.exchange_end().await?;
            checkpoint.exchange = Some(Exchanged::new(topic, end, self.plan.shards(), self.clock.now_ms()));
        }
        if let (Change::SetAside, Some(exchange)) = (&reset.0, &mut checkpoint.exchange) {
            exchange.sets_aside_before = Some(self.ledger.exchange_end().await?);
        }
        self.ledger.record(checkpoint).await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => {
                error.advise("The reset took effect whole or not at all. To see which, run it without --yes")
            }
            _ => error,
        })?;
        Ok(lines)
    }
}
