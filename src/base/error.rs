//! One error type, classed by what the caller should do next.
//!
//! Code decides by an error's [`ErrorKind`] and its typed notes, and never by its message, which is for a person.
//! Only where a library has nothing but text, as RocksDB has for a full disk, is that text read once to choose the kind.

use std::{
    fmt, io,
    panic::{RefUnwindSafe, UnwindSafe},
    path::Path,
    sync::Arc,
};

/// A result whose error is Tine's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an [`Error`] asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The topology or the settings are wrong. The command line exits 2.
    Invalid,
    /// The job can't go on until someone acts. The command line exits 1.
    Failed,
    /// A server is away, or another daemon took over. The engine recovers and tries again.
    Unavailable,
    /// A user's function failed or panicked. The engine tries the batch three times, and then fails.
    Step,
    /// A batch outgrew the memory budget. The engine tries a smaller one.
    OutOfMemory,
    /// Stored bytes can't be read. The engine rebuilds the store if it has a changelog.
    Damaged,
}

/// A message for a person, with the place, the cause and the cure.
///
/// Where the error stems from a library's, [`source`](std::error::Error::source) gives that one. The message already
/// says what the source says, so there is no need to print both.
#[derive(Clone)]
pub struct Error(Box<Details>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

// Nothing changes a source once it is attached, so a panic can't leave one half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

/// A `main` that returns an error prints this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    subject: Option<Subject>,
    /// The message already begins with the step that failed.
    names_step: bool,
    /// See [`Error::past_exchange`].
    is_past_exchange: bool,
    /// See [`Error::following_on_error`].
    follows_on_error: bool,
}

/// The user's text that is at fault, such as a name or an expression.
#[derive(Clone)]
struct Subject {
    text: String,
    /// How many characters into the text the fault starts.
    offset: usize,
}

impl Error {
    /// What the caller should do next.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            source: None,
            subject: None,
            names_step: false,
            is_past_exchange: false,
            follows_on_error: false,
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// A failure that waiting will not mend.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// A server is away. The batch is tried again without limit, with growing pauses.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    /// The failure to `verb` a file, as in "can't read x.json".
    pub(crate) fn io(verb: &str, path: &Path, cause: io::Error) -> Self {
        let error = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(path),
            _ => Self::failed(format!("can't {verb} {}: {cause}", path.display())),
        };
        error.caused_by(cause)
    }

    pub(crate) fn disk_full(path: &Path) -> Self {
        Self::failed(format!(
            "the disk that holds {} is full. Free some space and start again: nothing is lost",
            path.display()
        ))
    }

    /// Keeps the library's error that this one stems from. The source must hold no secret, since a caller may print it.
    pub(crate) fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Keeps the source of an error that this one rewords.
    pub(crate) fn with_source_of(mut self, reworded: &Self) -> Self {
        self.0.source.clone_from(&reworded.0.source);
        self
    }

    /// Puts the place in front of the message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Names the step that failed. The steps upstream, through which the error returns, leave it as it is.
    pub(crate) fn in_step(mut self, step: &str) -> Self {
        if self.0.names_step {
            return self;
        }
        self.0.names_step = true;
        self.within(step)
    }

    /// Notes that the error befell rows which another shard has committed, so that no edit upstream can reach them.
    pub(crate) fn past_exchange(mut self) -> Self {
        self.0.is_past_exchange = true;
        self
    }

    pub(crate) fn is_past_exchange(&self) -> bool {
        self.0.is_past_exchange
    }

    /// Notes that the error is about one row, which another `on_error` would let the job pass.
    pub(crate) fn following_on_error(mut self) -> Self {
        self.0.follows_on_error = true;
        self
    }

    pub(crate) fn follows_on_error(&self) -> bool {
        self.0.follows_on_error
    }

    /// Adds the cure to the message.
    pub(crate) fn advise(mut self, cure: &str) -> Self {
        // A message may end in a suggestion, which is a question.
        let stop = if self.0.message.ends_with('?') { "" } else { "." };
        self.0.message = format!("{}{stop} {cure}", self.0.message);
        self
    }

    /// The same message, for a case where the usual remedy is not to be had.
    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Names the user's text that is at fault, so that a topology file can point at it.
    pub(crate) fn about(self, text: &str) -> Self {
        self.about_part(text, 0)
    }

    /// Like [`Self::about`], for a fault that starts `offset` characters into the text.
    pub(crate) fn about_part(mut self, text: &str, offset: usize) -> Self {
        // The first subject is the most exact, since it was named nearest to the fault.
        if self.0.subject.is_none() {
            self.0.subject = Some(Subject { text: text.to_owned(), offset });
        }
        self
    }

    /// The text and the offset that [`Self::about_part`] has named.
    pub(crate) fn subject(&self) -> Option<(&str, usize)> {
        let subject = self.0.subject.as_ref()?;
        Some((&subject.text, subject.offset))
    }

    /// The line and the column of the fault, both from 1, if the error is about this very text.
    pub(crate) fn place_in(&self, text: &str) -> Option<(usize, usize)> {
        let (_, offset) = self.subject().filter(|(subject, _)| *subject == text)?;
        let before: String = text.chars().take(offset).collect();
        let in_line = before.chars().rev().take_while(|&character| character != '\n');
        Some((before.matches('\n').count() + 1, in_line.count() + 1))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        Self::failed(cause.to_string()).caused_by(cause)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::failed(format!("a task ended early: {cause}")).caused_by(cause)
    }
}

/// The start of a suggested reset, with a placeholder for the topology's file.
const RESET: &str = "`tine reset T.yaml";

/// The first cure for an edit that is refused. It has the placeholder of a reset, and a reset follows it.
pub(crate) const RECOMPUTE_ADVICE: &str =
    "Undo the edit, or bring it in with `tine recompute T.yaml --old OLD.yaml`, which also corrects the sinks";

/// The flag of a reset, with a placeholder for the spout's name.
pub(crate) const THIS_SPOUT: &str = "--spout NAME";

/// The `tine reset` command that lets a job go on, to be quoted in a message.
///
/// The code that finds a fault does not know the topology's file, and a spout may not know its own name. So the command
/// has placeholders, which [`Error::for_topology`] and [`Error::for_spout`] replace once the error reaches code that
/// knows. They search the message, since a command may stand anywhere in a sentence and a message may have several.
/// Only the wording rests on that search. A placeholder that is left, as in a topology that was built in Rust, still
/// reads as an example.
pub(crate) fn reset_command(flags: impl fmt::Display) -> String {
    format!("{RESET} {flags}`")
}

/// Puts the topology's file into each command that [`reset_command`] gave, and into [`RECOMPUTE_ADVICE`].
pub(crate) fn with_topology(message: &str, file: impl fmt::Display) -> String {
    let message = message.replace(RESET, &format!("`tine reset {file}"));
    message.replace("`tine recompute T.yaml", &format!("`tine recompute {file}"))
}

impl Error {
    /// Applies [`with_topology`] to its message.
    pub(crate) fn for_topology(mut self, file: &Path) -> Self {
        self.0.message = with_topology(&self.0.message, file.display());
        self
    }

    /// Puts the spout's name into each command that [`reset_command`] gave for [`THIS_SPOUT`].
    pub(crate) fn for_spout(mut self, name: &str) -> Self {
        let placeholder = format!("{RESET} {THIS_SPOUT}");
        let filled = format!("{RESET} --spout {name}");
        self.0.message = self.0.message.replace(&placeholder, &filled);
        self
    }
}
