//! The jobs that systems are compared on.

/// Windows of time are so long, and so is the gap that ends a session.
pub const WINDOW_SECONDS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Totals,
    /// The totals of nested records.
    Nested,
    /// The same, of each id's first record only.
    Payments,
    Words,
    Filter,
    /// A filter that passes records on whole, with their keys, headers and timestamps.
    Forward,
    Tumbling,
    Sliding,
    Sessions,
    Dedup,
    Lookup,
    Join,
}

impl Job {
    /// The name by which the peers know the job, if they have it.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Totals => Some("totals"),
            Self::Payments => Some("payments"),
            Self::Words => Some("words"),
            Self::Filter => Some("filter"),
            Self::Forward => Some("forward"),
            Self::Tumbling => Some("tumbling"),
            Self::Sliding => Some("sliding"),
            Self::Dedup => Some("dedup"),
            Self::Lookup => Some("lookup"),
            Self::Nested | Self::Sessions | Self::Join => None,
        }
    }

    pub fn topology(self) -> String {
        let with_window = |window| Self::Sliding.topology().replace("sliding: {length: 1m, slide: 10s}", window);
        match self {
            Self::Totals => include_str!("jobs/totals.yaml").into(),
            Self::Nested => Self::Payments.topology().replace("      - dedup: {state: seen, key: [id], ttl: 7d}\n", ""),
            Self::Payments => include_str!("jobs/payments.yaml").into(),
            Self::Words => include_str!("jobs/words.yaml").into(),
            Self::Filter => include_str!("jobs/filter.yaml").into(),
            Self::Forward => include_str!("jobs/forward.yaml").into(),
            Self::Tumbling => with_window("tumbling: 1m"),
            Self::Sliding => include_str!("jobs/windows.yaml").into(),
            Self::Sessions => with_window("session: {gap: 1m}"),
            Self::Dedup => include_str!("jobs/dedup.yaml").into(),
            Self::Lookup => include_str!("jobs/lookup.yaml").into(),
            Self::Join => include_str!("jobs/join.yaml").into(),
        }
    }

    /// Whether a key's output replaces its earlier one.
    pub fn updates(self) -> bool {
        matches!(self, Self::Totals | Self::Nested | Self::Payments | Self::Words)
    }

    /// Whether its output waits for the watermark.
    pub fn has_windows(self) -> bool {
        matches!(self, Self::Tumbling | Self::Sliding | Self::Sessions)
    }

    /// The seconds from one window's end to the next, if the job has fixed windows.
    pub fn slide(self) -> Option<u64> {
        match self {
            Self::Tumbling => Some(WINDOW_SECONDS),
            Self::Sliding => Some(10),
            _ => None,
        }
    }
}
