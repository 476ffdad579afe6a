//! Which of Postgres's errors pass by themselves, which are about a row, and which need a person.
//!
//! A server's error is judged by its SQLSTATE, whose first two characters are its *class*. The errors that come here
//! never hold the URL, so they are kept as sources.

use crate::base::Error;
use std::error::Error as _;
use tokio_postgres::error::SqlState;

/// The classes that say that the server can't do the work for now.
const AWAY_CLASSES: [&str; 6] = [
    "08", // Connection exception.
    "25", // Invalid transaction state, as on a standby that has not been promoted yet.
    "40", // Transaction rollback, as after a deadlock.
    "53", // Insufficient resources.
    "57", // Operator intervention, such as a shutdown.
    "58", // System error.
];

/// The errors that say that another session is in the way. The first three come of a race to create a table.
const BUSY_STATES: [SqlState; 5] = [
    SqlState::UNIQUE_VIOLATION,
    SqlState::DUPLICATE_TABLE,
    SqlState::DUPLICATE_OBJECT,
    SqlState::LOCK_NOT_AVAILABLE,
    SqlState::OBJECT_IN_USE,
];

/// The classes that say that the URL is wrong.
const LOGIN_CLASSES: [&str; 2] = [
    "28", // Invalid authorization specification.
    "3D", // Invalid catalog name.
];

/// The classes in which a row can be at fault.
const DATA_CLASSES: [&str; 6] = [
    "22", // Data exception.
    "23", // Integrity constraint violation.
    "27", // Triggered data change violation.
    "44", // WITH CHECK OPTION violation.
    "54", // Program limit exceeded, as by a value too large for its index.
    "P0", // PL/pgSQL error, as a trigger raises.
];

/// What to do about an error.
enum Verdict {
    /// Try again: the server is not there, or not ready.
    Away,
    /// Try again: another session is in the way.
    Busy,
    /// Stop, until a person has done this.
    Needs(&'static str),
}

/// Tine's error for one of the client library's, which it keeps as the source.
pub(super) fn classify(cause: tokio_postgres::Error) -> Error {
    let text = describe(&cause);
    let verdict = match cause.code() {
        Some(state) => judge_state(state),
        None => judge_client_error(&text),
    };
    let error = match verdict {
        Verdict::Away => Error::unavailable(format!("Postgres is away: {text}")),
        Verdict::Busy => Error::unavailable(format!("Postgres is busy: {text}")),
        Verdict::Needs(cure) => Error::failed(format!("Postgres says: {text}. {cure}")),
    };
    error.caused_by(cause)
}

fn judge_state(state: &SqlState) -> Verdict {
    // A code that is too short to have a class is not from a server that works.
    let Some(class) = class_of(state) else { return Verdict::Away };
    if AWAY_CLASSES.contains(&class) {
        Verdict::Away
    } else if BUSY_STATES.contains(state) {
        Verdict::Busy
    } else if LOGIN_CLASSES.contains(&class) {
        Verdict::Needs("Check the URL's user, password and database")
    } else if *state == SqlState::INSUFFICIENT_PRIVILEGE {
        Verdict::Needs("Grant the rights that docs/postgres.md lists")
    } else {
        Verdict::Needs("Mend that, and start again: nothing is lost")
    }
}

/// Judges an error that arose in the client, by its text, since the libraries offer nothing else.
///
/// tokio-postgres keeps its errors' kinds private, and gives a missing password or a server without TLS as a string.
/// native-tls has one opaque type for a certificate that is refused and for a handshake that is cut off.
fn judge_client_error(text: &str) -> Verdict {
    if text.contains("certificate") || text.contains("support TLS") {
        Verdict::Needs("Check `sslmode` and `sslrootcert`, and any `sslcert`")
    } else if text.contains("password") {
        Verdict::Needs("Put it in the URL, in PGPASSWORD, or in a `passfile`")
    } else {
        Verdict::Away
    }
}

/// Whether Postgres refused a statement for the data that it was given.
pub(super) fn is_about_data(error: &tokio_postgres::Error) -> bool {
    error.code().and_then(class_of).is_some_and(|class| DATA_CLASSES.contains(&class))
}

fn class_of(state: &SqlState) -> Option<&str> {
    state.code().get(..2)
}

/// What went wrong, on one line.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    let text = if let Some(from_server) = error.as_db_error() {
        from_server.message().to_owned()
    } else if let Some(cause) = error.source() {
        format!("{error}: {cause}")
    } else {
        error.to_string()
    };
    text.replace(char::is_control, " ")
}
