//! The README's chart.

use serde_json::Value as Json;

const WORKLOADS: [(&str, &str); 8] = [
    ("payments", "Payments: deduplicate, then add up"),
    ("keyed_totals", "Keyed totals, 10,000 keys"),
    ("word_count", "Word count"),
    ("many_keys", "Keyed totals, 5 million keys"),
    ("filter", "Filter and forward"),
    ("tumbling", "Tumbling window"),
    ("sliding", "Sliding window"),
    ("lookup", "Table lookup"),
];
const SYSTEMS: [(&str, &str); 4] =
    [("tine", "Tine"), ("flink", "Flink"), ("kafka-streams", "Kafka Streams"), ("trident", "Trident")];
const STYLE: &str = "text{font:13px sans-serif;fill:#222}.head{font-weight:bold}.tine{fill:#0b7a75}.peer{fill:#a9b0b8}";
const LONGEST_BAR: f64 = 215.0;

/// The median of a system's records a CPU-second, if it has run the workload.
fn rate(results: &Json, workload: &str, system: &str) -> Option<f64> {
    results[workload]["systems"][system]["records_a_cpu_second"]["median"].as_f64()
}

/// One workload's bars, on a scale of their own.
struct Panel {
    workload: &'static str,
    title: &'static str,
    /// The rate that gets the longest bar.
    best_rate: f64,
}

impl Panel {
    /// Gives `None` unless Tine and its two main peers have run the workload.
    fn of(results: &Json, workload: &'static str, title: &'static str) -> Option<Self> {
        let tine = rate(results, workload, "tine")?;
        let flink = rate(results, workload, "flink")?;
        let streams = rate(results, workload, "kafka-streams")?;
        Some(Self { workload, title, best_rate: tine.max(flink).max(streams) })
    }

    fn draw(&self, results: &Json, x: usize, top: usize) -> String {
        let mut svg = format!("<text class=\"head\" x=\"{x}\" y=\"{top}\">{}</text>\n", self.title);
        for (row, (system, label)) in SYSTEMS.into_iter().enumerate() {
            let Some(rate) = rate(results, self.workload, system) else { continue };
            let y = top + 22 * (row + 1);
            let width = (LONGEST_BAR * rate / self.best_rate).ceil() as usize;
            let class = if system == "tine" { "tine" } else { "peer" };
            let bar = x + 100;
            svg += &format!(
                "<text x=\"{x}\" y=\"{y}\">{label}</text>\
                 <rect class=\"{class}\" x=\"{bar}\" y=\"{}\" width=\"{width}\" height=\"16\"/>\
                 <text x=\"{}\" y=\"{y}\">{:.0}</text>\n",
                y - 13,
                bar + width + 6,
                rate / 1e3
            );
        }
        svg
    }
}

/// The chart as SVG, with two panels a row. Gives `None` unless every workload has its panel.
pub fn draw(results: &Json) -> Option<String> {
    let panels: Vec<_> =
        WORKLOADS.iter().map(|&(workload, title)| Panel::of(results, workload, title)).collect::<Option<_>>()?;
    let height = 44 + 124 * panels.len().div_ceil(2);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 800 {height}\" width=\"800\" role=\"img\">\n\
         <style>{STYLE}</style>\n<rect width=\"800\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n\
         <text x=\"16\" y=\"24\">Thousands of records a CPU-second, from Kafka to Kafka. More is better.</text>\n"
    );
    for (index, panel) in panels.iter().enumerate() {
        let x = 16 + 392 * (index % 2);
        let top = 56 + 124 * (index / 2);
        svg += &panel.draw(results, x, top);
    }
    Some(svg + "</svg>\n")
}
