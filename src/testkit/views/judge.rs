//! Runs one seed's job, and holds its view against Postgres after every round. The same SQL is then asked as a query.

use super::{
    asked::ask,
    history::{Change, History, ROUNDS, SPOUTS},
    queries::Views,
    rows::Bag,
};
use crate::{
    base::PostgresSession,
    plan::Plan,
    spec::Document,
    testkit::{
        harness::Harness,
        records::Record,
        script::{Delivery, Subject},
    },
    topology::Registry,
};
use fastrand::Rng;
use std::path::Path;

const VIEW: &str = "v";

/// Gives whether the view has ever had a row, or else what is wrong.
pub(super) fn judge(
    views: &Views,
    history: &History,
    session: &PostgresSession,
    random: &mut Rng,
) -> Result<bool, String> {
    let mut answers = Vec::new();
    for schema in History::schemas(session) {
        let query = format!("SET search_path = {schema}; SELECT row_to_json(q) FROM ({}) AS q", views.for_postgres());
        answers.push(session.texts(&query).map_err(|refusal| format!("Postgres refuses it: {refusal}"))?);
    }
    let first_round = if views.can_fill && random.u8(..3) == 0 { random.usize(1..ROUNDS) } else { 0 };
    // A batch takes a whole round, or so few records that a fill has several pages.
    let max_records = if first_round > 0 || random.u8(..5) == 0 { 2 } else { 100 };
    let spouts = format!("name: job\nparallelism: {}\nbatch: {{max_records: {max_records}}}{SPOUTS}", random.u8(1..4));
    let mut whole = format!("{spouts}views:\n");
    for (name, sql) in views.for_tine() {
        let store = [", store: true", ", store: false", "", "", ""][random.usize(..5)];
        whole += &format!("  {name}: {{sql: {}{store}}}\n", serde_json::Value::from(sql));
    }
    let job = Job { before: plan_of(&spouts)?, plan: plan_of(&whole)?, first_round, history };
    on_paused_clock(job.run(&answers, random))?;
    on_paused_clock(ask(&views.as_query(), history, &answers, random))?;
    Ok(answers.iter().any(|rows| !rows.is_empty()))
}

pub(super) fn on_paused_clock<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

pub(super) fn deliveries(plan: &Plan, changes: &[Change]) -> Vec<Delivery> {
    let deliver = |Change { table, id, payload }: &Change| Delivery {
        spout: *table,
        record: Record::keyed(&plan.spouts[*table], id.to_string(), payload.as_ref().map(ToString::to_string)),
    };
    changes.iter().map(deliver).collect()
}

pub(super) fn plan_of(yaml: &str) -> Result<Plan, String> {
    let document = Document::parse("job.yaml", yaml, Path::new(""), &|_| None, &Registry::default());
    document.and_then(|document| Plan::new(&document.topology)).map_err(|error| format!("Tine refuses it: {error}"))
}

struct Job<'a> {
    /// The plan with no views, which runs until the first round that has them.
    before: Plan,
    plan: Plan,
    first_round: usize,
    history: &'a History,
}

impl Job<'_> {
    /// `answers` has Postgres's rows after each round.
    async fn run(&self, answers: &[Vec<String>], random: &mut Rng) -> Result<(), String> {
        let fields = &self.plan.streams.iter().find(|stream| stream.name == VIEW).expect("it has the view").fields;
        let is_stored = self.plan.state(VIEW).is_ok_and(|state| state.hidden_content().is_none());
        let mut harness = Harness::new(&self.before, 0, [].into_iter()).await.unwrap();
        let mut emitted = Bag::default();
        for (round, changes) in self.history.rounds.iter().enumerate() {
            self.play(&mut harness, round, changes, random).await;
            if let Some(failure) = &harness.failure {
                return Err(format!("the job stops in round {round}: {failure}"));
            }
            if round < self.first_round {
                continue;
            }
            let expected = Bag::of(&answers[round], fields);
            emitted.add_all(&harness.rows(&Subject::Stream(VIEW.to_owned())).await.unwrap(), fields);
            if let Some(difference) = emitted.difference(&expected) {
                return Err(format!("after round {round}, its changes add up to {difference}"));
            }
            if is_stored {
                let stored = harness.rows(&Subject::State(VIEW.to_owned())).await.unwrap();
                if let Some(difference) = Bag::of(&stored, fields).difference(&expected) {
                    return Err(format!("after round {round}, its state has {difference}"));
                }
            }
        }
        Ok(())
    }

    async fn play(&self, harness: &mut Harness, round: usize, changes: &[Change], random: &mut Rng) {
        let deliveries = deliveries(&self.plan, changes);
        if round == self.first_round {
            return harness.edit(&self.plan, &deliveries, [VIEW].into_iter()).await.unwrap();
        }
        let crashes = random.u8(..6) == 0;
        harness.hold_commits(crashes);
        harness.send(&deliveries).await;
        if crashes {
            harness.hold_commits(false);
            harness.crash().await;
        }
    }
}
