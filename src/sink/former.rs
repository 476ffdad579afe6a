//! The targets of sinks that an edit has removed. The outbox may still hold batches for them.

use super::{
    file::{self, FileTarget},
    stdout::{self, Stdout},
    target::Target,
};
use std::{path::Path, sync::Arc};

/// The target of that name in the outbox, if it is still there to take its last batches.
///
/// A table of Postgres never is, since its name leaves out the server and the password.
pub(crate) fn former_target(name: &str) -> Option<Arc<dyn Target>> {
    if let Some(path) = name.strip_prefix(file::PREFIX) {
        let file = FileTarget::existing(Path::new(path))?;
        return Some(Arc::new(file));
    }
    if name == stdout::NAME {
        return Some(Arc::new(Stdout::new(Vec::new())));
    }
    None
}
