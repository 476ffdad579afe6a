//! A PostgreSQL of one test's own.

use super::kafka::eventually;
use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

pub struct Postgres {
    pub url: String,
    pub folder: tempfile::TempDir,
    port: u16,
}

/// A lock on a table. Dropping it ends the session that holds it.
pub struct Lock {
    session: Child,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends psql.
        self.session.wait().ok();
    }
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
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/postgres"));
        command.args(arguments).env("POSTGRES_DIR", self.folder.path()).env("POSTGRES_PORT", self.port.to_string());
        command
    }

    /// Returns once another session holds `LOCK TABLE`.
    pub fn lock(&self, table: &str) -> Lock {
        let mut session = self.command(&["sql", "-q"]).stdin(Stdio::piped()).spawn().unwrap();
        writeln!(session.stdin.as_mut().unwrap(), "BEGIN; LOCK TABLE {table};").unwrap();
        let held = format!(
            "SELECT count(*) FROM pg_locks WHERE relation = '{table}'::regclass AND mode = 'AccessExclusiveLock' AND granted"
        );
        eventually("the lock", || (self.sql(&held) == "1").then_some(()));
        Lock { session }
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
