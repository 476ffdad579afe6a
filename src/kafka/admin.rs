//! Questions about the cluster and its topics, and the one change that Tine makes to it: creating a job's own topics.

use super::{
    classify::{classify, classify_code},
    config::{Cluster, Listener},
    detached::Detached,
    ffi,
    sightings::Absence,
};
use crate::base::{Error, Result, TopicId, suggest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use rdkafka::{
    Offset, TopicPartitionList,
    admin::{
        AdminClient, AdminOptions, ConfigResourceResult, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
    },
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
    metadata::Metadata,
};
use std::{
    collections::{BTreeSet, HashMap},
    ffi::{CStr, CString},
    time::{Duration, Instant},
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Short, so that a daemon with no broker soon says why it waits.
const FIRST_CONTACT: Duration = Duration::from_secs(3);

/// How long the broker that answered last may take, before another is asked.
const AGAIN: Duration = Duration::from_millis(500);

/// For how long a topic is asked for that should be there, and that this process has not seen yet.
const FIRST_SIGHTING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub id: TopicId,
    pub partitions: usize,
}

pub(crate) struct Replication {
    /// Of the topic's partition that has the fewest.
    pub replicas: usize,
    pub live_brokers: usize,
}

/// What came of asking for a new topic.
pub(crate) enum Creation {
    Done,
    TooFewBrokers,
    SettingsRefused(Error),
}

pub(crate) struct Admin {
    pub cluster: Cluster,
    /// It reads `read_uncommitted`, so the end that it sees is the true one.
    client: Detached<BaseConsumer<Listener>>,
    answering: Mutex<Option<i32>>,
}

impl Admin {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let config = cluster.config(&[], &[("isolation.level", "read_uncommitted")]);
        let client = Detached::new(cluster.create(&config, Listener::default())?);
        Ok(Self { cluster: cluster.clone(), client, answering: Mutex::default() })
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
        Ok(self.topics(&[name])?.pop().flatten())
    }

    /// As [`Self::topics`], for topics that should be there. One answer is not enough to say that they are not.
    pub fn expected_topics(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Topic>>> {
        let began = Instant::now();
        loop {
            let found = self.topics(names)?;
            let mut is_certain = true;
            for (name, _) in names.iter().map(AsRef::as_ref).zip(&found).filter(|(_, topic)| topic.is_none()) {
                // The next question may go to another broker.
                *self.answering.lock() = None;
                match self.cluster.sightings.missed(name) {
                    Absence::NeverSeen => is_certain = began.elapsed() > FIRST_SIGHTING,
                    Absence::Recent => {
                        return Err(Error::unavailable(format!(
                            "Kafka calls the topic `{name}` unknown. It was deleted, or a broker has just restarted"
                        )));
                    }
                    Absence::Lasting => {}
                }
            }
            if is_certain {
                return Ok(found);
            }
            std::thread::sleep(FIRST_SIGHTING / 8);
        }
    }

    /// As [`Self::topic`], in one request. No name may repeat.
    pub fn topics(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Topic>>> {
        let Some(first) = names.first().map(AsRef::as_ref) else { return Ok(Vec::new()) };
        let c_names: Vec<_> = names.iter().map(|name| CString::new(name.as_ref()).unwrap_or_default()).collect();
        let ask = |broker, timeout| ffi::describe_topics(self.client.client(), &c_names, broker, timeout);
        let failure = |name: &str, code| classify_code(&format!("look up the topic `{name}`"), code);
        // A broker that has just answered is asked, rather than the controller, which may be away.
        let mut broker = self.answering.lock();
        let found = match broker.map(|broker| ask(broker, AGAIN)) {
            Some(Ok(found)) => found,
            _ => {
                *broker = None;
                let metadata = self.metadata(Some(first))?;
                let any = || metadata.brokers().first().map_or(0, |broker| broker.id());
                let id = Some(metadata.orig_broker_id()).filter(|&id| id >= 0).unwrap_or_else(any);
                ask(*broker.insert(id), TIMEOUT).map_err(|code| failure(first, code))?
            }
        };
        let topic = |(name, found): (&str, ffi::Described)| match found {
            Ok((id, partitions)) => {
                self.cluster.sightings.saw(name);
                Ok(Some(Topic { id: TopicId(URL_SAFE_NO_PAD.encode(id.to_be_bytes())), partitions }))
            }
            Err(Code::UnknownTopicOrPartition) => Ok(None),
            Err(code) => Err(failure(name, code)),
        };
        names.iter().map(AsRef::as_ref).zip(found).map(topic).collect()
    }

    /// The offset after a partition's last record, committed or not.
    pub fn true_end(&self, topic: &str, partition: i32) -> Result<i64> {
        Ok(self.offsets(topic, &[partition], Offset::End)?[0].unwrap_or(0))
    }

    /// The offsets of some partitions at their beginning, their end or a time. `None` where no record is that late.
    pub fn offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Vec<Option<i64>>> {
        offsets(&self.client, topic, partitions.iter().map(|&partition| (partition, at)))
    }

    /// As [`Self::offsets`], where each partition has a time of its own, in milliseconds.
    pub fn offsets_at_times(&self, topic: &str, times: &[(i32, i64)]) -> Result<Vec<Option<i64>>> {
        offsets(&self.client, topic, times.iter().map(|&(partition, time_ms)| (partition, Offset::Offset(time_ms))))
    }

    pub(super) fn member_ids(&self, group: &CStr) -> Result<Vec<CString>> {
        let ids = ffi::member_ids(self.client.client(), group, TIMEOUT);
        ids.map_err(|code| classify_code("ask who is in the owners' group", code))
    }

    pub fn replication(&self, topic: &str) -> Result<Replication> {
        let metadata = self.metadata(Some(topic))?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let replicas = partitions.map(|partition| partition.replicas().len()).min();
        let unknown = || Error::unavailable(format!("Kafka does not say where the topic `{topic}` is"));
        Ok(Replication { replicas: replicas.ok_or_else(unknown)?, live_brokers: metadata.brokers().len() })
    }

    /// Kafka lists only the brokers that are up. This also counts those that hold a replica of any topic.
    pub fn known_brokers(&self) -> Result<usize> {
        let metadata = self.metadata(None)?;
        let mut ids: BTreeSet<i32> = metadata.brokers().iter().map(|broker| broker.id()).collect();
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            ids.extend(partition.replicas());
        }
        Ok(ids.len())
    }

    /// Creates a topic, unless it is there by now.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: u32,
        replicas: usize,
        settings: &[(&str, &str)],
    ) -> Result<Creation> {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions.cast_signed(), TopicReplication::Fixed(replicas as i32))
        };
        let doing = format!("create the topic `{name}`");
        let client = self.admin_client()?;
        let results = futures::executor::block_on(client.create_topics([&topic], &options()));
        match results.map_err(|cause| classify(&doing, &cause))?.pop() {
            None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists))) => Ok(Creation::Done),
            Some(Err((_, Code::InvalidReplicationFactor))) => Ok(Creation::TooFewBrokers),
            Some(Err((_, code @ (Code::PolicyViolation | Code::InvalidConfig)))) => {
                Ok(Creation::SettingsRefused(classify_code(&doing, code)))
            }
            Some(Err((_, code))) => Err(classify_code(&doing, code)),
        }
    }

    /// Gives a topic so many partitions, unless it has them by now.
    pub fn grow_topic(&self, name: &str, partitions: u32) -> Result<()> {
        let (client, doing) = (self.admin_client()?, format!("add partitions to the topic `{name}`"));
        let change = NewPartitions::new(name, partitions as usize);
        let results = futures::executor::block_on(client.create_partitions([&change], &options()));
        match results.map_err(|cause| classify(&doing, &cause))?.pop() {
            Some(Err((_, code))) if code != Code::InvalidPartitions => Err(classify_code(&doing, code)),
            _ => Ok(()),
        }
    }

    /// Each topic's settings. They are empty where this client has no right to read them.
    pub fn topic_settings(&self, names: &[&str]) -> Result<Vec<HashMap<String, String>>> {
        let (client, doing) = (self.admin_client()?, "read the settings of topics");
        let topics: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let results = futures::executor::block_on(client.describe_configs(&topics, &options()));
        let settings = |result: ConfigResourceResult| {
            let entries = result.map_err(|code| classify_code(doing, code))?.entries;
            Ok(entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect())
        };
        results.map_err(|cause| classify(doing, &cause))?.into_iter().map(settings).collect()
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
    questions: impl Iterator<Item = (i32, Offset)>,
) -> Result<Vec<Option<i64>>> {
    let failure = |cause| classify(&format!("look up offsets in the topic `{topic}`"), &cause);
    let mut list = TopicPartitionList::new();
    for (partition, at) in questions {
        list.add_partition_offset(topic, partition, at).map_err(failure)?;
    }
    if list.count() == 0 {
        return Ok(Vec::new());
    }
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
