//! Reads a shard's partition of the exchange, as one more opaque spout.
//!
//! A batch takes only whole messages. The records of different senders interleave, so the position stays at the first
//! record of the oldest message that is not whole yet. After a recovery, the messages that were taken from behind that
//! record are read again, and each sender's own offset tells which to skip.

use super::{
    message::{ExchangeMessage, Piece, SentChunk},
    rows::{EdgeChunk, Rows},
};
use crate::{
    base::{Error, Result, planted, reset_command},
    ledger::Inbox,
    plan::Plan,
    spout::CutRequest,
    state::{Exchanged, Manifest},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The longest wait for records, and so how long a request to hurry may go unseen.
const LONGEST_POLL: Duration = Duration::from_millis(25);
/// The shortest wait for records while the spouts are still reading.
const SHORTEST_POLL: Duration = Duration::from_millis(5);

pub(crate) struct Receiver<'a> {
    plan: &'a Plan,
    /// Says which earlier fields' partial results may still come.
    manifest: Arc<Manifest>,
    inbox: Box<dyn Inbox>,
    /// Where the shard stands after the last cut.
    pub position: Exchanged,
    /// The shard has taken the messages that were sent before this time.
    pub read_until_ms: i64,
    /// The records that were fetched and have not been looked at, each after its offset.
    fetched: VecDeque<(i64, Vec<u8>)>,
    /// The offset after the last record that was fetched.
    fetched_until: i64,
    /// By sender, the message whose last record has not come.
    unfinished: Vec<Option<Unfinished>>,
}

#[derive(Clone)]
struct Unfinished {
    first_offset: i64,
    bytes: Vec<u8>,
}

/// The exchange's part of a batch.
#[derive(Default)]
pub(crate) struct Received {
    pub rows: Rows,
    /// How many rows there are.
    pub count: usize,
    /// The batch has no room for another message.
    pub is_full: bool,
    /// A reset has asked that those of the rows which fail be set aside.
    pub needs_sifting: bool,
    memory: usize,
}

impl<'a> Receiver<'a> {
    /// `inbox` must start at the position's offset.
    pub fn new(plan: &'a Plan, manifest: Arc<Manifest>, inbox: Box<dyn Inbox>, position: Exchanged) -> Self {
        Self {
            plan,
            manifest,
            inbox,
            read_until_ms: 0,
            fetched: VecDeque::new(),
            fetched_until: position.offset,
            unfinished: vec![None; position.senders.len()],
            position,
        }
    }

    /// Reads for as long as the request says, and at least until the spouts are done with their parts of the batch.
    pub async fn cut(&mut self, request: CutRequest, spouts_done: &CancellationToken) -> Result<Received> {
        let deadline = Instant::now() + request.wait;
        let mut received = Received::default();
        self.take_fetched(&request, &mut received)?;
        while !received.is_full {
            let time_left = if request.hurry.is_cancelled() { Duration::ZERO } else { deadline - Instant::now() };
            let is_time_up = time_left.is_zero() && spouts_done.is_cancelled();
            let wait = if is_time_up { Duration::ZERO } else { time_left.clamp(SHORTEST_POLL, LONGEST_POLL) };
            let records = self.fetch(wait, request.time_ms).await?;
            // A backlog may fill the batch for a little longer than its time.
            let is_last_fetch = is_time_up && (records == 0 || deadline.elapsed() > request.overtime);
            self.take_fetched(&request, &mut received)?;
            if is_last_fetch {
                break;
            }
        }
        if received.is_full {
            request.hurry.cancel();
        }
        self.advance_position();
        Ok(received)
    }

    /// Waits for records, and gives how many came. `began_ms` is when the cut began.
    async fn fetch(&mut self, wait: Duration, began_ms: i64) -> Result<usize> {
        let delivery = self.inbox.read(wait).await?;
        let count = delivery.records.len();
        if delivery.is_at_end && count == 0 {
            self.read_until_ms = began_ms;
        }
        self.fetched_until = self.fetched_until.max(delivery.next);
        self.fetched.extend(delivery.records);
        Ok(count)
    }

    /// Takes the fetched records, until the batch is full.
    fn take_fetched(&mut self, request: &CutRequest, received: &mut Received) -> Result<()> {
        while !received.is_full
            && let Some((offset, record)) = self.fetched.pop_front()
        {
            self.take_record(offset, &record, received)?;
            // Sifting tries the batch many times, so it gets one message at a time.
            received.is_full = received.needs_sifting
                || received.count >= request.max_records
                || received.memory >= request.max_memory;
        }
        Ok(())
    }

    /// Moves the position to the first record that no batch has taken.
    fn advance_position(&mut self) {
        let mut offset = self.fetched_until;
        if let Some((first_fetched, _)) = self.fetched.front() {
            offset = offset.min(*first_fetched);
        }
        if !planted!(HalfMessageLost) {
            for message in self.unfinished.iter().flatten() {
                offset = offset.min(message.first_offset);
            }
        }
        self.position.offset = offset;
        if self.position.sets_aside_before.is_some_and(|end| end <= offset) {
            self.position.sets_aside_before = None;
        }
    }

    /// Adds a record to its sender's message, and takes the message if that makes it whole.
    fn take_record(&mut self, offset: i64, record: &[u8], received: &mut Received) -> Result<()> {
        let piece = Piece::read(record).map_err(|cause| foreign_record(offset).caused_by(cause))?;
        let Some(sender) = self.position.senders.get(piece.sender) else { return Err(foreign_record(offset)) };
        let was_taken = offset < sender.next;
        if was_taken && !planted!(MessageTakenTwice) {
            return Ok(());
        }
        let unfinished = &mut self.unfinished[piece.sender];
        if piece.is_first {
            *unfinished = Some(Unfinished { first_offset: offset, bytes: Vec::new() });
        }
        let Some(so_far) = unfinished else { return Err(foreign_record(offset)) };
        so_far.bytes.extend_from_slice(piece.bytes);
        if !piece.is_last {
            return Ok(());
        }
        let message = ExchangeMessage::read(&so_far.bytes).map_err(|cause| foreign_record(offset).caused_by(cause))?;
        *unfinished = None;
        self.take_message(piece.sender, offset, message, received)
    }

    /// Takes a message's rows and its sender's progress in one step, so that no watermark overtakes a row.
    fn take_message(
        &mut self,
        sender: usize,
        last_offset: i64,
        message: ExchangeMessage,
        received: &mut Received,
    ) -> Result<()> {
        let is_before_reset = self.position.sets_aside_before.is_some_and(|end| last_offset < end);
        if is_before_reset && !message.chunks.is_empty() {
            received.needs_sifting = true;
        }
        for sent in message.chunks {
            let fitted = self.fit(sender, sent)?;
            received.count += fitted.chunk.len();
            received.memory += fitted.chunk.memory();
            received.rows.push(fitted);
        }
        let sender = &mut self.position.senders[sender];
        sender.next = last_offset + 1;
        sender.progress.absorb(message.progress);
        self.read_until_ms = self.read_until_ms.max(message.time_ms);
        Ok(())
    }

    /// Finds a chunk's edge in this plan, and converts the chunk if an earlier edit of the topology sent it.
    fn fit(&self, sender: usize, sent: SentChunk) -> Result<EdgeChunk> {
        let edges = &self.plan.program.exchange_edges;
        let Some(edge) = edges.iter().position(|edge| edge.takes(sent.edge_id)) else {
            return Err(newer_topology(sender));
        };
        match edges[edge].rows.fit(&sent.parts, sent.chunk, &self.manifest)? {
            Some(chunk) => Ok(EdgeChunk { edge, chunk }),
            None => Err(newer_topology(sender)),
        }
    }
}

fn foreign_record(offset: i64) -> Error {
    Error::failed(format!(
        "the exchange topic has a record at offset {offset} that this version of Tine did not write. \
         Nothing else may write to it. To start afresh, run {}",
        reset_command("--all")
    ))
}

fn newer_topology(sender: usize) -> Error {
    Error::unavailable(format!(
        "shard {sender} sends rows for a state or field that this daemon's topology lacks. \
         Give this daemon the edited topology"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Format, KafkaSpout, Sink, Source, Topology,
        base::{Flaw, TopicId, Txid},
        data::Chunk,
        engine::exchange::{add_rows, encode_head, pack},
        ledger::Delivery,
        state::{Identity, LedgerId, ShardProgress},
    };
    use async_trait::async_trait;

    struct Records(Vec<(i64, Vec<u8>)>);

    #[async_trait]
    impl Inbox for Records {
        async fn read(&mut self, _wait: Duration) -> Result<Delivery> {
            let records = std::mem::take(&mut self.0);
            let next = records.last().map_or(0, |(offset, _)| offset + 1);
            Ok(Delivery { records, next, is_at_end: true })
        }
    }

    /// Starts a receiver at a position, as a recovery does, and cuts a batch. Gives its rows, and its position.
    async fn recover_and_cut(plan: &Plan, records: &[&[u8]], position: Exchanged) -> Result<(usize, Exchanged)> {
        let manifest = Manifest::new(Identity { shards: 2, deployment: String::new(), ledger: LedgerId::Local });
        let unread = (0..).zip(records.iter().map(|record| record.to_vec())).skip(position.offset as usize);
        let mut receiver = Receiver::new(plan, Arc::new(manifest), Box::new(Records(unread.collect())), position);
        let done = CancellationToken::new();
        done.cancel();
        let request = CutRequest {
            txid: Txid(1),
            time_ms: 0,
            paused: Vec::new(),
            max_records: usize::MAX,
            max_bytes: usize::MAX,
            max_memory: usize::MAX,
            wait: Duration::ZERO,
            overtime: Duration::ZERO,
            hurry: done.clone(),
        };
        let received = receiver.cut(request, &done).await?;
        Ok((received.count, receiver.position))
    }

    /// One sender's message of 1 row lies between the two pieces of another's of 20, and a recovery comes before the
    /// second piece. Gives how many rows were taken in all.
    async fn rows_taken(flaw: Option<Flaw>) -> Result<usize> {
        Flaw::plant(flaw);
        let topology = Topology::new("test");
        let source = Source::kafka(KafkaSpout::topics(["in"]), Format::text());
        topology.shards(2).new_stream("lines", source).global().to(Sink::kafka("out"));
        let plan = Plan::new(&topology)?;
        let message = |sender: u32, rows: usize| {
            let mut body = Vec::new();
            for _ in 0..rows {
                add_rows(&mut body, plan.program.exchange_edges[0].id, &[], &Chunk::new(Vec::new(), 1)).unwrap();
            }
            pack(sender, &encode_head(0, &ShardProgress::default()), &body)
        };
        let long = message(0, 20);
        let short = message(1, 1);
        assert_eq!([long.len(), short.len()], [2, 1]);
        let records = [long.bytes(0), short.bytes(0), long.bytes(1)];

        let start = Exchanged::new(TopicId(String::new()), 0, 2, 0);
        let (before, position) = recover_and_cut(&plan, &records[..2], start).await?;
        let (after, _) = recover_and_cut(&plan, &records, position).await?;
        Ok(before + after)
    }

    #[tokio::test]
    async fn each_message_is_taken_once_though_a_recovery_falls_between_its_pieces() {
        assert_eq!(rows_taken(None).await.unwrap(), 21);
        assert_eq!(rows_taken(Some(Flaw::MessageTakenTwice)).await.unwrap(), 22);
        assert!(rows_taken(Some(Flaw::HalfMessageLost)).await.is_err());
    }
}
