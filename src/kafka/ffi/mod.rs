//! The few librdkafka calls that the rdkafka crate does not wrap. All of the library's `unsafe` is here.
//!
//! Each function that other modules can call is safe: no raw pointer leaves this one, and an object that librdkafka
//! allocates is destroyed exactly once, as a rule by an [`Owned`](handles::Owned).

mod admin;
mod consume;
mod handles;
mod login;
mod produce;

pub(super) use admin::{
    Denial, GroupMember, NewTopic, TopicDescription, create_partitions, create_topic, describe_topics, member_id,
    members,
};
pub(super) use consume::{Consumed, consume_batch, fetched_end};
pub(crate) use consume::{Event, Message, PartitionToken};
pub(super) use handles::TopicHandle;
pub(super) use login::set_token;
pub(super) use produce::{Refusal, delivery_reason, hurry, produce, produce_batch};
