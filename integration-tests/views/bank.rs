//! Money that moves between accounts is never seen to be made or lost, though four views stand between it and the total.

use super::compacted;
use crate::support::{Project, json, kafka};

const TRANSFERS: u64 = 1_000_000;
const ACCOUNTS: usize = 10;
const JOB: &str = "batch: {max_records: 5000}
spouts:
  transfers:
    kafka: {topics: ['${JOB}']}
    fields: {from_account: int, to_account: int, amount: 'decimal(9,2)'}
views:
  credits:
    sql: SELECT to_account AS account, sum(amount) AS amount FROM transfers GROUP BY to_account
  debits:
    sql: SELECT from_account AS account, sum(amount) AS amount FROM transfers GROUP BY from_account
  balances:
    sql: |
      SELECT account, coalesce(credits.amount, 0) - coalesce(debits.amount, 0) AS balance
      FROM credits FULL JOIN debits USING (account)
    key: [account]
    to: {kafka: {topic: '${JOB}-balances'}}
  total:
    sql: SELECT coalesce(sum(balance), 0) AS total FROM balances
    to: {kafka: {topic: '${JOB}-total'}}";

fn cents(value: &serde_json::Value) -> i64 {
    (value.as_f64().unwrap() * 100.0).round() as i64
}

#[test]
fn no_query_and_no_output_ever_shows_a_total_other_than_zero() {
    let name = kafka::unique_topic("bank", 4);
    kafka::create_topic(&format!("{name}-balances"), 3);
    kafka::create_topic(&format!("{name}-total"), 1);
    let mut random = fastrand::Rng::with_seed(1);
    let mut balances = [0; ACCOUNTS];
    let sender = kafka::Sender::new(&[]);
    for _ in 0..TRANSFERS {
        let [from, to] = [(); 2].map(|()| random.usize(..ACCOUNTS));
        let amount = random.i64(1..100);
        balances[from] -= amount;
        balances[to] += amount;
        sender.send(
            &name,
            random.i32(0..4),
            format!(r#"{{"from_account":{from},"to_account":{to},"amount":0.{amount:02}}}"#),
        );
    }
    sender.flush();

    let project = Project::on_kafka(&name, JOB);
    let mut daemon = project.start("");
    let mut txids = std::collections::BTreeSet::new();
    while daemon.status()["spouts"]["transfers"]["records"] != TRANSFERS {
        let [all, total] = ["balances", "total"].map(|view| daemon.get(&format!("/v1/state/{view}")));
        if all.status == 200 && total.status == 200 {
            let all = json(all.body);
            assert_eq!(
                all["rows"].as_array().unwrap().iter().map(|row| cents(&row["balance"])).sum::<i64>(),
                0,
                "{all}"
            );
            assert_eq!(cents(&json(total.body)["rows"][0]["total"]), 0);
            txids.insert(all["txid"].to_string());
        }
    }
    assert!(txids.len() > 1, "no query came while the job ran");
    assert_eq!(kafka::read_texts(&format!("{name}-total")), [r#"{"total":0.00}"#]);
    let written = compacted(kafka::read_committed(&format!("{name}-balances")));
    assert_eq!(Vec::from_iter(written.values().map(|row| cents(&json(row)["balance"]))), balances);
}
