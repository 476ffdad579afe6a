//! The properties of each kind of client: Tine's defaults, then the user's, then those that exactness rests on.

use super::sightings::Sightings;
use crate::base::{Error, Result, Shares, excerpt};
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// Properties that Tine sets itself, each with what to do instead.
const RESERVED: [(&str, &str); 14] = [
    ("bootstrap.servers", "Use --brokers"),
    ("metadata.broker.list", "Use --brokers"),
    ("transaction.timeout.ms", "Use --transaction-timeout"),
    ("session.timeout.ms", "Use --failover-timeout"),
    ("auto.offset.reset", "Use the spout's `start`"),
    ("group.id", "The topology's `name` names its groups"),
    ("group.instance.id", "Remove it"),
    ("group.protocol", "Remove it"),
    ("transactional.id", "Remove it"),
    ("isolation.level", "Remove it"),
    ("enable.auto.commit", "Remove it"),
    ("enable.idempotence", "Remove it"),
    ("enable.partition.eof", "Remove it"),
    ("delivery.report.only.error", "Remove it"),
];

/// How to reach Kafka. It has no `Debug`, because the properties may hold passwords.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub brokers: String,
    pub properties: BTreeMap<String, String>,
    pub transaction_timeout: Duration,
    pub failover_timeout: Duration,
    pub memory: Shares,
    /// The demo's broker, which has no topic settings to ask for.
    pub in_process: bool,
    pub sightings: Arc<Sightings>,
}

pub(super) type Properties<'a> = &'a [(&'a str, &'a str)];

impl Cluster {
    /// Checks the user's properties, without a connection.
    pub fn check(&self) -> Result<()> {
        if let Some((name, cure)) = RESERVED.iter().find(|(name, _)| self.properties.contains_key(*name)) {
            return Err(Error::invalid(format!("Tine sets the Kafka property `{name}` itself. {cure}")));
        }
        self.config(&[], &[]).create_native_config().map(drop).map_err(|cause| self.refusal(cause))
    }

    pub(super) fn config(&self, defaults: Properties<'_>, fixed: Properties<'_>) -> ClientConfig {
        let common = [("client.id", "tine"), ("socket.keepalive.enable", "true"), ("reconnect.backoff.max.ms", "2000")];
        let users = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let always = [("bootstrap.servers", self.brokers.as_str()), ("allow.auto.create.topics", "false")];
        let mut config = ClientConfig::new();
        for (name, value) in
            common.into_iter().chain(defaults.iter().copied()).chain(users).chain(always).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        config.set_log_level(if self.properties.contains_key("debug") {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Error
        });
        config
    }

    pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<T> {
        config.create_with_context(context).map_err(|cause| self.refusal(cause))
    }

    /// librdkafka's own message may quote a value, and a value may be a secret.
    fn refusal(&self, cause: KafkaError) -> Error {
        let mut message = match cause {
            KafkaError::ClientConfig(_, why, name, _) => {
                format!("the Kafka property {} is refused: {why}", excerpt(name))
            }
            other => format!("the Kafka properties are refused: {other}"),
        };
        let is_secret = |name: &str| ["pass", "secret", "key", "jaas", "oauth"].iter().any(|mark| name.contains(mark));
        for (_, secret) in self.properties.iter().filter(|(name, value)| is_secret(name) && !value.is_empty()) {
            message = message.replace(secret, "…");
        }
        Error::invalid(message)
    }
}

/// Passes librdkafka's log on, and keeps the last reason it gave for not reaching a broker.
#[derive(Default)]
pub(super) struct Listener {
    pub trouble: Mutex<Option<String>>,
}

impl ClientContext for Listener {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{reason}");
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // Without its timings and counts, one cause reads the same each time, and is logged once.
            let cause = reason.split(" (after ").next().unwrap_or(reason);
            *self.trouble.lock() = Some(cause.split_once(": ").map_or(cause, |(_, cause)| cause).to_owned());
        }
    }
}

impl ConsumerContext for Listener {}
