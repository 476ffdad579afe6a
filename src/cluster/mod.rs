//! Who runs which shard. Daemons join a consumer group on the ledger topic, and its assignment names the owners.

mod watcher;

use crate::{
    base::{Error, Result, Shard, blocking},
    engine::{Monitor, Ownership, Phase},
    kafka::{Cluster, Member},
    ledger::KafkaLedger,
};
use async_trait::async_trait;
use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::{OnceCell, watch};
use watcher::{POLL, Standing};

/// A join that takes longer than this is waiting for another member.
const SLOW_JOIN: Duration = Duration::from_secs(1);

/// How often a standby makes sure that Kafka is there.
const CONTACT_EVERY: Duration = Duration::from_secs(2);

/// What a daemon does about the shards that another owns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spare {
    /// It keeps its stores of them up to date.
    Follows,
    Waits,
    /// It needs all shards, as a reset does.
    Fails,
}

/// One daemon's place in the group.
pub(crate) struct OwnersGroup {
    cluster: Cluster,
    topology: String,
    instance: String,
    shards: u32,
    spare: Spare,
    /// The shards whose engines have asked to run and have not ended.
    willing: watch::Sender<BTreeSet<u32>>,
    /// It joins once all are willing, so that a daemon which is refused never disturbs the group.
    joined: OnceCell<watch::Receiver<(Arc<Member>, Standing)>>,
}

impl OwnersGroup {
    pub fn new(cluster: &Cluster, topology: &str, instance: String, shards: u32, spare: Spare) -> Arc<Self> {
        let (cluster, topology, (willing, joined)) = (cluster.clone(), topology.to_owned(), Default::default());
        Arc::new(Self { cluster, topology, instance, shards, spare, willing, joined })
    }

    pub fn seat(self: &Arc<Self>, shard: Shard, monitor: Arc<Monitor>) -> Arc<dyn Ownership> {
        Arc::new(Seat {
            group: self.clone(),
            shard,
            monitor,
            held: AtomicUsize::new(1),
            is_standing_by: watch::Sender::new(false),
        })
    }

    fn name(&self) -> String {
        format!("{}-tine-owners", self.topology)
    }

    async fn join(&self) -> Result<watch::Receiver<(Arc<Member>, Standing)>> {
        self.willing.subscribe().wait_for(|willing| willing.len() == self.shards as usize).await.ok();
        let (cluster, group, instance) = (self.cluster.clone(), self.name(), self.instance.clone());
        let (topic, shards) = (KafkaLedger::topic_of(&self.topology), self.shards);
        let join = move || Member::join(&cluster, &group, &instance, &topic).map(Arc::new);
        let (sender, receiver) = watch::channel((blocking(join.clone()).await?, Standing::default()));
        std::thread::spawn(move || watcher::run(&sender, shards, join));
        Ok(receiver)
    }
}

/// The group as one shard's engine sees it.
struct Seat {
    group: Arc<OwnersGroup>,
    shard: Shard,
    monitor: Arc<Monitor>,
    /// How many shards the daemon had when it last acquired this one.
    held: AtomicUsize,
    is_standing_by: watch::Sender<bool>,
}

impl Seat {
    fn stand_by(&self) {
        if !self.monitor.is_standing_by() {
            let name = self.group.name();
            let reason = format!(
                "Standing by: another daemon of the group {name} owns the shard. This one takes over if it stops"
            );
            self.monitor.enter(Phase::StandingBy, Some(reason));
        }
        self.is_standing_by.send_replace(self.group.spare == Spare::Follows);
    }

    /// Says why the group has been silent, unless that is only because nothing has changed.
    fn show_wait(&self, has_joined: bool, contact: Result<()>) {
        if let Err(error) = contact {
            self.monitor.enter(Phase::Waiting, Some(format!("Waiting, and unable to take over: {error}")));
            self.monitor.count_failure(&error);
        } else if !has_joined {
            let name = self.group.name();
            let reason = format!(
                "Waiting for the group {name} to name an owner. One that died holds it up until the failover timeout"
            );
            self.monitor.enter(Phase::Starting, Some(reason));
        }
    }
}

#[async_trait]
impl Ownership for Seat {
    async fn acquire(&self) -> Result<()> {
        let (group, name, partition) = (&self.group, self.group.name(), self.shard.partition());
        group.willing.send_modify(|willing| _ = willing.insert(self.shard.index));
        let mut standing = group.joined.get_or_try_init(|| group.join()).await?.clone();
        let mut has_contact = true;
        loop {
            let (member, Standing { held, has_joined, refusal }) = standing.borrow_and_update().clone();
            refusal.map_or(Ok(()), Err)?;
            let asking = member.clone();
            if held.contains(&partition)
                && (group.spare != Spare::Fails || blocking(move || asking.holds_all()).await?)
            {
                // After a stall, what this daemon last heard from the group may be long out of date.
                if blocking(move || member.confirm(partition)).await? {
                    self.held.store(held.len(), Relaxed);
                    self.is_standing_by.send_replace(false);
                    return Ok(());
                }
                tokio::time::sleep(POLL).await;
            } else if has_joined && group.spare == Spare::Fails {
                return Err(Error::failed(format!(
                    "a daemon of the group {name} owns the shard. Stop it and its standbys first. Nothing was changed"
                )));
            } else {
                if has_joined && has_contact {
                    self.stand_by();
                }
                let checking = async {
                    tokio::time::sleep(if has_joined { CONTACT_EVERY } else { SLOW_JOIN }).await;
                    blocking(move || member.check_contact()).await
                };
                tokio::select! {
                    _ = standing.changed() => has_contact = true,
                    contact = checking => {
                        has_contact = contact.is_ok();
                        self.show_wait(has_joined, contact);
                    }
                }
            }
        }
    }

    async fn standing_by(&self) {
        self.is_standing_by.subscribe().wait_for(|is_standing_by| *is_standing_by).await.ok();
    }

    fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    async fn lost(&self) {
        if let Some(standing) = self.group.joined.get() {
            let is_over = |held: &BTreeSet<i32>| !held.contains(&self.shard.partition()) || held.len() > self.held();
            standing.clone().wait_for(|(_, standing)| is_over(&standing.held)).await.ok();
        }
    }

    async fn release(&self) {
        let was_last =
            self.group.willing.send_if_modified(|willing| willing.remove(&self.shard.index) && willing.is_empty());
        if let Some(member) = self.group.joined.get().filter(|_| was_last).map(|news| news.borrow().0.clone()) {
            tokio::task::spawn_blocking(move || member.leave()).await.ok();
        }
    }
}
