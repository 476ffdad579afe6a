//! The transactional producer.

use super::{
    classify::classify,
    config::{Cluster, Listener},
    detached::Detached,
    ffi,
    limits::Limits,
};
use crate::{
    base::{Error, Result},
    data::Arena,
};
use parking_lot::Mutex;
use rdkafka::{
    ClientContext, Message,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext},
};
use std::{
    ffi::CString,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// How many records one call queues.
const AT_ONCE: usize = 1024;

/// Records for one topic, in order.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub topic: Arc<str>,
    pub keys: Arena,
    pub payloads: Arena,
}

#[derive(Default)]
struct Deliveries {
    listener: Listener,
    failure: Mutex<Option<Error>>,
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
    /// 1 for a record whose offset is wanted.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, wanted: usize) {
        match result {
            Ok(message) if wanted == 1 => self.last_offset.store(message.offset(), Relaxed),
            Ok(_) => {}
            Err((cause, message)) => {
                self.failure.lock().get_or_insert_with(|| write_failure(message.topic(), cause));
            }
        }
    }
}

fn write_failure(topic: &str, cause: &KafkaError) -> Error {
    classify(&format!("write to the topic `{topic}`"), cause)
}

pub(crate) struct Writer {
    producer: Detached<BaseProducer<Deliveries>>,

    timeout: Duration,
}

impl Writer {
    /// Fences every earlier producer of this id, and waits until the last one's transaction is settled.
    pub fn fence(cluster: &Cluster, transactional_id: &str, limits: &Limits) -> Result<Self> {
        let (timeout, memory) = (cluster.transaction_timeout, cluster.memory.produce);
        let (records, kbytes) =
            ((memory / 512).to_string(), ((memory / 2).max(2 * limits.largest()) >> 10).to_string());
        let (batch_bytes, record_bytes) = (limits.of_batch().to_string(), limits.largest().to_string());
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("compression.type", "lz4"),
            ("linger.ms", "5"),
            ("retry.backoff.ms", "10"),
            ("batch.size", &batch_bytes),
            ("message.max.bytes", &record_bytes),
            ("queue.buffering.max.messages", &records),
            ("queue.buffering.max.kbytes", &kbytes),
        ];
        let fixed =
            [("transactional.id", transactional_id), ("transaction.timeout.ms", &timeout.as_millis().to_string())];
        let producer: BaseProducer<_> = cluster.create(&cluster.config(&defaults, &fixed), Deliveries::default())?;
        let producer = Detached::new(producer);
        let started = producer.init_transactions(timeout.max(Duration::from_secs(10)));
        started.map_err(|cause| classify("start transactions", &cause))?;
        Ok(Self { producer, timeout })
    }

    pub fn begin(&self) -> Result<()> {
        self.producer.begin_transaction().map_err(|cause| self.failure("begin a transaction", &cause))
    }

    /// With no `partition`, each record goes where its key says.
    pub fn send(&self, topic: &str, partition: Option<i32>, keys: &Arena, payloads: &Arena) -> Result<()> {
        let (name, mut sent) = (CString::new(topic).unwrap_or_default(), 0);
        while sent < keys.len() {
            let records: Vec<_> = (sent..keys.len()).take(AT_ONCE).map(|at| (keys.get(at), payloads.get(at))).collect();
            sent += match ffi::produce_batch(self.producer.client(), &name, partition, &records) {
                Ok(()) => records.len(),
                // After a full queue it refuses all the rest, so none is queued twice.
                Err((queued, code)) => {
                    self.wait_for_room(topic, &KafkaError::MessageProduction(code)).map(|()| queued)?
                }
            };
            // Reports free the records while those are still in the processor's cache.
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    /// A full queue drains: a record that is not delivered within the transaction's timeout fails.
    fn wait_for_room(&self, topic: &str, refusal: &KafkaError) -> Result<()> {
        match refusal {
            KafkaError::MessageProduction(Code::QueueFull) => self.serve_reports(),
            cause => Err(self.failure(&format!("write to the topic `{topic}`"), cause)),
        }
    }

    /// Waits for every delivery report. The crate's own flush would wait in steps of 100 ms.
    fn flush(&self) -> Result<()> {
        let deadline = Instant::now() + 2 * self.timeout;
        while self.producer.flush(Duration::ZERO).is_err() {
            self.serve_reports()?;
            if Instant::now() > deadline {
                return Err(Error::unavailable("can't commit: Kafka did not take the batch's records in time"));
            }
        }
        self.first_failure().map_or(Ok(()), Err)
    }

    /// Sends one last record, and waits until all have arrived. Gives that record's offset.
    pub fn send_last(&self, topic: &str, partition: i32, key: &[u8], payload: &[u8]) -> Result<i64> {
        let record = || BaseRecord::with_opaque_to(topic, 1).partition(partition).key(key).payload(payload);
        while let Err((refusal, _)) = self.producer.send(record()) {
            self.wait_for_room(topic, &refusal)?;
        }
        self.flush()?;
        Ok(self.producer.context().last_offset.load(Relaxed))
    }

    /// Follows [`Self::send_last`]. An error does not prove an abort.
    pub fn commit(&self) -> Result<()> {
        self.producer.commit_transaction(self.timeout).map_err(|cause| self.failure("commit", &cause))
    }

    /// Tries to end the open transaction, so that readers of the output need not wait for its timeout.
    pub fn abort(&self) {
        self.producer.purge(rdkafka::producer::PurgeConfig::default().queue().inflight());
        self.producer.poll(Duration::from_millis(20));
        self.producer.abort_transaction(Duration::from_secs(2)).ok();
    }

    fn serve_reports(&self) -> Result<()> {
        // The crate rounds a timeout down to milliseconds and then spins, so this sleeps by itself.
        let waiting = self.producer.in_flight_count();
        self.producer.poll(Duration::ZERO);
        if self.producer.in_flight_count() >= waiting {
            std::thread::sleep(Duration::from_micros(300));
        }
        self.first_failure().map_or(Ok(()), Err)
    }

    fn first_failure(&self) -> Option<Error> {
        self.producer.context().failure.lock().clone()
    }

    /// A failed delivery or a fatal error spoils every later call, and says more than they do.
    fn failure(&self, doing: &str, cause: &KafkaError) -> Error {
        self.producer.poll(Duration::from_millis(10));
        let fatal = self.producer.client().fatal_error().map(|(code, _)| KafkaError::Global(code));
        self.first_failure().unwrap_or_else(|| classify(doing, fatal.as_ref().unwrap_or(cause)))
    }
}
