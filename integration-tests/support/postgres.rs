//! A PostgreSQL of one test's own.

use std::process::Command;

pub struct Postgres {
    pub url: String,
    pub folder: tempfile::TempDir,
    port: u16,
}

impl Postgres {
    /// No other test may use `port`.
    pub fn start(port: u16) -> Self {
        let mut server = Self { url: String::new(), folder: tempfile::tempdir().unwrap(), port };
        server.url = server.script(&["start"]);
        server
    }

    /// Runs `scripts/postgres` for this server.
    #[track_caller]
    pub fn script(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/postgres"));
        command.args(arguments).env("POSTGRES_DIR", self.folder.path()).env("POSTGRES_PORT", self.port.to_string());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Gives a line a row, with `|` between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.script(&["sql", "-qAtc", sql])
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script(&["stop"]);
    }
}
