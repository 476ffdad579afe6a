//! One daemon's place in the owners' group: when it joins, and when it leaves.

use super::watcher::{self, Membership, Standing};
use crate::{
    base::{Result, Shard, blocking},
    kafka::{Cluster, Member},
    ledger::KafkaLedger,
    state::FORMAT,
};
use std::{collections::BTreeSet, sync::Arc};
use tokio::sync::{OnceCell, watch};

/// What a daemon does about the shards that another owns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spare {
    /// The daemon stands by, and keeps its stores of those shards up to date.
    Follows,
    /// The daemon stands by, and restores a store only when it takes over.
    Waits,
    /// The daemon gives up, since it needs all shards, as a reset does.
    Fails,
}

/// One daemon's place in the group, which its engines share.
pub(crate) struct OwnersGroup {
    cluster: Cluster,
    topology: String,
    /// The daemon's name as a static member.
    instance: String,
    shards: u32,
    pub(super) spare: Spare,
    /// The shards whose engines have asked to run and have not ended.
    willing: watch::Sender<BTreeSet<u32>>,
    /// What the watcher hears, once the daemon has joined.
    membership: OnceCell<watch::Receiver<Membership>>,
}

impl OwnersGroup {
    pub fn new(cluster: &Cluster, topology: &str, instance: String, shards: u32, spare: Spare) -> Arc<Self> {
        Arc::new(Self {
            cluster: cluster.clone(),
            topology: topology.to_owned(),
            instance,
            shards,
            spare,
            willing: watch::Sender::default(),
            membership: OnceCell::new(),
        })
    }

    /// The group's id in Kafka.
    pub(super) fn name(&self) -> String {
        format!("{}-tine-owners", self.topology)
    }

    /// Notes that a shard's engine is willing to run, and waits until all are and the daemon has asked to join.
    pub(super) async fn enter(&self, shard: Shard) -> Result<watch::Receiver<Membership>> {
        self.willing.send_modify(|willing| {
            willing.insert(shard.index);
        });
        let membership = self.membership.get_or_try_init(|| self.join()).await?;
        Ok(membership.clone())
    }

    /// `None` until the daemon has asked to join.
    pub(super) fn membership(&self) -> Option<watch::Receiver<Membership>> {
        self.membership.get().cloned()
    }

    /// Notes that a shard's engine has ended. With the last one, the daemon leaves the group.
    pub(super) async fn withdraw(&self, shard: Shard) {
        let was_last = self.willing.send_if_modified(|willing| {
            let was_willing = willing.remove(&shard.index);
            was_willing && willing.is_empty()
        });
        if was_last && let Some(membership) = self.membership.get() {
            let member = membership.borrow().member.clone();
            tokio::task::spawn_blocking(move || member.leave()).await.ok();
        }
    }

    /// Waits until every shard's engine is willing, then asks to join and starts the watcher.
    async fn join(&self) -> Result<watch::Receiver<Membership>> {
        let shards = self.shards;
        self.willing.subscribe().wait_for(|willing| willing.len() == shards as usize).await.ok();
        let cluster = self.cluster.clone();
        let group = self.name();
        let instance = self.instance.clone();
        let topic = KafkaLedger::topic_of(&self.topology);
        let new_member = move || Member::join(&cluster, &group, &instance, &topic, FORMAT).map(Arc::new);
        let member = blocking(new_member.clone()).await?;
        let (sender, receiver) = watch::channel(Membership { member, standing: Standing::default() });
        std::thread::spawn(move || watcher::run(&sender, shards, new_member));
        Ok(receiver)
    }
}
