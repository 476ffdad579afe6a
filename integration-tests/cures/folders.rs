//! A local job whose data folder is damaged, or is older than what it has printed.

use super::advice;
use crate::support::{Project, output_of, values_only};
use std::process::Command;

const RUN: &str = "run job.yaml";
const SHARD: &str = "tine-data/t/shard-0";

/// A job that has counted the one line of the file `in1`.
fn counter() -> Project {
    let project = Project::new(
        "name: t
spouts: {lines: {file: {path: in*}, format: text}}
streams: {count: {from: lines, steps: [persistent_aggregate: {state: count, fields: {n: count(*)}}], to: stdout}}",
    );
    project.write("in1", "a\n");
    assert_eq!(run(&project), "1");
    project
}

#[track_caller]
fn run(project: &Project) -> String {
    values_only(&project.tine(RUN).succeeds())
}

fn shell(project: &Project, script: &str) {
    output_of(Command::new("sh").args(["-ec", script]).current_dir(project.path("")), b"");
}

#[test]
fn a_damaged_local_store_is_restored_or_deleted() {
    let project = counter();
    let damage = || shell(&project, &format!("for file in $(find {SHARD} -name 'MANIFEST-*'); do echo x >$file; done"));
    project.tine("backup job.yaml backup").succeeds();
    project.write("in2", "b\n");
    damage();
    project.tine(RUN).fails(1, &["restore the data folder"]);
    let refused = project.tine("restore job.yaml backup");
    let folder = advice(&refused, "already. Move ").split(' ').next().unwrap();
    std::fs::rename(project.path(folder), project.path("away")).unwrap();
    project.tine("restore job.yaml backup").succeeds();
    // The backup's outbox has the first batch, which stdout prints again.
    assert_eq!(run(&project), "1 2");

    damage();
    project.tine(RUN).fails(1, &["delete it to start afresh"]);
    std::fs::remove_dir_all(project.path("tine-data")).unwrap();
    assert_eq!(run(&project), "2");
}

#[test]
fn an_older_store_prints_its_lost_batches_again_once_the_note_is_deleted() {
    let project = counter();
    shell(&project, &format!("cp -r {SHARD} older"));
    project.write("in2", "b\n");
    assert_eq!(run(&project), "2");
    shell(&project, &format!("rm -r {SHARD}; mv older {SHARD}"));
    std::fs::remove_file(project.path(advice(&project.tine(RUN), "delete the file "))).unwrap();
    // With no note, the batch that is still in the outbox is printed again too.
    assert_eq!(run(&project), "1 2");
}
