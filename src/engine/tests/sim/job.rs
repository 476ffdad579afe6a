//! A seed's topology: random steps into both kinds of sink, beside totals, a table with deletes, steps that go by
//! time, and views.

use super::{
    input::Spout,
    steps::{Step, build},
    timed::{self, Timed},
    views,
};
use crate::{
    logical::LedgerKind,
    operator::WindowConfig,
    plan::Plan,
    runtime::{Late, Time},
    sink::Sink,
    topology::{Source, StateOptions, Topology},
};
use fastrand::Rng;
use std::{sync::Arc, time::Duration};

pub const WINDOW_MS: i64 = 1500;

#[derive(Clone, Debug)]
pub struct Job {
    pub steps: Vec<Step>,
    pub ledger: LedgerKind,
    pub is_transactional: bool,
    /// Whether there is a window by processing time. Its timers make batches with no input, so some jobs go without.
    pub has_window: bool,
    pub timed: Option<Timed>,
    pub has_views: bool,
}

impl Job {
    pub fn random(random: &mut Rng) -> Self {
        let ledger = if random.u8(..8) == 0 { LedgerKind::Local } else { LedgerKind::Kafka };
        Self {
            steps: (0..random.u8(..5)).map(|_| Step::random(random)).collect(),
            ledger,
            is_transactional: random.bool(),
            has_window: ledger == LedgerKind::Kafka && random.bool(),
            timed: if ledger == LedgerKind::Kafka && random.bool() { Some(Timed::random(random)) } else { None },
            has_views: ledger == LedgerKind::Kafka && random.u8(..3) == 0,
        }
    }

    /// One machine's plan. The settings that may change between runs differ from machine to machine.
    pub fn plan(&self, spout: Spout, random: &mut Rng) -> Plan {
        let topology = Topology::new("sim");
        topology.ledger(self.ledger).interval(Duration::from_millis(random.u64(50..400)));
        topology.parallelism(random.u8(1..4).into()).max_records(random.u8(1..9).into());
        topology.max_pending(random.u8(1..5).into());
        let mut source = Source::decoded(timed::format(), false, |_, _| Ok(Arc::new(spout)));
        if let Some(timed) = self.timed {
            source = source.event_time(timed.event_time());
        }
        let input = topology.new_stream("input", source);
        if let Some(timed) = self.timed {
            let (output, living) = timed.build(&topology, &input, Late::To(Sink::kafka("late")));
            output.to(Sink::kafka("timed"));
            if let Some(living) = living {
                living.to(Sink::kafka("living"));
            }
        }
        let input = input.project(&["k", "v"]);
        let mut output = input.clone();
        for (index, &step) in self.steps.iter().enumerate() {
            output = build(step, &format!("s{index}"), &topology, &output);
        }
        output.to(Sink::stdout());
        if self.ledger == LedgerKind::Kafka {
            output.to(Sink::kafka("output"));
        }
        let totals = output.group_by(&["k"]).persistent_aggregate("totals", [("n", "count(*)"), ("sum", "sum(v)")]);
        topology.new_drpc_stream("totals").state_scan(&totals).project(&["k", "n", "sum"]);
        input.map_sql(&[("id", "v % 12"), ("k", "k")]).partition_persist("last", &["id"], Some("k IS NULL"));
        if self.has_window {
            let config = WindowConfig::tumbling_time(Duration::from_millis(WINDOW_MS as u64));
            let state = StateOptions::new("window").time(Time::Processing);
            input.group_by(&["k"]).window(state, config, [("n", "count(*)")]).to(Sink::kafka("windows"));
        }
        if self.has_views {
            views::add_to(&topology);
        }
        Plan::new(&topology).unwrap()
    }
}
