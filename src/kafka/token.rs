//! A token for SASL's OAUTHBEARER that comes from a file or a command, and is kept fresh in every client.
//!
//! librdkafka would ask for a token only while a client is polled, and most of Tine's are not. So a thread hands it out.

use super::ffi;
use crate::base::{Error, Result, Secret, hide_secrets, read_secret};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    admin::AdminClient,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    producer::{BaseProducer, Producer, ProducerContext},
};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

/// The two properties that Tine reads itself, and librdkafka never sees.
pub(super) const FILE_PROPERTY: &str = "sasl.oauthbearer.token.file";
pub(super) const COMMAND_PROPERTY: &str = "sasl.oauthbearer.token.command";

const FILE_INTERVAL: Duration = Duration::from_secs(1);
const COMMAND_INTERVAL: Duration = Duration::from_secs(60);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// A client of any kind.
pub(super) trait TakesToken: Send + Sync + 'static {
    /// An `Err` is why librdkafka refuses the token.
    fn set_token(&self, token: &Secret) -> Result<(), String>;
}

impl<C: ConsumerContext + 'static> TakesToken for BaseConsumer<C> {
    fn set_token(&self, token: &Secret) -> Result<(), String> {
        ffi::set_token(self.client(), token)
    }
}

impl<C: ProducerContext + 'static> TakesToken for BaseProducer<C> {
    fn set_token(&self, token: &Secret) -> Result<(), String> {
        ffi::set_token(self.client(), token)
    }
}

impl<C: ClientContext + 'static> TakesToken for AdminClient<C> {
    fn set_token(&self, token: &Secret) -> Result<(), String> {
        ffi::set_token(self.inner(), token)
    }
}

enum Source {
    File(PathBuf),
    /// A line for the shell, which may hold a secret itself.
    Command(Secret),
}

/// The token of one cluster's clients.
pub(crate) struct Token {
    source: Source,
    /// `None` until the first client is made.
    held: Mutex<Option<Held>>,
}

struct Held {
    token: Secret,
    clients: Vec<Weak<dyn TakesToken>>,
}

impl Token {
    /// The token that some Kafka properties ask for, if they do. Nothing is read yet.
    pub fn of(properties: &BTreeMap<String, String>) -> Result<Option<Arc<Self>>> {
        let (property, source) = match (properties.get(FILE_PROPERTY), properties.get(COMMAND_PROPERTY)) {
            (None, None) => return Ok(None),
            (Some(path), None) => (FILE_PROPERTY, Source::File(path.into())),
            (None, Some(line)) => (COMMAND_PROPERTY, Source::Command(Secret(line.clone()))),
            (Some(_), Some(_)) => {
                return Err(Error::invalid(format!("set {FILE_PROPERTY} or {COMMAND_PROPERTY}, not both")));
            }
        };
        let value_of = |name: &str| properties.get(name).map(|value| value.to_lowercase()).unwrap_or_default();
        let is_oauth = ["sasl.mechanism", "sasl.mechanisms"].into_iter().any(|name| value_of(name) == "oauthbearer");
        if !is_oauth || !value_of("security.protocol").starts_with("sasl_") {
            let cure = "Set `sasl.mechanism: OAUTHBEARER`, and `security.protocol: sasl_ssl`";
            return Err(Error::invalid(format!("nothing would use the token of {property}. {cure}")));
        }
        Ok(Some(Arc::new(Self { source, held: Mutex::default() })))
    }

    /// Gives a new client the token, and each later one. For the first client, it blocks while that is fetched.
    pub(super) fn serve(self: &Arc<Self>, client: Arc<dyn TakesToken>) -> Result<()> {
        let mut held = self.held.lock();
        let held = match &mut *held {
            Some(held) => held,
            empty => {
                let token = self.source.fetch()?;
                let own = Arc::downgrade(self);
                let interval = self.source.interval();
                thread::spawn(move || keep_fresh(&own, interval));
                empty.insert(Held { token, clients: Vec::new() })
            }
        };
        held.clients.retain(|client| client.strong_count() > 0);
        held.clients.push(Arc::downgrade(&client));
        client.set_token(&held.token).map_err(|cause| self.source.failure(&cause))
    }

    fn refresh(&self) -> Result<()> {
        let token = self.source.fetch()?;
        let (last, clients) = match &mut *self.held.lock() {
            Some(held) if held.token != token => {
                (std::mem::replace(&mut held.token, token.clone()), held.clients.clone())
            }
            _ => return Ok(()),
        };
        for client in clients.iter().filter_map(Weak::upgrade) {
            let outcome = client.set_token(&token);
            // This may be the client's last owner, and closing it can block.
            thread::spawn(move || drop(client));
            if let Err(cause) = outcome {
                if let Some(held) = &mut *self.held.lock() {
                    held.token = last;
                }
                return Err(self.source.failure(&cause));
            }
        }
        Ok(())
    }
}

/// Runs until no cluster has the token. While it can't be fetched, clients keep the last one.
fn keep_fresh(token: &Weak<Token>, interval: Duration) {
    let mut is_failing = false;
    loop {
        thread::sleep(interval);
        let Some(token) = token.upgrade() else { return };
        let outcome = token.refresh();
        if let Err(error) = &outcome
            && !is_failing
        {
            tracing::warn!("Keeping the last token: {error}");
        }
        is_failing = outcome.is_err();
    }
}

impl Source {
    fn interval(&self) -> Duration {
        match self {
            Self::File(_) => FILE_INTERVAL,
            Self::Command(_) => COMMAND_INTERVAL,
        }
    }

    fn fetch(&self) -> Result<Secret> {
        let text = match self {
            Self::File(path) => read_secret(path).map_err(|error| self.failure(&error.to_string()))?,
            Self::Command(Secret(line)) => {
                output_of(line, COMMAND_TIMEOUT).map_err(|cause| self.failure(&cause.to_string()))?
            }
        };
        match text.trim() {
            "" => Err(self.failure("it is empty")),
            token if token.contains(char::is_whitespace) => Err(self.failure("it has spaces or several lines")),
            token => Ok(Secret(token.to_owned())),
        }
    }

    /// What gives the token may only be away for a while, so a running job tries again.
    fn failure(&self, cause: &str) -> Error {
        let property = if matches!(self, Self::File(_)) { FILE_PROPERTY } else { COMMAND_PROPERTY };
        Error::unavailable(format!("{property} gives no token: {cause}. It must give the token, and nothing else"))
    }
}

/// What a line for the shell prints. Its output goes to files, which unlike pipes never make it or its reader wait.
fn output_of(line: &str, timeout: Duration) -> io::Result<String> {
    let output = tempfile::tempfile()?;
    let complaints = tempfile::tempfile()?;
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(complaints.try_clone()?);
    // What hangs is as a rule a child of the shell, and only a group can be ended with its children.
    let mut child = command.process_group(0).spawn()?;
    let deadline = Instant::now() + timeout;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL)?;
            child.wait()?;
            return Err(io::Error::other(format!("it took more than {} seconds", timeout.as_secs())));
        }
        thread::sleep(Duration::from_millis(10));
    }
    let status = child.wait()?;
    if status.success() {
        return text_of(output);
    }
    let complaints = text_of(complaints)?;
    let last_line = hide_secrets(complaints.lines().last().unwrap_or("nothing"));
    Err(io::Error::other(format!("it ended with {status}, and said: {}", last_line.escape_debug())))
}

fn text_of(mut file: File) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file.take(MAX_OUTPUT_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes any token but `bad`.
    #[derive(Default)]
    struct Client {
        tokens: Mutex<Vec<String>>,
    }

    impl TakesToken for Client {
        fn set_token(&self, Secret(token): &Secret) -> Result<(), String> {
            if token == "bad" {
                return Err("it is malformed".to_owned());
            }
            self.tokens.lock().push(token.clone());
            Ok(())
        }
    }

    #[test]
    fn after_a_token_that_is_refused_a_new_client_gets_the_last_good_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let first = Arc::new(Client::default());
        let clients: Vec<Weak<dyn TakesToken>> = vec![Arc::<Client>::downgrade(&first)];
        let held = Held { token: Secret("good".to_owned()), clients };
        let token = Arc::new(Token { source: Source::File(file.path().to_owned()), held: Mutex::new(Some(held)) });
        std::fs::write(&file, "bad").unwrap();
        assert!(token.refresh().unwrap_err().to_string().contains("it is malformed"));
        let second = Arc::new(Client::default());
        token.serve(second.clone()).unwrap();
        assert_eq!(*second.tokens.lock(), ["good"]);
    }

    #[test]
    fn a_command_that_hangs_is_ended_with_its_children() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let line = format!("(sleep 20; echo alive) >'{}'; true", pipe.display());
        // The pipe ends when the last process that can write to it does.
        let reader = thread::spawn(move || std::fs::read_to_string(pipe).unwrap());
        let refusal = output_of(&line, Duration::from_secs(2)).unwrap_err();
        assert_eq!(refusal.to_string(), "it took more than 2 seconds");
        assert_eq!(reader.join().unwrap(), "");
    }
}
