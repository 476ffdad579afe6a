//! Flink's tables for a query. They have just the fields of its spouts, and a watermark only where those have one.

use super::{events::TABLES, query::Query};
use regex::Regex;

/// The peer fills in `${INPUT}` and `${SOURCE}`.
pub fn flink_tables(query: &Query) -> String {
    TABLES.iter().filter_map(|name| Some(table(name, &query.spout(name)?))).collect()
}

/// A table of the records, and a view of it in which milliseconds are timestamps.
fn table(name: &str, spout: &str) -> String {
    let mut columns = Vec::new();
    let mut selected = Vec::new();
    for field in Regex::new(r"(\w+): (int|string|timestamp)\b").unwrap().captures_iter(spout) {
        let (_, [field, ty]) = field.extract();
        columns.push(format!("{field} {}", if ty == "string" { "STRING" } else { "BIGINT" }));
        if ty == "timestamp" {
            columns.push(format!("{field}_instant AS TO_TIMESTAMP_LTZ({field}, 3)"));
            selected.push(format!("{field}_instant AS {field}"));
        } else {
            selected.push(field.to_owned());
        }
    }
    if spout.contains("event_time: {field: date_time, delay: 4s}") {
        columns.push("WATERMARK FOR date_time_instant AS date_time_instant - INTERVAL '4' SECOND".to_owned());
    }
    format!(
        "CREATE TABLE {name}_topic ({}) WITH ('topic' = '${{INPUT}}-{name}', ${{SOURCE}});
         CREATE VIEW {name} AS SELECT {} FROM {name}_topic;",
        columns.join(", "),
        selected.join(", ")
    )
}
