//! Has a job's daemons read no input for as long as a replay looks at them.
//!
//! A daemon's pause ends by itself after a few seconds, so that an asker who dies holds up nothing. So it must be renewed.

use crate::base::Result;
use async_trait::async_trait;
use futures::future::join_all;
use std::{collections::BTreeSet, time::Duration};
use tokio::sync::Mutex;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// The daemons that run a job, by their addresses.
#[async_trait]
pub(crate) trait Daemons: Send + Sync {
    /// Has a daemon read no input for the next few seconds.
    async fn pause(&self, address: &str) -> Result<()>;

    async fn resume(&self, address: &str) -> Result<()>;
}

pub(super) struct Pause<'a> {
    daemons: &'a dyn Daemons,
    /// It stays locked during a renewal, which would otherwise undo the pause's end.
    addresses: Mutex<BTreeSet<String>>,
}

impl<'a> Pause<'a> {
    pub fn new(daemons: &'a dyn Daemons) -> Self {
        Self { daemons, addresses: Mutex::default() }
    }

    pub async fn add(&self, address: String) -> Result<()> {
        self.daemons.pause(&address).await?;
        self.addresses.lock().await.insert(address);
        Ok(())
    }

    pub async fn is_empty(&self) -> bool {
        self.addresses.lock().await.is_empty()
    }

    /// Renews the pause while some work is done, unless that [ends](Self::end) it.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let renewals = async {
            loop {
                tokio::time::sleep(RENEWAL_INTERVAL).await;
                let addresses = self.addresses.lock().await;
                // The next `add` reports a daemon that no longer answers.
                join_all(addresses.iter().map(|address| self.daemons.pause(address))).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = renewals => never,
        }
    }

    pub async fn end(&self) {
        let addresses = std::mem::take(&mut *self.addresses.lock().await);
        for address in addresses {
            // The pause ends by itself too.
            self.daemons.resume(&address).await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::{Instant, sleep};

    struct Daemon {
        paused_until: parking_lot::Mutex<Instant>,
    }

    #[async_trait]
    impl Daemons for Daemon {
        async fn pause(&self, _: &str) -> Result<()> {
            *self.paused_until.lock() = Instant::now() + Duration::from_secs(3);
            Ok(())
        }

        async fn resume(&self, _: &str) -> Result<()> {
            *self.paused_until.lock() = Instant::now();
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_lasts_through_a_slow_look_and_not_past_its_end() {
        let daemon = Daemon { paused_until: Instant::now().into() };
        let is_paused = || *daemon.paused_until.lock() > Instant::now();
        let pause = Pause::new(&daemon);
        pause.add("daemon".to_owned()).await.unwrap();
        let look = async {
            sleep(Duration::from_secs(10)).await;
            assert!(is_paused());
            pause.end().await;
            sleep(Duration::from_secs(2)).await;
            assert!(!is_paused());
        };
        pause.during(look).await;
    }
}
