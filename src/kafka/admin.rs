//! Questions about the cluster and its topics, and the only changes that Tine makes to it: creating a job's own topics,
//! and adding partitions to them.

use super::{
    classify::{classify, classify_code, classify_with_reason},
    config::{Cluster, Listener},
    detached::Detached,
    ffi::{self, Denial, NewTopic, TopicDescription},
    sightings::Absence,
};
use crate::base::{Error, ErrorKind, Result, TopicId, suggest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures::executor::block_on;
use parking_lot::Mutex;
use rdkafka::{
    Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, ResourceSpecifier},
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
    metadata::Metadata,
};
use std::{
    collections::{BTreeSet, HashMap},
    ffi::{CStr, CString},
    time::{Duration, Instant},
};

/// How long a request may take, as a rule.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How long a request for one topic's metadata may take. It is short, so that a daemon with no broker soon says why it
/// waits.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long the broker that answered last may take, before another is asked.
const LAST_BROKER_TIMEOUT: Duration = Duration::from_millis(500);

/// For how long a topic is asked for that should be there, and that this process has not seen yet.
const FIRST_SIGHTING_TIMEOUT: Duration = Duration::from_secs(2);

/// A topic that exists.
#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub id: TopicId,
    pub partitions: usize,
}

/// How many copies a topic has, and how many it could have.
pub(crate) struct Replication {
    /// The replicas of the topic's partition that has the fewest.
    pub replicas: usize,
    pub live_brokers: usize,
}

/// What came of asking for a new topic.
pub(crate) enum Creation {
    /// The topic exists, whoever made it.
    Done,
    /// Fewer brokers are up than the replicas that were asked for.
    TooFewBrokers,
    /// The cluster's policy does not allow the topic's settings. The reason is in the broker's own words.
    SettingsRefused { error: Error, reason: String },
}

/// A client that asks about the cluster.
pub(crate) struct Admin {
    pub cluster: Cluster,
    /// The client is `read_uncommitted`, so the end that it sees of a partition is the true one.
    client: Detached<BaseConsumer<Listener>>,
    /// The id of the broker that was last asked to describe topics. The next such request goes there first.
    last_broker: Mutex<Option<i32>>,
}

impl Admin {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let config = cluster.config(&[], &[("isolation.level", "read_uncommitted")]);
        let client = cluster.create(&config, Listener::default())?;
        Ok(Self { cluster: cluster.clone(), client, last_broker: Mutex::default() })
    }

    /// The metadata of one topic, or with `None` of all.
    fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        let timeout = if topic.is_some() { FIRST_CONTACT_TIMEOUT } else { TIMEOUT };
        let fetched = self.client.fetch_metadata(topic, timeout);
        // The listener hears why a broker can't be reached only while the client is polled.
        let poll_wait = if fetched.is_err() { Duration::from_millis(10) } else { Duration::ZERO };
        while self.client.poll(poll_wait).is_some() {}
        let mut trouble = self.client.context().trouble.lock();
        match fetched {
            Ok(metadata) => {
                *trouble = None;
                Ok(metadata)
            }
            Err(cause) => {
                let brokers = &self.cluster.brokers;
                let why = trouble.clone().unwrap_or_else(|| cause.to_string());
                let message = format!("can't reach Kafka at {brokers} ({why}). Start it, or check --brokers");
                Err(Error::unavailable(message).caused_by(cause))
            }
        }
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
            for (name, topic) in names.iter().map(AsRef::as_ref).zip(&found) {
                if topic.is_some() {
                    continue;
                }
                // The next question may go to another broker.
                *self.last_broker.lock() = None;
                match self.cluster.sightings.missed(name) {
                    Absence::NeverSeen => is_certain = began.elapsed() > FIRST_SIGHTING_TIMEOUT,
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
            std::thread::sleep(FIRST_SIGHTING_TIMEOUT / 8);
        }
    }

    /// As [`Self::topic`], for several in one request. No name may repeat.
    pub fn topics(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Topic>>> {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut last_broker = self.last_broker.lock();
        let descriptions = self.describe_topics(&names, &mut last_broker)?;
        let mut topics = Vec::new();
        for (name, description) in names.into_iter().zip(descriptions) {
            match description {
                Ok(TopicDescription { id, partitions }) => {
                    self.cluster.sightings.saw(name);
                    let id = TopicId(URL_SAFE_NO_PAD.encode(id.to_be_bytes()));
                    topics.push(Some(Topic { id, partitions }));
                }
                Err(Code::UnknownTopicOrPartition) => topics.push(None),
                Err(code) => return Err(lookup_failure(name, code)),
            }
        }
        Ok(topics)
    }

    /// Asks a broker that has just answered, rather than the controller, which may be away. `names` is not empty.
    fn describe_topics(
        &self,
        names: &[&str],
        last_broker: &mut Option<i32>,
    ) -> Result<Vec<Result<TopicDescription, Code>>> {
        let c_names: Vec<_> = names.iter().map(|&name| CString::new(name).unwrap_or_default()).collect();
        let client = self.client.client();
        if let Some(broker) = *last_broker
            && let Ok(descriptions) = ffi::describe_topics(client, &c_names, broker, LAST_BROKER_TIMEOUT)
        {
            return Ok(descriptions);
        }
        *last_broker = None;
        let broker = answering_broker(&self.metadata(Some(names[0]))?);
        *last_broker = Some(broker);
        ffi::describe_topics(client, &c_names, broker, TIMEOUT).map_err(|code| lookup_failure(names[0], code))
    }

    /// The offset after a partition's last record, committed or not.
    pub fn true_end(&self, topic: &str, partition: i32) -> Result<i64> {
        Ok(self.offsets(topic, &[partition], Offset::End)?[0].unwrap_or(0))
    }

    /// The offsets of some partitions at their beginning, their end or a time. `None` where no record is that late.
    pub fn offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Vec<Option<i64>>> {
        list_offsets(&self.client, topic, partitions.iter().map(|&partition| (partition, at)))
    }

    /// As [`Self::offsets`], where each partition comes with a time of its own, in milliseconds.
    pub fn offsets_at_times(&self, topic: &str, times: &[(i32, i64)]) -> Result<Vec<Option<i64>>> {
        let questions = times.iter().map(|&(partition, time_ms)| (partition, Offset::Offset(time_ms)));
        list_offsets(&self.client, topic, questions)
    }

    /// A group's members, as its coordinator has them now.
    pub(super) fn members(&self, group: &CStr) -> Result<Vec<ffi::GroupMember>> {
        let members = ffi::members(self.client.client(), group, TIMEOUT);
        members.map_err(|code| classify_code("ask who is in the owners' group", code))
    }

    pub fn replication(&self, topic: &str) -> Result<Replication> {
        let metadata = self.metadata(Some(topic))?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let Some(replicas) = partitions.map(|partition| partition.replicas().len()).min() else {
            return Err(Error::unavailable(format!("Kafka does not say where the topic `{topic}` is")));
        };
        Ok(Replication { replicas, live_brokers: metadata.brokers().len() })
    }

    /// How many brokers there are. Kafka lists only those that are up, so this adds any that hold a replica.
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
        let c_text = |text: &str| CString::new(text).unwrap_or_default();
        let settings: Vec<_> = settings.iter().map(|&(name, value)| (c_text(name), c_text(value))).collect();
        let topic = NewTopic {
            name: &c_text(name),
            partitions: partitions.cast_signed(),
            replicas: replicas as i32,
            settings: &settings,
        };
        let Err(denial) = ffi::create_topic(self.client.client(), &topic, TIMEOUT) else { return Ok(Creation::Done) };
        let error = denied(&format!("create the topic `{name}`"), &denial);
        match denial.code {
            Code::TopicAlreadyExists => Ok(Creation::Done),
            Code::InvalidReplicationFactor => Ok(Creation::TooFewBrokers),
            Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest => {
                Ok(Creation::SettingsRefused { error: error.with_kind(ErrorKind::Failed), reason: denial.reason })
            }
            _ => Err(error),
        }
    }

    /// Gives a topic so many partitions, unless it has them by now.
    pub fn grow_topic(&self, name: &str, partitions: u32) -> Result<()> {
        let topic = CString::new(name).unwrap_or_default();
        match ffi::create_partitions(self.client.client(), &topic, partitions as usize, TIMEOUT) {
            // Kafka answers so for a topic that has at least so many already.
            Ok(()) | Err(Denial { code: Code::InvalidPartitions, .. }) => Ok(()),
            Err(denial) => Err(denied(&format!("add partitions to the topic `{name}`"), &denial)),
        }
    }

    /// Each topic's settings. They are empty where this client has no right to read them.
    pub fn topic_settings(&self, names: &[&str]) -> Result<Vec<HashMap<String, String>>> {
        let doing = "read the settings of topics";
        // The rdkafka crate's admin requests need a client of their own kind.
        let client: Detached<AdminClient<_>> =
            self.cluster.create(&self.cluster.config(&[], &[]), Listener::default())?;
        let topics: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let answer = block_on(client.describe_configs(&topics, &AdminOptions::new().request_timeout(Some(TIMEOUT))));
        let results = answer.map_err(|cause| classify(doing, &cause))?;
        let mut settings = Vec::new();
        for result in results {
            let entries = result.map_err(|code| classify_code(doing, code))?.entries;
            settings.push(entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect());
        }
        Ok(settings)
    }
}

/// The id of the broker that sent the metadata. A bootstrap connection has none, and then the first listed stands in.
fn answering_broker(metadata: &Metadata) -> i32 {
    let sender = metadata.orig_broker_id();
    if sender >= 0 { sender } else { metadata.brokers().first().map_or(0, |broker| broker.id()) }
}

fn denied(doing: &str, Denial { code, reason }: &Denial) -> Error {
    classify_with_reason(doing, &KafkaError::AdminOp(*code), reason)
}

fn lookup_failure(topic: &str, code: Code) -> Error {
    classify_code(&format!("look up the topic `{topic}`"), code)
}

/// Kafka's ListOffsets, for pairs of a partition and where to look in it.
///
/// A partition's end goes by the isolation level of the client that asks.
pub(super) fn list_offsets(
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
    let answers = client.offsets_for_times(list, TIMEOUT).map_err(failure)?;
    let mut offsets = Vec::new();
    for answer in answers.elements() {
        answer.error().map_err(failure)?;
        // A negative offset says that no record is as late as the time that was asked for.
        offsets.push(answer.offset().to_raw().filter(|&offset| offset >= 0));
    }
    Ok(offsets)
}

/// The error for a topic that a spout or sink names and the cluster lacks.
pub(crate) fn missing_topic(admin: &Admin, name: &str) -> Error {
    let suggestion = suggest(name, admin.topic_names().unwrap_or_default());
    // A near miss comes as a question. Anything else would list the cluster's topics, and is left out.
    let suggestion = if suggestion.ends_with('?') { format!(". {suggestion}") } else { String::new() };
    Error::failed(format!(
        "the topic `{name}` does not exist at {}. Create it, or correct the name{suggestion}",
        admin.cluster.brokers
    ))
}
