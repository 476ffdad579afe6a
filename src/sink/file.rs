//! The file sink. A hidden *note* beside the file records, for each job, its last txid and the file's length after that.
//!
//! A batch is appended and synced before it is noted. After a crash between the two, the bytes past the noted length
//! are the start of that batch, and only the rest is appended. Nothing is ever cut off the file.

use super::target::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Txid, blocking, excerpt, real_path},
    format::Encoding,
    state::{Receipt, write_atomically},
};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

/// What comes before the file's path in the target's name.
pub(super) const PREFIX: &str = "file:";

#[derive(Clone)]
pub(super) struct FileTarget {
    name: String,
    path: PathBuf,
    note_path: PathBuf,
    /// The format's header, which an empty file takes first.
    header: Vec<u8>,
}

/// What the note has for one job.
#[derive(Serialize, Deserialize)]
struct Note {
    /// The last batch that the file has taken.
    txid: Txid,
    /// The length of the file at which the job's next batch begins.
    length: u64,
}

/// Where in the file a batch begins, and how many of its bytes are there already.
struct Placement {
    start: u64,
    written: usize,
}

impl FileTarget {
    pub fn new(path: &Path, header: Vec<u8>) -> Result<Self> {
        let not_a_file = || Error::invalid(format!("`{}` does not name a file", path.display()));
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        // The real path gives a file one name, however a topology spells it.
        let path = real_path(path).map_err(|cause| not_a_file().caused_by(cause))?;
        if is_folder {
            return Err(not_a_file());
        }
        let file_name = path.file_name().ok_or_else(not_a_file)?;
        let note_path = path.with_file_name(format!(".{}.tine", file_name.display()));
        Ok(Self { name: format!("{PREFIX}{}", path.display()), path, note_path, header })
    }

    /// The target for a file that has been a sink's, if both it and its note are still there.
    pub fn existing(path: &Path) -> Option<Self> {
        let target = Self::new(path, Vec::new()).ok()?;
        if target.path.exists() && target.note_path.exists() { Some(target) } else { None }
    }

    /// Opens the file, which is created if need be, and locks it until it is dropped.
    ///
    /// The lock makes reading the note, appending and writing the note one step, even for two daemons.
    fn lock(&self) -> io::Result<File> {
        if self.path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file. For a pipe or a terminal, use the stdout sink"));
        }
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        let file = File::options().create(true).read(true).append(true).open(&self.path)?;
        file.lock()?;
        Ok(file)
    }

    /// The note of each job that has written to the file, by its lineage.
    fn notes(&self) -> Result<BTreeMap<u64, Note>> {
        let unreadable = |cause| Error::io("read", &self.note_path, cause);
        match fs::read(&self.note_path) {
            Ok(json) => serde_json::from_slice(&json).map_err(|cause| unreadable(cause.into())),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            Err(cause) => Err(unreadable(cause)),
        }
    }

    /// Replaces one job's note. The caller holds the file's lock.
    fn write_note(&self, lineage: u64, note: Note) -> Result<()> {
        let mut notes = self.notes()?;
        notes.insert(lineage, note);
        let json = serde_json::to_vec(&notes).map_err(|cause| Error::failed(cause.to_string()).caused_by(cause))?;
        write_atomically(&self.note_path, &json)
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::io("write to", &self.path, cause)
    }

    /// Checks that the file can take the job's next batches, and gives a job that is new to it a note.
    fn claim(&self, job: &Job, committed: Txid) -> Result<()> {
        let file = self.lock().map_err(|cause| self.failure(cause))?;
        let length = file.metadata().map_err(|cause| self.failure(cause))?.len();
        self.check_header(&file)?;
        let path = self.path.display();
        let Some(note) = self.notes()?.remove(&job.lineage) else {
            if length > 0 {
                tracing::warn!("{path} holds lines that this job did not write. New ones go after them");
            }
            return self.write_note(job.lineage, Note { txid: Txid(0), length });
        };
        if note.txid > committed {
            return Err(Error::failed(format!(
                "{path} holds batch {}, and the job has committed only batch {committed}: {} \
                 give the sink another path, which then gets all that comes after batch {committed}",
                note.txid,
                job.why_behind()
            )));
        }
        Ok(())
    }

    /// Fails unless the file starts with the sink's header, or with as much of that as it has bytes.
    fn check_header(&self, file: &File) -> Result<()> {
        let mut start = Vec::new();
        file.take(self.header.len() as u64).read_to_end(&mut start).map_err(|cause| self.failure(cause))?;
        if self.header.starts_with(&start) {
            return Ok(());
        }
        let path = self.path.display();
        Err(Error::failed(format!(
            "{path} starts with the header of other fields. Move it away, or write to another file"
        )))
    }

    /// Appends what the file lacks of a batch, and notes the batch.
    fn append(&self, lineage: u64, txid: Txid, content: &[u8]) -> Result<()> {
        let failure = |cause| self.failure(cause);
        let mut file = self.lock().map_err(failure)?;
        let note = self.notes()?.remove(&lineage);
        if note.as_ref().is_some_and(|note| note.txid >= txid) {
            return Ok(());
        }
        let length = file.metadata().map_err(failure)?.len();
        let as_noted = match &note {
            Some(note) => self.place_at(note.length, &mut file, length, content).map_err(failure)?,
            None => None,
        };
        let Placement { start, written } = match as_noted {
            Some(placement) => placement,
            // The file was rotated or edited, so the batch goes after what is there. Its start is noted first, or a
            // crash would leave a part of it that the next attempt could not find.
            None => {
                let last_txid = note.map_or(Txid(0), |note| note.txid);
                self.write_note(lineage, Note { txid: last_txid, length })?;
                Placement { start: length, written: 0 }
            }
        };
        let bytes = self.bytes_at(start, content);
        let missing = &bytes[written..];
        file.write_all(missing).map_err(failure)?;
        file.sync_data().map_err(failure)?;
        self.write_note(lineage, Note { txid, length: length + missing.len() as u64 })
    }

    /// Places a batch at `start`, if the file ends there or goes on with what a crashed attempt appended of the batch.
    fn place_at(&self, start: u64, file: &mut File, length: u64, content: &[u8]) -> io::Result<Option<Placement>> {
        let Some(extra) = length.checked_sub(start) else { return Ok(None) };
        let bytes = self.bytes_at(start, content);
        let mut tail = vec![0; bytes.len().min(extra as usize)];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut tail)?;
        if bytes.starts_with(&tail) { Ok(Some(Placement { start, written: tail.len() })) } else { Ok(None) }
    }

    /// The bytes of a batch that begins at `start`. At the very start of the file, the header comes before them.
    fn bytes_at<'a>(&self, start: u64, content: &'a [u8]) -> Cow<'a, [u8]> {
        if start == 0 && !self.header.is_empty() {
            Cow::Owned([&self.header, content].concat())
        } else {
            Cow::Borrowed(content)
        }
    }
}

#[async_trait]
impl Target for FileTarget {
    fn name(&self) -> &str {
        &self.name
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let target = self.clone();
        let job = job.clone();
        blocking(move || target.claim(&job, committed)).await?;
        Ok(Prepared::default())
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        let target = self.clone();
        let lineage = job.lineage;
        blocking(move || target.append(lineage, txid, &content)).await?;
        Ok(None)
    }
}

/// Why a path promises something else than what the sink writes to it, if it does.
pub(super) fn misleading_path(path: &Path, encoding: &Encoding) -> Option<String> {
    let text = path.to_string_lossy();
    if text.contains("://") {
        let cure = "Write to Kafka, and copy the topic to object storage with a connector";
        return Some(format!("{} is taken for a path on this machine, and not for a URL. {cure}", excerpt(&*text)));
    }
    let extension = path.extension()?.to_string_lossy().to_lowercase();
    let cure = match (&*extension, encoding) {
        ("parquet" | "orc" | "arrow" | "xls" | "xlsx" | "gz" | "zst" | "bz2" | "xz" | "zip", _) => {
            "Tine writes no such files. Name it for what it is, such as .jsonl or .csv".to_owned()
        }
        ("csv" | "tsv", Encoding::Json) => "Set `format: csv`".to_owned(),
        ("avro", Encoding::Json) => "Set `format: avro`".to_owned(),
        _ => return None,
    };
    Some(format!("{} would not be a .{extension} file. {cure}", excerpt(&*text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the file holds once batch 2 is applied twice, if it held `found` after batch 1.
    fn after_second_batch(found: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let target = FileTarget::new(&folder.path().join("new/out"), Vec::new()).unwrap();
        let job = Job { lineage: 7, shard: 0, is_alone: true, folder: PathBuf::new(), receipt: None };
        target.claim(&job, Txid(0)).unwrap();
        target.append(7, Txid(1), b"one\n").unwrap();
        fs::write(&target.path, found).unwrap();
        for txid in [2, 2, 1] {
            target.append(7, Txid(txid), b"two\n").unwrap();
        }
        fs::read_to_string(&target.path).unwrap()
    }

    #[test]
    fn a_batch_lands_once_wherever_a_crash_cut_it() {
        for found in ["one\n", "one\ntw", "one\ntwo\n"] {
            assert_eq!(after_second_batch(found), "one\ntwo\n");
        }
    }

    #[test]
    fn two_jobs_can_share_a_file_however_they_spell_it() {
        let folder = tempfile::tempdir().unwrap();
        let ours = FileTarget::new(&folder.path().join("out"), Vec::new()).unwrap();
        let theirs = FileTarget::new(&folder.path().join("sub/../out"), Vec::new()).unwrap();
        assert_eq!(ours.name, theirs.name);
        for _restart in 0..2 {
            ours.append(7, Txid(1), b"ours\n").unwrap();
            theirs.append(8, Txid(1), b"theirs\n").unwrap();
        }
        assert_eq!(fs::read_to_string(&ours.path).unwrap(), "ours\ntheirs\n");
    }

    #[test]
    fn a_rotated_or_edited_file_loses_nothing() {
        assert_eq!(after_second_batch(""), "two\n");
        assert_eq!(after_second_batch("one\nmine\n"), "one\nmine\ntwo\n");
    }
}
