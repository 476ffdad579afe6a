//! What the environment asks of a benchmark run.

use crate::setting::setting;

/// The names that a variable lists with commas between, or all if it is not set.
pub fn chosen(variable: &str, all: &[&'static str]) -> Vec<&'static str> {
    let Ok(list) = std::env::var(variable) else { return all.to_vec() };
    let mut chosen = Vec::new();
    for name in list.split(',') {
        let Some(known) = all.iter().find(|known| **known == name) else { panic!("{variable} takes {all:?}") };
        chosen.push(*known);
    }
    chosen
}

/// How often each system is run.
pub fn runs() -> u64 {
    setting("RUNS").unwrap_or(3).max(1)
}

/// How much of each backlog is made.
pub fn percent() -> u64 {
    setting("PERCENT").unwrap_or(100)
}
