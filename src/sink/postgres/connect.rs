//! Reaching Postgres: the URL, TLS and the settings of a session. They mean what they do to libpq.

use super::{connection::Connection, errors::classify};
use crate::base::{Error, Result, Secret};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use regex::Regex;
use std::{env, path::Path, time::Duration};
use tokio_postgres::{Config, config::SslMode};

/// How long a socket may take to connect, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection is quiet before it is probed.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);
/// How long sent bytes may go unacknowledged before the connection is given up.
const TCP_USER_TIMEOUT: Duration = Duration::from_secs(30);

/// The value of `sslrootcert` that stands for the system's own certificates.
const SYSTEM_ROOTS: &str = "system";

/// How to reach one database.
pub(super) struct Server {
    pub database: String,
    /// The server's hosts and ports.
    pub place: String,
    config: Config,
    tls: MakeTlsConnector,
}

impl Server {
    /// Reads a URL and libpq's environment variables. A relative `sslrootcert` starts at `base`.
    pub fn new(Secret(url): &Secret, base: &Path) -> Result<Self> {
        let (url, tls_options) = take_tls_options(url);
        let mut config = parse_url(&url)?;
        let mode = tls_options.mode()?;
        config.ssl_mode(mode.for_client());
        if config.get_password().is_none()
            && let Ok(password) = env::var("PGPASSWORD")
        {
            config.password(password);
        }
        config.connect_timeout(connect_timeout(&config));
        config.tcp_user_timeout(TCP_USER_TIMEOUT);
        config.keepalives_idle(KEEPALIVE_IDLE);
        config.application_name("tine");
        let tls = tls_connector(mode, tls_options.sslrootcert.as_deref(), base)?;
        Ok(Self {
            database: config.get_dbname().or(config.get_user()).unwrap_or_default().to_owned(),
            place: format!("{:?}{:?}", config.get_hosts(), config.get_ports()),
            tls: MakeTlsConnector::new(tls),
            config,
        })
    }

    pub async fn connect(&self) -> Result<Connection> {
        // The library's own timeout covers only the socket, and not the handshake after it.
        let limit = 2 * connect_timeout(&self.config);
        let Ok(connected) = tokio::time::timeout(limit, self.config.connect(self.tls.clone())).await else {
            return Err(Error::unavailable("Postgres does not answer"));
        };
        let (client, connection) = connected.map_err(classify)?;
        tokio::spawn(connection);
        Ok(Connection::new(client))
    }
}

fn connect_timeout(config: &Config) -> Duration {
    config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT)
}

fn parse_url(url: &str) -> Result<Config> {
    match url.parse::<Config>() {
        Ok(config) if !config.get_hosts().is_empty() => Ok(config),
        // The library's error may quote a part of the password, so it is neither shown nor kept as the source.
        Ok(_) | Err(_) => Err(Error::invalid(
            "the URL of Postgres can't be read. Write postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
             with %XX for odd characters",
        )),
    }
}

/// libpq's options for TLS, from the URL or else from the environment.
struct TlsOptions {
    sslmode: Option<String>,
    sslrootcert: Option<String>,
}

/// The client library knows only some of libpq's `sslmode`s, and no `sslrootcert`, so both are read here. In the URL
/// that is given back, each is replaced by an option that the library does know.
fn take_tls_options(url: &str) -> (String, TlsOptions) {
    let pattern = Regex::new(r"(?<before>^|[?&\s])(?<name>sslmode|sslrootcert)\s*=\s*(?<value>[^&\s]*)");
    let pattern = pattern.expect("the pattern is valid");
    let mut options = TlsOptions { sslmode: env::var("PGSSLMODE").ok(), sslrootcert: env::var("PGSSLROOTCERT").ok() };
    for found in pattern.captures_iter(url) {
        let value = percent_decode_str(&found["value"]).decode_utf8_lossy().into_owned();
        if &found["name"] == "sslmode" {
            options.sslmode = Some(value);
        } else {
            options.sslrootcert = Some(value);
        }
    }
    (pattern.replace_all(url, "${before}sslmode=prefer").into_owned(), options)
}

/// A value of libpq's `sslmode`.
#[derive(Clone, Copy, PartialEq)]
enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl TlsOptions {
    fn mode(&self) -> Result<TlsMode> {
        match self.sslmode.as_deref() {
            None if self.sslrootcert.as_deref() == Some(SYSTEM_ROOTS) => Ok(TlsMode::VerifyFull),
            None | Some("prefer" | "allow") => Ok(TlsMode::Prefer),
            Some("disable") => Ok(TlsMode::Disable),
            Some("require") => Ok(TlsMode::Require),
            Some("verify-ca") => Ok(TlsMode::VerifyCa),
            Some("verify-full") => Ok(TlsMode::VerifyFull),
            Some(_) => Err(Error::invalid("`sslmode` is one of disable, prefer, require, verify-ca and verify-full")),
        }
    }
}

impl TlsMode {
    /// The client library decides only whether to use TLS. What is verified is up to the connector.
    fn for_client(self) -> SslMode {
        match self {
            Self::Disable => SslMode::Disable,
            Self::Prefer => SslMode::Prefer,
            Self::Require | Self::VerifyCa | Self::VerifyFull => SslMode::Require,
        }
    }
}

fn tls_connector(mode: TlsMode, sslrootcert: Option<&str>, base: &Path) -> Result<TlsConnector> {
    // As in libpq, to name root certificates is to have the server's certificate verified in any mode.
    let verifies_certificate = matches!(mode, TlsMode::VerifyCa | TlsMode::VerifyFull) || sslrootcert.is_some();
    let verifies_hostname = mode == TlsMode::VerifyFull;
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!verifies_certificate);
    builder.danger_accept_invalid_hostnames(!verifies_hostname);
    if let Some(file) = sslrootcert
        && file != SYSTEM_ROOTS
    {
        builder.disable_built_in_roots(true);
        for root in read_certificates(&base.join(file))? {
            builder.add_root_certificate(root);
        }
    }
    builder.build().map_err(|cause| Error::failed(format!("can't set up TLS: {cause}")).caused_by(cause))
}

/// Fails unless the file has at least one.
fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let unreadable = || Error::invalid(format!("can't read certificates in PEM form from {}", path.display()));
    let pem = std::fs::read(path).map_err(|cause| unreadable().caused_by(cause))?;
    let certificates = Certificate::stack_from_pem(&pem).map_err(|cause| unreadable().caused_by(cause))?;
    if certificates.is_empty() {
        return Err(unreadable());
    }
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::error::Error as _;

    #[test]
    fn the_options_for_tls_are_taken_out_of_either_form_of_url() {
        let (url, options) = take_tls_options("postgres://db/shop?sslmode=verify-ca&sslrootcert=my%20ca.pem&user=me");
        assert_eq!(url, "postgres://db/shop?sslmode=prefer&sslmode=prefer&user=me");
        assert_eq!(options.sslmode.as_deref(), Some("verify-ca"));
        assert_eq!(options.sslrootcert.as_deref(), Some("my ca.pem"));

        let (url, options) = take_tls_options("sslmode = require host=db");
        assert_eq!(url, "sslmode=prefer host=db");
        assert_eq!(options.sslmode.as_deref(), Some("require"));
    }

    #[test]
    fn the_error_for_a_bad_url_has_no_source_that_could_show_its_password() {
        let error = parse_url("host=db password=open sesame=1").unwrap_err();
        assert!(!error.to_string().contains("sesame"));
        assert!(error.source().is_none());
    }
}
