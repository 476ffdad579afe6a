//! The settings that keep Kafka from losing acknowledged records of a job's own topics.
//!
//! Tine sets them when it makes a topic, and warns of a topic that lacks them.

use crate::{
    base::{Error, Result, Warning},
    kafka::{Admin, Creation, Replication},
};
use std::collections::HashMap;

const REPLICAS: usize = 3;
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
const MIN_IN_SYNC: &str = "min.insync.replicas";

/// The settings that a topic can do without, which hosted clusters may refuse. Those that matter least come first.
///
/// Tine reads back what a topic has in their place, and goes by that or warns of it.
const OPTIONAL: [&[&str]; 3] =
    [&["segment.bytes", "segment.ms", "delete.retention.ms"], &[UNCLEAN_ELECTION], &[MIN_IN_SYNC]];

/// Creates a topic with three replicas, or one a broker in a smaller cluster. A broker that is down still counts.
pub(super) fn create_topic(admin: &Admin, name: &str, partitions: u32, settings: &[(&str, &str)]) -> Result<()> {
    let fewest = admin.known_brokers()?.clamp(1, REPLICAS);
    for replicas in (fewest..=REPLICAS).rev() {
        let mut settings = settings.to_vec();
        settings.push((UNCLEAN_ELECTION, "false"));
        if replicas == REPLICAS {
            settings.push((MIN_IN_SYNC, "2"));
        }
        match create_with_allowed_settings(admin, name, partitions, replicas, settings)? {
            Creation::Done => return Ok(()),
            Creation::SettingsRefused { error, .. } => return Err(error),
            Creation::TooFewBrokers => {}
        }
    }
    Err(Error::unavailable(format!(
        "can't create the topic `{name}` with {fewest} replicas while a broker is down. Start that broker"
    )))
}

/// Leaves out the optional settings that the broker names when it refuses, or if it names none, the least of them.
fn create_with_allowed_settings(
    admin: &Admin,
    name: &str,
    partitions: u32,
    replicas: usize,
    mut settings: Vec<(&str, &str)>,
) -> Result<Creation> {
    loop {
        let creation = admin.create_topic(name, partitions, replicas, &settings)?;
        let Creation::SettingsRefused { reason, .. } = &creation else { return Ok(creation) };
        let is_set = |setting: &&str| settings.iter().any(|(own, _)| own == setting);
        let mut groups = OPTIONAL.iter().map(|group| Vec::from_iter(group.iter().copied().filter(is_set)));
        let mut refused: Vec<&str> = groups.clone().flatten().filter(|setting| reason.contains(setting)).collect();
        if refused.is_empty() {
            refused = groups.find(|group| !group.is_empty()).unwrap_or_default();
        }
        if refused.is_empty() {
            return Ok(creation);
        }
        tracing::info!("Trying to create {name} without {}. Kafka says: {}", refused.join(", "), reason.escape_debug());
        settings.retain(|(setting, _)| !refused.contains(setting));
    }
}

/// A warning for each way in which a broker's failure could lose records of a topic.
///
/// A cluster of one broker is for trying things out, and gets no warning of what it can't do better.
pub(super) fn warnings(topic: &str, replication: &Replication, settings: &HashMap<String, String>) -> Vec<Warning> {
    let Replication { replicas, live_brokers } = *replication;
    let has = |setting: &str, value: &str| settings.get(setting).is_some_and(|own| own == value);
    let set = |setting: &str, value: &str| {
        format!("Run kafka-configs.sh --alter --topic {topic} --add-config {setting}={value}")
    };
    let warning = |fault: String, cure: String| Warning {
        name: "unsafe-topic",
        message: format!("The topic `{topic}` has {fault}, so a broker's failure can lose committed batches. {cure}"),
    };
    let mut warnings = Vec::new();
    if replicas < REPLICAS && replicas.max(live_brokers) > 1 {
        let cure = format!("Give it {REPLICAS}, with kafka-reassign-partitions.sh");
        warnings.push(warning(format!("a replication factor of {replicas}"), cure));
    }
    if replicas >= REPLICAS && has(MIN_IN_SYNC, "1") {
        warnings.push(warning(format!("{MIN_IN_SYNC}=1"), set(MIN_IN_SYNC, "2")));
    }
    if has(UNCLEAN_ELECTION, "true") {
        warnings.push(warning(format!("{UNCLEAN_ELECTION}=true"), set(UNCLEAN_ELECTION, "false")));
    }
    warnings
}
