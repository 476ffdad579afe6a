//! Feeds a reader mutations of good input. It must give a value or an error, and never panic.
//!
//! CI runs a few thousand from a fixed seed. `make fuzz` runs each reader for FUZZ_SECONDS, from a new one.

use fastrand::Rng;
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

const QUICK_RUNS: usize = 3000;
/// A longer input is tried, but not mutated further.
const MAX_CORPUS_INPUT_BYTES: usize = 4096;
/// Pieces that tend to trouble a reader of text or of varints.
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

/// Replaces a few bytes of `input` at a random place, or cuts it short there.
fn mutate(input: &mut Vec<u8>, others: &[Vec<u8>], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let end = random.usize(at..=input.len().min(at + 8));
    let replacement = match random.u8(..6) {
        0 => vec![random.u8(..); random.usize(1..3)],
        1 => input[at..end].iter().map(|byte| byte ^ (1 << random.u8(..8))).collect(),
        2 => TOKENS[random.usize(..TOKENS.len())].to_vec(),
        3 => input[at..end].repeat(random.usize(..40)),
        4 => {
            input.truncate(at);
            return;
        }
        5.. => {
            let other = &others[random.usize(..others.len())];
            other[random.usize(..=other.len())..].iter().take(30).copied().collect()
        }
    };
    input.splice(at..end, replacement);
}

/// Feeds `read` mutations of the samples. `read` says whether it accepted an input, which is then mutated further.
pub(crate) fn fuzz(samples: &[&[u8]], mut read: impl FnMut(&[u8]) -> bool) {
    let time_limit = std::env::var("FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let mut random = if time_limit.is_some() { Rng::new() } else { Rng::with_seed(1) };
    let began = Instant::now();
    let mut corpus: Vec<Vec<u8>> = samples.iter().map(|sample| sample.to_vec()).collect();
    for sample in samples {
        assert!(read(sample), "a sample is refused");
    }
    let mut runs = 0;
    loop {
        let mut input = corpus[random.usize(..corpus.len())].clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut input, &corpus, &mut random);
        }
        let Ok(is_accepted) = catch_unwind(AssertUnwindSafe(|| read(&input))) else {
            panic!("on b\"{}\"", input.escape_ascii());
        };
        let is_over = match time_limit {
            Some(time_limit) => began.elapsed() > time_limit,
            None => runs >= QUICK_RUNS,
        };
        if is_over {
            break;
        }
        if is_accepted && input.len() < MAX_CORPUS_INPUT_BYTES {
            corpus.truncate(samples.len() + random.usize(..1000));
            corpus.push(input);
        }
        runs += 1;
    }
    println!("{runs} inputs");
}
