//! The thread that takes part in the owners' group.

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

pub(super) const POLL: Duration = Duration::from_millis(100);

/// How often a member that was replaced joins again, and within what time.
const REJOINS: usize = 3;
const REJOIN_MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Standing {
    /// The shards that the group has given this daemon.
    pub held: BTreeSet<i32>,
    /// False while the group is deciding.
    pub has_joined: bool,
    pub refusal: Option<Error>,
}

/// Runs until the group is dropped, or refuses this member.
pub(super) fn run(news: &watch::Sender<(Arc<Member>, Standing)>, shards: u32, join: impl Fn() -> Result<Arc<Member>>) {
    let (mut member, mut rejoins) = (news.borrow().0.clone(), Vec::<Instant>::new());
    while !news.is_closed() && news.borrow().1.refusal.is_none() {
        rejoins.retain(|at| at.elapsed() < REJOIN_MEMORY);
        let now = match member.serve(POLL) {
            // A request to join that was sent twice, or by a process that has since died, replaces the member too.
            // Only a second daemon of the same name does so again and again.
            Err(_) if member.is_replaced() && rejoins.len() < REJOINS => {
                rejoins.push(Instant::now());
                Standing { refusal: join().map(|new| member = new).err(), ..Standing::default() }
            }
            Err(error) => Standing { refusal: Some(error), ..Standing::default() },
            Ok(()) => {
                // A topic keeps its partitions after a reshard to fewer shards.
                let held = member.held().range(..shards.cast_signed()).copied().collect();
                Standing { held, has_joined: member.has_joined(), refusal: None }
            }
        };
        news.send_if_modified(|known| {
            let (_, before) = std::mem::replace(known, (member.clone(), now));
            known.1.refusal.is_some() || (&before.held, before.has_joined) != (&known.1.held, known.1.has_joined)
        });
    }
}
