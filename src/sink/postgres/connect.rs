//! Reaching Postgres, and which of its errors pass by themselves.

use crate::base::{Error, Result, Secret};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use regex::{Captures, Regex};
use std::{error::Error as _, path::Path, time::Duration};
use tokio_postgres::{Client, Config, config::SslMode};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A stalled daemon must not keep its lock on the txid from the one that takes over. And a statement that
/// waits for someone else's lock gives up, so that the job can say why it waits.
const SESSION: &str =
    "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '5s'; SET client_min_messages = error";

pub(super) struct Server {
    pub database: String,
    /// Its hosts and ports.
    pub place: String,
    config: Config,
    tls: MakeTlsConnector,
}

impl Server {
    /// The client library knows only some of libpq's `sslmode`s, and no `sslrootcert`, so those are read here.
    pub fn new(Secret(url): &Secret, base: &Path) -> Result<Self> {
        let [mut mode, mut root] = ["PGSSLMODE", "PGSSLROOTCERT"].map(|name| std::env::var(name).ok());
        let option = Regex::new(r"(^|[?&\s])(sslmode|sslrootcert)\s*=\s*([^&\s]*)")
            .map_err(|cause| Error::failed(cause.to_string()))?;
        let rest = option.replace_all(url, |found: &Captures<'_>| {
            let value = percent_decode_str(&found[3]).decode_utf8_lossy().into_owned();
            if &found[2] == "sslmode" {
                mode = Some(value)
            } else {
                root = Some(value)
            }
            format!("{}sslmode=prefer", &found[1])
        });
        let mode =
            mode.unwrap_or_else(|| if root.as_deref() == Some("system") { "verify-full" } else { "prefer" }.to_owned());
        // The library's own message may quote a part of the password.
        let unreadable = || {
            Error::invalid(
                "the URL of Postgres can't be read. Write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %XX for odd characters",
            )
        };
        let mut config =
            rest.parse::<Config>().ok().filter(|config| !config.get_hosts().is_empty()).ok_or_else(unreadable)?;
        config.ssl_mode(match &*mode {
            "disable" => SslMode::Disable,
            "prefer" | "allow" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(Error::invalid("`sslmode` is one of disable, prefer, require, verify-ca and verify-full")),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let timeout = config.get_connect_timeout().copied().unwrap_or(TIMEOUT);
        config
            .connect_timeout(timeout)
            .tcp_user_timeout(6 * TIMEOUT)
            .keepalives_idle(2 * TIMEOUT)
            .application_name("tine");

        let mut tls = TlsConnector::builder();
        tls.danger_accept_invalid_certs(!mode.starts_with("verify") && root.is_none())
            .danger_accept_invalid_hostnames(mode != "verify-full");
        if let Some(path) = root.filter(|root| root != "system").map(|root| base.join(root)) {
            let roots = std::fs::read(&path)
                .ok()
                .and_then(|pem| Certificate::stack_from_pem(&pem).ok())
                .filter(|roots| !roots.is_empty());
            let roots = roots.ok_or_else(|| {
                Error::invalid(format!("can't read certificates in PEM form from {}", path.display()))
            })?;
            roots.into_iter().fold(tls.disable_built_in_roots(true), |tls, root| tls.add_root_certificate(root));
        }
        Ok(Self {
            database: config.get_dbname().or(config.get_user()).unwrap_or_default().to_owned(),
            place: format!("{:?}{:?}", config.get_hosts(), config.get_ports()),
            tls: MakeTlsConnector::new(
                tls.build().map_err(|cause| Error::failed(format!("can't set up TLS: {cause}")))?,
            ),
            config,
        })
    }

    pub async fn connect(&self) -> Result<Client> {
        let limit = 2 * self.config.get_connect_timeout().copied().unwrap_or(TIMEOUT);
        let connected = tokio::time::timeout(limit, self.config.connect(self.tls.clone())).await;
        let (client, connection) =
            connected.map_err(|_| Error::unavailable("Postgres does not answer"))?.map_err(classify)?;
        tokio::spawn(connection);
        client.batch_execute(SESSION).await.map(|()| client).map_err(classify)
    }
}

/// Whether Postgres refused a statement for the data that it was given.
pub(super) fn is_about_data(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| ["22", "23", "27", "44", "54", "P0"].contains(&&code.code()[..2]))
}

pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, cause) => cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
    };
    text.replace(char::is_control, " ")
}

pub(super) fn classify(error: tokio_postgres::Error) -> Error {
    let (code, cause) = (error.code().map(|code| code.code()).unwrap_or_default(), describe(&error));
    let cure = match code.get(..2) {
        None if cause.contains("certificate") || cause.contains("support TLS") => "Check `sslmode` and `sslrootcert`",
        None if cause.contains("password") => "Put it in the URL, or in PGPASSWORD",
        // Also a standby that has not been promoted yet, and a race to create a table.
        None | Some("08" | "25" | "40" | "53" | "57" | "58") => {
            return Error::unavailable(format!("Postgres is away: {cause}"));
        }
        _ if ["23505", "42P07", "42710", "55P03", "55006"].contains(&code) => {
            return Error::unavailable(format!("Postgres is busy: {cause}"));
        }
        Some("28" | "3D") => "Check the URL's user, password and database",
        _ if code == "42501" => "Grant the rights that docs/postgres.md lists",
        _ => "Mend that, and start again: nothing is lost",
    };
    Error::failed(format!("Postgres says: {cause}. {cure}"))
}
