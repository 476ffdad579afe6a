//! Reads a shard's partition of the exchange, as one more opaque spout. It takes only whole parcels.

use super::{
    message::{ExchangeMessage, Piece},
    rows::{EdgeChunk, Rows, SetAside},
};
use crate::{
    base::{Error, Result, planted, reset_command},
    data::Chunk,
    ledger::Inbox,
    plan::Plan,
    spout::CutRequest,
    state::{Exchanged, Manifest},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The longest wait for records, and so how long a request to hurry may go unseen.
const SLICE: Duration = Duration::from_millis(25);

pub(crate) struct Receiver<'a> {
    plan: &'a Plan,
    /// It says which earlier fields' partial results may still come.
    manifest: Arc<Manifest>,
    inbox: Box<dyn Inbox>,
    /// After the last cut.
    pub position: Exchanged,
    /// It has taken the parcels that were sent before this time.
    pub read_until_ms: i64,
    fetched: VecDeque<(i64, Vec<u8>)>,
    /// The offset after those.
    next: i64,
    /// By sender, the first offset and the bytes of a parcel whose end has not come.
    partial: Vec<Option<(i64, Vec<u8>)>>,
}

#[derive(Default)]
pub(crate) struct Received {
    pub rows: Rows,
    pub count: usize,
    pub is_full: bool,
    /// A reset has asked that those of them which fail be set aside.
    pub needs_sifting: bool,
    pub set_aside: Vec<SetAside>,
    memory: usize,
}

impl<'a> Receiver<'a> {
    pub fn new(plan: &'a Plan, manifest: Arc<Manifest>, inbox: Box<dyn Inbox>, position: Exchanged) -> Self {
        let (next, partial) = (position.offset, vec![None; position.senders.len()]);
        Self { plan, manifest, inbox, position, read_until_ms: 0, fetched: VecDeque::new(), next, partial }
    }

    /// Reads for as long as the request says, and until the spouts are `done` with their parts.
    pub async fn cut(&mut self, request: CutRequest, done: &CancellationToken) -> Result<Received> {
        let (deadline, mut received, mut is_over) = (Instant::now() + request.wait, Received::default(), false);
        loop {
            while !received.is_full
                && let Some((offset, record)) = self.fetched.pop_front()
            {
                self.take(offset, &record, &mut received)?;
                // Sifting tries the batch many times, so it gets one parcel at a time.
                received.is_full = received.needs_sifting
                    || received.count >= request.max_records
                    || received.memory >= request.max_memory;
            }
            if received.is_full {
                request.hurry.cancel();
            }
            if received.is_full || is_over {
                break;
            }
            let left = if request.hurry.is_cancelled() { Duration::ZERO } else { deadline - Instant::now() };
            let is_late = left.is_zero() && done.is_cancelled();
            let delivery = self.inbox.read(if is_late { Duration::ZERO } else { left.clamp(SLICE / 5, SLICE) }).await?;
            is_over = is_late && (delivery.records.is_empty() || deadline.elapsed() > request.overtime);
            if delivery.is_at_end && delivery.records.is_empty() {
                self.read_until_ms = request.time_ms;
            }
            self.next = self.next.max(delivery.next);
            self.fetched.extend(delivery.records);
        }
        let unfinished = self.partial.iter().flatten().filter(|_| !planted!(HalfParcelLost));
        self.position.offset =
            unfinished.chain(self.fetched.front()).map(|(offset, _)| *offset).fold(self.next, i64::min);
        let next = self.position.offset;
        self.position.sets_aside_before.take_if(|end| *end <= next);
        Ok(received)
    }

    fn take(&mut self, offset: i64, record: &[u8], received: &mut Received) -> Result<()> {
        let foreign = || {
            Error::failed(format!(
                "the exchange topic has a record at offset {offset} that this version of Tine did not write. \
                 Nothing else may write to it. To start afresh, run {}",
                reset_command("--all")
            ))
        };
        let piece = Piece::read(record).map_err(|_| foreign())?;
        let (sender, partial) =
            self.position.senders.iter_mut().zip(&mut self.partial).nth(piece.sender).ok_or_else(foreign)?;
        if offset < sender.next && !planted!(ParcelTakenTwice) {
            return Ok(());
        }
        if piece.is_first {
            *partial = Some((offset, Vec::new()));
        }
        partial.as_mut().ok_or_else(foreign)?.1.extend_from_slice(piece.bytes);
        let Some((_, bytes)) = partial.take_if(|_| piece.is_last) else { return Ok(()) };
        let ExchangeMessage { time_ms, marks, rows } = ExchangeMessage::read(&bytes).map_err(|_| foreign())?;
        let crossings = &self.plan.program.crossings;
        let is_newer = || {
            Error::unavailable(format!(
                "shard {} sends rows for a state or field that this daemon's topology lacks. Give this daemon the edited topology",
                piece.sender
            ))
        };
        let fit = |(id, parts, chunk): (u64, Vec<u64>, Chunk)| {
            let index = crossings.iter().position(|crossing| crossing.takes(id)).ok_or_else(is_newer)?;
            Ok(EdgeChunk {
                edge: index,
                chunk: crossings[index].fit(&parts, chunk, &self.manifest)?.ok_or_else(is_newer)?,
            })
        };
        let rows = rows.into_iter().map(fit).collect::<Result<Rows>>()?;
        received.needs_sifting |= !rows.is_empty() && Some(offset) < self.position.sets_aside_before;
        sender.next = offset + 1;
        sender.marks.absorb(marks);
        self.read_until_ms = self.read_until_ms.max(time_ms);
        received.count += rows.iter().map(|each| each.chunk.len()).sum::<usize>();
        received.memory += rows.iter().map(|each| each.chunk.memory()).sum::<usize>();
        received.rows.extend(rows);
        Ok(())
    }
}
