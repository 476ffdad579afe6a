//! A static member of a consumer group, which is there only for its assignment. It reads no record.

use super::{
    admin::Admin,
    classify::classify,
    config::{Cluster, Listener},
    detached::Detached,
    ffi,
};
use crate::base::{ErrorKind, Result};
use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode},
};
use std::{
    collections::BTreeSet,
    ffi::CString,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

/// How long [`Member::check_contact`] waits for a broker.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long [`Member::holds_all`] waits for the topic's metadata.
const METADATA_TIMEOUT: Duration = Duration::from_secs(10);

/// What stands before the format in a member's static name. The first release names no format.
const FORMAT_MARK: &str = "-format-";

/// A member's context, which hears of each rebalance.
#[derive(Default)]
struct RebalanceListener {
    listener: Listener,
    /// The last rebalance event was an assignment, even if of no partition.
    has_joined: AtomicBool,
}

impl ClientContext for RebalanceListener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ConsumerContext for RebalanceListener {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.has_joined.store(matches!(rebalance, Rebalance::Assign(_)), Relaxed);
        if let Rebalance::Assign(partitions) = rebalance {
            // Were the pause to fail, the member would only fetch records that nothing looks at.
            consumer.pause(partitions).ok();
        }
    }
}

/// One daemon's consumer in a group that shares out the partitions of one topic.
pub(crate) struct Member {
    consumer: Detached<BaseConsumer<RebalanceListener>>,
    cluster: Cluster,
    group: CString,
    topic: String,
}

impl Member {
    /// Asks to join, under the static name `instance`. The group's answer comes during [`Self::serve`].
    ///
    /// `format` is the newest stored format that the daemon reads, which the end of that name tells the other members.
    /// A `client.id` would not do: a broker keeps that of the member which another of the same name replaces.
    pub fn join(cluster: &Cluster, group: &str, instance: &str, topic: &str, format: usize) -> Result<Self> {
        let session_ms = cluster.failover_timeout.as_millis();
        let fixed = [
            ("group.id", group),
            ("group.instance.id", &format!("{instance}{FORMAT_MARK}{format}")),
            ("group.protocol", "classic"),
            // Sticky, so that a daemon that joins takes nothing from the owner.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &session_ms.to_string()),
            ("max.poll.interval.ms", &session_ms.max(300_000).to_string()),
            ("heartbeat.interval.ms", &(session_ms / 5).min(500).to_string()),
            ("enable.auto.commit", "false"),
        ];
        let consumer: Detached<BaseConsumer<_>> =
            cluster.create(&cluster.config(&[], &fixed), RebalanceListener::default())?;
        consumer.subscribe(&[topic]).map_err(|cause| classify("join the owners' group", &cause))?;
        Ok(Self {
            consumer,
            cluster: cluster.clone(),
            group: CString::new(group).unwrap_or_default(),
            topic: topic.to_owned(),
        })
    }

    /// Takes part in the group for up to `timeout`. Fails only if this member can't go on.
    pub fn serve(&self, timeout: Duration) -> Result<()> {
        let Some(Err(polled)) = self.consumer.poll(timeout) else { return Ok(()) };
        // A poll says only that there was a fatal error. The client knows which.
        let cause = match self.consumer.client().fatal_error() {
            Some((code, _)) => KafkaError::Global(code),
            None => polled,
        };
        let error = classify("stay in the owners' group", &cause);
        if error.kind() == ErrorKind::Unavailable { Ok(()) } else { Err(error) }
    }

    /// Whether the group has taken another member of the same name in this one's place.
    pub fn is_replaced(&self) -> bool {
        self.consumer.client().fatal_error().is_some_and(|(code, _)| code == RDKafkaErrorCode::FencedInstanceId)
    }

    /// Whether the member has an assignment, even an empty one. It is false while the group is deciding.
    pub fn has_joined(&self) -> bool {
        self.consumer.context().has_joined.load(Relaxed)
    }

    /// The partitions of the last assignment. After a stall, that may be out of date.
    pub fn held(&self) -> BTreeSet<i32> {
        let Ok(assignment) = self.consumer.assignment() else { return BTreeSet::new() };
        if self.consumer.assignment_lost() {
            return BTreeSet::new();
        }
        assignment.elements().iter().map(|element| element.partition()).collect()
    }

    /// Whether no other member has a partition.
    pub fn holds_all(&self) -> Result<bool> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), METADATA_TIMEOUT);
        let metadata = metadata.map_err(|cause| classify("look up the ledger topic", &cause))?;
        Ok(metadata.topics().iter().all(|topic| topic.partitions().len() == self.held().len()))
    }

    /// Whether this member holds a partition right now. It asks the broker whether it is still a member, since a member
    /// loses a partition only by leaving the group or by giving the partition up.
    ///
    /// Committing an offset would tell too, but lag tools would then show the group ever further behind.
    pub fn confirm(&self, partition: i32) -> Result<bool> {
        let Some(own_id) = ffi::member_id(self.consumer.client()) else { return Ok(false) };
        let is_member = self.members()?.iter().any(|member| member.id == own_id);
        Ok(is_member && self.held().contains(&partition))
    }

    /// The newest stored format that all members of the group read.
    pub fn common_format(&self) -> Result<usize> {
        let format_of = |member: &ffi::GroupMember| {
            let (_, format) = member.instance.as_ref()?.to_str().ok()?.rsplit_once(FORMAT_MARK)?;
            format.parse().ok()
        };
        Ok(self.members()?.iter().map(|member| format_of(member).unwrap_or(1)).min().unwrap_or(1))
    }

    /// A new client asks: one that has lost its connections may wait for ever for the coordinator that it remembers.
    fn members(&self) -> Result<Vec<ffi::GroupMember>> {
        Admin::new(&self.cluster)?.members(&self.group)
    }

    /// Fails if no broker answers. Nothing else would tell, since the group's own requests are tried again in silence.
    pub fn check_contact(&self) -> Result<()> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), CONTACT_TIMEOUT);
        metadata.map_err(|cause| classify("reach Kafka", &cause))?;
        Ok(())
    }

    /// Gives up the partitions now. A static member that only closed would keep them until the failover timeout.
    pub fn leave(&self) {
        self.consumer.unsubscribe();
        // The revocation, and with it the request to leave, goes ahead only while the consumer is polled.
        for _ in 0..4 {
            self.consumer.poll(Duration::from_millis(25));
        }
    }
}
