//! The loops that every record goes through, each alone on one chunk.

use crate::{source::Source, workload::Workload};
use serde_json::{Map, Value as Json};
use std::time::Instant;

const RECORDS: usize = 8192;

pub fn run() -> Json {
    let lines = |workload| {
        let mut source = Source::new(workload);
        (0..RECORDS).map(|_| source.next().payload.to_vec()).collect::<Vec<_>>()
    };
    let mut figures = Map::new();
    let loops = tine::bench::hot_loops(&lines(Workload::KEYED_TOTALS), &lines(Workload::WORD_COUNT)).unwrap();
    for (name, mut work) in loops {
        let mut time = || {
            let began = Instant::now();
            work().unwrap();
            began.elapsed()
        };
        // The fastest pass is the one that nothing else disturbed.
        let nanos = (0..500).map(|_| time()).min().unwrap().as_nanos() as f64 / RECORDS as f64;
        println!("  {name:<28}{nanos:>6.1} ns a record");
        figures.insert(name.to_owned(), nanos.into());
    }
    figures.into()
}
