//! The checker: queries all through the run, and the output at its end.

use crate::{
    background::Background,
    bank::{ACCOUNTS, Balance, Balances, Books},
    daemon::{BalanceRow, Snapshot, ask, cents},
    job::Job,
    kafka,
};
use serde_json::{Value, value::RawValue};
use std::{collections::HashMap, time::Duration};

/// Asks a job's daemons in turn, on a thread of its own, and checks each answer.
pub struct Auditor {
    asking: Background<Audit>,
}

/// What the auditor has seen so far.
#[derive(Default)]
struct Audit {
    /// Shards commit independently, so only the answers of a job with one shard are always balanced.
    must_balance: bool,
    legs_of_batch: HashMap<u64, u64>,
    state_answers: u64,
    drpc_answers: u64,
}

impl Audit {
    fn ask_state(&mut self, address: &str) {
        let Some(snapshot) = Snapshot::ask(address) else { return };
        if self.must_balance {
            let txid = snapshot.txid;
            let total = snapshot.total();
            assert!(total.is_even(), "batch {txid} is unbalanced");
            let first_seen = *self.legs_of_batch.entry(txid).or_insert(total.legs);
            assert!(first_seen == total.legs, "there were two batches {txid}");
        }
        self.state_answers += 1;
    }

    fn ask_drpc(&mut self, address: &str, accounts: &str) {
        let Some(answer) = ask(address, "/drpc/total", Some(accounts)) else { return };
        let [(legs, amount)]: [(u64, Box<RawValue>); 1] = serde_json::from_str(&answer).unwrap();
        if self.must_balance {
            let total = Balance { legs, cents: cents(&amount) };
            assert!(total.is_even(), "a DRPC answer is unbalanced");
        }
        self.drpc_answers += 1;
    }
}

impl Auditor {
    pub fn start(job: &Job) -> Self {
        let addresses = job.addresses();
        let mut audit = Audit { must_balance: job.shards == 1, ..Audit::default() };
        let asking = Background::start(move |stop| {
            let accounts = (0..ACCOUNTS).map(|account| format!("a{account}")).collect::<Vec<_>>().join(",");
            for address in addresses.iter().cycle() {
                if stop.is_requested() {
                    break;
                }
                audit.ask_state(address);
                audit.ask_drpc(address, &accounts);
                std::thread::sleep(Duration::from_millis(100));
            }
            audit
        });
        Self { asking }
    }

    pub fn assert_balanced(&self) {
        assert!(!self.asking.has_ended(), "a query saw what it should not");
    }

    /// Gives how many answers it checked.
    pub fn finish(self) -> u64 {
        let audit = self.asking.finish();
        assert!(audit.state_answers > 0 && audit.drpc_answers > 0, "a kind of query was never answered");
        audit.state_answers + audit.drpc_answers
    }
}

/// The newest balances that a daemon shows must be those of the books.
pub fn check_state(job: &Job, books: &Books) {
    let newest = job.addresses().iter().filter_map(|address| Snapshot::ask(address)).max().unwrap();
    assert!(newest.balances == books.balances, "the state differs from the books");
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

/// Each transfer and each bad record must have come out once, and each account's balances must lead to the books'.
pub fn check_output(job: &Job, books: &Books) {
    let read = |topic: &str| kafka::read_texts(&format!("{}-{topic}", job.name)).into_iter();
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
        let row: BalanceRow = serde_json::from_str(&line).unwrap();
        let balance = row.balance();
        if let Some(before) = last.insert(row.account, balance) {
            assert!(before.legs < balance.legs, "{line} is no news");
        }
    }
    assert!(last == books.balances, "the topic of balances differs from the books");
}
