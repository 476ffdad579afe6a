//! A topology's folder under the data dir, which one daemon holds at a time.

use crate::base::{Error, Result};
use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
};

/// A topology's folder, locked for as long as this value lives.
pub(crate) struct DataFolder {
    pub path: PathBuf,
    /// The system lets go of this lock when the process ends, however it ends.
    _lock: File,
}

impl DataFolder {
    pub fn store_path(data_dir: &Path, topology: &str, shard: u32) -> PathBuf {
        data_dir.join(topology).join(format!("shard-{shard}"))
    }

    pub fn lock(data_dir: &Path, topology: &str) -> Result<Self> {
        Self::try_lock(data_dir, topology)?.ok_or_else(|| {
            Error::failed(format!(
                "the data folder {} is locked by another daemon. Stop that one, or give this one its own --data-dir",
                data_dir.join(topology).display()
            ))
        })
    }

    /// Makes the folder if need be, and locks it. Gives `None` if another daemon holds it.
    pub fn try_lock(data_dir: &Path, topology: &str) -> Result<Option<Self>> {
        let path = data_dir.join(topology);
        let cant_write = |cause| Error::io("write to", &path, cause);
        fs::create_dir_all(&path).map_err(cant_write)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(cant_write)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path, _lock: lock })),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path, cause)),
            Err(TryLockError::WouldBlock) => Ok(None),
        }
    }

    /// This folder's name in the owners' group. The name outlives restarts, so that a restart needs no failover.
    pub fn member_id(&self) -> Result<String> {
        let path = self.path.join("member");
        if let Ok(id) = fs::read_to_string(&path)
            && !id.trim().is_empty()
        {
            return Ok(id.trim().to_owned());
        }
        let id = format!("tine-{:016x}", fastrand::u64(..));
        write_atomically(&path, id.as_bytes())?;
        Ok(id)
    }
}

/// Makes a rename to this path outlast a power cut.
pub(crate) fn sync_folder(path: &Path) -> std::io::Result<()> {
    File::open(path.with_file_name("."))?.sync_all()
}

/// Replaces a small file, so that a crash leaves either the old content or the new.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    write_and_rename(path, content).map_err(|cause| Error::io("write", path, cause))
}

fn write_and_rename(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(&draft, path)?;
    sync_folder(path)
}
