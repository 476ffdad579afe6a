//! The thread that takes part in the owners' group, and publishes what it hears. No other thread publishes that.

use crate::{
    base::{Error, Result},
    kafka::Member,
};
use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::watch;

/// How often the member's assignment is looked at.
pub(super) const POLL: Duration = Duration::from_millis(100);

/// A member that was replaced joins again, but at most so many times within [`REJOIN_WINDOW`].
const MAX_REJOINS: usize = 3;
const REJOIN_WINDOW: Duration = Duration::from_secs(60);

/// The daemon's current member of the group, and what that has last heard.
#[derive(Clone)]
pub(super) struct Membership {
    pub member: Arc<Member>,
    pub standing: Standing,
}

/// Where a daemon stands in the group. By default it holds nothing, and waits for the group to decide.
#[derive(Clone, Default)]
pub(super) struct Standing {
    /// The shards that the group has given this daemon.
    pub held: BTreeSet<i32>,
    /// False while the group is deciding.
    pub has_joined: bool,
    /// Why the daemon can't be in the group. A refusal is final: the watcher ends with it.
    pub refusal: Option<Error>,
}

impl Standing {
    fn of(member: &Member, shards: u32) -> Self {
        // A topic keeps its partitions after a reshard to fewer shards, and those past the last shard don't count.
        let held = member.held().range(..shards.cast_signed()).copied().collect();
        Self { held, has_joined: member.has_joined(), refusal: None }
    }

    fn refused(error: Error) -> Self {
        Self { refusal: Some(error), ..Self::default() }
    }

    /// Whether the seats must be woken to hear of this.
    fn is_news_after(&self, before: &Self) -> bool {
        self.refusal.is_some() || self.held != before.held || self.has_joined != before.has_joined
    }
}

/// Runs until the daemon's group is dropped, or Kafka refuses its member.
pub(super) fn run(membership: &watch::Sender<Membership>, shards: u32, new_member: impl Fn() -> Result<Arc<Member>>) {
    let mut member = membership.borrow().member.clone();
    let mut rejoins: Vec<Instant> = Vec::new();
    while !membership.is_closed() && membership.borrow().standing.refusal.is_none() {
        rejoins.retain(|at| at.elapsed() < REJOIN_WINDOW);
        let standing = match member.serve(POLL) {
            Ok(()) => Standing::of(&member, shards),
            // A request to join that was sent twice, or by a process that has since died, replaces the member too.
            // Only a second daemon of the same name does so again and again.
            Err(_) if member.is_replaced() && rejoins.len() < MAX_REJOINS => {
                rejoins.push(Instant::now());
                match new_member() {
                    Ok(successor) => {
                        member = successor;
                        Standing::default()
                    }
                    Err(error) => Standing::refused(error),
                }
            }
            Err(error) => Standing::refused(error),
        };
        membership.send_if_modified(|published| {
            let is_news = standing.is_news_after(&published.standing);
            *published = Membership { member: member.clone(), standing };
            is_news
        });
    }
}
