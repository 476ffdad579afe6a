//! Warnings that come up while records are read. Each is given once.

use parking_lot::RwLock;
use std::collections::BTreeMap;

/// The warnings of one reader, shared by all threads that decode its records.
#[derive(Debug, Default)]
pub(super) struct Notices {
    /// By what it is about, each warning until it has been taken.
    raised: RwLock<BTreeMap<String, Option<String>>>,
}

impl Notices {
    /// Adds a warning, unless there has been one about the same thing.
    #[cold]
    pub fn raise(&self, about: &str, message: impl FnOnce() -> String) {
        if !self.has(about) {
            self.raised.write().entry(about.to_owned()).or_insert_with(|| Some(message()));
        }
    }

    pub fn has(&self, about: &str) -> bool {
        self.raised.read().contains_key(about)
    }

    pub fn take(&self) -> Vec<String> {
        self.raised.write().values_mut().filter_map(Option::take).collect()
    }
}
