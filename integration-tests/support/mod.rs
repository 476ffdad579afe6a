//! What the tests share: Kafka, the `tine` process, and a payments job with a model of its answers.

#[allow(dead_code, reason = "the chaos run uses the rest")]
mod background;
mod browser;
mod confluent;
mod debezium;
mod helpers;
pub mod kafka;
pub mod ledger;
mod mariadb;
mod node;
mod payments;
mod postgres;
mod process;
mod registry;
#[allow(dead_code, reason = "the chaos run uses the rest")]
mod relay;
mod script;

pub use background::Background;
pub use browser::Browser;
pub use confluent::Confluent;
pub use debezium::Capture;
pub use helpers::{KillOnDrop, assert_snapshot, certify, eventually_eq, java, json, output_of, values_only};
pub use kafka::eventually;
pub use mariadb::MariaDb;
pub use node::Node;
pub use payments::{Feed, Payments, Total};
pub use postgres::Postgres;
pub use process::{Daemon, Outcome, Project, Response};
pub use registry::Registry;
pub use relay::Relay;
pub use script::play_cases;
