//! The body of `GET /v1/tap/{stream}`: rows of committed batches as JSON lines, at a bounded rate.
//!
//! A tap is a sample. Rows beyond its rate are dropped, so a slow reader never holds up the job.

use crate::{
    data::Fields,
    engine::{Monitor, Sample},
    format::JsonEncoder,
};
use axum::body::Body;
use std::{convert::Infallible, time::Duration};
use tokio::{sync::mpsc::Receiver, time::Instant};

/// In rows a second, as every rate here.
pub(super) const DEFAULT_RATE: usize = 100;
pub(super) const MAX_RATE: usize = 10_000;
const SECOND: Duration = Duration::from_secs(1);

struct Tap {
    batches: Receiver<Sample>,
    fields: Fields,
    rate: usize,
    second_began: Instant,
    /// How many more rows may be sent in this second.
    rows_left: usize,
}

/// A body that goes on until the reader or the daemon goes.
pub(super) fn open(monitor: &Monitor, stream: &str, fields: Fields, rate: usize) -> Body {
    let batches = monitor.taps.open(stream, rate);
    let tap = Tap { batches, fields, rate, second_began: Instant::now(), rows_left: rate };
    Body::from_stream(futures::stream::unfold(tap, async |mut tap| {
        let lines = tap.next_lines().await?;
        Some((Ok::<_, Infallible>(lines), tap))
    }))
}

impl Tap {
    /// The lines of the next batch that has any within the rate, or `None` once the daemon has ended.
    async fn next_lines(&mut self) -> Option<Vec<u8>> {
        let encoder = JsonEncoder::new(&self.fields, false);
        let mut lines = Vec::new();
        while lines.is_empty() {
            let chunks = self.batches.recv().await?.chunks;
            if self.second_began.elapsed() >= SECOND {
                self.second_began = Instant::now();
                self.rows_left = self.rate;
            }
            for object in chunks.iter().flat_map(|chunk| encoder.objects(chunk, &self.fields)).take(self.rows_left) {
                lines.extend_from_slice(&object);
                lines.push(b'\n');
                self.rows_left -= 1;
            }
        }
        Some(lines)
    }
}
