//! `target/bench/results.json`. Each part replaces its own entry, so every ratio in it is of one run.

use crate::{chart, options::percent};
use serde::Serialize;
use serde_json::Value as Json;
use std::{fs, path::PathBuf};

/// One figure over several runs.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures: Vec<f64> = figures.into_iter().collect();
        figures.sort_by(f64::total_cmp);
        Self { median: figures[figures.len() / 2], least: figures[0], most: figures[figures.len() - 1] }
    }

    pub fn thousands(self) -> String {
        format!("{:.0} ({:.0} to {:.0})", self.median / 1e3, self.least / 1e3, self.most / 1e3)
    }
}

pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
}

impl Percentiles {
    pub fn of(mut timings: Vec<f64>) -> Self {
        timings.sort_by(f64::total_cmp);
        Self { p50: timings[timings.len() * 50 / 100], p99: timings[timings.len() * 99 / 100] }
    }
}

pub fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("target/bench")
}

/// Replaces a part's entry, and draws the chart again.
pub fn save(part: &str, figures: Json) {
    // A run on other input can't stand beside the rest.
    if percent() != 100 || std::env::var_os("COMPRESSION").is_some() {
        return;
    }
    let path = folder().join("results.json");
    let mut all: Json = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    all[part] = figures;
    fs::create_dir_all(folder()).unwrap();
    fs::write(&path, format!("{all:#}\n")).unwrap();
    if let Some(svg) = chart::draw(&all) {
        fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/speed.svg"), svg).unwrap();
    }
}
