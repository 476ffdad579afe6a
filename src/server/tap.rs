//! The body of `GET /v1/tap/{stream}`: rows of committed batches as JSON lines, at a bounded rate.

use crate::{
    data::{Chunk, Fields},
    engine::Monitor,
    format::JsonEncoder,
};
use axum::body::Body;
use std::{convert::Infallible, time::Duration};
use tokio::{sync::mpsc::Receiver, time::Instant};

pub(super) const MAX_RATE: usize = 10_000;
const SECOND: Duration = Duration::from_secs(1);
/// Enough for a second of batches at the default interval.
const WAITING_BATCHES: usize = 16;

struct Tap {
    batches: Receiver<Vec<Chunk>>,
    fields: Fields,
    rate: usize,
    /// When this second began, and how many rows it has left.
    began: Instant,
    room: usize,
}

/// `rate` is in rows a second.
pub(super) fn open(monitor: &Monitor, stream: &str, fields: Fields, rate: usize) -> Body {
    let batches = monitor.taps.open(stream, rate, WAITING_BATCHES);
    let tap = Tap { batches, fields, rate, began: Instant::now(), room: rate };
    Body::from_stream(futures::stream::unfold(tap, async |mut tap| Some((Ok::<_, Infallible>(tap.next().await?), tap))))
}

impl Tap {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let (encoder, mut lines) = (JsonEncoder::new(&self.fields, false), Vec::new());
        while lines.is_empty() {
            let chunks = self.batches.recv().await?;
            if self.began.elapsed() >= SECOND {
                (self.began, self.room) = (Instant::now(), self.rate);
            }
            for object in chunks.iter().flat_map(|chunk| encoder.objects(chunk, &self.fields)).take(self.room) {
                lines.extend(object.into_iter().chain([b'\n']));
                self.room -= 1;
            }
        }
        Some(lines)
    }
}
