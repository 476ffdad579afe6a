//! Reads an example of a page such as `docs/steps.md`, and turns it into a topology and a test file.
//!
//! An example is a `yaml` block and the `rows` block after it. The YAML is a list of steps, which take the spout `in`
//! to the stream `out`, or else a topology with no name. Unless it has spouts, they are derived from the input rows.
//!
//! An empty line ends a batch, and `#` starts a comment. Each other line of the rows is one of these:
//!
//! | line | meaning |
//! | --- | --- |
//! | `in [SPOUT] {…}` | a row that is sent |
//! | `out [STREAM or QUERY] {…}` | a row that must come out, with exactly these fields |
//! | `ask QUERY ARGS` | a query that is asked |
//! | `log TEXT` | text that must be logged |
//! | `end` | the end of the input files |

use super::markdown::blocks;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};

pub struct StepExample {
    pub yaml: String,
    pub batches: Vec<Batch>,
}

/// One paragraph of an example's rows. A row is a YAML map on one line.
#[derive(Default)]
pub struct Batch {
    /// The rows that are sent, by spout.
    inputs: BTreeMap<String, Vec<String>>,
    /// The rows that come out, by stream or query.
    pub outputs: BTreeMap<String, Vec<String>>,
    /// The arguments of each query that is asked.
    queries: BTreeMap<String, String>,
    pub logged: Vec<String>,
    ends_files: bool,
}

/// Every example of a page. Each of the page's `yaml` blocks must be one.
pub fn examples_of(page: &str) -> Vec<StepExample> {
    let mut examples = Vec::new();
    let mut blocks = blocks(page).into_iter();
    while let Some(yaml) = blocks.next() {
        assert_eq!(yaml.language, "yaml", "this block does not start an example:\n{}", yaml.content);
        let Some(rows) = blocks.next().filter(|block| block.language == "rows") else {
            panic!("this example has no rows:\n{}", yaml.content);
        };
        let batches = rows.content.trim().split("\n\n").map(Batch::parse).collect();
        examples.push(StepExample { yaml: yaml.content, batches });
    }
    examples
}

/// The name and the value of each field of a row. Of a list, the value is only its start.
pub fn fields_of(row: &str) -> Vec<(&str, &str)> {
    let field = Regex::new(r"(?:^\{|, )(?<name>[\w ]+): (?<value>[^,}]*)").unwrap();
    let mut fields = Vec::new();
    for found in field.captures_iter(row) {
        let (_, [name, value]) = found.extract();
        fields.push((name, value));
    }
    fields
}

/// The type that the pages say a value has.
fn type_of(value: &str) -> &'static str {
    if value.parse::<i64>().is_ok() {
        "int"
    } else if value.parse::<f64>().is_ok() {
        "decimal(18,2)"
    } else if chrono::DateTime::parse_from_rfc3339(value).is_ok() {
        "timestamp"
    } else {
        "string"
    }
}

/// Adds `[NAME] {…}` to the rows of that name, or to those of `default_name` if it has none.
fn add_row(rows: &mut BTreeMap<String, Vec<String>>, default_name: &str, text: &str) {
    let (name, row) = text.split_at(text.find('{').unwrap());
    let name = if name.is_empty() { default_name } else { name.trim() };
    rows.entry(name.to_owned()).or_default().push(row.to_owned());
}

fn yaml_list(rows: &[String]) -> String {
    format!("[{}]", rows.join(", "))
}

impl Batch {
    fn parse(paragraph: &str) -> Self {
        let mut batch = Self::default();
        for line in paragraph.lines() {
            let (line, _comment) = line.split_once(" #").unwrap_or((line, ""));
            let (label, rest) = line.split_once(' ').unwrap_or((line, ""));
            let rest = rest.trim();
            match label {
                "in" => add_row(&mut batch.inputs, "in", rest),
                "out" => add_row(&mut batch.outputs, "out", rest),
                "ask" => {
                    let (query, args) = rest.split_once(' ').unwrap();
                    batch.queries.insert(query.to_owned(), args.trim().to_owned());
                }
                "log" => batch.logged.push(rest.to_owned()),
                "end" => batch.ends_files = true,
                unknown => panic!("a line of an example can't start with `{unknown}`: {line}"),
            }
        }
        batch
    }

    fn output_of(&self, name: &str) -> String {
        yaml_list(self.outputs.get(name).map_or(&[], Vec::as_slice))
    }

    /// The steps of a test case that run this batch. Each of `streams` must emit the listed rows, and no others.
    fn test_steps(&self, streams: &BTreeSet<&str>) -> Vec<String> {
        let mut steps = Vec::new();
        if !self.inputs.is_empty() {
            let spouts: Vec<String> =
                self.inputs.iter().map(|(spout, rows)| format!("{spout}: {}", yaml_list(rows))).collect();
            steps.push(format!("send: {{{}}}", spouts.join(", ")));
        }
        if self.ends_files {
            steps.push("end".to_owned());
        }
        for (query, args) in &self.queries {
            steps.push(format!("expect_query: {{name: {query}, args: {args}, rows: {}}}", self.output_of(query)));
        }
        for stream in streams {
            steps.push(format!("expect_rows: {{{stream}: {}}}", self.output_of(stream)));
        }
        steps
    }
}

impl StepExample {
    pub fn topology(&self) -> String {
        let mut topology = "name: example\n".to_owned();
        if !self.yaml.starts_with("spouts:") {
            topology += &self.derived_spouts();
        }
        if self.yaml.starts_with("- ") {
            topology += "streams:\n  out:\n    from: in\n    steps:\n";
            for line in self.yaml.lines() {
                topology += &format!("      {line}\n");
            }
        } else {
            topology += &self.yaml;
        }
        topology
    }

    /// A file spout for each name that rows are sent to, with the fields of those rows.
    fn derived_spouts(&self) -> String {
        let mut rows_by_spout: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        for (spout, rows) in self.batches.iter().flat_map(|batch| &batch.inputs) {
            rows_by_spout.entry(spout).or_default().extend(rows);
        }

        let mut yaml = "spouts:\n".to_owned();
        for (spout, rows) in rows_by_spout {
            yaml += &format!("  {spout}:\n    file: {{path: never-read}}\n    fields:\n");
            let mut declared = BTreeSet::new();
            for (name, value) in rows.into_iter().flat_map(|row| fields_of(row)) {
                if value != "null" && !declared.contains(name) {
                    declared.insert(name);
                    yaml += &format!("      {name}: {}\n", type_of(value));
                }
            }
            if declared.contains("ts") {
                yaml += "    event_time: ts\n";
            }
        }
        yaml
    }

    /// A test file with one case, for the topology in `job.yaml`.
    pub fn test_file(&self) -> String {
        let mut streams = BTreeSet::new();
        for batch in &self.batches {
            let names = batch.outputs.keys().filter(|name| !batch.queries.contains_key(*name));
            streams.extend(names.map(String::as_str));
        }

        let mut file = "topology: job.yaml\ncases:\n  - name: example\n    steps:\n".to_owned();
        for step in self.batches.iter().flat_map(|batch| batch.test_steps(&streams)) {
            file += &format!("      - {step}\n");
        }
        file
    }
}
