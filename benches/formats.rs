//! Keyed totals from each format, and the Postgres sink against a bare COPY.

use crate::{
    job::Job,
    kafka,
    options::{percent, runs},
    postgres::Postgres,
    results::Spread,
    source::{Answer, Record, Source},
    system::Run,
    workload::{PARTITIONS, Workload, sender},
};
use prost_reflect::prost::encoding::{bytes, encode_varint, int64, string};
use serde_json::{Map, Value as Json, json};
use std::{
    fmt::Write,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

const JOBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/jobs");
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
struct Payment {
    id: String,
    merchant: String,
    amount: Box<serde_json::value::RawValue>,
    ts: String,
    user: i64,
    country: String,
}

impl Payment {
    fn seconds(&self) -> i64 {
        chrono::DateTime::parse_from_rfc3339(&self.ts).unwrap().timestamp()
    }

    /// As `payment.avsc` has it. Avro writes a length or a number that is not negative as a varint of twice that.
    fn avro(&self) -> Vec<u8> {
        fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
            encode_varint(2 * bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
        let cents: i32 = self.amount.get().replace('.', "").parse().unwrap();
        let mut out = Vec::new();
        put_bytes(self.id.as_bytes(), &mut out);
        put_bytes(self.merchant.as_bytes(), &mut out);
        put_bytes(&cents.to_be_bytes()[1..], &mut out);
        encode_varint(2 * 1000 * self.seconds() as u64, &mut out);
        encode_varint(2 * self.user as u64, &mut out);
        put_bytes(self.country.as_bytes(), &mut out);
        out
    }

    /// As `payment.proto` has it.
    fn protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        string::encode(1, &self.id, &mut out);
        string::encode(2, &self.merchant, &mut out);
        string::encode(3, &self.amount.get().to_owned(), &mut out);
        // Field 4 is a nested message, which is written as its bytes.
        let mut time = Vec::new();
        int64::encode(1, &self.seconds(), &mut time);
        bytes::encode(4, &time, &mut out);
        int64::encode(5, &self.user, &mut out);
        string::encode(6, &self.country, &mut out);
        out
    }
}

/// The same payments in one format, on a topic of their own.
struct Input {
    name: &'static str,
    /// The spout's `format`, with any other keys that it needs.
    format: String,
    topic: String,
}

impl Input {
    fn create(name: &'static str, format: &str) -> Self {
        Self { name, format: format.to_owned(), topic: kafka::unique_topic("input", PARTITIONS) }
    }

    /// Runs keyed totals over it, and gives the records a CPU-second.
    fn rate(&self, workload: Workload, answer: Answer) -> f64 {
        let run = Run::new(&self.topic, INTERVAL);
        let with_format = format!("    format: {}\n    fields:", self.format);
        let topology = Job::Totals.topology().replacen("    fields:", &with_format, 1);
        let mut follower = run.follower(workload);
        let tine = run.tine(&topology, "\"$@\"");
        follower.follow_to(answer, self.name);
        workload.records as f64 / tine.cpu_seconds()
    }
}

/// Compiles `payment.proto` into `folder`, and gives the descriptor's path.
fn compile_descriptor(folder: &Path) -> String {
    let descriptor = folder.join("payment.desc").display().to_string();
    let mut protoc = Command::new("protoc");
    protoc.args(["--include_imports", "payment.proto", "-o", &descriptor]).current_dir(JOBS);
    assert!(protoc.status().unwrap().success());
    descriptor
}

/// Sends every payment to each of the inputs, and gives the totals that each must lead to.
fn fill([plain, broken, avro, protobuf]: &[Input; 4], workload: Workload) -> Answer {
    let sender = sender();
    let mut source = Source::new(workload);
    for index in 0..workload.records {
        let Record { key, payload: json } = source.next();
        let payment: Payment = serde_json::from_slice(json).unwrap();
        let partition = key as i32 % PARTITIONS;
        sender.send(&plain.topic, partition, json);
        sender.send(&broken.topic, partition, json);
        sender.send(&avro.topic, partition, payment.avro());
        sender.send(&protobuf.topic, partition, payment.protobuf());
        if index % 99 == 0 {
            sender.send(&broken.topic, partition, &json[..json.len() - 9]);
        }
    }
    sender.flush();
    source.answer()
}

pub fn run() -> Json {
    let workload = Workload::KEYED_TOTALS.with_records(40_000 * percent());
    let folder = tempfile::tempdir().unwrap();
    let descriptor = compile_descriptor(folder.path());
    let plain = Input::create("json", "json");
    let broken =
        Input::create("json, 1% broken", "json\n    on_error: {dead_letter: {kafka: {topic: '${INPUT}-dead'}}}");
    let avro = Input::create("avro", &format!("{{avro: {{schema: {JOBS}/payment.avsc}}}}"));
    let protobuf = Input::create("protobuf", &format!("{{protobuf: {{descriptor: {descriptor}, message: Payment}}}}"));
    let dead_letters = format!("{}-dead", broken.topic);
    kafka::create_topic(&dead_letters, PARTITIONS);
    let inputs = [plain, broken, avro, protobuf];
    let answer = fill(&inputs, workload);

    let mut rates = vec![Vec::new(); inputs.len()];
    for _ in 0..runs().max(5) {
        for (input, rates) in inputs.iter().zip(&mut rates) {
            rates.push(input.rate(workload, answer));
        }
    }
    let of_json = Spread::of(rates[0].clone());
    let mut figures = Map::new();
    for (Input { name, .. }, rates) in inputs.iter().zip(rates) {
        let spread = Spread::of(rates);
        println!(
            "{name:<16}{:>26} k records a CPU-second, {:.2} times JSON's",
            spread.thousands(),
            spread.median / of_json.median
        );
        figures.insert((*name).to_owned(), json!(spread));
    }
    for input in &inputs {
        kafka::delete_topic(&input.topic);
    }
    kafka::delete_topic(&dead_letters);
    figures.into()
}

/// The same CSV file goes into the same table, through psql and through Tine.
pub fn postgres() -> Json {
    let rows = 20_000 * percent();
    let server = Postgres::start(24_801);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut lines = "id,merchant,amount,ts\n".to_owned();
    for id in 0..rows {
        writeln!(lines, "p{id:09},m{:05},{}.99,2025-03-01T10:00:{:02}Z", id % 9973, id % 500, id % 60).unwrap();
    }
    std::fs::write(&file, lines).unwrap();
    server.sql("CREATE TABLE payments (id text, merchant text, amount numeric(18,2), ts timestamptz)");
    let path = file.path().to_str().unwrap();
    let topology = include_str!("jobs/postgres.yaml").replace("${PG}", &server.url);
    let rate = |load: &dyn Fn() -> String| {
        server.sql("TRUNCATE payments; CHECKPOINT");
        let began = Instant::now();
        load();
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(server.sql("SELECT count(*) FROM payments"), rows.to_string());
        rows as f64 / seconds
    };
    let bare = || server.sql(&format!("\\copy payments FROM {path} CSV HEADER"));
    let tine = || Run::new(path, INTERVAL).tine(&topology, "\"$@\"").wait_for("Done");
    let mut bare_rates = Vec::new();
    let mut tine_rates = Vec::new();
    for _ in 0..runs() {
        bare_rates.push(rate(&bare));
        tine_rates.push(rate(&tine));
    }
    let bare = Spread::of(bare_rates);
    let tine = Spread::of(tine_rates);
    println!(
        "  k rows a second: {} by COPY, {} by Tine, which is {:.2} of that",
        bare.thousands(),
        tine.thousands(),
        tine.median / bare.median
    );
    json!({"copy_rows_a_second": bare, "tine_rows_a_second": tine})
}
