//! Temporary folders, for the demo's data and for stores that a command rebuilds from the ledger.

use crate::base::{Error, Result};

/// Makes an empty folder, which is removed when the handle is dropped.
pub(super) fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))
}
