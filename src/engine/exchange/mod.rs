//! How rows get from one shard to another: in parcels, which commit with the sender's batch.
//!
//! A parcel is all that one batch has for one shard. It also carries the sender's [`ShardProgress`](crate::state::ShardProgress), so
//! watermarks follow the rows that they speak for.

mod message;
mod progress;
mod receiver;
mod rows;
mod sift;

pub(super) use message::{add_rows, head, pack};
pub(super) use progress::{Announcer, Rounds};
pub(super) use receiver::{Received, Receiver};
pub(super) use rows::{EdgeChunk, Rows, SetAside};
pub(super) use sift::{is_about_rows, sift};
