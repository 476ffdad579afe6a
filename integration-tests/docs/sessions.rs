//! Runs the shell sessions that the pages show, and checks the files that they quote.
//!
//! A session is a `console` block. Each line that starts with `$` is a command, and the lines below it are its stdout.

use super::markdown::{ROOT, blocks, blocks_in, read};
use crate::support::{Project, kafka};
use regex::Regex;
use std::{
    net::TcpListener,
    path::Path,
    process::{Command, Output},
};

/// A folder whose commands serve no HTTP.
fn offline_project() -> Project {
    Project::new("").with("TINE_LISTEN", "off")
}

/// Makes a folder of the repository appear in the project.
fn link_folder(project: &Project, folder: &str) {
    std::os::unix::fs::symlink(Path::new(ROOT).join(folder), project.path(folder)).unwrap();
}

/// The first of these ports that is free. They must be below those that the system hands out, so that it stays free.
fn free_port(mut candidates: impl Iterator<Item = u16>) -> u16 {
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Runs a script in the project's folder, with the checkout's `tine` on the path.
fn shell(project: &Project, script: &str) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_tine")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", script]).current_dir(project.path("")).env("PATH", path);
    command.envs(project.variables.clone()).output().unwrap()
}

/// Runs each command of a session, and compares what it prints with the lines below it.
fn follow_session(project: &Project, session: &str) {
    for entry in format!("\n{session}").split("\n$ ").skip(1) {
        let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
        let output = shell(project, command);
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected.trim(), "{command}");
    }
}

fn follow_page(project: &Project, path: &str) {
    follow_text(project, &read(path));
}

/// Does what a reader does with a page: saves each block that follows "as `FILE`:", and runs each session.
fn follow_text(project: &Project, page: &str) {
    let save_as = Regex::new(r"as\s`(?<file>[^`]+)`:\s*$").unwrap();
    let mut sessions = 0;
    for block in blocks(page) {
        if let Some(instruction) = save_as.captures(&block.text_before) {
            project.write(&instruction["file"], &block.content);
        } else if block.language == "console" {
            follow_session(project, &block.content);
            sessions += 1;
        }
    }
    assert!(sessions > 0, "the page has no session");
}

/// A command that runs when this is dropped, so that it cleans up even after a failure.
struct Cleanup<'a> {
    project: &'a Project,
    command: &'a str,
}

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        shell(self.project, self.command);
    }
}

/// Runs the README's first screen from `tine init` on, against the Kafka that its session has filled.
fn follow_first_screen(project: &Project, readme: &str) {
    let first_screen = &blocks_in(readme, "sh")[1];
    let from_init = &first_screen[first_screen.find("tine init").unwrap()..];
    let commands = from_init.replace("run job.yaml", "run job.yaml --until-idle");
    let output = shell(project, &format!("set -e\n{commands}tine state dump job.yaml totals"));
    assert!(output.stdout.ends_with(b"{\"merchant\":\"bakery\",\"count\":2,\"total\":0.30}\n"), "{output:?}");
}

#[test]
fn the_readmes_first_job() {
    let readme = read("README.md");
    assert!(read("config/revenue.yaml").ends_with(&blocks_in(&readme, "yaml")[0]));

    let port = free_port((20_000..).step_by(200)).to_string();
    let project = Project::new("").with("KAFKA_PORT", &port).with("TINE_BROKERS", &format!("127.0.0.1:{port}"));
    let kafka_folder = project.path("kafka");
    let project = project.with("KAFKA_DIR", kafka_folder.to_str().unwrap());
    link_folder(&project, "scripts");
    link_folder(&project, "config");
    let _kafka = Cleanup { project: &project, command: "scripts/kafka stop" };

    let session = blocks_in(&readme, "console")[0].replace("9092", &port);
    let (while_kafka_runs, from_its_stop) = session.split_at(session.find("$ scripts/kafka stop").unwrap());
    follow_session(&project, while_kafka_runs);
    follow_first_screen(&project, &readme);
    follow_session(&project, from_its_stop);
}

#[test]
fn the_tutorial() {
    let port = free_port(22_000..);
    let project = Project::new("").with("TINE_LISTEN", &format!("127.0.0.1:{port}"));
    let _daemon = Cleanup { project: &project, command: "kill $(cat pid)" };
    follow_page(&project, "docs/tutorial.md");
}

#[test]
fn the_page_on_sql() {
    let address = format!("127.0.0.1:{}", free_port(22_100..));
    let project = Project::new("").with("TINE_LISTEN", &address);
    let _daemon = Cleanup { project: &project, command: "kill $(cat pid)" };
    follow_text(&project, &read("docs/sql.md").replace("127.0.0.1:9480", &address));
}

#[test]
fn the_page_on_topologies() {
    follow_page(&offline_project(), "docs/topologies.md");
}

#[test]
fn the_page_on_views() {
    follow_page(&offline_project(), "docs/views.md");
}

#[test]
fn the_page_on_formats() {
    follow_page(&offline_project(), "docs/formats.md");
}

#[test]
fn the_page_on_cdc() {
    follow_page(&offline_project(), "docs/cdc.md");
}

/// The tests of whole records run its two recipes.
#[test]
fn the_page_on_records() {
    follow_page(&offline_project(), "docs/records.md");
    let topologies = blocks_in(&read("docs/records.md"), "yaml");
    assert!(read("config/forwarding/job.yaml").ends_with(&topologies[0]));
    assert!(read("config/resending/job.yaml").ends_with(&topologies[2]));
}

#[test]
fn the_page_on_warnings() {
    follow_page(&offline_project(), "docs/warnings.md");
}

#[test]
fn the_page_on_operations() {
    follow_page(&offline_project(), "docs/operations.md");
}

#[test]
fn the_page_on_proving() {
    follow_page(&offline_project(), "docs/proving.md");
}

#[test]
fn the_page_on_changing_a_running_job() {
    let project = offline_project().with("TINE_BROKERS", &kafka::brokers()).with("KAFKA_BROKERS", &kafka::brokers());
    link_folder(&project, "scripts");
    let _daemon = Cleanup { project: &project, command: "kill $(cat pid)" };
    let own = kafka::unique("page");
    let mut page = read("docs/changing.md").replace("name: takings", &format!("name: {own}"));
    for topic in ["card-payments", "shop-takings"] {
        page = page.replace(topic, &format!("{own}-{topic}"));
    }
    follow_text(&project, &page);
}

#[test]
fn the_page_on_testing() {
    let project = offline_project();
    link_folder(&project, "config");
    assert_eq!(read("config/merchant-totals/job.test.yaml"), blocks_in(&read("docs/testing.md"), "yaml")[0]);
    follow_page(&project, "docs/testing.md");
}

#[test]
fn the_cookbook() {
    let of_views = ["cdc-revenue", "moving-customers", "top-products", "reconciliation"];
    let of_steps = ["merchant-totals", "daily-revenue", "visits", "unpaid-orders", "card-alerts"];
    let over_time = ["closing-days", "running-balance", "failed-logins", "monthly-billing"];
    for name in of_views.into_iter().chain(over_time).chain(of_steps) {
        let recipe = read(&format!("docs/cookbook/{name}.md"));
        let session = &blocks_in(&recipe, "console")[0];
        assert!(read(&format!("config/{name}/job.yaml")).ends_with(&blocks_in(&recipe, "yaml")[0]));
        assert!(session.ends_with(&read(&format!("config/{name}/expected.jsonl"))));

        // The sessions sort their output, and the order must not depend on the locale.
        let project = offline_project().with("LC_ALL", "C");
        link_folder(&project, "config");
        follow_session(&project, session);
    }
}

#[test]
fn the_page_on_rust_quotes_its_examples() {
    let quotes = blocks_in(&read("docs/rust.md"), "rust");
    assert_eq!(quotes.len(), 2);
    for (quote, example) in quotes.iter().zip(["examples/card_watch.rs", "examples/sqlite_sink.rs"]) {
        assert!(read(example).contains(quote), "{example} lacks:\n{quote}");
    }
}

#[test]
fn the_postgres_example_is_valid() {
    let project = Project::new(&blocks_in(&read("docs/postgres.md"), "yaml")[0]);
    assert!(project.tine("validate job.yaml").succeeds().starts_with("customers is valid"));
}

#[test]
fn the_example_settings_are_valid() {
    let project = Project::new(&read("config/payments.yaml"));
    project.write("password", "secret");
    let on_security_page = blocks_in(&read("docs/security.md"), "yaml")[0]
        .replace("/run/secrets/kafka-password", project.path("password").to_str().unwrap());
    for settings in [read("config/settings.yaml"), on_security_page] {
        project.write("settings.yaml", settings);
        assert!(project.tine("validate job.yaml --config settings.yaml").succeeds().starts_with("payments is valid"));
    }
}

#[test]
fn the_code_that_contributors_are_shown_is_the_source() {
    let unindent = |text: &str| text.lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
    let files = ["src/operator/stateless/filter.rs", "src/engine/tests/example_step.rs", "src/spec/steps/list.rs"];
    let source = unindent(&files.map(read).concat());
    let excerpts = blocks_in(&read("CONTRIBUTING.md"), "rust");
    assert!(!excerpts.is_empty());
    for excerpt in excerpts {
        assert!(source.contains(&unindent(&excerpt)), "no source file has this any more:\n{excerpt}");
    }
}
