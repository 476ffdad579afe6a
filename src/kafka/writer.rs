//! The transactional producer.
//!
//! A transaction is [`Writer::begin`], any number of [`Writer::send`]s, one [`Writer::send_last`] and then
//! [`Writer::commit`]. A failed delivery is never forgotten, so after an error the caller fences with a new writer.

use super::{
    classify::{classify, classify_with_reason},
    config::{Cluster, Listener},
    detached::Detached,
    ffi::{self, Refusal, TopicHandle},
    limits::Limits,
    outgoing::{Outgoing, Record},
};
use crate::{
    base::{Error, Result},
    data::Arena,
};
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext, Message,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig},
};
use std::{
    ffi::CString,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// How many records one call of librdkafka queues.
const RECORDS_PER_CALL: usize = 1024;

/// A flush looks for delivery reports so often.
const FLUSH_STEP: Duration = Duration::from_millis(2);
/// It hurries the producer in only one of so many steps, since that wakes all of the producer's threads.
const STEPS_A_HURRY: usize = 5;

/// The tag of a record whose offset is wanted. It comes back in the delivery report, and other records have 0.
const OFFSET_WANTED: usize = 1;

/// What the delivery reports have said so far. They arrive only while the producer is polled.
#[derive(Default)]
struct Deliveries {
    listener: Listener,
    first_failure: Mutex<Option<Error>>,
    /// The offset of the record that [`Writer::send_last`] sent.
    last_offset: AtomicI64,
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        match result {
            Ok(message) if tag == OFFSET_WANTED => self.last_offset.store(message.offset(), Relaxed),
            Ok(_) => {}
            Err((cause, message)) => {
                let mut first_failure = self.first_failure.lock();
                if first_failure.is_none() {
                    *first_failure =
                        Some(classify_with_reason(&writing_to(message.topic()), cause, &ffi::delivery_reason(message)));
                }
            }
        }
    }
}

/// What a failed write was doing, for its message.
fn writing_to(topic: &str) -> String {
    format!("write to the topic `{topic}`")
}

/// The one producer of a transactional id, until a later one fences it.
pub(crate) struct Writer {
    producer: Detached<BaseProducer<Deliveries>>,
    transaction_timeout: Duration,
}

impl Writer {
    /// Fences every earlier producer of this id, and waits until the last one's transaction is settled.
    pub fn fence(cluster: &Cluster, transactional_id: &str, limits: &Limits) -> Result<Self> {
        let config = writer_config(cluster, transactional_id, limits);
        let producer: Detached<BaseProducer<_>> = cluster.create(&config, Deliveries::default())?;
        let transaction_timeout = cluster.transaction_timeout;
        let started = producer.init_transactions(transaction_timeout.max(Duration::from_secs(10)));
        started.map_err(|cause| classify("start transactions", &cause))?;
        Ok(Self { producer, transaction_timeout })
    }

    pub fn begin(&self) -> Result<()> {
        self.producer.begin_transaction().map_err(|cause| self.explain("begin a transaction", &cause))
    }

    /// Queues a record for each key and its payload. With no `partition`, each record goes where its key says.
    pub fn send(&self, topic: &str, partition: Option<i32>, keys: &Arena, payloads: &Arena) -> Result<()> {
        assert_eq!(keys.len(), payloads.len(), "each record has an entry for its key and one for its payload");
        let c_topic = CString::new(topic).unwrap_or_default();
        let mut sent = 0;
        while sent < keys.len() {
            let end = keys.len().min(sent + RECORDS_PER_CALL);
            let records: Vec<_> = (sent..end).map(|index| Record::new(keys.get(index), payloads.get(index))).collect();
            match ffi::produce_batch(self.producer.client(), &c_topic, partition, &records) {
                Ok(()) => sent = end,
                // Once its queue is full, librdkafka refuses all the rest of a call, so no record is queued twice.
                Err(Refusal { queued, code }) => {
                    self.wait_for_room(topic, &KafkaError::MessageProduction(code))?;
                    sent += queued;
                }
            }
            // Delivery reports free the records while those are still in the processor's cache.
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    /// Queues a sink's records, each for where its key says.
    pub fn send_output(&self, output: &Outgoing) -> Result<()> {
        let topic = &*output.topic;
        // librdkafka's call for many records takes no headers and no timestamps.
        if !output.has_metadata() {
            return self.send(topic, None, &output.keys, &output.payloads);
        }
        let client = self.producer.client();
        let handle = TopicHandle::open(client, &CString::new(topic).unwrap_or_default())
            .ok_or_else(|| self.explain(&writing_to(topic), &KafkaError::MessageProduction(Code::InvalidTopic)))?;
        for (index, record) in output.records().enumerate() {
            while let Err(code) = ffi::produce(client, &handle, &record) {
                self.wait_for_room(topic, &KafkaError::MessageProduction(code))?;
            }
            if index % RECORDS_PER_CALL == 0 {
                self.producer.poll(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// Sends one last record, and waits until all have arrived. Gives that record's offset.
    pub fn send_last(&self, topic: &str, partition: i32, key: &[u8], payload: &[u8]) -> Result<i64> {
        let record = || BaseRecord::with_opaque_to(topic, OFFSET_WANTED).partition(partition).key(key).payload(payload);
        while let Err((refusal, _)) = self.producer.send(record()) {
            self.wait_for_room(topic, &refusal)?;
        }
        self.flush()?;
        Ok(self.producer.context().last_offset.load(Relaxed))
    }

    /// Follows [`Self::send_last`]. An error does not prove an abort: only the next fence settles the transaction.
    pub fn commit(&self) -> Result<()> {
        self.producer.commit_transaction(self.transaction_timeout).map_err(|cause| self.explain("commit", &cause))
    }

    /// Tries to end the open transaction, so that readers of the output need not wait for its timeout.
    pub fn abort(&self) {
        self.producer.purge(PurgeConfig::default().queue().inflight());
        self.producer.poll(Duration::from_millis(20));
        self.producer.abort_transaction(Duration::from_secs(2)).ok();
    }

    /// Waits a moment if a record was refused only because the queue is full, and fails for any other refusal.
    ///
    /// A full queue always drains: a record that is not delivered within the transaction's timeout fails.
    fn wait_for_room(&self, topic: &str, refusal: &KafkaError) -> Result<()> {
        match refusal {
            KafkaError::MessageProduction(Code::QueueFull) => {}
            cause => return Err(self.explain(&writing_to(topic), cause)),
        }
        // The rdkafka crate rounds a poll's timeout down to milliseconds and then spins, so this sleeps by itself.
        if !self.take_reports() {
            std::thread::sleep(Duration::from_micros(300));
        }
        self.check_deliveries()
    }

    /// Waits for every delivery report. The rdkafka crate's own flush would let records linger, and wait in steps of 100 ms.
    fn flush(&self) -> Result<()> {
        let deadline = Instant::now() + 2 * self.transaction_timeout;
        let mut steps = 0;
        while self.producer.in_flight_count() > 0 {
            if steps % STEPS_A_HURRY == 0 {
                ffi::hurry(self.producer.client(), FLUSH_STEP);
            } else {
                std::thread::sleep(FLUSH_STEP);
            }
            steps += 1;
            self.take_reports();
            self.check_deliveries()?;
            if Instant::now() > deadline {
                return Err(Error::unavailable("can't commit: Kafka did not take the batch's records in time"));
            }
        }
        self.check_deliveries()
    }

    /// Takes the delivery reports that have come. Gives whether there were any.
    fn take_reports(&self) -> bool {
        let at_first = self.producer.in_flight_count();
        let mut in_flight = at_first;
        loop {
            self.producer.poll(Duration::ZERO);
            let left = self.producer.in_flight_count();
            if left >= in_flight {
                return left < at_first;
            }
            in_flight = left;
        }
    }

    /// Fails if any record of this writer could not be delivered.
    fn check_deliveries(&self) -> Result<()> {
        match &*self.producer.context().first_failure.lock() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// The error for a call that failed. A failed delivery or a fatal error spoils every later call, and says more than
    /// the call's own `cause` does.
    fn explain(&self, doing: &str, cause: &KafkaError) -> Error {
        self.producer.poll(Duration::from_millis(10));
        let fatal = self.producer.client().fatal_error();
        if let Err(failed_delivery) = self.check_deliveries() {
            return failed_delivery;
        }
        match fatal {
            Some((code, reason)) => classify_with_reason(doing, &KafkaError::Global(code), &reason),
            None => classify(doing, cause),
        }
    }
}

fn writer_config(cluster: &Cluster, transactional_id: &str, limits: &Limits) -> ClientConfig {
    let memory = cluster.memory.produce;
    let queued_records = (memory / 512).to_string();
    let queued_kbytes = ((memory / 2).max(2 * limits.largest()) >> 10).to_string();
    let batch_bytes = limits.of_batch().to_string();
    let record_bytes = limits.largest().to_string();
    let timeout_ms = cluster.transaction_timeout.as_millis().to_string();
    let defaults = [
        ("partitioner", "murmur2_random"),
        ("compression.type", "lz4"),
        ("linger.ms", "5"),
        ("retry.backoff.ms", "10"),
        ("batch.size", &batch_bytes),
        ("message.max.bytes", &record_bytes),
        ("queue.buffering.max.messages", &queued_records),
        ("queue.buffering.max.kbytes", &queued_kbytes),
    ];
    let fixed = [("transactional.id", transactional_id), ("transaction.timeout.ms", &timeout_ms)];
    cluster.config(&defaults, &fixed)
}
