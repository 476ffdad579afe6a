//! Who runs a shard. Daemons join a consumer group on the ledger topic, and its assignment names the owner.

use crate::{
    data::{Error, Result, blocking},
    engine::{Monitor, Ownership, Phase},
    kafka::{Cluster, Member},
    ledger::KafkaLedger,
};
use async_trait::async_trait;
use std::{sync::Arc, time::Duration};
use tokio::sync::{OnceCell, watch};

const SHARD: i32 = 0;
const POLL: Duration = Duration::from_millis(100);
/// A join that takes longer than this is waiting for another member.
const SLOW_JOIN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
enum Standing {
    Joining,
    Standby,
    Owner,
    Refused(Error),
}

pub(crate) struct OwnersGroup {
    cluster: Cluster,
    topology: String,
    instance: String,
    monitor: Arc<Monitor>,
    /// Whether it stands by while another daemon owns the shard, rather than fail.
    pub stands_by: bool,
    /// It joins at the first `acquire`, so that a daemon which is refused never disturbs the group.
    joined: OnceCell<(Arc<Member>, watch::Receiver<Standing>)>,
}

impl OwnersGroup {
    pub fn new(cluster: &Cluster, topology: &str, instance: String, monitor: Arc<Monitor>) -> Self {
        Self {
            cluster: cluster.clone(),
            topology: topology.to_owned(),
            instance,
            monitor,
            stands_by: true,
            joined: OnceCell::new(),
        }
    }

    fn group(&self) -> String {
        format!("{}-tine-owners", self.topology)
    }

    async fn join(&self) -> Result<(Arc<Member>, watch::Receiver<Standing>)> {
        let (cluster, group, instance) = (self.cluster.clone(), self.group(), self.instance.clone());
        let topic = KafkaLedger::topic_of(&self.topology);
        let member = Arc::new(blocking(move || Member::join(&cluster, &group, &instance, &topic)).await?);
        let ((sender, standing), watched) = (watch::channel(Standing::Joining), member.clone());
        std::thread::spawn(move || watch_group(&watched, &sender));
        Ok((member, standing))
    }
}

/// Runs until the group is dropped, or refuses this member.
fn watch_group(member: &Member, standing: &watch::Sender<Standing>) {
    while !standing.is_closed() && !matches!(*standing.borrow(), Standing::Refused(_)) {
        let now = match member.serve(POLL) {
            Err(error) => Standing::Refused(error),
            Ok(()) if member.holds(SHARD) => Standing::Owner,
            Ok(()) if member.has_joined() => Standing::Standby,
            Ok(()) => Standing::Joining,
        };
        standing.send_if_modified(|known| {
            let before = std::mem::replace(known, now);
            std::mem::discriminant(&before) != std::mem::discriminant(known)
        });
    }
}

#[async_trait]
impl Ownership for OwnersGroup {
    async fn acquire(&self) -> Result<()> {
        let (member, standing) = self.joined.get_or_try_init(|| self.join()).await?;
        let (mut standing, group) = (standing.clone(), self.group());
        loop {
            let now = standing.borrow_and_update().clone();
            match now {
                Standing::Refused(error) => return Err(error),
                Standing::Owner => {
                    // After a stall, what this daemon last heard from the group may be long out of date.
                    let member = member.clone();
                    if blocking(move || Ok(member.confirm(SHARD))).await? {
                        return Ok(());
                    }
                    tokio::time::sleep(POLL).await;
                }
                Standing::Standby if !self.stands_by => {
                    return Err(Error::failed(format!(
                        "a daemon of the group {group} owns the shard. Stop it and its standbys first. Nothing was changed"
                    )));
                }
                Standing::Standby => {
                    let reason = format!(
                        "Standing by: another daemon of the group {group} owns the shard. This one takes over if it stops"
                    );
                    self.monitor.enter(Phase::StandingBy, Some(reason));
                    standing.changed().await.ok();
                }
                Standing::Joining => {
                    if tokio::time::timeout(SLOW_JOIN, standing.changed()).await.is_err() {
                        let reason = format!(
                            "Waiting for the group {group} to name an owner. One that died holds it up until the failover timeout"
                        );
                        self.monitor.enter(Phase::Starting, Some(reason));
                    }
                }
            }
        }
    }

    async fn lost(&self) {
        if let Some((_, standing)) = self.joined.get() {
            standing.clone().wait_for(|standing| !matches!(standing, Standing::Owner)).await.ok();
        }
    }

    async fn release(&self) {
        if let Some(member) = self.joined.get().map(|(member, _)| member.clone()) {
            tokio::task::spawn_blocking(move || member.leave()).await.ok();
        }
    }
}
