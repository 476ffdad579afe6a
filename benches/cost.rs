//! What a run of a program costs.

use std::{process::Command, time::Instant};

#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub peak_mib: f64,
}

/// Prints and gives the medians.
pub fn report(system: &str, records: u64, runs: &[Cost]) -> Cost {
    let sorted = |figure: fn(&Cost) -> f64| {
        let mut figures: Vec<f64> = runs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let (cpu, middle, millions) = (sorted(|run| run.cpu), runs.len() / 2, records as f64 / 1e6);
    let median =
        Cost { cpu: cpu[middle], wall: sorted(|run| run.wall)[middle], peak_mib: sorted(|run| run.peak_mib)[middle] };
    let rate =
        format!("{:.2} ({:.2} to {:.2})", millions / median.cpu, millions / cpu[cpu.len() - 1], millions / cpu[0]);
    println!("{system:<13}{records:>12}{rate:>34}{:>13.2}{:>10.0}", millions / median.wall, median.peak_mib);
    median
}

/// Runs a program, and gives its cost and what it printed.
pub fn measure(prepare: impl FnOnce(&mut Command) -> &mut Command) -> (Cost, String) {
    let (mut command, began) = (Command::new(std::env::current_exe().unwrap()), Instant::now());
    let output = prepare(command.arg("measure")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut words: Vec<&str> = text.split_whitespace().collect();
    let [peak_kib, cpu_micros] = [(); 2].map(|()| words.pop().unwrap().parse::<f64>().unwrap());
    (Cost { cpu: cpu_micros / 1e6, wall: began.elapsed().as_secs_f64(), peak_mib: peak_kib / 1024.0 }, words.join(" "))
}
