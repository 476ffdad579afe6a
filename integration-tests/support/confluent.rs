//! Confluent's own Python client, on the tests' Kafka and a registry.

use super::{
    helpers::{output_of, repository_path, test_tool},
    kafka,
    process::Project,
    registry::Registry,
};
use std::process::Command;

pub struct Confluent {
    pub registry: Registry,
    python: String,
}

impl Confluent {
    pub fn start() -> Self {
        Self { registry: Registry::start(None), python: test_tool("python") }
    }

    /// Runs some Python in a project's folder, after `confluent.py`. Gives what it prints.
    #[track_caller]
    pub fn run(&self, project: &Project, code: &str) -> String {
        let prelude = std::fs::read_to_string(repository_path("integration-tests/support/confluent.py")).unwrap();
        let mut python = Command::new(&self.python);
        python.current_dir(project.path("")).env_clear().envs(project.variables.clone());
        python.env("BROKERS", kafka::brokers()).env("REGISTRY", &self.registry.url);
        String::from_utf8(output_of(&mut python, format!("{prelude}\n{code}\nproducer.flush()").as_bytes())).unwrap()
    }
}
