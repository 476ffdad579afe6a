//! A Kafka of one test's own, which it may stop or set up as it likes.

use super::{
    helpers::{output_of, repository_path, test_tool},
    kafka,
};
use std::{path::PathBuf, process::Command};

/// One broker or three. While the node lives, this thread's helpers and projects talk to it.
pub struct Node {
    folder: tempfile::TempDir,
    port: u16,
    settings: String,
}

impl Node {
    /// Starts the newest Kafka. No other test may use `port`, or those 100, 200 and 300 above it.
    pub fn start(port: u16, settings: &str) -> Self {
        Self::start_brokers(1, port, "", settings)
    }

    /// `scripts/test-tools` must fetch the version. One before 4 runs with ZooKeeper.
    pub fn start_version(port: u16, version: &str, settings: &str) -> Self {
        Self::start_brokers(1, port, version, settings)
    }

    /// Starts brokers 1, 2 and 3, from `port` on. A new topic then asks for three replicas, even while one is down.
    pub fn start_three(port: u16, settings: &str) -> Self {
        Self::start_brokers(3, port, "", settings)
    }

    /// Starts the newest Kafka with the policy of `HostedPolicy.java`.
    pub fn start_hosted(port: u16) -> Self {
        let node = Self::new(port, "create.topic.policy.class.name=HostedPolicy");
        let mut javac = Command::new("javac");
        javac
            .args(["-proc:none", "-cp", &format!("{}/*", test_tool("jars")), "-d"])
            .arg(node.folder.path().join("plugins"));
        output_of(javac.arg(repository_path("integration-tests/support/HostedPolicy.java")), b"");
        node.launch(1, "")
    }

    fn start_brokers(count: usize, port: u16, version: &str, settings: &str) -> Self {
        Self::new(port, settings).launch(count, version)
    }

    fn new(port: u16, settings: &str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), port, settings: settings.to_owned() }
    }

    fn launch(self, count: usize, version: &str) -> Self {
        let brokers = self.script_on(version, &format!("start {count}"));
        kafka::OWN_BROKERS.set(Some(brokers.trim().to_owned()));
        self
    }

    /// Kills a lone broker, and starts a later version on its data.
    pub fn upgrade(&self, version: &str) {
        self.script_on(version, "revive 1");
    }

    /// The log folder of broker 1, 2 or 3, which has a folder `<topic>-<partition>` for each of its replicas.
    pub fn data(&self, broker: usize) -> PathBuf {
        self.folder.path().join(format!("{broker}/data"))
    }

    /// Runs `scripts/kafka` for this node.
    pub fn script(&self, arguments: &str) -> String {
        self.script_on("", arguments)
    }

    /// With an empty `version`, a new broker is the newest and a revived one is what it was.
    fn script_on(&self, version: &str, arguments: &str) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
        command
            .args(arguments.split(' '))
            .env("KAFKA_DIR", self.folder.path())
            .env("KAFKA_PORT", self.port.to_string())
            .env("KAFKA_PROXIED", "1")
            .env("KAFKA_SETTINGS", &self.settings)
            .env("KAFKA_VERSION", version);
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
