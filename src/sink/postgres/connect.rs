//! Reaching Postgres by a URL, which means what it does to libpq.

use super::{
    connection::Connection,
    errors::classify,
    one_host::for_one_host,
    parameters::Parameters,
    passfile::find_password,
    tls::{TlsMode, tls_connector},
};
use crate::base::{Error, ErrorKind, Result, Secret};
use postgres_native_tls::MakeTlsConnector;
use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio_postgres::{
    Config,
    config::{Host, LoadBalanceHosts, TargetSessionAttrs},
};

const DEFAULT_PORT: u16 = 5432;
/// How long a socket may take to connect, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection is quiet before it is probed.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);
/// How long sent bytes may go unacknowledged before the connection is given up.
const TCP_USER_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach one database.
pub(super) struct Server {
    pub database: String,
    /// The server's hosts and ports.
    pub place: String,
    config: Config,
    tls: MakeTlsConnector,
    /// It is read for each connection, so that a password may change while the job runs.
    passfile: Option<PathBuf>,
}

impl Server {
    /// Reads a URL and libpq's environment variables. A relative path starts at `base`.
    pub fn new(Secret(url): &Secret, base: &Path) -> Result<Self> {
        let (url, parameters) = Parameters::take_from(url)?;
        let mut config = parse_url(&url)?;
        let mode = TlsMode::of(&parameters)?;
        config.ssl_mode(mode.for_client());
        config.target_session_attrs(session_attributes(&parameters)?);
        if config.get_password().is_none()
            && let Ok(password) = env::var("PGPASSWORD")
            && !password.is_empty()
        {
            config.password(password);
        }
        config.connect_timeout(connect_timeout(&config));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(TCP_USER_TIMEOUT));
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(KEEPALIVE_IDLE);
        }
        if let Some(count) = parameters.get("keepalives_count") {
            config.keepalives_retries(count.parse().map_err(|_| Error::invalid("`keepalives_count` is a number"))?);
        }
        if config.get_application_name().is_none() {
            config.application_name("tine");
        }
        let tls = tls_connector(mode, &parameters, base)?;
        let named_passfile = parameters.get("passfile").map(|path| base.join(path));
        Ok(Self {
            database: config.get_dbname().or(config.get_user()).unwrap_or_default().to_owned(),
            place: format!("{:?}{:?}", config.get_hosts(), config.get_ports()),
            tls: MakeTlsConnector::new(tls),
            config,
            passfile: named_passfile.or_else(|| Some(env::home_dir()?.join(".pgpass"))),
        })
    }

    /// Tries each host in turn. The library would wait for good for one that hangs, and tell only of the last one's error.
    pub async fn connect(&self) -> Result<Connection> {
        let mut hosts = Vec::from_iter(0..self.config.get_hosts().len());
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }
        let mut errors = Vec::new();
        for host in hosts {
            match self.connect_to(for_one_host(&self.config, host)).await {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(error),
            }
        }
        let telling = errors.iter().position(|error| error.kind() != ErrorKind::Unavailable);
        Err(errors.swap_remove(telling.unwrap_or(0)))
    }

    async fn connect_to(&self, mut config: Config) -> Result<Connection> {
        // As in libpq, a file that can't be read has no password.
        if config.get_password().is_none()
            && let Some(file) = self.passfile.as_ref().and_then(|path| std::fs::read_to_string(path).ok())
            && let Some(password) = password_in(&file, &config)
        {
            config.password(password);
        }
        // The library's own timeout covers only the socket, and not the handshake after it.
        let limit = 2 * connect_timeout(&config);
        let Ok(connected) = tokio::time::timeout(limit, config.connect(self.tls.clone())).await else {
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
             with %XX for odd characters, and only libpq's parameters after it",
        )),
    }
}

/// A sink writes, so of several hosts it can only want one that takes writes.
fn session_attributes(parameters: &Parameters) -> Result<TargetSessionAttrs> {
    match parameters.get("target_session_attrs") {
        None | Some("any") => Ok(TargetSessionAttrs::Any),
        Some("read-write" | "primary") => Ok(TargetSessionAttrs::ReadWrite),
        Some(_) => Err(Error::invalid(
            "a sink writes, so `target_session_attrs`, or PGTARGETSESSIONATTRS, is one of any, read-write and primary",
        )),
    }
}

/// The password that a file has for the only host of some settings.
fn password_in(file: &str, config: &Config) -> Option<String> {
    let user = config.get_user().map(str::to_owned).or_else(|| env::var("USER").ok())?;
    let host = if let [Host::Tcp(name)] = config.get_hosts() { name } else { "localhost" };
    let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT).to_string();
    find_password(file, [host, &port, config.get_dbname().unwrap_or(&user), &user])
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::error::Error as _;

    #[tokio::test]
    async fn a_host_that_hangs_is_passed_over() {
        let listen = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let hanging = listen();
        let next = listen();
        let hosts = format!("{},{}", hanging.local_addr().unwrap(), next.local_addr().unwrap());
        let url = Secret(format!("postgres://user@{hosts}/db?connect_timeout=1"));
        assert!(Server::new(&url, "".as_ref()).unwrap().connect().await.is_err());
        next.set_nonblocking(true).unwrap();
        assert!(next.accept().is_ok());
    }

    #[test]
    fn the_error_for_a_bad_url_has_no_source_that_could_show_its_password() {
        let error = parse_url("host=db password=open sesame=1").unwrap_err();
        assert!(!error.to_string().contains("sesame"));
        assert!(error.source().is_none());
    }
}
