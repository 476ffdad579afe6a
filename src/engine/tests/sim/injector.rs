//! What befalls one machine at each point of the protocol: a delay, and by chance a crash, a stall or an error.

use super::simulator::Simulator;
use crate::{
    base::{Error, Result},
    engine::tests::faults::{Faults, Point},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;

pub struct FaultInjector {
    /// The machine's name.
    pub name: char,
    pub sim: Arc<Simulator>,
    health: Mutex<Health>,
}

/// The state of the process on a machine.
#[derive(Clone, Copy, PartialEq)]
enum Health {
    Well,
    /// As under SIGSTOP: none of its calls goes on until this time.
    Stalled(Instant),
    /// None of its calls will ever go on.
    Crashed,
}

impl FaultInjector {
    pub fn new(name: char, sim: &Arc<Simulator>) -> Self {
        Self { name, sim: sim.clone(), health: Mutex::new(Health::Well) }
    }

    pub fn has_crashed(&self) -> bool {
        *self.health.lock() == Health::Crashed
    }

    /// Forgets a crash or a stall, for a new process.
    pub fn revive(&self) {
        *self.health.lock() = Health::Well;
    }

    async fn wait_until_well(&self) {
        loop {
            let health = *self.health.lock();
            match health {
                Health::Crashed => std::future::pending().await,
                Health::Stalled(until) if until > Instant::now() => tokio::time::sleep_until(until).await,
                Health::Stalled(_) | Health::Well => break,
            }
        }
        self.revive();
    }

    fn add_to_fingerprint(&self, point: Point) {
        let mut trace = self.sim.trace.lock();
        for part in [point as u64, self.name.into(), self.sim.began.elapsed().as_millis() as u64] {
            trace.fingerprint = trace.fingerprint.wrapping_mul(1_000_003) ^ part;
        }
    }

    /// Counts a failed call, and gives the error that fits its point.
    fn fail(&self, point: Point) -> Error {
        if matches!(point, Point::Write | Point::Written) {
            self.sim.count("full disks", self.name);
            return Error::disk_full("the store".as_ref());
        }
        let what = if point == Point::Committed { "commits that erred and went through" } else { "errors" };
        self.sim.count(what, format_args!("{} at {point:?}", self.name));
        Error::unavailable("away")
    }
}

#[async_trait]
impl Faults for FaultInjector {
    async fn pass(&self, point: Point) -> Result<()> {
        let sim = &self.sim;
        let odds = *sim.odds.lock();
        // Reads are so many that at the same odds little else would get its turn.
        let weight = if matches!(point, Point::Read | Point::Cut | Point::Replay) { 0.2 } else { 1.0 };
        if *self.health.lock() == Health::Well {
            if sim.chance(odds.crash * weight) {
                sim.count("crashes", format_args!("{} at {point:?}", self.name));
                *self.health.lock() = Health::Crashed;
            } else if sim.chance(odds.stall * weight) {
                sim.count("stalls", format_args!("{} at {point:?}", self.name));
                *self.health.lock() = Health::Stalled(Instant::now() + sim.time_up_to(12_000));
            }
        }
        tokio::time::sleep(sim.time_up_to(12)).await;
        self.wait_until_well().await;
        self.add_to_fingerprint(point);
        if point != Point::Read && sim.chance(odds.error * weight) {
            return Err(self.fail(point));
        }
        Ok(())
    }
}
