//! A real Postgres, by which tests judge SQL.

use std::process::Command;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// A server that runs until this is dropped.
pub(crate) struct PostgresServer {
    folder: TempDir,
    url: String,
}

impl PostgresServer {
    /// It listens on the first port from `port` on that is free. That must be below those that the system hands out to
    /// clients, or one of them may hold it.
    pub fn start(port: u16) -> Self {
        let mut server = Self { folder: tempfile::tempdir().unwrap(), url: String::new() };
        let output = server.script("start").env("POSTGRES_PORT", port.to_string()).output().unwrap();
        assert!(output.status.success(), "Postgres did not start: {}", String::from_utf8_lossy(&output.stderr));
        server.url = String::from_utf8(output.stdout).unwrap().lines().last().unwrap().to_owned();
        // Text sorts by its bytes, and letters beyond ASCII have cases.
        server.session().run("CREATE DATABASE judge TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.utf8'");
        server.url = format!("{}judge", server.url.trim_end_matches("postgres"));
        server
    }

    fn script(&self, command: &str) -> Command {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/postgres"));
        script.arg(command).env("POSTGRES_DIR", self.folder.path());
        script
    }

    pub fn session(&self) -> PostgresSession {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, connection) = runtime.block_on(tokio_postgres::connect(&self.url, NoTls)).unwrap();
        runtime.spawn(connection);
        let session = PostgresSession { runtime, client };
        session.run("SET jit = off");
        session
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.script("stop").output().ok();
    }
}

pub(crate) struct PostgresSession {
    pub runtime: Runtime,
    pub client: Client,
}

impl PostgresSession {
    pub fn run(&self, sql: &str) {
        self.runtime.block_on(self.client.batch_execute(sql)).unwrap();
    }

    /// The first value of each row, as text. An `Err` is what the server says.
    pub fn texts(&self, sql: &str) -> Result<Vec<String>, String> {
        let messages = self.runtime.block_on(self.client.simple_query(sql));
        let messages = messages.map_err(|error| error.as_db_error().map_or(error.to_string(), ToString::to_string))?;
        let first_value = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        Ok(messages.into_iter().filter_map(first_value).collect())
    }
}
