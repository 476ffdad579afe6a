//! The README's chart.

use serde_json::Value as Json;

const WORKLOADS: [(&str, &str); 8] = [
    ("keyed_totals", "Keyed totals, 10,000 keys"),
    ("word_count", "Word count"),
    ("many_keys", "Keyed totals, 5 million keys"),
    ("filter", "Filter and forward"),
    ("tumbling", "Tumbling window"),
    ("sliding", "Sliding window"),
    ("dedup", "Deduplication"),
    ("lookup", "Table lookup"),
];
const SYSTEMS: [(&str, &str); 4] =
    [("tine", "Tine"), ("flink", "Flink"), ("kafka-streams", "Kafka Streams"), ("trident", "Trident")];
const STYLE: &str = "text{font:13px sans-serif;fill:#222}.head{font-weight:bold}.tine{fill:#0b7a75}.peer{fill:#a9b0b8}";
const LONGEST_BAR: f64 = 215.0;

/// A panel, with its own scale, for each workload that Tine and its two main peers have run. `None` if there is none.
pub fn draw(results: &Json) -> Option<String> {
    let rate =
        |workload: &str, system: &str| results[workload]["systems"][system]["records_a_cpu_second"]["median"].as_f64();
    let most =
        |workload| Some(rate(workload, "tine")?.max(rate(workload, "flink")?).max(rate(workload, "kafka-streams")?));
    let panels: Vec<_> =
        WORKLOADS.iter().filter_map(|&(workload, title)| Some((workload, title, most(workload)?))).collect();
    let height = 44 + 124 * panels.first().and(Some(panels.len().div_ceil(2)))?;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 800 {height}\" width=\"800\" role=\"img\">\n\
         <style>{STYLE}</style>\n<rect width=\"800\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n\
         <text x=\"16\" y=\"24\">Thousands of records a CPU-second, from Kafka to Kafka. More is better.</text>\n"
    );
    for (panel, (workload, title, most)) in panels.into_iter().enumerate() {
        let x = 16 + 392 * (panel % 2);
        let top = 56 + 124 * (panel / 2);
        svg += &format!("<text class=\"head\" x=\"{x}\" y=\"{top}\">{title}</text>\n");
        for (row, (system, label)) in SYSTEMS.iter().enumerate() {
            let Some(rate) = rate(workload, system) else { continue };
            let y = top + 22 * (row + 1);
            let width = (LONGEST_BAR * rate / most).ceil() as usize;
            let class = if row == 0 { "tine" } else { "peer" };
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
    }
    Some(svg + "</svg>\n")
}
