//! The real binary against a real Apache Kafka, which `TEST_BROKERS` must name. It is one binary, since each links slowly.

mod bad_records;
mod commands;
mod crashes;
mod docs;
mod event_time;
mod files;
mod formats;
mod kafka_io;
mod layers;
mod odd_days;
mod outages;
mod owners;
mod postgres;
mod refusals;
mod resets;
mod security;
mod shards;
mod support;
mod trident;
