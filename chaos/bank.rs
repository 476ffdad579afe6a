//! Customers who keep sending transfers, and the books that say what the balances must be.

use crate::{kafka, timed::DELAY};
use std::{
    collections::BTreeMap,
    sync::mpsc::{self, TryRecvError},
    thread::JoinHandle,
    time::Duration,
};

/// One answer of `/v1/state` holds them all.
pub const ACCOUNTS: u32 = 900;
pub const PARTITIONS: i32 = 6;

/// Each account's legs and cents.
pub type Balances = BTreeMap<String, (u64, i64)>;

#[derive(Default)]
pub struct Books {
    /// Their ids count up from 0, and so do the bad records' payloads.
    pub transfers: u64,
    pub bad_records: u64,
    pub balances: Balances,
    /// Each transfer's `k`, `v` and `t`, and each partition's greatest `t`.
    pub timed: Vec<(Option<i64>, i64, i64)>,
    pub greatest: [i64; PARTITIONS as usize],
}

pub struct Customers(mpsc::Sender<()>, JoinHandle<Books>);

impl Books {
    /// Gives the record, and the partitions that it goes to: some are sent twice.
    fn transfer(&mut self, random: &mut fastrand::Rng) -> (String, Vec<i32>) {
        // Most accounts are rare, so that a failed attempt touches keys that the next one lacks.
        let [payer, payee] = [(); 2].map(|()| format!("a{}", (random.f64().powi(3) * f64::from(ACCOUNTS)) as u32));
        let id = self.transfers;
        let cents = random.i64(1..1_000_000);
        for (account, change) in [(&payer, -cents), (&payee, cents)] {
            let balance = self.balances.entry(account.clone()).or_default();
            *balance = (balance.0 + 1, balance.1 + change);
        }
        self.transfers += 1;
        let k = random.i64(0..200);
        let v = random.i64(0..50);
        let t = id as i64 / 40 + random.i64(0..=DELAY);
        self.timed.push((Some(k), v, t));
        let partitions: Vec<i32> = (0..1 + u8::from(random.u8(..10) == 0)).map(|_| random.i32(0..PARTITIONS)).collect();
        for &to in partitions.iter() {
            self.greatest[to as usize] = self.greatest[to as usize].max(t);
        }
        let euros = cents / 100;
        let cents = cents % 100;
        let money = format!(r#""id":{id},"payer":"{payer}","payee":"{payee}","amount":{euros}.{cents:02}"#);
        (format!(r#"{{{money},"k":{k},"v":{v},"t":{t}}}"#), partitions)
    }
}

impl Customers {
    pub fn start(job: &str, seed: u64) -> Self {
        let (stop, stopped) = mpsc::channel();
        let topic = format!("{job}-transfers");
        let sending = std::thread::spawn(move || {
            let sender = kafka::Sender::new(&[("message.timeout.ms", "0"), ("linger.ms", "0")]);
            let mut random = fastrand::Rng::with_seed(seed);
            let mut books = Books::default();
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                for (record, partitions) in std::iter::repeat_with(|| books.transfer(&mut random)).take(40) {
                    for partition in partitions {
                        sender.send(&topic, partition, &record);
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
        });
        Self(stop, sending)
    }

    pub fn finish(self) -> Books {
        drop(self.0);
        self.1.join().unwrap()
    }
}
