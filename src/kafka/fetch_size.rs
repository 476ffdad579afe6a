//! How much a reader asks a broker for at once.
//!
//! A fetch is limited in compressed bytes, and librdkafka unpacks all of it before anyone can look. Some topics unpack
//! to thousands of times their size. So a reader starts with small fetches, and watches how far they fill its queue.

/// What librdkafka allocates for each fetched record, besides its bytes.
const RECORD_OVERHEAD: usize = 400;
/// A large fetch is so many times a small one.
const STEP: usize = 16;
/// The queue's records are taken to be as large as about so many of the last ones, or as those of so many bytes.
const RECENT_RECORDS: usize = 1024;
const RECENT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FetchSize {
    /// As small, until the fetches have shown that large ones would fit.
    Trial,
    /// It fits in the reader's memory even if it unpacks to a thousand times its size.
    Small,
    /// It spares a backlog most of the round trips.
    Large,
}

/// The limits that follow from a reader's memory.
#[derive(Clone, Copy)]
pub(crate) struct FetchLimits {
    pub memory: usize,
    pub size: FetchSize,
}

impl FetchLimits {
    pub fn large(memory: usize) -> Self {
        Self { memory, size: FetchSize::Large }
    }

    /// No fetch begins while so many records are queued. A short queue is still in the processor's cache when it is read.
    pub(super) fn queued_records(self) -> usize {
        (self.memory / 4 / RECORD_OVERHEAD).clamp(1000, 12_000)
    }

    /// Nor while their payloads have so many bytes.
    pub(super) fn queued_bytes(self) -> usize {
        (self.memory / 4).clamp(256 << 10, 1 << 30)
    }

    /// A broker always sends one whole batch of records, however much larger that is.
    pub(super) fn fetch_bytes(self) -> usize {
        let large = (self.memory / 64).clamp(64 << 10, 8 << 20);
        match self.size {
            FetchSize::Trial | FetchSize::Small => large / STEP,
            FetchSize::Large => large,
        }
    }

    /// A partition that filled whole fetches would run far ahead of the others, and what it brings would wait in the
    /// state until their watermarks came up.
    pub(super) fn partition_bytes(self) -> usize {
        self.fetch_bytes() / 4
    }
}

/// What a reader has seen of its records and of its queue.
#[derive(Default)]
pub(super) struct QueueWatch {
    records: usize,
    bytes: usize,
    /// The same for the last few reads. One read may be of a single record, which says little of the others.
    recent_records: usize,
    recent_bytes: usize,
    /// The most memory that the queue has had beyond its limits, which is about what one fetch unpacks to.
    most_overflow: usize,
}

impl QueueWatch {
    /// Notes a read, after which so many records were left in the queue.
    pub fn note(&mut self, records: usize, bytes: usize, queued: usize, limits: FetchLimits) {
        if records == 0 {
            return;
        }
        self.records += records;
        self.bytes += bytes;
        if self.recent_records > RECENT_RECORDS || self.recent_bytes > RECENT_BYTES {
            self.recent_records /= 2;
            self.recent_bytes /= 2;
        }
        self.recent_records += records;
        self.recent_bytes += bytes;
        let size = self.recent_bytes.div_ceil(self.recent_records).max(1);
        let allowed = limits.queued_records().min(limits.queued_bytes() / size);
        self.most_overflow = self.most_overflow.max(queued.saturating_sub(allowed) * (size + RECORD_OVERHEAD));
    }

    /// About how many records have so many bytes. Before the first read, it is 1.
    pub fn records_in(&self, bytes: usize) -> usize {
        (bytes.saturating_mul(self.records) / self.bytes.max(1)).max(1)
    }

    /// The size that would suit the records better, if one is known to.
    ///
    /// One fetch that unpacked to too much is never forgotten. A reader that keeps up has a short queue whatever its
    /// fetches hold, so later ones prove nothing.
    pub fn better_size(&self, limits: FetchLimits) -> Option<FetchSize> {
        // Only many fetches show how far one may unpack.
        let has_seen_many = self.bytes + self.records * RECORD_OVERHEAD >= limits.memory / 2;
        match limits.size {
            FetchSize::Trial if has_seen_many && self.most_overflow * STEP <= limits.memory => Some(FetchSize::Large),
            FetchSize::Large if self.most_overflow > limits.memory => Some(FetchSize::Small),
            FetchSize::Trial | FetchSize::Small | FetchSize::Large => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_large_record_among_small_ones_leaves_fetches_large() {
        let limits = FetchLimits::large(32 << 20);
        let mut watch = QueueWatch::default();
        for _ in 0..10 {
            watch.note(256, 256 * 200, 12_000, limits);
        }
        watch.note(1, 10_000, 12_000, limits);
        assert_eq!(watch.better_size(limits), None);
    }

    #[test]
    fn fetches_grow_only_where_they_unpack_to_little() {
        let better = |size, record_bytes: usize, queued| {
            let limits = FetchLimits { memory: 64 << 20, size };
            let mut watch = QueueWatch::default();
            watch.note(1, record_bytes, queued, limits);
            let at_first = watch.better_size(limits);
            watch.note(100_000, 100_000 * record_bytes, 0, limits);
            let later = watch.better_size(limits);
            watch.note(100_000, 100_000 * record_bytes, 0, limits);
            assert_eq!(watch.better_size(limits), later);
            [at_first, later]
        };
        assert_eq!(better(FetchSize::Trial, 200, 14_000), [None, Some(FetchSize::Large)]);
        assert_eq!(better(FetchSize::Small, 200, 14_000), [None, None]);
        assert_eq!(better(FetchSize::Large, 200, 40_000), [None, None]);
        assert_eq!(better(FetchSize::Trial, 500_000, 400), [None, None]);
        assert_eq!(better(FetchSize::Large, 500_000, 400), [Some(FetchSize::Small); 2]);
    }
}
