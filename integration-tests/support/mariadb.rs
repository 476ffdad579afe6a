//! A MariaDB of one test's own.

use super::{
    helpers::{KillOnDrop, output_of, repository_path},
    kafka::eventually,
};
use std::process::Command;

pub struct MariaDb {
    pub port: u16,
    _server: KillOnDrop,
    _folder: tempfile::TempDir,
}

fn script(verb: &str, port: u16) -> Command {
    let mut command = Command::new(repository_path("scripts/mariadb"));
    command.args([verb, &port.to_string()]);
    command
}

impl MariaDb {
    /// It has the database `shop`. No other test may use `port`.
    pub fn start(port: u16) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut server = KillOnDrop(script("serve", port).arg(folder.path()).spawn().unwrap());
        eventually("MariaDB", || {
            assert!(server.0.try_wait().unwrap().is_none(), "MariaDB did not start");
            script("sql", port).args(["-e", "CREATE DATABASE shop"]).output().unwrap().status.success().then_some(())
        });
        Self { port, _server: server, _folder: folder }
    }

    /// Gives a line a row, with tabs between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let rows = output_of(
            script("sql", self.port).args(["--batch", "--raw", "--skip-column-names", "shop"]),
            sql.as_bytes(),
        );
        String::from_utf8(rows).unwrap()
    }
}
