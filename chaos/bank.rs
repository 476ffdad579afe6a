//! Customers who keep sending transfers, and the books that say what the balances must be.

use crate::{background::Background, kafka};
use fastrand::Rng;
use std::{collections::BTreeMap, time::Duration};

/// So few that one answer of `/v1/state` holds them all.
pub const ACCOUNTS: u32 = 900;
pub const PARTITIONS: i32 = 6;
/// The spout's `delay`, which no row is further out of order than.
pub const DELAY: i64 = 6;

/// The sum of some legs. A transfer has two legs: one takes money from the payer, and one gives it to the payee.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Balance {
    pub legs: u64,
    pub cents: i64,
}

impl Balance {
    /// Whether these legs can be those of whole transfers.
    pub fn is_even(self) -> bool {
        self.legs.is_multiple_of(2) && self.cents == 0
    }
}

/// The balance of each account.
pub type Balances = BTreeMap<String, Balance>;

/// All that the customers have sent.
#[derive(Default)]
pub struct Books {
    /// How many transfers there were. Their ids count up from 0.
    pub transfers: u64,
    /// How many bad records there were. Their payloads count up from 0.
    pub bad_records: u64,
    pub balances: Balances,
    /// Each transfer's `k`, `v` and `t`, as the model of event time takes them.
    pub timed: Vec<(Option<i64>, i64, i64)>,
    /// Each partition's greatest `t`.
    pub greatest_times: [i64; PARTITIONS as usize],
}

struct Transfer {
    record: String,
    /// One transfer in ten is sent twice.
    partitions: Vec<i32>,
}

/// Most accounts are rare, so that a failed attempt touches keys that the next one lacks.
fn random_account(random: &mut Rng) -> String {
    format!("a{}", (random.f64().powi(3) * f64::from(ACCOUNTS)) as u32)
}

impl Books {
    /// Makes up the next transfer, and books it.
    fn next_transfer(&mut self, random: &mut Rng) -> Transfer {
        let id = self.transfers;
        self.transfers += 1;
        let payer = random_account(random);
        let payee = random_account(random);
        let cents = random.i64(1..1_000_000);
        self.add_leg(&payer, -cents);
        self.add_leg(&payee, cents);

        let k = random.i64(0..200);
        let v = random.i64(0..50);
        let t = id as i64 / 40 + random.i64(0..=DELAY);
        self.timed.push((Some(k), v, t));

        let copies = if random.u8(..10) == 0 { 2 } else { 1 };
        let partitions: Vec<i32> = (0..copies).map(|_| random.i32(0..PARTITIONS)).collect();
        for &partition in &partitions {
            let greatest = &mut self.greatest_times[partition as usize];
            *greatest = t.max(*greatest);
        }

        let amount = format!("{}.{:02}", cents / 100, cents % 100);
        let money = format!(r#""id":{id},"payer":"{payer}","payee":"{payee}","amount":{amount}"#);
        Transfer { record: format!(r#"{{{money},"k":{k},"v":{v},"t":{t}}}"#), partitions }
    }

    fn add_leg(&mut self, account: &str, cents: i64) {
        let balance = self.balances.entry(account.to_owned()).or_default();
        balance.legs += 1;
        balance.cents += cents;
    }
}

/// Sends a job about 400 transfers a second, and now and then a bad record.
pub fn start_customers(job: &str, seed: u64) -> Background<Books> {
    let topic = format!("{job}-transfers");
    Background::start(move |stop| {
        let sender = kafka::Sender::new(&[("message.timeout.ms", "0"), ("linger.ms", "0")]);
        let mut random = Rng::with_seed(seed);
        let mut books = Books::default();
        while !stop.is_requested() {
            for _ in 0..40 {
                let transfer = books.next_transfer(&mut random);
                for partition in transfer.partitions {
                    sender.send(&topic, partition, &transfer.record);
                }
            }
            if random.u8(..4) == 0 {
                sender.send(&topic, random.i32(0..PARTITIONS), books.bad_records.to_string());
                books.bad_records += 1;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        sender.flush();
        books
    })
}
