//! What `POST /v1/sql` costs over five million keys: scans, and a lookup of one key beside the same by DRPC.

use crate::{
    options::runs,
    process::Process,
    results::{Percentiles, Spread},
    system::{Run, TINE},
    workload::Workload,
};
use serde_json::{Value as Json, json};
use std::time::{Duration, Instant};

const DRPC: &str = "queries: {total: {steps: [{state_query: {state: totals, key: [args]}}, {project: [total]}]}}";
const TOP_TEN: &str = "SELECT merchant, total FROM totals ORDER BY total DESC LIMIT 10";
const GROUPED_SUM: &str = "SELECT substr(merchant, 1, 4), sum(count), sum(total) FROM totals GROUP BY 1";
const LOOKUPS: u64 = 5000;

struct Client {
    agent: ureq::Agent,
    address: String,
}

impl Client {
    fn post(&self, path: &str, body: &str) -> Json {
        let mut response = self.agent.post(format!("{}{path}", self.address)).send(body).unwrap();
        serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap()
    }

    fn rows(&self, body: &str) -> Json {
        self.post("/v1/sql", body)["rows"].take()
    }
}

pub fn run() -> Json {
    let workload = Workload::MANY_KEYS;
    let backlog = workload.backlog();
    let run = Run::new(&backlog.topic, Duration::from_millis(100));
    let mut daemon = run.tine(&format!("{}\n{DRPC}", workload.job.topology()), "\"$@\" --memory 256MiB");
    let address = daemon.wait_for("Listening on ");
    run.follower(workload).follow_to(backlog.answer, TINE);
    let client = Client { agent: ureq::Agent::config_builder().proxy(None).build().new_agent(), address };
    wait_until_idle(&daemon);

    let groups = client.rows(GROUPED_SUM);
    let records: u64 = groups.as_array().unwrap().iter().map(|group| group[1].as_u64().unwrap()).sum();
    let [keys, largest] = [0, 1].map(|column| client.rows("SELECT count(*), max(total) FROM totals")[0][column].take());
    assert!(records >= keys.as_u64().unwrap() && records <= backlog.records);
    assert_eq!(client.rows(TOP_TEN)[0][1], largest);
    let keys = keys.as_u64().unwrap();

    let mut figures = json!({"keys": keys});
    for (name, sql) in [("top_ten", TOP_TEN), ("grouped_sum", GROUPED_SUM)] {
        let mut rates = Vec::new();
        for _ in 0..runs() {
            let before = daemon.cpu_seconds();
            client.rows(sql);
            rates.push(keys as f64 / (daemon.cpu_seconds() - before));
        }
        let rate = Spread::of(rates);
        println!("  {name}: {} k rows a CPU-second", rate.thousands());
        figures[name] = json!(rate);
    }
    figures["lookup_ms"] = time_lookups(&client, keys);
    println!("  Peak: {:.0} MiB", daemon.peak_mib());
    figures["peak_mib"] = daemon.peak_mib().into();
    figures
}

/// Compactions that the backlog has left would count as the queries' cost.
fn wait_until_idle(daemon: &Process) {
    loop {
        let before = daemon.cpu_seconds();
        std::thread::sleep(Duration::from_secs(1));
        if daemon.cpu_seconds() - before < 0.05 {
            return;
        }
    }
}

/// The three ways take turns, and each asks for keys of its own, so that none finds its key in a cache.
fn time_lookups(client: &Client, keys: u64) -> Json {
    let by_drpc = |key: &str| client.post("/drpc/total", key);
    let by_parameter = |key: &str| {
        client.rows(&json!({"sql": "SELECT total FROM totals WHERE merchant = $1", "params": [key]}).to_string())
    };
    let by_literal = |key: &str| client.rows(&format!("SELECT total FROM totals WHERE merchant = '{key}'"));
    let ways: [&dyn Fn(&str) -> Json; 3] = [&by_drpc, &by_parameter, &by_literal];
    let mut millis = [const { Vec::new() }; 3];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..LOOKUPS {
        for (ask, millis) in ways.iter().zip(&mut millis) {
            let key = format!("m{:05}", random.u64(..keys));
            let asked = Instant::now();
            let rows = ask(&key);
            millis.push(asked.elapsed().as_secs_f64() * 1e3);
            assert_eq!(
                rows,
                by_drpc(&key).as_array().unwrap().iter().filter(|row| !row[0].is_null()).cloned().collect::<Json>()
            );
        }
    }
    let [drpc, parameter, literal] = millis.map(|millis| Percentiles::of(millis).p50);
    println!(
        "  One key: DRPC {drpc:.3} ms, SQL with $1 {parameter:.3} ms ({:.2}x), SQL with a literal {literal:.3} ms ({:.2}x)",
        parameter / drpc,
        literal / drpc
    );
    json!({"drpc": drpc, "parameter": parameter, "literal": literal})
}
