//! What the tests share: Kafka, the `tine` process, and a payments job with a model of its answers.

pub mod kafka;
mod node;
mod payments;
mod process;
mod relay;

pub use node::Node;
pub use payments::{Feed, Payments};
pub use process::{Daemon, Project};
pub use relay::Relay;

use std::time::{Duration, Instant};

/// Waits for something that must come. The limit is there only so that a failure ends.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < 2 * kafka::TIMEOUT, "never saw {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn json(text: impl AsRef<[u8]>) -> serde_json::Value {
    serde_json::from_slice(text.as_ref())
        .unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(text.as_ref())))
}
