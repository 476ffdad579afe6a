//! Feeds a reader mutations of good input. It must give a value or an error, and never panic.
//!
//! CI runs a few thousand from a fixed seed. `make fuzz` runs each reader for FUZZ_SECONDS, from a new one.

use fastrand::Rng;
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

const QUICK_RUNS: usize = 3000;
const TOKENS: [&[u8]; 12] = [
    b"\"",
    b"\\u0000",
    b"\n",
    b"1e999",
    b"-",
    b"[[",
    b"{\"a\":",
    b"99999999999999999999",
    b"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01",
    b"\xFE\xFF\xFF\xFF\x0F",
    b"\0",
    b"\xC3",
];

fn mutate(input: &mut Vec<u8>, others: &[Vec<u8>], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let end = random.usize(at..=input.len().min(at + 8));
    let replacement = match random.u8(..6) {
        0 => vec![random.u8(..); random.usize(1..3)],
        1 => input[at..end].iter().map(|byte| byte ^ 1 << random.u8(..8)).collect(),
        2 => TOKENS[random.usize(..TOKENS.len())].to_vec(),
        3 => input[at..end].repeat(random.usize(..40)),
        4 => return input.truncate(at),
        _ => {
            let other = &others[random.usize(..others.len())];
            other[random.usize(..=other.len())..].iter().take(30).copied().collect()
        }
    };
    input.splice(at..end, replacement);
}

/// `read` says whether it took the input. What it takes is mutated further.
pub(crate) fn fuzz(samples: &[&[u8]], mut read: impl FnMut(&[u8]) -> bool) {
    let time = std::env::var("FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (mut random, began) = (time.map_or(Rng::with_seed(1), |_| Rng::new()), Instant::now());
    let mut corpus: Vec<Vec<u8>> = samples.iter().map(|sample| sample.to_vec()).collect();
    assert!(samples.iter().all(|sample| read(sample)), "a sample is refused");
    let is_over = |runs: &usize| time.map_or(*runs >= QUICK_RUNS, |time| began.elapsed() > time);
    let try_one = |run: &usize| {
        let mut input = corpus[random.usize(..corpus.len())].clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &corpus, &mut random));
        let is_taken = catch_unwind(AssertUnwindSafe(|| read(&input)))
            .unwrap_or_else(|_| panic!("on b\"{}\"", input.escape_ascii()));
        if is_taken && input.len() < 4096 && !is_over(run) {
            corpus.truncate(samples.len() + random.usize(..1000));
            corpus.push(input);
        }
        is_over(run)
    };
    println!("{} inputs", (0..).find(try_one).unwrap_or_default());
}
