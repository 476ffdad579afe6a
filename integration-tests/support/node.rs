//! A Kafka of one test's own, which it may stop or set up as it likes.

use super::kafka;
use std::process::Command;

/// While it lives, this thread's helpers and projects talk to it.
pub struct Node {
    folder: tempfile::TempDir,
    variables: [(&'static str, String); 2],
}

impl Node {
    /// No other test may use `port`, or those 100, 200 and 300 above it.
    pub fn start(port: u16, settings: &str) -> Self {
        let variables = [("KAFKA_PORT", port.to_string()), ("KAFKA_SETTINGS", settings.to_owned())];
        let node = Self { folder: tempfile::tempdir().unwrap(), variables };
        kafka::OWN_BROKERS.set(Some(node.script("start").trim().to_owned()));
        node
    }

    /// Runs `scripts/kafka` for this node.
    pub fn script(&self, arguments: &str) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
        command
            .args(arguments.split(' '))
            .env("KAFKA_DIR", self.folder.path())
            .env("KAFKA_PROXIED", "1")
            .envs(self.variables.clone());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        kafka::OWN_BROKERS.set(None);
        self.script("stop");
    }
}
