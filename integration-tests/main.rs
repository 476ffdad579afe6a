//! The real binary against a real Apache Kafka, which `TEST_BROKERS` must name.
//!
//! All tests are in one binary, since each links slowly.

mod backfills;
mod backups;
mod bad_records;
mod cases;
mod clocks;
mod commands;
mod crashes;
mod cures;
mod damage;
mod docs;
mod edits;
mod event_time;
mod files;
mod fixtures;
mod formats;
mod growth;
mod hanging;
mod kafka_io;
mod large_rows;
mod layers;
mod ledgers;
mod lost_rows;
mod mistakes;
mod monitoring;
mod numbers;
mod odd_days;
mod old_brokers;
mod open_files;
mod outages;
mod owners;
mod page;
mod postgres;
mod refusals;
mod resets;
mod security;
mod set_aside;
mod shards;
mod starting;
mod status;
mod support;
mod trident;
mod views;
mod warnings;
mod watching;
