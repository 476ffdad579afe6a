//! Settings in layers: defaults, then `--config FILE`, then `TINE_*` variables, then flags.
//!
//! A later layer wins. Each value keeps its origin, so that an error can say where a bad one came from.

use crate::{
    base::{Error, Result, excerpt, parse_size, read_secret, suggest},
    server::Settings,
};
use config::{Environment, File, FileFormat, Source, Value, ValueKind};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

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
    /// How long a query over HTTP may take [default: 5s]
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
    /// Every setting's name, with the value of its flag.
    fn by_name(&self) -> [(&'static str, &Option<String>); 19] {
        [
            ("brokers", &self.brokers),
            ("data_dir", &self.data_dir),
            ("listen", &self.listen),
            ("advertise", &self.advertise),
            ("standby", &self.standby),
            // The token has no flag, since every user of a machine can see a command line.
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

/// A setting's value, not yet parsed.
struct Given {
    text: String,
    /// The file and key, the variable or the flag that gave it.
    origin: String,
}

/// All layers but the defaults, merged.
pub(super) struct Layers {
    /// Each setting's last value, by name. A Kafka property's name starts with `kafka.`.
    given: BTreeMap<String, Given>,
}

impl Layers {
    pub fn read(flags: &Flags) -> Result<Self> {
        let names = flags.by_name().map(|(name, _)| name);
        let mut layers = Self { given: BTreeMap::new() };
        if let Some(path) = flags.config.clone().or_else(|| std::env::var_os("TINE_CONFIG").map(PathBuf::from)) {
            layers.add_file(&path, &names).map_err(|error| error.within(path.display()))?;
        }
        layers.add_variables(&names)?;
        layers.add_flags(flags);
        layers.read_secret_files()?;
        Ok(layers)
    }

    fn add_file(&mut self, path: &Path, names: &[&str]) -> Result<()> {
        let yaml = std::fs::read_to_string(path)
            .map_err(|cause| Error::invalid(format!("can't read these settings: {cause}")).caused_by(cause))?;
        // The parser's own error is left out, since it may quote a line, and a line may hold a secret.
        let entries = File::from_str(yaml.trim_start_matches('\u{FEFF}'), FileFormat::Yaml)
            .collect()
            .map_err(|_| Error::invalid("not a YAML map of settings, with each key once"))?;
        let mut found = Vec::new();
        for (name, value) in entries {
            flatten(name.replace('-', "_"), value, &mut found);
        }
        for (name, text) in found {
            if !names.contains(&name.as_str()) && !name.starts_with("kafka.") {
                let nearest = suggest(&name, names.iter().chain(&["kafka"]));
                return Err(Error::invalid(format!("unknown setting {}. {nearest}", excerpt(&name))));
            }
            let origin = format!("{}: {name}", path.display());
            self.given.insert(name, Given { text, origin });
        }
        Ok(())
    }

    /// Adds the `TINE_` variables that name a setting. Others are ignored, since a topology may read them.
    fn add_variables(&mut self, names: &[&str]) -> Result<()> {
        // The library's own error is left out, since it may quote a value.
        let variables = Environment::with_prefix("TINE")
            .ignore_empty(true)
            .collect()
            .map_err(|_| Error::invalid("a TINE_ variable is not UTF-8 text"))?;
        for (name, value) in variables {
            let given = Given { text: value.to_string(), origin: format!("TINE_{}", name.to_uppercase()) };
            if name.starts_with("kafka_") {
                self.given.insert(name.replace('_', "."), given);
            } else if names.contains(&name.as_str()) {
                self.given.insert(name, given);
            }
        }
        Ok(())
    }

    fn add_flags(&mut self, flags: &Flags) {
        for (name, value) in flags.by_name() {
            if let Some(text) = value {
                let origin = format!("--{}", name.replace('_', "-"));
                self.given.insert(name.to_owned(), Given { text: text.clone(), origin });
            }
        }
    }

    /// Replaces each setting that names a secret's file with the secret itself.
    fn read_secret_files(&mut self) -> Result<()> {
        for (secret, suffix) in SECRETS {
            if let Some(Given { text: path, origin }) = self.given.remove(&format!("{secret}{suffix}")) {
                let text = read_secret(path.as_ref()).map_err(|error| error.within(&origin))?;
                self.given.insert(secret.to_owned(), Given { text, origin });
            }
        }
        Ok(())
    }

    /// A setting's value, if any layer gives it.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(|given| given.text.as_str())
    }

    /// A setting's parsed value, if any layer gives it. An error names the value's origin.
    pub fn parse<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(Given { text, origin }) = self.given.get(name) else { return Ok(None) };
        let value = parse(text).map_err(|error| error.within(origin))?;
        Ok(Some(value))
    }

    /// The daemon's settings, with defaults for those that no layer gives.
    pub fn settings(&self) -> Result<Settings> {
        let defaults = Settings::default();
        Ok(Settings {
            brokers: self.text("brokers").map_or(defaults.brokers, str::to_owned),
            data_dir: self.text("data_dir").map_or(defaults.data_dir, PathBuf::from),
            listen: match self.text("listen") {
                None => defaults.listen,
                Some("off") => None,
                Some(address) => Some(address.to_owned()),
            },
            http_token: self.text("http_token").map(str::to_owned),
            advertise: self.text("advertise").map(str::to_owned),
            standby: self.parse("standby", boolean)?.unwrap_or(defaults.standby),
            allow_anonymous: self.parse("allow_anonymous", boolean)?.unwrap_or(defaults.allow_anonymous),
            tls_cert: self.text("tls_cert").map(PathBuf::from),
            tls_key: self.text("tls_key").map(PathBuf::from),
            tls_ca: self.text("tls_ca").map(PathBuf::from),
            memory: self.parse("memory", parse_size)?.unwrap_or(defaults.memory),
            deployment: self.text("deployment").map_or(defaults.deployment, str::to_owned),
            transaction_timeout: self.parse("transaction_timeout", duration)?.unwrap_or(defaults.transaction_timeout),
            failover_timeout: self.parse("failover_timeout", duration)?.unwrap_or(defaults.failover_timeout),
            shutdown_timeout: self.parse("shutdown_timeout", duration)?.unwrap_or(defaults.shutdown_timeout),
            query_timeout: self.parse("query_timeout", duration)?.unwrap_or(defaults.query_timeout),
            kafka: self.kafka_properties(),
        })
    }

    fn kafka_properties(&self) -> BTreeMap<String, String> {
        let mut properties = BTreeMap::new();
        for (name, given) in &self.given {
            if let Some(property) = name.strip_prefix("kafka.") {
                properties.insert(property.to_owned(), given.text.clone());
            }
        }
        properties
    }
}

/// Adds a YAML value to `found` as names and texts. Nested maps become dotted names, and a list becomes its items with
/// commas between.
fn flatten(name: String, value: Value, found: &mut Vec<(String, String)>) {
    match value.kind {
        ValueKind::Nil => {}
        ValueKind::Table(table) => {
            for (key, value) in table {
                flatten(format!("{name}.{key}"), value, found);
            }
        }
        ValueKind::Array(items) => found.push((name, Vec::from_iter(items.iter().map(Value::to_string)).join(","))),
        scalar => found.push((name, scalar.to_string())),
    }
}

fn boolean(text: &str) -> Result<bool> {
    text.parse::<bool>().map_err(|cause| Error::invalid("it is true or false").caused_by(cause))
}

fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|cause| {
        Error::invalid(format!("{} is not a duration. Write one such as 500ms or 30s", excerpt(text))).caused_by(cause)
    })
}
