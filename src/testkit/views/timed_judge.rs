//! Runs a view that closes over events that are out of order. Postgres works out which are late, and the answer over the rest.

use super::{
    dialects::{for_postgres, for_tine, hours, time_at},
    judge::plan_of,
    rows::Bag,
    timed_queries::{SPOUTS, Scan, TimedQuery},
};
use crate::{
    base::PostgresSession,
    plan::Plan,
    testkit::{
        harness::Harness,
        records::Record,
        script::{Counted, Delivery, Subject},
    },
};
use fastrand::Rng;
use serde_json::{Value as Json, json};
use std::time::Duration;

const VIEW: &str = "v";
const ROUNDS: usize = 5;
/// In hours, how far the watermark trails the latest event.
const DELAY: u8 = 2;
/// Every row has closed so long after the last event, and has been retained for long enough.
const AT_LAST: Duration = Duration::from_hours(2000);

/// By round, each record with the index of its spout.
pub(super) struct Events(Vec<Vec<(usize, Json)>>);

impl Events {
    pub fn new(random: &mut Rng) -> Self {
        let mut hour = 10;
        let mut event = |random: &mut Rng| {
            hour += [0, 0, 0, 1, 1, 1, 2, 6][random.usize(..8)];
            let behind = [0, 0, 0, 1, 2, 3, 4, 9][random.usize(..8)];
            let value = if random.u8(..8) == 0 { Json::Null } else { random.u8(..4).into() };
            let key = if random.u8(..12) == 0 { Json::Null } else { random.u8(..2).into() };
            (random.usize(..SPOUTS.len()), json!({"k": key, "v": value, "t": time_at(hour - behind)}))
        };
        Self((0..ROUNDS).map(|_| (0..random.usize(4..16)).map(|_| event(random)).collect()).collect())
    }

    /// Gives the session the table `events`, in which each has the watermark that it meets.
    pub fn load(&self, session: &PostgresSession) {
        let mut rows = Vec::new();
        for (round, events) in self.0.iter().enumerate() {
            for (spout, event) in events {
                rows.push(format!("({}, {round}, {spout}, '{event}'::jsonb)", rows.len()));
            }
        }
        session.run(&format!(
            "DROP TABLE IF EXISTS events; CREATE TEMPORARY TABLE events AS
             SELECT round, spout, k, v, t,
               max(t) OVER (PARTITION BY spout ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) - {} AS watermark
             FROM (VALUES {}) AS records (position, round, spout, payload), jsonb_to_record(payload) AS (k bigint, v bigint, t timestamptz)",
            hours(DELAY),
            rows.join(", ")
        ));
    }
}

/// For Postgres, whether one of the events is late.
fn is_late(scans: &[Scan], close_after: u8) -> String {
    let is_late_for = |Scan { spout, condition, windows, shift }: &Scan| {
        let after = hours(close_after);
        let shift = hours(*shift);
        let is_closed = match windows {
            Some(windows) => {
                format!("{} + {after} <= watermark + {shift}", windows.first_end(&format!("(t + {shift})")))
            }
            None => format!("t + {after} < watermark"),
        };
        format!("(spout = {spout} AND {condition} AND {is_closed})")
    };
    format!("({}) IS TRUE", Vec::from_iter(scans.iter().map(is_late_for)).join(" OR "))
}

struct Job<'a> {
    query: &'a TimedQuery,
    plan: Plan,
    waits: bool,
    retains: bool,
    is_finite: bool,
    /// Postgres's rows after each round, and how many events it takes for late.
    answers: Vec<Vec<String>>,
    late: u64,
}

/// Gives whether the view has had a row, or else what is wrong.
pub(super) fn judge_timed(
    query: &TimedQuery,
    events: &Events,
    session: &PostgresSession,
    random: &mut Rng,
) -> Result<bool, String> {
    let close_after = [0, 0, 1, 3][random.usize(..4)];
    let is_late = is_late(&query.scans, close_after);
    let mut answers = Vec::new();
    for round in 0..ROUNDS {
        let in_time = |(index, name)| {
            format!(
                "{name} AS (SELECT k, v, t FROM events WHERE spout = {index} AND round <= {round} AND NOT {is_late})"
            )
        };
        let tables = Vec::from_iter(SPOUTS.iter().enumerate().map(in_time)).join(", ");
        let sql = format!("WITH {tables} SELECT row_to_json(q) FROM ({}) AS q", for_postgres(&query.sql));
        answers.push(session.texts(&sql).map_err(|refusal| format!("Postgres refuses it: {refusal}"))?);
    }
    let late = session.texts(&format!("SELECT count(*) FROM events WHERE {is_late}")).unwrap()[0].parse().unwrap();

    let waits = random.bool();
    let retains = !query.loses_time && random.u8(..3) == 0;
    let is_finite = random.u8(..4) == 0 || (waits && query.looks_at_next_rows);
    let mut yaml = format!("name: job\nparallelism: {}\n", random.u8(1..4));
    yaml += &format!("batch: {{max_records: {}}}\nspouts:\n", [2, 100, 100][random.usize(..3)]);
    for name in SPOUTS {
        let source = if is_finite { format!("file: {{path: {name}}}") } else { format!("kafka: {{topics: [{name}]}}") };
        yaml += &format!(
            "  {name}: {{{source}, event_time: {{field: t, delay: {DELAY}h}}, fields: {{k: int, v: int, t: timestamp}}}}\n"
        );
    }
    let mut options =
        format!("close_after: {close_after}h, late: drop, emit: {}", if waits { "closed" } else { "changes" });
    if retains {
        options += ", retain: 1000h";
    }
    yaml += &format!(
        "streams: {{rest_a: {{from: a}}, rest_b: {{from: b}}}}\nviews:\n  {VIEW}: {{sql: {}, {options}}}\n",
        Json::from(for_tine(&query.sql))
    );

    let job = Job { query, plan: plan_of(&yaml)?, waits, retains, is_finite, answers, late };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(job.run(events, random)).map_err(|failure| format!("with {options}, {failure}"))?;
    Ok(job.answers.iter().any(|rows| !rows.is_empty()))
}

impl Job<'_> {
    async fn run(&self, events: &Events, random: &mut Rng) -> Result<(), String> {
        let fields = &self.plan.streams.iter().find(|stream| stream.name == VIEW).expect("it has the view").fields;
        let whole = Bag::of(&self.answers[ROUNDS - 1], fields);
        let mut harness = Harness::new(&self.plan, 1 << 41, [VIEW].into_iter()).await.unwrap();
        let mut emitted = Bag::default();
        for round in 0..=ROUNDS {
            match events.0.get(round) {
                Some(events) => self.play(&mut harness, events, random).await,
                None if self.is_finite && self.waits => harness.end().await,
                None => harness.advance(Duration::from_hours(500)).await,
            }
            if let Some(failure) = &harness.failure {
                return Err(format!("the job stops in round {round}: {failure}"));
            }
            let rows = harness.rows(&Subject::Stream(VIEW.to_owned())).await.unwrap();
            emitted.add_all(&rows, fields);
            if self.waits
                && (!emitted.is_within(&whole) || rows.iter().any(|row| row.windows(4).any(|word| word == b"diff")))
            {
                return Err(format!("in round {round}, it emits a row that is not final"));
            }
            let expected = Bag::of(&self.answers[round.min(ROUNDS - 1)], fields);
            if (!self.waits || round == ROUNDS)
                && let Some(difference) = emitted.difference(&expected)
            {
                return Err(format!("after round {round}, its rows add up to {difference}"));
            }
        }
        if harness.count(Counted::LateRows) != self.late {
            return Err(format!("{} rows are late, and not {}", harness.count(Counted::LateRows), self.late));
        }
        self.check_state(&mut harness, |rows| Bag::of(rows, fields).difference(&whole)).await
    }

    async fn play(&self, harness: &mut Harness, events: &[(usize, Json)], random: &mut Rng) {
        let deliver = |(spout, event): &(usize, Json)| Delivery {
            spout: *spout,
            record: Record::keyed(&self.plan.spouts[*spout], String::new(), Some(event.to_string())),
        };
        let crashes = random.u8(..6) == 0;
        harness.hold_commits(crashes);
        harness.send(&Vec::from_iter(events.iter().map(deliver))).await;
        if crashes {
            harness.hold_commits(false);
            harness.crash().await;
        }
    }

    /// All rows are closed by now. They must still be stored, and must leave no trace once they have been retained.
    async fn check_state(
        &self,
        harness: &mut Harness,
        difference: impl Fn(&[Vec<u8>]) -> Option<String>,
    ) -> Result<(), String> {
        let is_stored = self.plan.state(VIEW).is_ok_and(|state| state.hidden_content().is_none());
        if is_stored
            && let Some(difference) = difference(&harness.rows(&Subject::State(VIEW.to_owned())).await.unwrap())
        {
            return Err(format!("its state has {difference}"));
        }
        if self.query.keeps_last_rows || (self.is_finite && self.waits) {
            return Ok(());
        }
        harness.advance(AT_LAST).await;
        for (keyspace, cells) in harness.cells_by_keyspace().await.unwrap() {
            // The timers of `retain` have one cell that says that they have been through the older keys.
            let stays = if keyspace == VIEW { !self.retains } else { keyspace.contains("//") && cells == 1 };
            if cells > 0 && !stays {
                return Err(format!("`{keyspace}` still has {cells} cells"));
            }
        }
        if !harness.rows(&Subject::Stream(VIEW.to_owned())).await.unwrap().is_empty() {
            return Err("it emits rows after all have closed".to_owned());
        }
        Ok(())
    }
}
