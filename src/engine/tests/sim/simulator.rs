//! What all parts of one run share: its random numbers, the odds of faults, and the trace of what has happened.

use super::check::CheckResult;
use fastrand::Rng;
use parking_lot::Mutex;
use std::{collections::BTreeMap, fmt::Display, time::Duration};
use tokio::time::Instant;

/// What has happened in a run.
#[derive(Clone, Default)]
pub struct Trace {
    /// How often each kind of event happened.
    pub counts: BTreeMap<&'static str, u64>,
    /// A hash of every call to a stand-in, and of its time.
    pub fingerprint: u64,
    /// The first break of a rule that a stand-in saw.
    pub violation: Option<String>,
}

/// The chance of each kind of fault at each point of the protocol.
#[derive(Clone, Copy)]
pub struct FaultOdds {
    pub crash: f64,
    pub error: f64,
    pub stall: f64,
}

impl FaultOdds {
    pub const NONE: Self = Self { crash: 0.0, error: 0.0, stall: 0.0 };
}

/// Odds of up to `most`, or 0 one time in three. Each seed so goes without some faults, and the others can go deep.
pub fn draw_odds(random: &mut Rng, most: f64) -> f64 {
    if random.u8(..3) == 0 { 0.0 } else { most * random.f64() }
}

pub struct Simulator {
    pub began: Instant,
    pub random: Mutex<Rng>,
    pub trace: Mutex<Trace>,
    pub odds: Mutex<FaultOdds>,
    /// Until so far into the run, a daemon of the first release is among the owners, and keeps the job at format 1.
    old_daemon_stays: Duration,
    /// Whether events are printed as they happen.
    is_verbose: bool,
}

impl Simulator {
    pub fn new(mut random: Rng, odds: FaultOdds, is_verbose: bool) -> Self {
        let old_daemon_stays = match random.u8(..4) {
            0 => Duration::MAX,
            1 => Duration::from_millis(random.u64(..60_000)),
            _ => Duration::ZERO,
        };
        Self {
            old_daemon_stays,
            began: Instant::now(),
            random: Mutex::new(random),
            trace: Mutex::default(),
            odds: Mutex::new(odds),
            is_verbose,
        }
    }

    pub fn has_old_daemon(&self) -> bool {
        self.began.elapsed() < self.old_daemon_stays
    }

    /// Counts one event, and logs it.
    pub fn count(&self, what: &'static str, detail: impl Display) {
        self.add_to_count(what, 1);
        self.log(format_args!("{what}: {detail}"));
    }

    /// Counts events that are too many to log.
    pub fn add_to_count(&self, what: &'static str, count: u64) {
        *self.trace.lock().counts.entry(what).or_default() += count;
    }

    pub fn log(&self, news: impl Display) {
        if self.is_verbose {
            println!("{:>9.3} {news}", self.began.elapsed().as_secs_f64());
        }
    }

    /// Notes a broken rule, from a place that can't fail the run itself.
    pub fn violate(&self, rule: String) {
        self.trace.lock().violation.get_or_insert(rule);
    }

    pub fn check_no_violation(&self) -> CheckResult {
        match self.trace.lock().violation.take() {
            Some(rule) => Err(rule),
            None => Ok(()),
        }
    }

    pub fn chance(&self, odds: f64) -> bool {
        self.random.lock().f64() < odds
    }

    pub fn below(&self, end: usize) -> usize {
        self.random.lock().u32(..end as u32) as usize
    }

    /// A random time. Short times are the likelier.
    pub fn time_up_to(&self, millis: usize) -> Duration {
        Duration::from_millis(self.below(1 + self.below(millis)) as u64)
    }

    /// Lets the time pass that lies between two looks at a run.
    pub async fn tick(&self) {
        tokio::time::sleep(self.time_up_to(600) + Duration::from_millis(1)).await;
    }
}
