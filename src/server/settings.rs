//! A daemon's settings: what differs between deployments of one topology.

use crate::{
    base::{Error, Result, Shares, check_name, excerpt},
    kafka::{Cluster, Token},
};
use axum::http::uri::Authority;
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

const MIN_MEMORY: usize = 16 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// Where and how a [`Daemon`](crate::Daemon) runs. Start from [`Settings::default`], and change fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Kafka's brokers, as `host:port,host:port`. The default is `127.0.0.1:9092`.
    pub brokers: String,
    /// Each topology keeps its store in a folder under this one. The default is `tine-data`.
    pub data_dir: PathBuf,
    /// The address for HTTP, or `None` for no HTTP. The default is `127.0.0.1:9480`.
    pub listen: Option<String>,
    /// The address at which other daemons reach this one. The default is `listen`, unless that is a wildcard
    /// such as `0.0.0.0`.
    pub advertise: Option<String>,
    /// Whether the daemon keeps standby stores of the shards that others own, for a quick takeover. The default is
    /// true.
    pub standby: bool,
    /// The bearer token that the routes which show data need.
    pub http_token: Option<String>,
    /// Lets anyone who can connect see data with no token. By default that holds only for a daemon on loopback.
    pub allow_anonymous: bool,
    /// A PEM file of certificates, with which HTTP is served over TLS.
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of the key for `tls_cert`.
    pub tls_key: Option<PathBuf>,
    /// A PEM file of the certificates to trust when asking a daemon. The default is `tls_cert`.
    pub tls_ca: Option<PathBuf>,
    /// The bytes that batches, queues and caches may take together. The default is 512 MiB.
    pub memory: usize,
    /// A label kept in the ledger. A daemon with another label is refused. The default is `default`.
    pub deployment: String,
    /// How long a dead daemon can hold up readers of its output. The default is 30 s.
    pub transaction_timeout: Duration,
    /// How long a dead daemon's shard waits for a new owner. The default is 10 s.
    pub failover_timeout: Duration,
    /// How long a daemon that is asked to end may take to finish its batch. The default is 20 s.
    pub shutdown_timeout: Duration,
    /// How long a query may take. The default is 5 s.
    pub query_timeout: Duration,
    /// librdkafka properties for every Kafka client, such as `security.protocol`.
    pub kafka: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            brokers: "127.0.0.1:9092".to_owned(),
            data_dir: "tine-data".into(),
            listen: Some("127.0.0.1:9480".to_owned()),
            advertise: None,
            standby: true,
            http_token: None,
            allow_anonymous: false,
            tls_cert: None,
            tls_key: None,
            tls_ca: None,
            memory: 512 << 20,
            deployment: "default".to_owned(),
            transaction_timeout: Duration::from_secs(30),
            failover_timeout: Duration::from_secs(10),
            shutdown_timeout: Duration::from_secs(20),
            query_timeout: Duration::from_secs(5),
            kafka: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The scheme of this daemon's URL, and of those that it asks.
    pub(super) fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() || self.tls_ca.is_some() { "https" } else { "http" }
    }

    /// Checks the settings, and gives those that concern Kafka.
    pub(crate) fn cluster(&self) -> Result<Cluster> {
        self.check()?;
        let cluster = Cluster {
            brokers: self.brokers.clone(),
            properties: self.kafka.clone(),
            token: Token::of(&self.kafka)?,
            transaction_timeout: self.transaction_timeout,
            failover_timeout: self.failover_timeout,
            memory: Shares::of(self.memory),
            in_process: false,
            sightings: Default::default(),
        };
        cluster.check()?;
        Ok(cluster)
    }

    fn check(&self) -> Result<()> {
        check_name("deployment", &self.deployment, 200)?;
        if self.memory < MIN_MEMORY {
            return Err(Error::invalid(format!(
                "--memory is {} bytes, and must be at least 16MiB. Write its unit, as in 512MiB",
                self.memory
            )));
        }
        if self.brokers.trim().is_empty() {
            return Err(Error::invalid("--brokers is empty. Give host:port, or several with commas between"));
        }
        if let Some(address) = &self.advertise
            && !is_host_and_port(address)
        {
            return Err(Error::invalid(format!("--advertise is HOST:PORT, not {}", excerpt(address))));
        }
        for (flag, timeout) in [("transaction", self.transaction_timeout), ("failover", self.failover_timeout)] {
            if !(Duration::from_secs(1)..=MAX_TIMEOUT).contains(&timeout) {
                return Err(Error::invalid(format!("--{flag}-timeout must be from 1s to 1h")));
            }
        }
        if self.query_timeout.is_zero() || self.query_timeout > MAX_TIMEOUT {
            return Err(Error::invalid("--query-timeout must be above 0 and at most 1h"));
        }
        Ok(())
    }
}

/// A URL's authority may also have `user@` in front, which an address may not.
fn is_host_and_port(address: &str) -> bool {
    !address.contains('@') && address.parse::<Authority>().is_ok_and(|authority| authority.port().is_some())
}
