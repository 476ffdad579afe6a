//! Jobs with no Kafka: the file spout, the local ledger, and the file and stdout sinks.

use crate::{crashes::next_commit, support::Project};
use std::io::Write;

const WORDS: &str = "
name: words
spouts:
  lines: {file: {path: 'in/*'}, format: text}
streams:
  counts:
    from: lines
    steps:
      - each:
          word: unnest(split(lower(line), ' '))
      - group_by: [word]
      - persistent_aggregate: {state: counts, fields: {n: count(*)}, emit: final}
      - each:
          row: word || '=' || n
      - project: [row]
    to: {stdout: {format: text}}
";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn globs_and_gzip_are_read_once_and_new_lines_later() {
    let project = Project::new(WORDS);
    project.write("in/a.txt", "\u{FEFF}The cow\r\n\r\nthe moon");
    project.write("in/b.gz", [gzip("the\n"), gzip("cow\n")].concat());
    assert_eq!(project.tine("run job.yaml").succeeds(), "cow=2\nmoon=1\nthe=3\n");
    assert_eq!(project.tine("run job.yaml").succeeds(), "");

    project.write("in/a.txt", project.read("in/a.txt") + "\nmoon\n");
    project.write("in/0.txt", "sun\n");
    assert_eq!(project.tine("run job.yaml").succeeds(), "cow=2\nmoon=2\nsun=1\nthe=3\n");
    project.write("in/a.txt", "another file of the same name, and a longer one\n");
    project.tine("run job.yaml").fails(1, &["a.txt has changed since its first 4 lines were read"]);
}

#[test]
fn paths_start_at_the_topology_and_a_project_can_move() {
    let project = Project::new("");
    project.write("here/job.yaml", WORDS);
    project.write("here/in/a", "cow\n");
    assert_eq!(project.tine("run here/job.yaml").succeeds(), "cow=1\n");
    std::fs::rename(project.path("here"), project.path("[there]")).unwrap();
    assert_eq!(project.tine("run [there]/job.yaml").succeeds(), "");
}

#[test]
fn unreadable_files_are_named() {
    let project = Project::new(WORDS);
    project.tine("run job.yaml").fails(1, &["no file matches in/*"]);
    project.write("in/cut.gz", &gzip(&(0..50_000).map(|n| format!("{n}\n")).collect::<String>())[..40_000]);
    project.tine("run job.yaml").fails(1, &["cut.gz", "can't be read"]);
    project.write("in/cut.gz", vec![b'x'; 17 << 20]);
    project.tine("run job.yaml").fails(1, &["line 1", "at most 16 MiB"]);
}

const COPY: &str = "
name: copy
batch: {max_records: 20}
parallelism: ${PARALLELISM:-2}
spouts:
  numbers: {file: {path: in.jsonl}, fields: {n: int}}
streams:
  copy: {from: numbers, to: {file: {path: out/copy.jsonl}}}
  sums:
    from: copy
    steps:
      - each: {key: n % 3}
      - group_by: [key]
      - persistent_aggregate:
          state: sums
          fields: {sum: sum(n), min: min(n), max: max(n), avg: avg(n)}
";

#[test]
fn a_file_sink_holds_each_row_once_through_kills() {
    let mut project = Project::new(COPY);
    let mut random = fastrand::Rng::with_seed(3);
    let input: String = (0..30_000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    project.write("in.jsonl", &input);
    for _ in 0..20 {
        project = project.with("PARALLELISM", &random.u8(1..6).to_string());
        let mut daemon = project.start("--stay");
        next_commit(&mut daemon);
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..10_000)));
        drop(daemon);
        assert!(input.starts_with(&project.read("out/copy.jsonl")));
    }
    project.tine("run job.yaml").succeeds();
    assert!(project.read("out/copy.jsonl") == input);
    let expected = r#"{"key":1,"sum":149995000,"min":1,"max":29998,"avg":14999.5}"#;
    assert_eq!(project.tine("state get job.yaml sums 1").succeeds().trim(), expected);
}

#[test]
fn a_new_field_starts_empty_and_other_edits_are_refused() {
    let project = Project::new(COPY);
    project.write("in.jsonl", "{\"n\":3}\n");
    project.tine("run job.yaml").succeeds();
    project.edit("{sum: sum(n), min: min(n),", "{big: count(*) FILTER (WHERE n > 6), min: min(n), sum: SUM( n ),");
    project.write("in.jsonl", "{\"n\":3}\n{\"n\":6}\n{\"n\":9}\n");
    assert!(project.tine("run job.yaml").stderr.contains("The field `big` of state `sums` is new, and starts empty"));
    let expected = r#"{"key":0,"big":1,"min":3,"sum":18,"max":9,"avg":6.0}"#;
    assert_eq!(project.tine("state dump job.yaml sums").succeeds().trim(), expected);

    project.edit("max(n)", "max(-n)");
    project.tine("run job.yaml").fails(2, &["state `sums`", "`max` was max(n)", "`tine reset job.yaml --state sums`"]);
    project.write("job.yaml", project.read("job.yaml").replace("max(-n)", "max(n)").replace("numbers", "renamed"));
    project.tine("run job.yaml").fails(2, &["the spout `numbers`"]);
}

#[test]
fn a_file_is_read_once_however_it_is_named_and_output_is_never_input() {
    let project = Project::new(&WORDS.replace("{stdout: {format: text}}", "{file: {path: in/out, format: text}}"));
    let lines = "cow\n".repeat(2000);
    project.write("in/a", &lines);
    project.tine("run job.yaml").succeeds();
    project.edit("'in/*'", &format!("'{}'", project.path("in/../in/*").display()));
    project.tine("run job.yaml").succeeds();
    std::fs::remove_file(project.path("in/a")).unwrap();
    project.write("in/a.gz", gzip(&lines));
    project.write("in/b", &lines);
    project.tine("run job.yaml").succeeds();
    assert_eq!(project.read("in/out"), "cow=2000\ncow=4000\n");
    project.write("in/b", lines[4..].to_owned() + "owl\n");
    project.tine("run job.yaml").fails(1, &["b has changed"]);
}

#[test]
fn a_renamed_file_keeps_its_own_position_and_not_that_of_a_shorter_one_like_it() {
    let project = Project::new(WORDS);
    project.write("in/a", "cow\n".repeat(2000));
    project.write("in/b", "cow\n".repeat(3000));
    assert_eq!(project.tine("run job.yaml").succeeds(), "cow=5000\n");
    std::fs::remove_file(project.path("in/a")).unwrap();
    std::fs::rename(project.path("in/b"), project.path("in/c")).unwrap();
    assert_eq!(project.tine("run job.yaml").succeeds(), "");
}

#[test]
fn a_batch_is_full_at_max_bytes() {
    let project = Project::new(
        "{name: t, batch: {max_bytes: 10B}, guarantee: at_least_once, spouts: {s: {file: {path: in}, format: text, on_error: stop}},
          streams: {sizes: {from: s, steps: [aggregate: {n: count(*)}], to: stdout}}}",
    );
    project.write("in", "abcd\n".repeat(7));
    let outcome = project.tine("run job.yaml --log-format json");
    assert!(outcome.stderr.lines().all(|line| line.starts_with('{')));
    assert_eq!(outcome.succeeds(), "{\"n\":3}\n{\"n\":3}\n{\"n\":1}\n");
}

#[test]
fn csv_takes_its_options_from_the_topology() {
    let project = Project::new(
        "name: t
spouts:
  s:
    file: {path: in}
    format: {csv: {header: false, delimiter: whitespace, nulls: [n/a], encoding: windows-1251}}
    fields: {city: string, n: int}
streams: {all: {from: s, to: stdout}}",
    );
    project.write("in", b"\xCE\xEC\xF1\xEA \t 7\nRiga n/a\n");
    assert_eq!(
        project.tine("run job.yaml").succeeds(),
        "{\"city\":\"Омск\",\"n\":7}\n{\"city\":\"Riga\",\"n\":null}\n"
    );
}
