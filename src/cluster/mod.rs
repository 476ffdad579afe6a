//! Who runs a shard. Daemons join a consumer group on the ledger topic, and its assignment names the owner.

use crate::{
    data::{Error, Result, blocking},
    engine::{Monitor, Ownership, Phase},
    kafka::{Cluster, Member},
    ledger::KafkaLedger,
};
use async_trait::async_trait;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::{OnceCell, watch};

const SHARD: i32 = 0;
const POLL: Duration = Duration::from_millis(100);
/// A join that takes longer than this is waiting for another member.
const SLOW_JOIN: Duration = Duration::from_secs(1);

/// How often a member that was replaced joins again, and within what time.
const REJOINS: usize = 3;
const REJOIN_MEMORY: Duration = Duration::from_secs(60);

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
    joined: OnceCell<watch::Receiver<(Arc<Member>, Standing)>>,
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

    async fn join(&self) -> Result<watch::Receiver<(Arc<Member>, Standing)>> {
        let (cluster, group, instance) = (self.cluster.clone(), self.group(), self.instance.clone());
        let topic = KafkaLedger::topic_of(&self.topology);
        let join = move || Member::join(&cluster, &group, &instance, &topic).map(Arc::new);
        let (sender, receiver) = watch::channel((blocking(join.clone()).await?, Standing::Joining));
        std::thread::spawn(move || watch_group(&sender, join));
        Ok(receiver)
    }
}

/// Runs until the group is dropped, or refuses this member.
fn watch_group(news: &watch::Sender<(Arc<Member>, Standing)>, join: impl Fn() -> Result<Arc<Member>>) {
    let (mut member, mut rejoins) = (news.borrow().0.clone(), Vec::<Instant>::new());
    while !news.is_closed() && !matches!(news.borrow().1, Standing::Refused(_)) {
        rejoins.retain(|at| at.elapsed() < REJOIN_MEMORY);
        let now = match member.serve(POLL) {
            // A request to join that was sent twice, or by a process that has since died, replaces the member too.
            // Only a second daemon of the same name does so again and again.
            Err(_) if member.is_replaced() && rejoins.len() < REJOINS => {
                rejoins.push(Instant::now());
                join().map(|new| member = new).map_or_else(Standing::Refused, |()| Standing::Joining)
            }
            Err(error) => Standing::Refused(error),
            Ok(()) if member.holds(SHARD) => Standing::Owner,
            Ok(()) if member.has_joined() => Standing::Standby,
            Ok(()) => Standing::Joining,
        };
        news.send_if_modified(|known| {
            let (_, before) = std::mem::replace(known, (member.clone(), now));
            std::mem::discriminant(&before) != std::mem::discriminant(&known.1)
        });
    }
}

#[async_trait]
impl Ownership for OwnersGroup {
    async fn acquire(&self) -> Result<()> {
        let (mut standing, group) = (self.joined.get_or_try_init(|| self.join()).await?.clone(), self.group());
        loop {
            let (member, now) = standing.borrow_and_update().clone();
            match now {
                Standing::Refused(error) => return Err(error),
                Standing::Owner => {
                    // After a stall, what this daemon last heard from the group may be long out of date.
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
        if let Some(standing) = self.joined.get() {
            standing.clone().wait_for(|(_, standing)| !matches!(standing, Standing::Owner)).await.ok();
        }
    }

    async fn release(&self) {
        if let Some(member) = self.joined.get().map(|news| news.borrow().0.clone()) {
            tokio::task::spawn_blocking(move || member.leave()).await.ok();
        }
    }
}
