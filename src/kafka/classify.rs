//! Which of Kafka's errors pass by themselves, and which need a person. Only an error's code decides that.

use crate::base::Error;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

/// Tine's error for one of the rdkafka crate's, which it keeps as the source. `doing` completes "can't …".
pub(super) fn classify(doing: &str, cause: &KafkaError) -> Error {
    let reason = if let KafkaError::Transaction(error) = cause { error.string() } else { String::new() };
    classify_with_reason(doing, cause, &reason)
}

/// As [`classify`], and passes on what the broker or librdkafka has said beside the code.
pub(super) fn classify_with_reason(doing: &str, cause: &KafkaError, reason: &str) -> Error {
    let code = match cause {
        KafkaError::Transaction(error) => Some(error.code()),
        KafkaError::AdminOp(code) => Some(*code),
        other => other.rdkafka_error_code(),
    };
    let error = match code {
        Some(code) => error_for(doing, code, reason),
        None => Error::unavailable(format!("can't {doing}: {cause}")),
    };
    error.caused_by(cause.clone())
}

/// As [`classify`], where Kafka gave only a code.
pub(super) fn classify_code(doing: &str, code: Code) -> Error {
    error_for(doing, code, "").caused_by(code)
}

fn error_for(doing: &str, code: Code, reason: &str) -> Error {
    if matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) {
        return Error::unavailable(format!("can't {doing}: the transaction timed out, or another daemon took over"));
    }
    let mut message = format!("can't {doing}: {code}");
    let reason = reason.trim().trim_end_matches('.').replace(char::is_control, " ");
    if !message.contains(&reason) {
        message = format!("{message}. Kafka says: {reason}");
    }
    match cure_for(code) {
        Some(cure) => Error::failed(message).advise(cure),
        None => Error::unavailable(message),
    }
}

/// What a person must do about an error. Any error that is not listed here is taken to pass by itself.
fn cure_for(code: Code) -> Option<&'static str> {
    let cure = match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => "Grant this client the rights that docs/security.md lists",
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "Raise the topic's max.message.bytes and the Kafka property message.max.bytes, or make the record smaller"
        }
        Code::InvalidTransactionTimeout => "Lower --transaction-timeout to the broker's transaction.max.timeout.ms",
        Code::InvalidSessionTimeout => "Keep --failover-timeout within the broker's limits for group sessions",
        Code::FencedInstanceId => "Another daemon runs on a copy of this data folder. Delete the file `member` in one",
        Code::InvalidRecord => {
            "A compacted topic needs a key for each record, and dead letters have none. Give the sink a `key` that is \
             never null, or set the topic's cleanup.policy to delete"
        }
        Code::InvalidTimestamp => {
            "This machine's clock is too far from the broker's. Set the one that is wrong, and start again. If a sink sets \
             `timestamp`, raise the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms"
        }
        Code::UnsupportedCompressionType | Code::InvalidRequiredAcks => "Check the Kafka properties in the settings",
        Code::InvalidTopic | Code::InvalidConfig | Code::InvalidReplicationFactor | Code::PolicyViolation => {
            "See docs/operations.md for what Tine needs of a topic"
        }
        Code::BadCompression | Code::BadMessage | Code::NotImplemented | Code::UnsupportedFeature => {
            "The broker sent what this client can't read"
        }
        _ => return None,
    };
    Some(cure)
}
