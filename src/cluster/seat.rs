//! The owners' group as one shard's engine sees it.

use super::{
    group::{OwnersGroup, Spare},
    watcher::{Membership, POLL, Standing},
};
use crate::{
    base::{Error, Result, Shard, blocking},
    engine::{Monitor, Ownership, Phase},
    kafka::Member,
    state::FORMAT,
};
use async_trait::async_trait;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::watch;

/// A join that takes longer than this is waiting for another member.
const SLOW_JOIN: Duration = Duration::from_secs(1);

/// How often a standby makes sure that Kafka is there.
const CONTACT_INTERVAL: Duration = Duration::from_secs(2);

/// One engine's claim to its shard.
struct Seat {
    group: Arc<OwnersGroup>,
    shard: Shard,
    monitor: Arc<Monitor>,
    /// How many shards the daemon had when it last acquired this one.
    held: AtomicUsize,
    /// Another daemon owns the shard, and this one's store should follow the ledger meanwhile.
    should_follow: watch::Sender<bool>,
}

impl OwnersGroup {
    /// The seat for a shard's engine. The daemon joins only once every shard's seat is being acquired.
    pub fn seat(self: &Arc<Self>, shard: Shard, monitor: Arc<Monitor>) -> Arc<dyn Ownership> {
        Arc::new(Seat {
            group: self.clone(),
            shard,
            monitor,
            held: AtomicUsize::new(1),
            should_follow: watch::Sender::new(false),
        })
    }
}

impl Seat {
    /// Whether the last assignment gives the daemon this shard, and all others too if it needs them.
    async fn is_assigned(&self, member: Arc<Member>, standing: &Standing) -> Result<bool> {
        if !standing.held.contains(&self.shard.partition()) {
            return Ok(false);
        }
        match self.group.spare {
            Spare::Follows | Spare::Waits => Ok(true),
            Spare::Fails => blocking(move || member.holds_all()).await,
        }
    }

    fn stand_by(&self) {
        if !self.monitor.is_standing_by() {
            let name = self.group.name();
            let reason = format!(
                "Standing by: another daemon of the group {name} owns the shard. This one takes over if it stops"
            );
            self.monitor.enter(Phase::StandingBy, Some(reason));
        }
        self.should_follow.send_replace(self.group.spare == Spare::Follows);
    }

    /// Says why the group has been silent, unless that is only because nothing has changed.
    fn explain_silence(&self, standing: &Standing, contact: Result<()>) {
        if let Err(error) = contact {
            self.monitor.enter(Phase::Waiting, Some(format!("Waiting, and unable to take over: {error}")));
            self.monitor.count_failure(&error);
        } else if !standing.has_joined {
            let name = self.group.name();
            let reason = format!(
                "Waiting for the group {name} to name an owner. One that died holds it up until the failover timeout"
            );
            self.monitor.enter(Phase::Starting, Some(reason));
        }
    }
}

/// Gives the group time to say something, and then checks that Kafka is still there.
async fn check_contact_later(member: Arc<Member>, standing: &Standing) -> Result<()> {
    let delay = if standing.has_joined { CONTACT_INTERVAL } else { SLOW_JOIN };
    tokio::time::sleep(delay).await;
    blocking(move || member.check_contact()).await
}

#[async_trait]
impl Ownership for Seat {
    async fn acquire(&self) -> Result<()> {
        let partition = self.shard.partition();
        let mut membership = self.group.enter(self.shard).await?;
        // Without contact, the monitor goes on saying so, and does not say that the daemon stands by.
        let mut has_contact = true;
        loop {
            let Membership { member, standing } = membership.borrow_and_update().clone();
            if let Some(refusal) = standing.refusal {
                return Err(refusal);
            }
            if self.is_assigned(member.clone(), &standing).await? {
                // After a stall, what this daemon last heard from the group may be long out of date.
                let is_confirmed = blocking(move || member.confirm(partition)).await?;
                if is_confirmed {
                    self.held.store(standing.held.len(), Relaxed);
                    self.should_follow.send_replace(false);
                    return Ok(());
                }
                tokio::time::sleep(POLL).await;
                continue;
            }
            if standing.has_joined && self.group.spare == Spare::Fails {
                let name = self.group.name();
                return Err(Error::failed(format!(
                    "a daemon of the group {name} owns the shard. Stop it and its standbys first. If it was killed, wait \
                     for the failover timeout. Nothing was changed"
                )));
            }
            if standing.has_joined && has_contact {
                self.stand_by();
            }
            tokio::select! {
                _ = membership.changed() => has_contact = true,
                contact = check_contact_later(member, &standing) => {
                    has_contact = contact.is_ok();
                    self.explain_silence(&standing, contact);
                }
            }
        }
    }

    async fn standing_by(&self) {
        self.should_follow.subscribe().wait_for(|should_follow| *should_follow).await.ok();
    }

    fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    async fn lost(&self) {
        let Some(mut membership) = self.group.membership() else { return };
        let is_over = |membership: &Membership| {
            let held = &membership.standing.held;
            !held.contains(&self.shard.partition()) || held.len() > self.held()
        };
        membership.wait_for(is_over).await.ok();
    }

    async fn are_all_up_to_date(&self) -> Result<bool> {
        let Some(membership) = self.group.membership() else { return Ok(false) };
        let member = membership.borrow().member.clone();
        Ok(blocking(move || member.common_format()).await? >= FORMAT)
    }

    async fn release(&self) {
        self.group.withdraw(self.shard).await;
    }
}
