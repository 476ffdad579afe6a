//! The targets of sinks that an edit has removed.

use super::{file, stdout, target::Target};
use std::sync::Arc;

/// The target of a sink that an edit has removed, if it is still there to take its last batch.
pub(crate) fn former_target(name: &str) -> Option<Arc<dyn Target>> {
    match name.strip_prefix(file::PREFIX) {
        Some(path) => file::FileTarget::existing(path.into()).map(|file| Arc::new(file) as _),
        None => (name == stdout::NAME).then(|| Arc::new(stdout::Stdout::new(Vec::new())) as _),
    }
}
