//! A backup file: each shard's checkpoint and committed cells. `migrations/README.md` describes its bytes.
//!
//! The file is a gzipped series of *blocks*, each after its length. An empty block ends a list: first that of the
//! checkpoints, and then that of each shard's cells.

use super::{
    changelog::Replay,
    checkpoint::Checkpoint,
    codec::{Reader, put_bytes},
    cursor::Cursor,
    folder::sync_folder,
    journal,
    store::{Snapshot, Store, WriteBatch},
};
use crate::base::{Error, ErrorKind, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};
use tempfile::NamedTempFile;

const MAGIC: &[u8] = b"Tine backup\n";
const PAGE_BYTES: usize = 1 << 20;
/// A page ends after the cell that fills it, and no cell is larger than a Kafka record.
const MAX_BLOCK_BYTES: u32 = 80 << 20;

fn put_block(out: &mut impl Write, block: &[u8]) -> io::Result<()> {
    out.write_all(&(block.len() as u32).to_be_bytes())?;
    out.write_all(block)
}

fn end_list(out: &mut impl Write) -> io::Result<()> {
    put_block(out, &[])
}

/// Writes a backup, and gives how many cells it has. An older backup is replaced only once the new one is whole.
pub(crate) async fn write_backup(
    path: &Path,
    topology: &str,
    shards: &[(Checkpoint, Arc<dyn Snapshot>)],
) -> Result<u64> {
    if path.symlink_metadata().is_ok() && Backup::open(path).is_err_and(|error| error.kind() == ErrorKind::Invalid) {
        return Err(Error::invalid(format!(
            "{} is there already, and is no backup. Name another file",
            path.display()
        )));
    }
    let cant_write = |cause| Error::io("write", path, cause);
    let draft = create_draft(path).map_err(cant_write)?;
    let mut out = GzEncoder::new(draft, Compression::fast());
    put_header(&mut out, topology, shards).map_err(cant_write)?;
    let mut cells = 0;
    for (_, snapshot) in shards {
        cells += put_cells(&mut out, &**snapshot, path).await?;
    }
    let draft = out.finish().map_err(cant_write)?;
    publish_draft(draft, path).map_err(cant_write)?;
    Ok(cells)
}

/// A temporary file beside `path`, which is deleted unless it is published.
fn create_draft(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.with_file_name(".");
    // A missing folder is found out here, since the draft's own error would name the draft.
    folder.metadata()?;
    NamedTempFile::with_prefix_in(".tine-backup", &folder)
}

fn publish_draft(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|refusal| refusal.error)?;
    sync_folder(path)
}

/// Writes all that precedes the cells.
fn put_header(out: &mut impl Write, topology: &str, shards: &[(Checkpoint, Arc<dyn Snapshot>)]) -> io::Result<()> {
    out.write_all(MAGIC)?;
    put_block(out, topology.as_bytes())?;
    for (checkpoint, _) in shards {
        let mut block = Vec::new();
        checkpoint.encode(&mut block);
        put_block(out, &block)?;
    }
    end_list(out)
}

/// Writes one shard's cells, and gives how many. `path` is for errors.
async fn put_cells(out: &mut impl Write, snapshot: &dyn Snapshot, path: &Path) -> Result<u64> {
    let cant_write = |cause| Error::io("write", path, cause);
    let mut cursor = Cursor::new(snapshot);
    let mut page = Vec::new();
    let mut record = Vec::new();
    let mut cells = 0;
    while let Some(cell) = cursor.next().await? {
        if page.len() >= PAGE_BYTES {
            put_block(out, &page).map_err(cant_write)?;
            page.clear();
        }
        record.clear();
        cell.current().encode(&mut record);
        put_bytes(&mut page, &cell.key);
        put_bytes(&mut page, &record);
        cells += 1;
    }
    if !page.is_empty() {
        put_block(out, &page).map_err(cant_write)?;
    }
    end_list(out).map_err(cant_write)?;
    Ok(cells)
}

/// Replays one block of cells into a store, and gives how many it had.
async fn replay_page(store: &dyn Store, block: &[u8]) -> Result<u64> {
    let mut reader = Reader(block);
    let mut page = WriteBatch::default();
    while !reader.is_empty() {
        let key = reader.bytes()?;
        let record = reader.bytes()?;
        page.put(key, |out| out.extend_from_slice(record));
    }
    let mut replay = Replay::OF_CELL_RECORDS;
    replay.apply(store, &page).await
}

/// A backup that is being read.
pub(crate) struct Backup {
    pub topology: String,
    /// Each shard's checkpoint, in the order of the shards.
    pub checkpoints: Vec<Checkpoint>,
    path: PathBuf,
    content: GzDecoder<File>,
}

impl Backup {
    /// Reads all that precedes the cells. The error is of the kind `Invalid` if the file is no backup at all.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("read", path, cause).with_kind(ErrorKind::Invalid))?;
        let mut content = GzDecoder::new(file);
        let mut magic = [0; MAGIC.len()];
        if content.read_exact(&mut magic).is_err() || magic != MAGIC {
            return Err(Error::invalid(format!(
                "{} is no backup. Give a file that `tine backup` wrote",
                path.display()
            )));
        }
        let mut backup = Self { topology: String::new(), checkpoints: Vec::new(), path: path.to_owned(), content };
        let name = backup.block()?.unwrap_or_default();
        backup.topology = String::from_utf8_lossy(&name).into_owned();
        while let Some(block) = backup.block()? {
            backup.checkpoints.push(Checkpoint::decode(&block).map_err(|error| backup.blame(error))?);
        }
        Ok(backup)
    }

    /// Fills an empty store with the next shard's cells, and gives how many. Only [`Self::finish`] proves them right.
    pub async fn load(&mut self, store: &dyn Store, checkpoint: &Checkpoint) -> Result<u64> {
        let mut cells = 0;
        while let Some(block) = self.block()? {
            cells += replay_page(store, &block).await.map_err(|error| self.blame(error))?;
        }
        journal::settle(store, checkpoint).await?;
        Ok(cells)
    }

    /// Reads to the end of the file, which has gzip check its sum.
    pub fn finish(mut self) -> Result<()> {
        match self.content.read(&mut [0]) {
            Ok(0) => Ok(()),
            Ok(_) => Err(self.damaged()),
            Err(cause) => Err(self.damaged().caused_by(cause)),
        }
    }

    /// The next block, or `None` for the empty one that ends a list.
    fn block(&mut self) -> Result<Option<Vec<u8>>> {
        let mut length = [0; 4];
        self.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        if length > MAX_BLOCK_BYTES {
            return Err(self.damaged());
        }
        if length == 0 {
            return Ok(None);
        }
        let mut block = vec![0; length as usize];
        self.read_exact(&mut block)?;
        Ok(Some(block))
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.content.read_exact(buffer).map_err(|cause| self.damaged().caused_by(cause))
    }

    /// Lays damaged bytes to the backup, so that no caller takes them for a store's and rebuilds it.
    fn blame(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Damaged { self.damaged().caused_by(error) } else { error }
    }

    fn damaged(&self) -> Error {
        Error::failed(format!("{} is damaged or cut short. Use another backup", self.path.display()))
    }
}
