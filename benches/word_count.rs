//! Word count, and the latency of its query while it takes in half its top rate.

use crate::{
    backlog::{self, Backlog, Job, PARTITIONS},
    setting,
};
use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const TOPOLOGY: &str = "
name: ${JOB}
spouts:
  sentences: {kafka: {topics: [${INPUT}]}, format: text}
streams:
  counts:
    from: sentences
    steps:
      - flat_map:
          word: unnest(split(line, ' '))
      - group_by: [word]
      - persistent_aggregate: {state: counts, fields: {count: count(*)}}
    to:
      kafka: {topic: ${JOB}-out, key: [word]}
queries:
  count:
    steps:
      - state_query: {state: counts, key: [args]}
      - project: [count]
";
const WORDS: usize = 8;
const LOAD: Duration = Duration::from_secs(15);

pub fn compare() {
    let (mut counts, mut random) = (vec![0_u64; setting("KEYS", 10_000) as usize], fastrand::Rng::with_seed(1));
    let mut sentences = Vec::new();
    let backlog = Backlog::produce(setting("RECORDS", 10_000_000) / 2, |_| {
        let words = [(); WORDS].map(|()| random.usize(..counts.len()));
        words.iter().for_each(|&word| counts[word] += 1);
        let sentence = words.map(|word| format!("w{word}")).join(" ");
        sentences.extend((sentences.len() < 100_000).then(|| sentence.clone()));
        sentence
    });
    let answers = counts.iter().enumerate().filter(|(_, count)| **count > 0).map(|(word, count)| {
        (format!("w{word}").into_bytes(), format!(r#"{{"word":"w{word}","count":{count}}}"#).into_bytes())
    });
    let top_rate = backlog.records as f64 / backlog.compare(TOPOLOGY, &answers.collect()).wall;
    query_under_load(&sentences, top_rate / 2.0);
}

fn query_under_load(sentences: &[String], rate: f64) {
    let (input, job) = (Backlog::produce(1, |_| "w0".to_owned()), Job::new(TOPOLOGY));
    let mut daemon =
        job.run(&mut Command::new(env!("CARGO_BIN_EXE_tine")), &input.topic).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| Some(line.split_once("Listening on ")?.1.to_owned())).unwrap();
    log.find(|line| line.contains("Running")).unwrap();

    let (began, agent) = (Instant::now(), ureq::Agent::config_builder().proxy(None).build().new_agent());
    let get = |path: &str| agent.get(format!("{address}{path}")).call().unwrap().body_mut().read_to_string().unwrap();
    let mut millis = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (sender, mut sent) = (backlog::sender(), 0);
            while began.elapsed() < LOAD {
                let due = (began.elapsed().as_secs_f64() * rate) as usize;
                (sent..due)
                    .for_each(|id| sender.send(&input.topic, id as i32 % PARTITIONS, &sentences[id % sentences.len()]));
                sent = due;
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        while began.elapsed() < LOAD {
            let asked = Instant::now();
            assert!(get(&format!("/drpc/count/w{}", millis.len())).starts_with("[["));
            millis.push(asked.elapsed().as_secs_f64() * 1000.0);
            std::thread::sleep(Duration::from_millis(4));
        }
    });
    let status: serde_json::Value = serde_json::from_str(&get("/v1/status")).unwrap();
    let taken = status["spouts"]["sentences"]["records"].as_f64().unwrap() / began.elapsed().as_secs_f64();
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    millis.sort_by(f64::total_cmp);
    let [p50, p99] = [50, 99].map(|percent| millis[millis.len() * percent / 100]);
    println!("  DRPC: p50 {p50:.2} ms and p99 {p99:.2} ms over {} queries", millis.len());
    println!("  The producer aimed at {:.2} M records a second, and {:.2} M were committed", rate / 1e6, taken / 1e6);
}
