//! Plays files of small cases, each of which edits a job over a file, runs it and checks what it prints.
//!
//! A blank line ends a case. Each starts from [`JOB`] and [`INPUT`], and has these lines:
//!
//! | line | meaning |
//! | --- | --- |
//! | `set KEY: VALUE` | replaces the topology's first line that has this key |
//! | `edit OLD => NEW` | edits the topology |
//! | `write FILE TEXT` | writes a file |
//! | `shell SCRIPT` | runs it in the project's folder |
//! | `tine ARGUMENTS` | the command for the lines that follow. At first it is `run job.yaml` |
//! | `says WORDS` | the command fails, and its message has these words |
//! | `warns WORDS` | the command succeeds, and its log has these words |
//! | `succeeds` | the command succeeds |
//! | `reset` | runs the reset that the last message named |
//! | `gives ROWS` | the command succeeds with no warning, and prints these values |
//! | `prints ROWS` | the command succeeds with a warning, and prints these values |
//! | `holds FILE TEXT` | the file has this text |
//!
//! `\n` is a line break, and `\t` a tab.

use super::{
    helpers::{output_of, values_only},
    process::Project,
};
use std::{panic::catch_unwind, process::Command};

const JOB: &str = "name: t
spouts:
  s:
    file: {path: in*}
    format: json
    fields: {k: string, n: int}
streams:
  out:
    from: s
    steps: []
    to: stdout
";
const INPUT: &str = "{\"k\":\"a\",\"n\":1}\n{\"k\":\"a\",\"n\":2}\n";

fn play(case: &str) {
    let project = Project::new(JOB);
    project.write("in", INPUT);
    let mut command = "run job.yaml".to_owned();
    let mut failure = None;
    for line in case.lines().filter(|line| !line.starts_with('#')) {
        let line = line.replace("\\n", "\n").replace("\\t", "\t");
        let (verb, rest) = line.split_once(' ').unwrap_or((&line, ""));
        let split = |mark: &str| rest.split_once(mark).unwrap_or_else(|| panic!("no {mark:?} in: {line}"));
        match verb {
            "set" => {
                let (key, _value) = split(":");
                let key = format!("{key}:");
                let topology = project.read("job.yaml");
                project.edit(topology.lines().map(str::trim).find(|line| line.starts_with(&key)).unwrap(), rest);
            }
            "edit" => {
                let (old, new) = split(" =>");
                project.edit(old, new.trim_start_matches(' '));
            }
            "write" => {
                let (file, text) = split(" ");
                project.write(file, text);
            }
            "shell" => {
                output_of(Command::new("bash").args(["-ec", rest]).current_dir(project.path("")), b"");
            }
            "tine" => command = rest.to_owned(),
            "says" => {
                let outcome = project.tine(&command);
                assert!(outcome.status > 0, "it did not fail: {}{}", outcome.stdout, outcome.stderr);
                outcome.fails(outcome.status, &[rest]);
                failure = Some(outcome);
            }
            "warns" => {
                let outcome = project.tine(&command);
                assert!(outcome.status == 0 && outcome.stderr.contains(rest), "no {rest:?} in: {}", outcome.stderr);
            }
            "succeeds" => {
                project.tine(&command).succeeds();
            }
            "reset" => {
                project.tine(&failure.take().unwrap().named_reset()).succeeds();
            }
            "gives" => {
                let outcome = project.tine(&command);
                assert!(!outcome.stderr.contains("WARN"), "{}", outcome.stderr);
                assert_eq!(values_only(&outcome.succeeds()), rest);
            }
            "prints" => {
                let outcome = project.tine(&command);
                assert!(outcome.stderr.contains("WARN"), "{}", outcome.stderr);
                assert_eq!(values_only(&outcome.succeeds()), rest);
            }
            "holds" => {
                let (file, text) = split(" ");
                assert_eq!(project.read(file), text);
            }
            _ => panic!("unknown line: {line}"),
        }
    }
}

/// Plays every case of a file under `integration-tests`, so that one run shows all that fail.
pub fn play_cases(file: &str) {
    let cases = std::fs::read_to_string(format!("{}/integration-tests/{file}", env!("CARGO_MANIFEST_DIR")));
    let cases = cases.unwrap();
    let mut failures = 0;
    for case in cases.trim().split("\n\n") {
        let checks_result = ["\ngives", "\nprints", "\nholds"].iter().any(|verb| case.contains(verb));
        assert!(checks_result, "this case checks no result:\n{case}");
        if catch_unwind(|| play(case)).is_err() {
            eprintln!("in this case of {file}:\n{case}\n");
            failures += 1;
        }
    }
    assert_eq!(failures, 0);
}
