//! The properties of each kind of client: Tine's defaults, then the user's, then those that exactness rests on.

use super::{
    detached::Detached,
    sightings::Sightings,
    token::{COMMAND_PROPERTY, FILE_PROPERTY, TakesToken, Token},
};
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

/// The defaults of every kind of client.
const COMMON_DEFAULTS: Properties<'static> =
    &[("client.id", "tine"), ("socket.keepalive.enable", "true"), ("reconnect.backoff.max.ms", "2000")];

/// A property whose name has one of these words may hold a secret.
const SECRET_WORDS: [&str; 5] = ["pass", "secret", "key", "jaas", "oauth"];

/// How to reach Kafka. It has no `Debug`, because the properties may hold passwords.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub brokers: String,
    /// The user's librdkafka properties, which every client gets.
    pub properties: BTreeMap<String, String>,
    /// The token that clients log in with, if it comes from a file or a command.
    pub token: Option<Arc<Token>>,
    pub transaction_timeout: Duration,
    /// How long the owners' group waits for a silent daemon before it gives that one's shards to another.
    pub failover_timeout: Duration,
    pub memory: Shares,
    /// The broker is the demo's, which runs in this process and has no topic settings to ask for.
    pub in_process: bool,
    pub sightings: Arc<Sightings>,
}

/// librdkafka properties, each as its name and its value.
pub(super) type Properties<'a> = &'a [(&'a str, &'a str)];

impl Cluster {
    /// Checks the user's properties, without a connection.
    pub fn check(&self) -> Result<()> {
        for (name, cure) in RESERVED {
            if self.properties.contains_key(name) {
                return Err(Error::invalid(format!("Tine sets the Kafka property `{name}` itself. {cure}")));
            }
        }
        self.config(&[], &[]).create_native_config().map_err(|cause| self.refusal(cause))?;
        Ok(())
    }

    /// The user's properties override `defaults`, and `fixed` overrides the user's.
    pub(super) fn config(&self, defaults: Properties<'_>, fixed: Properties<'_>) -> ClientConfig {
        let mut config = ClientConfig::new();
        for &(name, value) in COMMON_DEFAULTS.iter().chain(defaults) {
            config.set(name, value);
        }
        for (name, value) in &self.properties {
            config.set(name, value);
        }
        config.remove(FILE_PROPERTY).remove(COMMAND_PROPERTY);
        config.set("bootstrap.servers", &self.brokers);
        config.set("allow.auto.create.topics", "false");
        for &(name, value) in fixed {
            config.set(name, value);
        }
        let is_debugging = self.properties.contains_key("debug");
        config.set_log_level(if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Error });
        config
    }

    /// Makes a client of any kind. It connects later, in the background.
    pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C> + TakesToken>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<Detached<T>> {
        let client = Arc::new(config.create_with_context::<C, T>(context).map_err(|cause| self.refusal(cause))?);
        let detached = Detached::new(client.clone());
        if let Some(token) = &self.token {
            token.serve(client)?;
        }
        Ok(detached)
    }

    /// The error for properties that librdkafka refuses.
    ///
    /// librdkafka's own error may quote a value, and a value may be a secret. So secrets are blanked in the message,
    /// and `cause` is not kept as the source.
    fn refusal(&self, cause: KafkaError) -> Error {
        let mut message = match cause {
            KafkaError::ClientConfig(_, why, name, _) => {
                format!("the Kafka property {} is refused: {why}", excerpt(name))
            }
            other => format!("the Kafka properties are refused: {other}"),
        };
        for (name, value) in &self.properties {
            let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
            if is_secret && !value.is_empty() {
                message = message.replace(value, "…");
            }
        }
        Error::invalid(message)
    }
}

/// A client's context, which passes librdkafka's log on to Tine's.
#[derive(Default)]
pub(super) struct Listener {
    /// The last reason that librdkafka gave for not reaching a broker. It is only shown, and decides nothing.
    pub trouble: Mutex<Option<String>>,
}

impl ClientContext for Listener {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility}: {message}");
        // A failure is logged before it is reported as an error, and a short poll may end between the two.
        if facility == "FAIL"
            && let Some((_thread, reason)) = message.split_once("]: ")
        {
            *self.trouble.lock() = Some(bare_reason(reason).to_owned());
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{reason}");
        // That all brokers are down only sums up the errors before it, which say why.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.trouble.lock() = Some(bare_reason(reason).to_owned());
        }
    }
}

impl ConsumerContext for Listener {}

/// Takes REASON out of librdkafka's "BROKER: REASON (after TIMINGS)". One cause then reads the same each time, and is
/// logged once.
fn bare_reason(text: &str) -> &str {
    let untimed = text.split_once(" (after ").map_or(text, |(before, _)| before);
    untimed.split_once(": ").map_or(untimed, |(_, reason)| reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_known_as_soon_as_it_is_logged() {
        let listener = Listener::default();
        let line =
            "[thrd:ssl://b:1/bootstrap]: ssl://b:1/bootstrap: Receive failed: bad certificate (after 3ms in state UP)";
        listener.log(RDKafkaLogLevel::Error, "FAIL", line);
        assert_eq!(listener.trouble.lock().as_deref(), Some("Receive failed: bad certificate"));
    }
}
