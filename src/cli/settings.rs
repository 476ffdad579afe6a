//! Settings in layers: defaults, then `--config FILE`, then `TINE_*` variables, then flags.

use crate::{
    base::{Error, Result, excerpt, parse_size, read_secret, suggest},
    server::Settings,
};
use config::{Environment, File, FileFormat, Source, Value, ValueKind};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (also in --config FILE, or as TINE_BROKERS and so on)")]
pub(super) struct Flags {
    /// A YAML file of settings, with librdkafka properties under `kafka:`
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Kafka's brokers [default: 127.0.0.1:9092]
    #[arg(long, global = true, value_name = "HOST:PORT,…")]
    brokers: Option<String>,
    /// Holds a folder for each topology, which one daemon uses at a time [default: tine-data]
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<String>,
    /// The address for HTTP, or `off` [default: 127.0.0.1:9480]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address at which other daemons reach this one [default: that of --listen, unless it is 0.0.0.0]
    #[arg(long, global = true, hide_short_help = true, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Keep stores of the shards that others own up to date, for a quick takeover [default: true]
    #[arg(long, global = true, hide_short_help = true, value_name = "true|false")]
    standby: Option<String>,
    /// A file with the bearer token that HTTP's data needs. TINE_HTTP_TOKEN may hold it instead
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    http_token_file: Option<String>,
    /// Show data over HTTP with no token, beyond loopback too
    #[arg(long, global = true, hide_short_help = true, num_args = 0, default_missing_value = "true")]
    allow_anonymous: Option<String>,
    /// Serve HTTP over TLS, with this PEM certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    tls_cert: Option<String>,
    /// Its PEM key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    tls_key: Option<String>,
    /// The certificates to trust when asking a daemon [default: those of --tls-cert]
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    tls_ca: Option<String>,
    /// The budget for batches, queues and caches (at least 16MiB) [default: 512MiB]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<String>,
    /// A label kept in the ledger, so that a laptop can't take over production [default: default]
    #[arg(long, global = true, hide_short_help = true, value_name = "LABEL")]
    deployment: Option<String>,
    /// How long a dead daemon can hold up readers of its output [default: 30s]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME")]
    transaction_timeout: Option<String>,
    /// How long a dead daemon's shard waits for a new owner. Brokers by default refuse less than 6s [default: 10s]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME")]
    failover_timeout: Option<String>,
    /// How long SIGTERM waits for the batch in hand. Then the exit status is 1, and nothing is lost [default: 20s]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME")]
    shutdown_timeout: Option<String>,
    /// How long a DRPC query may take [default: 5s]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME")]
    query_timeout: Option<String>,
    /// plain or json [default: plain]
    #[arg(long, global = true, hide_short_help = true, value_name = "FORMAT")]
    log_format: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long, global = true, hide_short_help = true, value_name = "LEVEL")]
    log_level: Option<String>,
}

impl Flags {
    fn by_name(&self) -> [(&'static str, &Option<String>); 19] {
        [
            ("brokers", &self.brokers),
            ("data_dir", &self.data_dir),
            ("listen", &self.listen),
            ("advertise", &self.advertise),
            ("standby", &self.standby),
            // No flag, since every user of a machine can see a command line.
            ("http_token", &None),
            ("http_token_file", &self.http_token_file),
            ("allow_anonymous", &self.allow_anonymous),
            ("tls_cert", &self.tls_cert),
            ("tls_key", &self.tls_key),
            ("tls_ca", &self.tls_ca),
            ("memory", &self.memory),
            ("deployment", &self.deployment),
            ("transaction_timeout", &self.transaction_timeout),
            ("failover_timeout", &self.failover_timeout),
            ("shutdown_timeout", &self.shutdown_timeout),
            ("query_timeout", &self.query_timeout),
            ("log_format", &self.log_format),
            ("log_level", &self.log_level),
        ]
    }
}

/// The settings that may be read from a file, and what is added to their name for that.
const SECRETS: [(&str, &str); 5] = [
    ("http_token", "_file"),
    ("kafka.sasl.password", ".file"),
    ("kafka.sasl.oauthbearer.client.secret", ".file"),
    ("kafka.ssl.key.password", ".file"),
    ("kafka.ssl.keystore.password", ".file"),
];

/// Each setting's last value, and where it came from. A Kafka property's name starts with `kafka.`.
pub(super) struct Layers(BTreeMap<String, (String, String)>);

impl Layers {
    pub fn read(flags: &Flags) -> Result<Self> {
        let (mut layers, names) = (BTreeMap::new(), flags.by_name().map(|(name, _)| name));
        if let Some(path) = flags.config.clone().or_else(|| std::env::var_os("TINE_CONFIG").map(PathBuf::from)) {
            let refuse = |cause: String| Error::invalid(format!("{}: {cause}", path.display()));
            let text = std::fs::read_to_string(&path)
                .map_err(|cause| refuse(format!("can't read these settings: {cause}")))?;
            let file = File::from_str(text.trim_start_matches('\u{FEFF}'), FileFormat::Yaml).collect();
            let mut found = Vec::new();
            // The parser's own message may quote a line, and a line may hold a secret.
            for (name, value) in
                file.map_err(|_| refuse("not a YAML map of settings, with each key once".to_owned()))?
            {
                flatten(name.replace('-', "_"), value, &mut found);
            }
            for (name, value) in found {
                if !names.contains(&&*name) && !name.starts_with("kafka.") {
                    return Err(refuse(format!(
                        "unknown setting {}. {}",
                        excerpt(&name),
                        suggest(&name, names.iter().chain(&["kafka"]))
                    )));
                }
                layers.insert(name.clone(), (value, format!("{}: {name}", path.display())));
            }
        }
        // Other `TINE_` variables are left alone: a topology's `${…}` may read them.
        let variables = Environment::with_prefix("TINE").ignore_empty(true).collect();
        for (name, value) in variables.map_err(|_| Error::invalid("a TINE_ variable is not UTF-8 text"))? {
            let layer = (value.to_string(), format!("TINE_{}", name.to_uppercase()));
            if name.starts_with("kafka_") {
                layers.insert(name.replace('_', "."), layer);
            } else if names.contains(&&*name) {
                layers.insert(name, layer);
            }
        }
        for (name, value) in flags.by_name() {
            layers
                .extend(value.clone().map(|value| (name.to_owned(), (value, format!("--{}", name.replace('_', "-"))))));
        }
        for (secret, suffix) in SECRETS {
            if let Some((path, origin)) = layers.remove(&format!("{secret}{suffix}")) {
                let text = read_secret(path.as_ref()).map_err(|error| error.within(&origin))?;
                layers.insert(secret.to_owned(), (text, origin));
            }
        }
        Ok(Self(layers))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(value, _)| value.as_str())
    }

    pub fn parse<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.0.get(name).map(|(value, origin)| parse(value).map_err(|error| error.within(origin))).transpose()
    }

    pub fn settings(&self) -> Result<Settings> {
        let defaults = Settings::default();
        let property = |(name, (value, _)): (&String, &(String, _))| {
            Some((name.strip_prefix("kafka.")?.to_owned(), value.clone()))
        };
        Ok(Settings {
            brokers: self.text("brokers").map_or(defaults.brokers, str::to_owned),
            data_dir: self.text("data_dir").map_or(defaults.data_dir, PathBuf::from),
            listen: self
                .text("listen")
                .map_or(defaults.listen, |address| (address != "off").then(|| address.to_owned())),
            http_token: self.text("http_token").map(str::to_owned),
            advertise: self.text("advertise").map(str::to_owned),
            standby: self.parse("standby", switch)?.unwrap_or(defaults.standby),
            allow_anonymous: self.parse("allow_anonymous", switch)?.unwrap_or(false),
            tls_cert: self.text("tls_cert").map(PathBuf::from),
            tls_key: self.text("tls_key").map(PathBuf::from),
            tls_ca: self.text("tls_ca").map(PathBuf::from),
            memory: self.parse("memory", parse_size)?.unwrap_or(defaults.memory),
            deployment: self.text("deployment").map_or(defaults.deployment, str::to_owned),
            transaction_timeout: self.parse("transaction_timeout", duration)?.unwrap_or(defaults.transaction_timeout),
            failover_timeout: self.parse("failover_timeout", duration)?.unwrap_or(defaults.failover_timeout),
            shutdown_timeout: self.parse("shutdown_timeout", duration)?.unwrap_or(defaults.shutdown_timeout),
            query_timeout: self.parse("query_timeout", duration)?.unwrap_or(defaults.query_timeout),
            kafka: self.0.iter().filter_map(property).collect(),
        })
    }
}

/// Nested maps become dotted names, and a list becomes its items with commas between.
fn flatten(name: String, value: Value, found: &mut Vec<(String, String)>) {
    match value.kind {
        ValueKind::Nil => {}
        ValueKind::Table(table) => {
            table.into_iter().for_each(|(key, value)| flatten(format!("{name}.{key}"), value, found))
        }
        ValueKind::Array(items) => found.push((name, items.iter().map(Value::to_string).collect::<Vec<_>>().join(","))),
        scalar => found.push((name, scalar.to_string())),
    }
}

fn switch(text: &str) -> Result<bool> {
    text.parse().map_err(|_| Error::invalid("it is true or false"))
}

fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .map_err(|_| Error::invalid(format!("{} is not a duration. Write one such as 500ms or 30s", excerpt(text))))
}
