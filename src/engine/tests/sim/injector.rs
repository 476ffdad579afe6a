//! What befalls one machine at each point of the protocol, and the story of a run.

use crate::{
    base::{Error, Result},
    engine::tests::faults::{Faults, Point},
};
use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};
use tokio::time::Instant;

#[derive(Clone, Default)]
pub struct Story {
    pub counts: BTreeMap<&'static str, u64>,
    /// Of every call and its time.
    pub fingerprint: u64,
    /// The first break of a rule that a stand-in saw.
    pub violation: Option<String>,
}

/// What all parts of one run share.
pub struct Fortune {
    pub born: Instant,
    pub random: Mutex<Rng>,
    pub story: Mutex<Story>,
    /// The chance at each point of a crash, an error and a stall. All are 0 once the storm is over.
    pub odds: Mutex<[f64; 3]>,
    pub is_told: bool,
}

impl Fortune {
    pub fn count(&self, what: &'static str, detail: impl Display) {
        *self.story.lock().counts.entry(what).or_default() += 1;
        self.tell(format_args!("{what}: {detail}"));
    }

    pub fn tell(&self, news: impl Display) {
        if self.is_told {
            println!("{:>9.3} {news}", self.born.elapsed().as_secs_f64());
        }
    }

    pub fn violate(&self, rule: String) {
        self.story.lock().violation.get_or_insert(rule);
    }

    pub fn chance(&self, odds: f64) -> bool {
        self.random.lock().f64() < odds
    }

    pub fn below(&self, end: usize) -> usize {
        self.random.lock().u32(..end as u32) as usize
    }

    /// Short times are the likelier.
    pub fn time_up_to(&self, millis: usize) -> Duration {
        Duration::from_millis(self.below(1 + self.below(millis)) as u64)
    }
}

pub struct FaultInjector {
    pub name: char,
    pub fortune: Arc<Fortune>,
    pub health: Mutex<Health>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Well,
    /// As under SIGSTOP: none of its calls goes on until then.
    Stalled(Instant),
    /// None of its calls will ever go on.
    Crashed,
}

#[async_trait]
impl Faults for FaultInjector {
    async fn pass(&self, point: Point) -> Result<()> {
        let (fortune, name) = (&self.fortune, self.name);
        let [crashes, errs, stalls] = *fortune.odds.lock();
        // Reads are so many that at the same odds little else would get its turn.
        let weight = if matches!(point, Point::Read | Point::Cut | Point::Replay) { 0.2 } else { 1.0 };
        if *self.health.lock() == Health::Well {
            if fortune.chance(crashes * weight) {
                fortune.count("crashes", format_args!("{name} at {point:?}"));
                *self.health.lock() = Health::Crashed;
            } else if fortune.chance(stalls * weight) {
                fortune.count("stalls", format_args!("{name} at {point:?}"));
                *self.health.lock() = Health::Stalled(Instant::now() + fortune.time_up_to(12_000));
            }
        }
        tokio::time::sleep(fortune.time_up_to(12)).await;
        loop {
            let health = *self.health.lock();
            match health {
                Health::Crashed => std::future::pending().await,
                Health::Stalled(until) if until > Instant::now() => tokio::time::sleep_until(until).await,
                _ => break *self.health.lock() = Health::Well,
            }
        }
        {
            let mark = [point as u64, name.into(), fortune.born.elapsed().as_millis() as u64];
            let mut story = fortune.story.lock();
            story.fingerprint = mark.iter().fold(story.fingerprint, |sum, part| sum.wrapping_mul(1_000_003) ^ part);
        }
        match point {
            Point::Read => Ok(()),
            _ if !fortune.chance(errs * weight) => Ok(()),
            Point::Write | Point::Written => {
                fortune.count("full disks", name);
                Err(Error::disk_full("the store".as_ref()))
            }
            _ => {
                let what = if point == Point::Committed { "commits that erred and went through" } else { "errors" };
                fortune.count(what, format_args!("{name} at {point:?}"));
                Err(Error::unavailable("away"))
            }
        }
    }
}
