//! Keyed totals from each format, and the Postgres sink against a bare COPY.

use crate::{
    kafka,
    postgres::Postgres,
    results::Spread,
    runs, setting,
    system::Run,
    workload::{Job, PARTITIONS, Source, Workload, sender},
};
use prost_reflect::prost::encoding::{encode_varint, int64, string};
use serde_json::{Map, Value as Json, json};
use std::{
    fmt::Write,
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

    fn avro(&self) -> Vec<u8> {
        let cents = self.amount.get().replace('.', "").parse::<i32>().unwrap().to_be_bytes();
        let mut out = Vec::new();
        let put = |bytes: &[u8], out: &mut Vec<u8>| out.extend([&[2 * bytes.len() as u8], bytes].concat());
        for bytes in [self.id.as_bytes(), self.merchant.as_bytes(), &cents[1..]] {
            put(bytes, &mut out);
        }
        for number in [1000 * self.seconds(), self.user] {
            encode_varint(2 * number as u64, &mut out);
        }
        put(self.country.as_bytes(), &mut out);
        out
    }

    fn protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut time = Vec::new();
        for (number, text) in (1..).zip([&self.id, &self.merchant, &self.amount.get().to_owned()]) {
            string::encode(number, text, &mut out);
        }
        int64::encode(1, &self.seconds(), &mut time);
        out.extend([&[0x22, time.len() as u8], &time[..]].concat());
        int64::encode(5, &self.user, &mut out);
        string::encode(6, &self.country, &mut out);
        out
    }
}

pub fn run() -> Json {
    let workload = Workload::KEYED_TOTALS.with_records(40_000 * setting("PERCENT").unwrap_or(100));
    let folder = tempfile::tempdir().unwrap();
    let descriptor = folder.path().join("payment.desc").display().to_string();
    let compiled = Command::new("protoc")
        .args(["--include_imports", "payment.proto", "-o", &descriptor])
        .current_dir(JOBS)
        .status();
    assert!(compiled.unwrap().success());
    let formats = [
        ("json", "json".to_owned()),
        ("json, 1% broken", "json\n    on_error: {dead_letter: {kafka: {topic: '${INPUT}-dead'}}}".to_owned()),
        ("avro", format!("{{avro: {{schema: {JOBS}/payment.avsc}}}}")),
        ("protobuf", format!("{{protobuf: {{descriptor: {descriptor}, message: Payment}}}}")),
    ];
    let topics = [(); 4].map(|()| kafka::unique("input"));
    let sender = sender();
    let mut source = Source::new(workload);
    let all_topics = || topics.iter().cloned().chain([format!("{}-dead", topics[1])]);
    for topic in all_topics() {
        kafka::create_topic(&topic, PARTITIONS);
    }
    for index in 0..workload.records {
        let (key, json) = source.next();
        let payment = serde_json::from_slice::<Payment>(json).unwrap();
        let partition = key as i32 % PARTITIONS;
        for (topic, bytes) in topics.iter().zip([json, json, &payment.avro(), &payment.protobuf()]) {
            sender.send(topic, partition, bytes);
        }
        if index % 99 == 0 {
            sender.send(&topics[1], partition, &json[..json.len() - 9]);
        }
    }
    sender.flush();
    let rate = |index: usize| {
        let run = Run::new(&topics[index], INTERVAL);
        let topology = Job::Totals.topology();
        let mut follower = run.follower(workload);
        let tine = run.tine(
            &topology.replacen("    fields:", &format!("    format: {}\n    fields:", formats[index].1), 1),
            "\"$@\"",
        );
        follower.follow_to(source.answer(), formats[index].0);
        workload.records as f64 / tine.cpu_seconds()
    };
    let (rates, mut figures): (Vec<_>, _) = ((0..runs().max(5)).map(|_| [0, 1, 2, 3].map(rate)).collect(), Map::new());
    for (index, (name, _)) in formats.iter().enumerate() {
        let [spread, of_json] = [index, 0].map(|index| Spread::of(rates.iter().map(|rates| rates[index])));
        println!(
            "{name:<16}{:>26} k records a CPU-second, {:.2} times JSON's",
            spread.thousands(),
            spread.median / of_json.median
        );
        figures.insert((*name).to_owned(), json!(spread));
    }
    for topic in all_topics() {
        kafka::delete_topic(&topic);
    }
    figures.into()
}

/// The same CSV file goes into the same table, through psql and through Tine.
pub fn postgres() -> Json {
    let rows = 20_000 * setting("PERCENT").unwrap_or(100);
    let server = Postgres::start(24_801);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut lines = "id,merchant,amount,ts\n".to_owned();
    for id in 0..rows {
        writeln!(lines, "p{id:09},m{:05},{}.99,2025-03-01T10:00:{:02}Z", id % 9973, id % 500, id % 60).unwrap()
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
    let rates: Vec<_> = (0..runs()).map(|_| [rate(&bare), rate(&tine)]).collect();
    let [bare, tine] = [0, 1].map(|index| Spread::of(rates.iter().map(|pair| pair[index])));
    println!(
        "  k rows a second: {} by COPY, {} by Tine, which is {:.2} of that",
        bare.thousands(),
        tine.thousands(),
        tine.median / bare.median
    );
    json!({"copy_rows_a_second": bare, "tine_rows_a_second": tine})
}
