//! A backup file: each shard's checkpoint and committed cells. `migrations/README.md` describes its bytes.

use super::{
    cell::Versioned,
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
    out.write_all(&(block.len() as u32).to_be_bytes()).and_then(|()| out.write_all(block))
}

/// Replaces the file only once the new one is whole. Gives how many cells it has.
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
    let (failure, folder) = (|cause| Error::io("write", path, cause), path.with_file_name("."));
    // Of a missing folder, the draft's own error would name the draft.
    let draft = folder.metadata().and_then(|_| NamedTempFile::with_prefix_in(".tine-backup", &folder));
    let draft = draft.map_err(failure)?;
    let (mut out, mut block, mut cells) = (GzEncoder::new(draft, Compression::fast()), Vec::new(), 0);
    out.write_all(MAGIC).and_then(|()| put_block(&mut out, topology.as_bytes())).map_err(failure)?;
    let mut put = |block: &mut Vec<u8>| put_block(&mut out, &std::mem::take(block)).map_err(failure);
    for (checkpoint, _) in shards {
        checkpoint.encode(&mut block);
        put(&mut block)?;
    }
    put(&mut block)?;
    for (_, snapshot) in shards {
        let (mut cursor, mut stamped) = (Cursor::new(&**snapshot), Vec::new());
        while let Some((key, cell)) = cursor.next().await? {
            if block.len() >= PAGE_BYTES {
                put(&mut block)?;
            }
            stamped.clear();
            Versioned::encode(&mut stamped, cell.txid, &cell.value);
            [&key[..], &stamped].iter().for_each(|part| put_bytes(&mut block, part));
            cells += 1;
        }
        if !block.is_empty() {
            put(&mut block)?;
        }
        put(&mut block)?;
    }
    let draft = out.finish().and_then(|draft| draft.as_file().sync_all().map(|()| draft)).map_err(failure)?;
    draft.persist(path).map_err(|refusal| failure(refusal.error))?;
    sync_folder(path).map(|()| cells).map_err(failure)
}

/// A backup that is being read.
pub(crate) struct Backup {
    pub topology: String,
    /// By shard.
    pub checkpoints: Vec<Checkpoint>,
    path: PathBuf,
    content: GzDecoder<File>,
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("read", path, cause).with_kind(ErrorKind::Invalid))?;
        let (mut content, mut magic) = (GzDecoder::new(file), [0; MAGIC.len()]);
        if content.read_exact(&mut magic).is_err() || magic != MAGIC {
            return Err(Error::invalid(format!(
                "{} is no backup. Give a file that `tine backup` wrote",
                path.display()
            )));
        }
        let mut backup = Self { topology: String::new(), checkpoints: Vec::new(), path: path.to_owned(), content };
        backup.topology = String::from_utf8_lossy(&backup.block()?.unwrap_or_default()).into_owned();
        while let Some(block) = backup.block()? {
            backup.checkpoints.push(Checkpoint::decode(&block).map_err(|error| backup.blame(error))?);
        }
        Ok(backup)
    }

    /// Fills an empty store with the next shard's cells, and gives how many. Only [`Self::finish`] proves them right.
    pub async fn load(&mut self, store: &dyn Store, checkpoint: &Checkpoint) -> Result<u64> {
        let mut cells = 0;
        while let Some(block) = self.block()? {
            let loading = async {
                let (mut reader, mut page) = (Reader(&block), WriteBatch::default());
                while !reader.is_empty() {
                    let (key, stamped) = (reader.bytes()?, reader.bytes()?);
                    page.put(key, |out| out.extend_from_slice(stamped));
                }
                journal::replay(store, &page).await
            };
            cells += loading.await.map_err(|error| self.blame(error))?;
        }
        journal::settle(store, checkpoint).await.map(|()| cells)
    }

    /// Reading to the end has gzip check its sum.
    pub fn finish(mut self) -> Result<()> {
        if matches!(self.content.read(&mut [0]), Ok(0)) { Ok(()) } else { Err(self.blame(Reader::damaged())) }
    }

    /// `None` for the empty one that ends a list.
    fn block(&mut self) -> Result<Option<Vec<u8>>> {
        let mut length = [0; 4];
        let length = self.content.read_exact(&mut length).map(|()| u32::from_be_bytes(length));
        let block = length.ok().filter(|&length| length <= MAX_BLOCK_BYTES).and_then(|length| {
            let mut block = vec![0; length as usize];
            self.content.read_exact(&mut block).ok().map(|()| block)
        });
        block.map(|block| Some(block).filter(|block| !block.is_empty())).ok_or_else(|| self.blame(Reader::damaged()))
    }

    fn blame(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Damaged => {
                Error::failed(format!("{} is damaged or cut short. Use another backup", self.path.display()))
            }
            _ => error,
        }
    }
}
