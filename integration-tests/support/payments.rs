//! The example topology on topics of its own, and a model of its totals.

use super::{background::Background, helpers::json, kafka, process::Project};
use std::{collections::BTreeMap, time::Duration};

/// The sum of one merchant's payments.
#[derive(Default)]
pub struct Total {
    pub count: u64,
    pub cents: u64,
}

type Totals = BTreeMap<String, Total>;

/// `config/payments.yaml` under a name of its own, with the totals of all that was sent to it.
pub struct Payments {
    pub project: Project,
    pub name: String,
    pub input: String,
    pub output: String,
    pub totals: Totals,
    pub sent: u64,
}

/// Payments that keep arriving until [`Payments::finish`].
pub type Feed = Background<Totals>;

const PARTITIONS: i32 = 6;

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// Sends one random payment, and adds it to `totals`.
fn pay(sender: &kafka::Sender, topic: &str, random: &mut fastrand::Rng, totals: &mut Totals) {
    // Some merchants are rare, so that a batch which is undone has keys that its replay may lack.
    let merchant = format!("m{}", random.u32(..30) * random.u32(..30));
    let cents = random.u64(1..100_000);
    sender.send(topic, random.i32(0..PARTITIONS), format!(r#"{{"merchant":"{merchant}","amount":{}}}"#, money(cents)));
    let total = totals.entry(merchant).or_default();
    total.count += 1;
    total.cents += cents;
}

impl Payments {
    /// `mode` is the spout's: `opaque` or `transactional`.
    pub fn new(mode: &str) -> Self {
        let name = kafka::unique("job");
        let input = format!("{name}-in");
        let output = format!("{name}-out");
        kafka::create_topic(&input, PARTITIONS);
        kafka::create_topic(&output, 3);
        let project = Project::new(include_str!("../../config/payments.yaml"))
            .with("TINE_BROKERS", &kafka::brokers())
            .with("TINE_FAILOVER_TIMEOUT", "3s");
        project.edit("name: payments", &format!("name: {name}\nbatch: {{interval: 20ms}}"));
        project.edit("topics: [payments]", &format!("topics: [{input}]\n      mode: {mode}"));
        project.edit("merchant-totals", &output);
        Self { project, name, input, output, totals: Totals::new(), sent: 0 }
    }

    /// The name of the ledger topic.
    pub fn ledger(&self) -> String {
        format!("{}-tine-ledger", self.name)
    }

    pub fn send(&mut self, payments: u64) {
        let sender = kafka::Sender::new(&[]);
        let mut random = fastrand::Rng::with_seed(self.sent);
        for _ in 0..payments {
            pay(&sender, &self.input, &mut random, &mut self.totals);
        }
        sender.flush();
        self.sent += payments;
    }

    /// Starts to send about 500 payments a second. The feed has the totals until [`Self::finish`].
    pub fn feed(&mut self) -> Feed {
        let topic = self.input.clone();
        let mut totals = std::mem::take(&mut self.totals);
        let sender = kafka::Sender::new(&[]);
        let mut random = fastrand::Rng::with_seed(1);
        Background::start(move |stop| {
            while !stop.is_requested() {
                for _ in 0..5 {
                    pay(&sender, &topic, &mut random, &mut totals);
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            sender.flush();
            totals
        })
    }

    pub fn finish(&mut self, feed: Feed) {
        self.totals = feed.finish();
        self.sent = self.totals.values().map(|total| total.count).sum();
    }

    /// The totals, as `tine state dump` must print them.
    pub fn expected(&self) -> String {
        let mut rows = String::new();
        for (merchant, Total { count, cents }) in &self.totals {
            rows += &format!("{{\"merchant\":\"{merchant}\",\"count\":{count},\"total\":{}}}\n", money(*cents));
        }
        rows
    }

    /// The state and the output topic both have exactly the model's totals, and no count ever stood still or fell.
    #[track_caller]
    pub fn check(&self, flags: &str) {
        assert_eq!(self.project.tine(&format!("state dump job.yaml totals {flags}")).succeeds(), self.expected());
        let mut counts = BTreeMap::new();
        let mut rows = BTreeMap::new();
        for record in kafka::read_committed(&self.output) {
            let key = record.key.unwrap();
            let row = String::from_utf8(record.payload.unwrap()).unwrap();
            let count = json(&row)["count"].as_u64();
            let before = counts.insert(key.clone(), count).flatten();
            assert!(before < count, "{row} did not rise");
            rows.insert(key, row + "\n");
        }
        assert_eq!(rows.into_values().collect::<String>(), self.expected());
    }

    /// The committed checkpoints of the ledger topic, oldest first.
    pub fn checkpoints(&self) -> Vec<serde_json::Value> {
        self.read_checkpoints(kafka::read_committed)
    }

    /// The same, without waiting for a transaction that a killed daemon left open.
    pub fn checkpoints_so_far(&self) -> Vec<serde_json::Value> {
        self.read_checkpoints(kafka::read_committed_so_far)
    }

    fn read_checkpoints(&self, read: fn(&str) -> Vec<kafka::Record>) -> Vec<serde_json::Value> {
        let records = read(&self.ledger()).into_iter();
        records
            .filter(|record| record.key.as_ref().unwrap().ends_with(b"\0checkpoint"))
            .map(|record| json(record.payload.unwrap()))
            .collect()
    }
}
