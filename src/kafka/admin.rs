//! Questions about the cluster and its topics, and the one change that Tine makes to it: creating a ledger.

use super::{
    Cluster, Detached,
    classify::{classify, classify_code},
    config::Listener,
    ffi,
};
use crate::data::{Error, Result, suggest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rdkafka::{
    Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
    metadata::Metadata,
};
use std::{collections::HashMap, ffi::CString, time::Duration};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Short, so that a daemon with no broker soon says why it waits.
const FIRST_CONTACT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    /// As Kafka's own tools print it.
    pub id: String,
    pub partitions: usize,
}

pub(crate) struct Admin {
    pub cluster: Cluster,
    /// It reads `read_uncommitted`, so the end that it sees is the true one.
    client: Detached<BaseConsumer<Listener>>,
}

impl Admin {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let config = cluster.config(&[], &[("isolation.level", "read_uncommitted")]);
        Ok(Self { cluster: cluster.clone(), client: Detached::new(cluster.create(&config, Listener::default())?) })
    }

    fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        let metadata = self.client.fetch_metadata(topic, if topic.is_some() { FIRST_CONTACT } else { TIMEOUT });
        while self.client.poll(Duration::from_millis(u64::from(metadata.is_err()) * 10)).is_some() {}
        let mut trouble = self.client.context().trouble.lock();
        metadata.inspect(|_| *trouble = None).map_err(|cause| {
            let why = trouble.clone().unwrap_or_else(|| cause.to_string());
            Error::unavailable(format!(
                "can't reach Kafka at {} ({why}). Start it, or check --brokers",
                self.cluster.brokers
            ))
        })
    }

    pub fn cluster_id(&self) -> Result<String> {
        self.client.client().fetch_cluster_id(TIMEOUT).ok_or_else(|| Error::unavailable("Kafka gave no cluster id"))
    }

    pub fn topic_names(&self) -> Result<Vec<String>> {
        Ok(self.metadata(None)?.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// `None` if there is no such topic.
    pub fn topic(&self, name: &str) -> Result<Option<Topic>> {
        // The broker that has just answered is asked, rather than the controller, which may be away.
        let metadata = self.metadata(Some(name))?;
        let any_broker = || metadata.brokers().first().map_or(0, |broker| broker.id());
        let broker = Some(metadata.orig_broker_id()).filter(|&id| id >= 0).unwrap_or_else(any_broker);
        let c_name = CString::new(name).unwrap_or_default();
        match ffi::describe_topic(self.client.client(), &c_name, broker, TIMEOUT) {
            Ok((id, partitions)) => Ok(Some(Topic { id: URL_SAFE_NO_PAD.encode(id.to_be_bytes()), partitions })),
            Err(Code::UnknownTopicOrPartition) => Ok(None),
            Err(code) => Err(classify_code(&format!("look up the topic `{name}`"), code)),
        }
    }

    /// The offset after a partition's last record, committed or not.
    pub fn true_end(&self, topic: &str, partition: i32) -> Result<i64> {
        Ok(self.offsets(topic, &[partition], Offset::End)?[0].unwrap_or(0))
    }

    /// The offsets of some partitions at their beginning, their end or a time. `None` where no record is that late.
    pub fn offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Vec<Option<i64>>> {
        offsets(&self.client, topic, partitions, at)
    }

    /// Creates a topic of one partition, unless it is there by now.
    pub fn create_topic(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        let brokers = self.metadata(Some(name))?.brokers().len().min(3) as i32;
        let topic = NewTopic { config: settings.to_vec(), ..NewTopic::new(name, 1, TopicReplication::Fixed(brokers)) };
        let (client, doing) = (self.admin_client()?, format!("create the topic `{name}`"));
        let results = futures::executor::block_on(client.create_topics([&topic], &options()));
        match results.map_err(|cause| classify(&doing, &cause))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(classify_code(&doing, code)),
            _ => Ok(()),
        }
    }

    pub fn topic_settings(&self, name: &str) -> Result<HashMap<String, String>> {
        let (client, doing) = (self.admin_client()?, format!("read the settings of the topic `{name}`"));
        let results =
            futures::executor::block_on(client.describe_configs([&ResourceSpecifier::Topic(name)], &options()));
        let result = results.map_err(|cause| classify(&doing, &cause))?.pop().unwrap_or(Err(Code::Unknown));
        let entries = result.map_err(|code| classify_code(&doing, code))?.entries;
        Ok(entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect())
    }

    fn admin_client(&self) -> Result<Detached<AdminClient<Listener>>> {
        self.cluster.create(&self.cluster.config(&[], &[]), Listener::default()).map(Detached::new)
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

/// Goes by the isolation level of the client that asks.
pub(super) fn offsets(
    client: &BaseConsumer<Listener>,
    topic: &str,
    partitions: &[i32],
    at: Offset,
) -> Result<Vec<Option<i64>>> {
    let failure = |cause| classify(&format!("look up offsets in the topic `{topic}`"), &cause);
    let mut list = TopicPartitionList::new();
    partitions.iter().try_for_each(|&partition| list.add_partition_offset(topic, partition, at)).map_err(failure)?;
    let found = client.offsets_for_times(list, TIMEOUT).map_err(failure)?;
    let offset = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
        element.error().map(|()| element.offset().to_raw().filter(|&offset| offset >= 0)).map_err(failure)
    };
    found.elements().iter().map(offset).collect()
}

/// The message for a topic that a spout or sink names and the cluster lacks.
pub(crate) fn missing_topic(admin: &Admin, name: &str) -> Error {
    let nearest = suggest(name, admin.topic_names().unwrap_or_default());
    let nearest = if nearest.ends_with('?') { format!(". {nearest}") } else { String::new() };
    Error::failed(format!(
        "the topic `{name}` does not exist at {}. Create it, or correct the name{nearest}",
        admin.cluster.brokers
    ))
}
