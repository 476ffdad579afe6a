//! The checker: queries all through the run, and the output at its end.

use crate::{
    bank::{ACCOUNTS, Balances, Books},
    job::{Job, ask},
    kafka,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::{
    collections::HashMap,
    sync::mpsc::{self, TryRecvError},
    thread::JoinHandle,
    time::Duration,
};

#[derive(Deserialize)]
struct Row {
    account: String,
    legs: u64,
    balance: Box<RawValue>,
}

#[derive(Deserialize)]
struct Answer {
    txid: u64,
    rows: Vec<Row>,
}

/// From its digits, of which two follow the point.
fn cents(amount: &RawValue) -> i64 {
    amount.get().replace(['"', '.'], "").parse().unwrap()
}

/// A batch's txid and balances. `None` while the daemon does not answer.
pub fn balances(address: &str) -> Option<(u64, Balances)> {
    let Answer { txid, rows } = serde_json::from_str(&ask(address, "/v1/state/balances", None)?).unwrap();
    Some((txid, rows.into_iter().map(|row| (row.account, (row.legs, cents(&row.balance)))).collect()))
}

pub fn totals(balances: &Balances) -> (u64, i64) {
    balances.values().fold((0, 0), |sum, (legs, cents)| (sum.0 + legs, sum.1 + cents))
}

pub struct Auditor(mpsc::Sender<()>, JoinHandle<[u64; 2]>);

impl Auditor {
    /// Shards commit independently, so only the answers of a job with one shard are always balanced.
    pub fn start(addresses: [String; 2], is_balanced: bool) -> Self {
        let (stop, stopped) = mpsc::channel();
        let asking = std::thread::spawn(move || {
            let accounts = (0..ACCOUNTS).map(|account| format!("a{account}")).collect::<Vec<_>>().join(",");
            let mut legs_of_batch = HashMap::new();
            let mut answers = [0; 2];
            for address in addresses.iter().cycle().take_while(|_| stopped.try_recv() == Err(TryRecvError::Empty)) {
                if let Some((txid, balances)) = balances(address) {
                    let (legs, cents) = totals(&balances);
                    assert!(!is_balanced || (legs % 2, cents) == (0, 0), "batch {txid} is unbalanced");
                    assert!(
                        !is_balanced || *legs_of_batch.entry(txid).or_insert(legs) == legs,
                        "there were two batches {txid}"
                    );
                    answers[0] += 1;
                }
                if let Some(answer) = ask(address, "/drpc/total", Some(&accounts)) {
                    let [(legs, total)]: [(u64, Box<RawValue>); 1] = serde_json::from_str(&answer).unwrap();
                    assert!(!is_balanced || (legs % 2, cents(&total)) == (0, 0), "a DRPC answer is unbalanced");
                    answers[1] += 1;
                }
                std::thread::sleep(Duration::from_millis(100));
            }
            answers
        });
        Self(stop, asking)
    }

    pub fn assert_balanced(&self) {
        assert!(!self.1.is_finished(), "a query saw what it should not");
    }

    /// Gives how many answers it checked.
    pub fn finish(self) -> u64 {
        drop(self.0);
        let [states, drpcs] = self.1.join().unwrap();
        assert!(states > 0 && drpcs > 0, "a kind of query was never answered");
        states + drpcs
    }
}

pub fn check_state(job: &Job, books: &Books) {
    let shown = job.addresses().iter().filter_map(|address| balances(address)).max().unwrap().1;
    assert!(shown == books.balances, "the state differs from the books");
}

/// The numbers must be those from 0 to `count`, each once.
fn check_each_once(what: &str, numbers: impl Iterator<Item = u64>, count: u64) {
    let mut times = vec![0; count as usize];
    for number in numbers {
        times[number as usize] += 1;
    }
    let wrong: Vec<_> = times.iter().enumerate().filter(|(_, times)| **times != 1).take(10).collect();
    assert!(wrong.is_empty(), "{what} has these this often: {wrong:?}");
}

pub fn check_output(job: &Job, books: &Books) {
    let read = |topic: &str| {
        let records = kafka::read_committed(&format!("{}-{topic}", job.name));
        records.into_iter().map(|record| String::from_utf8(record.payload.unwrap()).unwrap())
    };
    let field = |line: &str, name: &str| serde_json::from_str::<Value>(line).unwrap()[name].take();
    let id = |line: &str| field(line, "id").as_u64().unwrap();
    check_each_once("the topic of transfers", read("posted").map(|line| id(&line)), books.transfers);
    if job.shards == 1 {
        let file = std::fs::read_to_string(job.folder.join("posted.jsonl")).unwrap();
        check_each_once("the file of transfers", file.lines().map(id), books.transfers);
    }
    let payloads = read("dead").map(|line| field(&line, "payload").as_str().unwrap().parse().unwrap());
    check_each_once("the topic of dead letters", payloads, books.bad_records);

    let mut last = Balances::new();
    for line in read("balances") {
        let Row { account, legs, balance } = serde_json::from_str(&line).unwrap();
        assert!(
            last.insert(account, (legs, cents(&balance))).is_none_or(|(before, _)| before < legs),
            "{line} is no news"
        );
    }
    assert!(last == books.balances, "the topic of balances differs from the books");
}
