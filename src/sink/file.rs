//! The file sink. A hidden note beside the file records its last txid and its length after that batch.

use super::target::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Txid, blocking, real_path},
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

pub(super) const PREFIX: &str = "file:";

#[derive(Clone)]
pub(super) struct FileTarget {
    name: String,
    path: PathBuf,
    note_path: PathBuf,
    /// What an empty file takes first.
    header: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    txid: Txid,
    length: u64,
}

impl FileTarget {
    pub fn new(path: &Path, header: Vec<u8>) -> Result<Self> {
        let not_a_file = || Error::invalid(format!("`{}` does not name a file", path.display()));
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let path = real_path(path).map_err(|_| not_a_file())?;
        let file_name = path.file_name().filter(|_| !is_folder).ok_or_else(not_a_file)?;
        let note_path = path.with_file_name(format!(".{}.tine", file_name.display()));
        Ok(Self { name: format!("{PREFIX}{}", path.display()), path, note_path, header })
    }

    pub fn existing(path: PathBuf) -> Option<Self> {
        Self::new(&path, Vec::new()).ok().filter(|target| target.path.exists() && target.note_path.exists())
    }

    /// The lock makes reading the note, appending and writing the note one step, even for two daemons.
    fn lock(&self) -> io::Result<File> {
        if self.path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file. For a pipe or a terminal, use the stdout sink"));
        }
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().create(true).read(true).append(true).open(&self.path)?;
        file.lock().map(|()| file)
    }

    /// The note of each job that has written to the file, by its lineage.
    fn notes(&self) -> Result<BTreeMap<u64, Note>> {
        match fs::read(&self.note_path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            read => read
                .and_then(|json| Ok(serde_json::from_slice(&json)?))
                .map_err(|cause| Error::io("read", &self.note_path, cause)),
        }
    }

    fn record(&self, lineage: u64, note: Note) -> Result<()> {
        let mut notes = self.notes()?;
        notes.insert(lineage, note);
        write_atomically(
            &self.note_path,
            &serde_json::to_vec(&notes).map_err(|cause| Error::failed(cause.to_string()))?,
        )
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::io("write to", &self.path, cause)
    }

    fn claim(&self, job: &Job, committed: Txid) -> Result<()> {
        let lineage = job.lineage;
        let file = self.lock().map_err(|cause| self.failure(cause))?;
        let length = file.metadata().map_err(|cause| self.failure(cause))?.len();
        let mut start = Vec::new();
        (&file).take(self.header.len() as u64).read_to_end(&mut start).map_err(|cause| self.failure(cause))?;
        if !self.header.starts_with(&start) {
            let cure = "Move it away, or write to another file";
            return Err(Error::failed(format!(
                "{} starts with the header of other fields. {cure}",
                self.path.display()
            )));
        }
        match self.notes()?.remove(&lineage) {
            Some(note) if note.txid > committed => Err(Error::failed(format!(
                "{} holds batch {}, and the job has committed only batch {committed}: {} \
                 give the sink another path, which then gets all that comes after batch {committed}",
                self.path.display(),
                note.txid,
                job.why_behind()
            ))),
            Some(_) => Ok(()),
            None => {
                if length > 0 {
                    tracing::warn!(
                        "{} holds lines that this job did not write. New ones go after them",
                        self.path.display()
                    );
                }
                self.record(lineage, Note { txid: Txid(0), length })
            }
        }
    }

    fn append(&self, lineage: u64, txid: Txid, content: &[u8]) -> Result<()> {
        let failure = |cause| self.failure(cause);
        let mut file = self.lock().map_err(failure)?;
        let note = self.notes()?.remove(&lineage);
        if note.as_ref().is_some_and(|note| note.txid >= txid) {
            return Ok(());
        }
        let length = file.metadata().map_err(failure)?.len();
        let from = |start: u64| {
            if start == 0 && !self.header.is_empty() {
                Cow::Owned([&self.header, content].concat())
            } else {
                content.into()
            }
        };
        let written = note.as_ref().map(|note| written_part(&mut file, note.length, length, &from(note.length)));
        let (content, written) = match written.transpose().map_err(failure)?.flatten() {
            Some(written) => (from(note.as_ref().map_or(length, |note| note.length)), written),
            // The file was rotated or edited. Nothing of it is cut off: the batch goes after what is there.
            None => self
                .record(lineage, Note { txid: note.map_or(Txid(0), |note| note.txid), length })
                .map(|()| (from(length), 0))?,
        };
        file.write_all(&content[written..]).and_then(|()| file.sync_data()).map_err(failure)?;
        self.record(lineage, Note { txid, length: length + (content.len() - written) as u64 })
    }
}

/// How much of the batch an attempt that crashed has appended. `None` if the file's end is anything else.
fn written_part(file: &mut File, recorded: u64, length: u64, content: &[u8]) -> io::Result<Option<usize>> {
    let Some(extra) = length.checked_sub(recorded) else { return Ok(None) };
    let mut tail = vec![0; content.len().min(extra as usize)];
    file.seek(SeekFrom::Start(recorded))?;
    file.read_exact(&mut tail)?;
    Ok(content.starts_with(&tail).then_some(tail.len()))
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
        let (target, lineage) = (self.clone(), job.lineage);
        blocking(move || target.append(lineage, txid, &content)).await?;
        Ok(None)
    }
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
        let [ours, theirs] =
            ["out", "sub/../out"].map(|path| FileTarget::new(&folder.path().join(path), Vec::new()).unwrap());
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
