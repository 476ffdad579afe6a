//! Sorts RocksDB's errors by their remedy.

use crate::base::Error;
use std::path::Path;

/// Turns RocksDB's error into Tine's, whose kind says whether a rebuild would help.
pub(super) fn classify(path: &Path, cause: rocksdb::Error) -> Error {
    let error = match Fault::of(&cause) {
        Fault::DiskFull => Error::disk_full(path),
        Fault::Damaged => Error::damaged(format!("the store in {} is damaged ({cause})", path.display())),
        Fault::Other => Error::failed(format!("can't use the store in {}: {cause}", path.display())),
    };
    error.caused_by(cause)
}

/// The failures of RocksDB that have different remedies.
enum Fault {
    DiskFull,
    /// A file is corrupt or missing.
    Damaged,
    Other,
}

impl Fault {
    /// RocksDB's C API reports a failure only as text, with no `errno`. This is the one place that reads that text.
    fn of(cause: &rocksdb::Error) -> Self {
        let text: &str = cause.as_ref();
        if text.contains("No space left") || text.contains("Disk quota exceeded") {
            Self::DiskFull
        } else if cause.kind() == rocksdb::ErrorKind::Corruption || text.contains("No such file") {
            Self::Damaged
        } else {
            Self::Other
        }
    }
}
