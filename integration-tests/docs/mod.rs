//! The examples in the docs and in `config/` do what they say.

use crate::support::Project;
use std::{net::TcpListener, path::Path, process::Command};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

fn shell(project: &Project, line: &str) -> std::process::Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_tine")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", line]).current_dir(project.path("")).env("PATH", path);
    command.envs(project.variables.clone()).output().unwrap()
}

/// Runs each `$` line, and compares what it prints with the lines below it.
fn follow(project: &Project, session: &str) {
    for exchange in format!("\n{session}").split("\n$ ").skip(1) {
        let (line, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let output = shell(project, line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected.trim(), "{line}");
    }
}

/// A command that cleans up, even after a failure.
struct RunsAtEnd<'a>(&'a Project, &'a str);

impl Drop for RunsAtEnd<'_> {
    fn drop(&mut self) {
        shell(self.0, self.1);
    }
}

#[test]
fn the_readmes_first_job() {
    let readme = page("README.md");
    assert!(page("config/payments.yaml").ends_with(&blocks(&readme, "yaml")[0]));
    // Below the ports that the system hands out to clients, so that it stays free.
    let port =
        (20_000..).step_by(200).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap().to_string();
    let project = Project::new("").with("KAFKA_PORT", &port).with("TINE_BROKERS", &format!("127.0.0.1:{port}"));
    let node = project.path("kafka");
    let project = project.with("KAFKA_DIR", node.to_str().unwrap());
    for folder in ["scripts", "config"] {
        std::os::unix::fs::symlink(Path::new(ROOT).join(folder), project.path(folder)).unwrap();
    }
    let _kafka = RunsAtEnd(&project, "scripts/kafka stop");
    let session = blocks(&readme, "console")[0].replace("9092", &port);
    let (session, end) = session.split_once("$ scripts/kafka stop").unwrap();
    follow(&project, session);
    // Its first screen, from `tine init` on.
    let first_screen = &blocks(&readme, "sh")[1];
    let commands =
        first_screen[first_screen.find("tine init").unwrap()..].replace("run job.yaml", "run job.yaml --until-idle");
    let output = shell(&project, &format!("set -e\n{commands}tine state dump job.yaml totals"));
    assert!(output.stdout.ends_with(b"{\"merchant\":\"bakery\",\"count\":2,\"total\":0.30}\n"), "{output:?}");
    follow(&project, &format!("$ scripts/kafka stop{end}"));
}

#[test]
fn the_manuals_job() {
    let (manual, project) = (page("docs/topologies.md"), Project::new(""));
    project.write("orders.yaml", &blocks(&manual, "yaml")[0]);
    follow(&project, &blocks(&manual, "console")[0]);
}

#[test]
fn the_tutorial() {
    let port = (22_000..).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let (tutorial, project) =
        (page("docs/tutorial.md"), Project::new("").with("TINE_LISTEN", &format!("127.0.0.1:{port}")));
    project.write("words.yaml", &blocks(&tutorial, "yaml")[0]);
    project.write("words.test.yaml", &blocks(&tutorial, "yaml")[1]);
    let _daemon = RunsAtEnd(&project, "kill $(cat pid)");
    blocks(&tutorial, "console").iter().for_each(|session| follow(&project, session));
}

#[test]
fn the_page_on_testing() {
    let (manual, project) = (page("docs/testing.md"), Project::new(""));
    std::os::unix::fs::symlink(Path::new(ROOT).join("config"), project.path("config")).unwrap();
    assert_eq!(page("config/merchant-totals/job.test.yaml"), blocks(&manual, "yaml")[0]);
    follow(&project, &blocks(&manual, "console")[0]);
}

#[test]
fn every_link_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let pages =
        ["*.md", "docs/**/*.md", "migrations/*.md"].map(|pattern| glob::glob(&format!("{ROOT}/{pattern}")).unwrap());
    for path in pages.into_iter().flatten().map(Result::unwrap) {
        for found in link.captures_iter(&std::fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{path:?}: {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['`', '\'', ','], "")
            };
            let has_it = |line: &str| line.starts_with('#') && slug(line) == anchor.as_str();
            assert!(std::fs::read_to_string(target).unwrap().lines().any(has_it), "{path:?}: {}", &found[0]);
        }
    }
}

#[test]
fn the_cookbook() {
    for name in ["merchant-totals", "daily-revenue", "visits", "unpaid-orders", "card-alerts"] {
        let (recipe, project) = (page(&format!("docs/cookbook/{name}.md")), Project::new("").with("LC_ALL", "C"));
        std::os::unix::fs::symlink(Path::new(ROOT).join("config"), project.path("config")).unwrap();
        assert!(page(&format!("config/{name}/job.yaml")).ends_with(&blocks(&recipe, "yaml")[0]));
        assert!(blocks(&recipe, "console")[0].ends_with(&page(&format!("config/{name}/expected.jsonl"))));
        follow(&project, &blocks(&recipe, "console")[0]);
    }
}

#[test]
fn the_example_settings_are_valid() {
    let project = Project::new(&page("config/payments.yaml"));
    project.write("settings.yaml", page("config/settings.yaml"));
    assert!(project.tine("validate job.yaml --config settings.yaml").succeeds().starts_with("payments is valid"));
}
