//! Format 1, the first. README.md in this folder describes its bytes.

use crate::base::{Error, Result};
use std::path::Path;

pub(super) fn apply(folder: &Path) -> Result<()> {
    let cells = folder.join("rocksdb");
    std::fs::create_dir_all(&cells).map_err(|cause| Error::io("create", &cells, cause))
}
