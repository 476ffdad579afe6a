//! A quick search that needs no instrumented build. An input that is accepted is mutated further.

use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};

const RUNS: usize = 3000;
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

pub fn search(samples: &[&[u8]], read: &mut dyn FnMut(&[u8]) -> bool) {
    let mut random = Rng::with_seed(1);
    let mut corpus: Vec<Vec<u8>> = samples.iter().map(|sample| sample.to_vec()).collect();
    for _ in 0..RUNS {
        let mut input = corpus[random.usize(..corpus.len())].clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut input, &corpus, &mut random);
        }
        let Ok(is_accepted) = catch_unwind(AssertUnwindSafe(|| read(&input))) else {
            panic!("on b\"{}\"", input.escape_ascii());
        };
        if is_accepted && input.len() < MAX_CORPUS_INPUT_BYTES {
            corpus.truncate(samples.len() + random.usize(..1000));
            corpus.push(input);
        }
    }
}
