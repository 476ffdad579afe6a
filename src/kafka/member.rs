//! A static member of a consumer group, which is there only for its assignment.

use super::{
    admin::Admin,
    classify::classify,
    config::{Cluster, Listener},
    detached::Detached,
    ffi,
};
use crate::base::{ErrorKind, Result};
use rdkafka::{
    ClientContext, TopicPartitionList,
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

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Assignments {
    listener: Listener,
    has_joined: AtomicBool,
}

impl ClientContext for Assignments {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ConsumerContext for Assignments {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.has_joined.store(matches!(rebalance, Rebalance::Assign(_)), Relaxed);
        if let Rebalance::Assign(partitions) = rebalance {
            // Were this to fail, the member would only fetch records that nothing looks at.
            consumer.pause(partitions).ok();
        }
    }
}

pub(crate) struct Member {
    consumer: Detached<BaseConsumer<Assignments>>,
    cluster: Cluster,
    group: CString,
    topic: String,
}

impl Member {
    pub fn join(cluster: &Cluster, group: &str, instance: &str, topic: &str) -> Result<Self> {
        let session = cluster.failover_timeout.as_millis();
        let fixed = [
            ("group.id", group),
            ("group.instance.id", instance),
            ("group.protocol", "classic"),
            // Sticky, so that a daemon that joins takes nothing from the owner.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &session.to_string()),
            ("max.poll.interval.ms", &session.max(300_000).to_string()),
            ("heartbeat.interval.ms", &(session / 5).min(500).to_string()),
            ("enable.auto.commit", "false"),
        ];
        let consumer: BaseConsumer<_> = cluster.create(&cluster.config(&[], &fixed), Assignments::default())?;
        consumer.subscribe(&[topic]).map_err(|cause| classify("join the owners' group", &cause))?;
        let group = CString::new(group).unwrap_or_default();
        Ok(Self { consumer: Detached::new(consumer), cluster: cluster.clone(), group, topic: topic.to_owned() })
    }

    /// Takes part in the group for a while. Fails only if this member can't go on.
    pub fn serve(&self, timeout: Duration) -> Result<()> {
        let Some(Err(cause)) = self.consumer.poll(timeout) else { return Ok(()) };
        let cause = self.consumer.client().fatal_error().map_or(cause, |(code, _)| KafkaError::Global(code));
        Some(classify("stay in the owners' group", &cause))
            .filter(|error| error.kind() != ErrorKind::Unavailable)
            .map_or(Ok(()), Err)
    }

    /// Whether the group has taken another member of the same name in its place.
    pub fn is_replaced(&self) -> bool {
        self.consumer.client().fatal_error().is_some_and(|(code, _)| code == RDKafkaErrorCode::FencedInstanceId)
    }

    pub fn has_joined(&self) -> bool {
        self.consumer.context().has_joined.load(Relaxed)
    }

    /// The partitions of the last assignment. After a stall, that may be out of date.
    pub fn held(&self) -> BTreeSet<i32> {
        let list = self.consumer.assignment().ok().filter(|_| !self.consumer.assignment_lost());
        list.iter().flat_map(TopicPartitionList::elements).map(|element| element.partition()).collect()
    }

    /// Whether no other member has a partition.
    pub fn holds_all(&self) -> Result<bool> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), Duration::from_secs(10));
        let metadata = metadata.map_err(|cause| classify("look up the ledger topic", &cause))?;
        Ok(metadata.topics().iter().all(|topic| topic.partitions().len() == self.held().len()))
    }

    /// Asks the broker whether this is still a member. A member loses a partition only by leaving, or by giving it up.
    ///
    /// Committing an offset would tell too, but lag tools would then show the group ever further behind.
    pub fn confirm(&self, partition: i32) -> Result<bool> {
        let Some(own) = ffi::member_id(self.consumer.client()) else { return Ok(false) };
        // A client that has once lost its connections may wait for ever for the coordinator that it remembers.
        let members = Admin::new(&self.cluster)?.member_ids(&self.group)?;
        Ok(members.contains(&own) && self.held().contains(&partition))
    }

    /// Fails if no broker answers. The group's own requests are tried again in silence.
    pub fn check_contact(&self) -> Result<()> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), TIMEOUT);
        metadata.map(drop).map_err(|cause| classify("reach Kafka", &cause))
    }

    /// A static member that only closed would keep its partitions until the failover timeout.
    pub fn leave(&self) {
        self.consumer.unsubscribe();
        for _ in 0..4 {
            self.consumer.poll(Duration::from_millis(25));
        }
    }
}
