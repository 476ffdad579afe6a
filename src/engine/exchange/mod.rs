//! How rows and watermarks get from one shard to another.
//!
//! The exchange is a Kafka topic with a partition for each receiving shard. Every shard sends through it, even to
//! itself.
//!
//! # Terms
//!
//! - An **exchange edge** is an input of a stage whose rows go through the exchange, such as a `group_by`.
//! - An **exchange message** is all that one batch has for one shard: its rows over all edges, and the sender's
//!   progress. It may span several Kafka records ([`message`]).
//! - **Shard progress** ([`ShardProgress`](crate::state::ShardProgress)) is what a shard says of itself in each
//!   message: its watermarks, the barriers that it has passed, and how far it has read.
//! - The **exchange depth** of a stage is how many exchanges its rows may have crossed. Spouts are at depth 0. Each
//!   depth has event-time clocks of its own, so a window waits for rows that are still in an earlier exchange.
//! - A **barrier** is a number with which a shard asks whether all shards have caught up since it asked ([`barrier`]).
//! - In a **pause**, the spouts of all shards wait until no row is on its way ([`pause`]).
//!
//! # How a row crosses
//!
//! 1. A stage routes the row to a shard, and adds it to that shard's message.
//! 2. The message commits in the Kafka transaction of the sender's batch.
//! 3. The receiving shard reads committed records as one more spout ([`receiver`]). Its batch takes whole messages.
//! 4. The receiver's position commits in the checkpoint of that batch.
//!
//! # How a watermark crosses
//!
//! 1. A shard's batch starts with the watermarks of its own spouts, which are its clocks at depth 0.
//! 2. Once the batch is processed, its clocks go into the shard's progress ([`announcer`]). If that has changed, every
//!    shard gets a message, with rows or without. A shard that has no input commits a batch just to send it.
//! 3. A receiver takes the progress together with the message's rows, and keeps the latest of each sender.
//! 4. The receiver's clock at depth n + 1 is the least of all shards' clocks at depth n. The batch that takes the
//!    messages starts with that clock. It folds their rows in, then fires the timers that the clock makes due, and
//!    announces the clock in turn.
//! 5. An idle shard is not left out of that minimum. It moves its own clocks up to those of the busy shards.
//!
//! For example, shard 0 announces 10:05 at depth 0, and shard 1 announces 10:02. Both then have 10:02 at depth 1, where
//! the window after a `group_by` runs. That window fires up to 10:02, and sets the clock of its own output. A window
//! after a second `group_by` follows that clock at depth 2, so it waits until both shards have announced it.
//!
//! # Invariants
//!
//! - A message is taken exactly once: it exists only if its batch committed, and the position that passes it commits
//!   with the effects of its rows.
//! - A message is taken whole, and each sender's messages are taken in order.
//! - A watermark never overtakes rows, since it travels in the same message as they do, or in a later one.
//! - The progress that is heard from a shard never goes back.
//! - No message should expire unread, so spouts wait for a shard that is far behind ([`retention`]).

mod announcer;
mod barrier;
mod message;
mod pause;
mod receiver;
mod retention;
mod rows;
mod sift;

pub(super) use announcer::Announcer;
pub(super) use barrier::Barriers;
pub(super) use message::{add_rows, encode_head, pack};
pub(super) use pause::{Pauses, is_pause_under_way};
pub(super) use receiver::{Received, Receiver};
pub(super) use retention::Retention;
pub(super) use rows::{EdgeChunk, Rows, SetAside};
pub(super) use sift::{is_about_rows, sift};
