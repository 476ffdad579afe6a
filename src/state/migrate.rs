//! Brings a store up to this build's format, one numbered step of `migrations/` at a time.
//!
//! The version is a plain file beside RocksDB's folder, so that a newer store can be refused without opening it.

use super::folder::write_atomically;
use crate::base::{Error, Result};
use std::{io::ErrorKind, path::Path};

#[path = "../../migrations/0002_blocks.rs"]
mod blocks;
#[path = "../../migrations/0001_initial.rs"]
mod initial;

/// Step n takes a store from format n − 1 to n. A crash may repeat a step, so each must be safe to run twice.
type Step = fn(&Path) -> Result<()>;

const STEPS: &[Step] = &[initial::apply, blocks::apply];

/// The format that this build writes, and the newest that it reads.
pub(crate) const FORMAT: usize = STEPS.len();

pub(super) fn upgrade(folder: &Path) -> Result<()> {
    run(folder, STEPS)
}

fn run(folder: &Path, steps: &[Step]) -> Result<()> {
    let stored = version(folder, steps.len())?;
    for (index, step) in steps.iter().enumerate().skip(stored) {
        step(folder)?;
        let version = index + 1;
        write_atomically(&folder.join("FORMAT"), format!("{version}\n").as_bytes())?;
    }
    Ok(())
}

/// Whether there is a store. One of an earlier format can be read as it is, since no step so far rewrites any byte.
pub(super) fn exists(folder: &Path) -> Result<bool> {
    Ok(version(folder, FORMAT)? > 0)
}

/// The store's format, or 0 if there is no store. A format after `newest` is refused.
fn version(folder: &Path, newest: usize) -> Result<usize> {
    let path = folder.join("FORMAT");
    let text = match std::fs::read_to_string(&path) {
        Ok(text) => text,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(0),
        Err(cause) => return Err(Error::io("read", &path, cause)),
    };
    let version = text.trim().parse::<usize>().map_err(|cause| {
        Error::failed(format!("{} should hold the store's format: one number", path.display())).caused_by(cause)
    })?;
    if version > newest {
        return Err(too_new(&format!("the store in {}", folder.display()), version));
    }
    Ok(version)
}

pub(super) fn too_new(what: &str, version: usize) -> Error {
    Error::invalid(format!(
        "{what} has format {version}, and this build of Tine reads up to format {FORMAT}. \
         Run a newer Tine. Nothing was changed"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(folder: &Path, mark: &str) -> Result<()> {
        let before = std::fs::read_to_string(folder.join("log")).unwrap_or_default();
        write_atomically(&folder.join("log"), (before + mark).as_bytes())
    }

    #[test]
    fn each_step_runs_once_and_a_failed_one_runs_again() {
        let folder = tempfile::tempdir().unwrap();
        let one: Step = |folder| append(folder, "1");
        let two: Step = |folder| append(folder, "2");
        let three: Step = |folder| append(folder, "3");
        run(folder.path(), &[one]).unwrap();
        run(folder.path(), &[one, two, |_| Err(Error::failed("crash"))]).unwrap_err();
        run(folder.path(), &[one, two, three]).unwrap();
        assert_eq!(std::fs::read_to_string(folder.path().join("log")).unwrap(), "123");
        assert!(run(folder.path(), &[one, two]).unwrap_err().to_string().contains("has format 3"));
    }
}
