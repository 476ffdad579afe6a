//! The five kinds of spout, and Trident's scenarios 14 to 18 for Kafka.

use super::{away_at, rows, run_until_idle};
use crate::support::{kafka, values_only};
use std::{collections::VecDeque, time::SystemTime};
use tine::{
    Collector, Format, KafkaSpout, MemoryMap, OpaquePartitionedSpout, PartitionedSpout, Result, RichSpout, Sink,
    Source, Start, Stream, Topology, TransactionalMap, Type,
};

const N: &[(&str, Type)] = &[("n", Type::Int)];

/// A queue that hands out again what was not acknowledged.
struct Queue {
    rows: VecDeque<i64>,
    in_flight: usize,
}

impl RichSpout for Queue {
    fn next_tuple(&mut self, out: &mut Collector) -> Result<()> {
        if let Some(&n) = self.rows.get(self.in_flight) {
            out.emit([n]);
            self.in_flight += 1;
        }
        Ok(())
    }

    fn ack(&mut self, rows: usize) {
        self.rows.drain(..rows);
        self.in_flight -= rows;
    }

    fn fail(&mut self) {
        self.in_flight = 0;
    }
}

/// Two partitions, of 1 to 3 and of 4 to 6.
struct Ranges;

impl OpaquePartitionedSpout for Ranges {
    type Position = i64;

    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec!["1".to_owned(), "4".to_owned()])
    }

    fn emit_partition_batch(
        &mut self,
        partition: &str,
        read: &mut i64,
        max_rows: usize,
        out: &mut Collector,
    ) -> Result<()> {
        let from = *read;
        *read = (from + max_rows as i64).min(3);
        self.replay_partition_batch(partition, &from, read, out)
    }
}

impl PartitionedSpout for Ranges {
    fn replay_partition_batch(&mut self, partition: &str, from: &i64, until: &i64, out: &mut Collector) -> Result<()> {
        for index in *from..*until {
            out.emit([partition.parse::<i64>().unwrap() + index]);
        }
        Ok(())
    }
}

#[tokio::test]
async fn each_kind_goes_on_after_a_failed_batch() {
    let by_txid = |txid: u64, out: &mut Collector| {
        for n in [2 * txid - 1, 2 * txid].into_iter().filter(|&n| n <= 6) {
            out.emit([n as i64]);
        }
        Ok(())
    };
    let sources = [
        (Source::rich(Queue { rows: (1..=6).collect(), in_flight: 0 }, N), "3 10 21"),
        (Source::batch(by_txid, N), "3 10 21"),
        (Source::opaque_partitioned(Ranges, N), "5 12 21"),
        (Source::partitioned(Ranges, N), "5 12 21"),
    ];
    for (index, (source, expected)) in sources.into_iter().enumerate() {
        let sums = rows(source, |topology, input: Stream| {
            let sum = [("sum", "sum(n)")];
            let map =
                topology.max_records(2).at_least_once().new_state("sum", TransactionalMap::new(MemoryMap::default()));
            let sums = if index == 3 {
                input.persistent_aggregate_into(&map, sum)
            } else {
                input.persistent_aggregate("sum", sum).new_values_stream()
            };
            sums.filter(away_at(&[2]))
        });
        assert_eq!(sums.await, expected, "source {index}");
    }
}

/// A new deployment is a new `name` here: `start` never overrides a stored position.
#[tokio::test]
async fn scenarios_14_to_18_where_a_kafka_spout_starts() {
    let topic = kafka::unique("start");
    let folder = tempfile::tempdir().unwrap();
    let sender = kafka::Sender::new(&[]);
    kafka::create_topic(&topic, 1);
    let send = |numbers: std::ops::Range<i64>| {
        for n in numbers {
            let payload = format!(r#"{{"n":{n}}}"#);
            sender.send_record(
                rdkafka::producer::BaseRecord::to(&topic).payload(payload.as_bytes()).timestamp(1_700_000_000_000 + n),
            );
        }
        sender.flush();
    };
    // Gives the first and last record of each batch.
    let run = async |job: &str, start: Start, failures: &[usize]| {
        let topology = Topology::new(&format!("{topic}-{job}"));
        let out = folder.path().join(kafka::unique("out"));
        let source = Source::kafka(
            KafkaSpout::topics([&topic]).transactional().start(start),
            Format::json().field("n", Type::Int),
        );
        let batches =
            topology.max_records(50).new_stream("input", source).aggregate([("first", "min(n)"), ("last", "max(n)")]);
        let recorded = topology.new_state("recorded", TransactionalMap::new(MemoryMap::default()));
        batches
            .to(Sink::file(&out))
            .persistent_aggregate_into(&recorded, [("n", "count(*)")])
            .filter(away_at(failures));
        run_until_idle(&topology, folder.path()).await.unwrap();
        let rows = values_only(&std::fs::read_to_string(out).unwrap());
        let ends: Vec<i64> = rows.split([',', ' ']).filter_map(|n| n.parse().ok()).collect();
        let lasts = ends.iter().skip(1).step_by(2);
        let next_firsts = ends.iter().skip(2).step_by(2);
        assert!(lasts.zip(next_firsts).all(|(last, first)| last + 1 == *first), "{rows}");
        ends.first().copied().zip(ends.last().copied())
    };
    let at = |n: u64| Start::At(SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(1_700_000_000_000 + n));
    send(0..30);
    assert_eq!(run("restarted", Start::Earliest, &[]).await, Some((0, 29)));
    for (start, numbers) in [(Start::Earliest, 30..50), (Start::Latest, 50..60), (at(0), 60..100)] {
        send(numbers.clone());
        assert_eq!(run("restarted", start, &[1]).await, Some((numbers.start, numbers.end - 1)));
    }
    assert_eq!(run("earliest", Start::Earliest, &[2]).await, Some((0, 99)));
    assert_eq!(run("timed", at(42), &[]).await, Some((42, 99)));
    assert_eq!((run("latest", Start::Latest, &[]).await, run("future", at(1000), &[]).await), (None, None));
    send(100..110);
    assert_eq!(run("latest", Start::Latest, &[]).await, Some((100, 109)));
}
