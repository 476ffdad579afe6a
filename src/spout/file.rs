//! The file spout: the lines of every file that a glob matches, in the order of their names.

use super::{
    BlockingSpout, Cut, CutRequest, Environment, Offloaded, Spout, SpoutFactory, SpoutKind, Supply,
    lines::{FilePosition, Lines},
};
use crate::{
    data::{Error, Origin, Result, excerpt},
    format::{Decoder, Records},
    state::Position,
};
use async_trait::async_trait;
use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
};

#[derive(Clone)]
pub(crate) struct FileSpout {
    /// Where a relative glob starts. Positions leave it out, so that a project can be moved.
    base: PathBuf,
    glob: String,
}

impl FileSpout {
    pub fn new(base: &Path, glob: &str) -> Result<Self> {
        let invalid =
            |cause: glob::PatternError| Error::invalid(format!("{} is not a glob: {}", excerpt(glob), cause.msg));
        glob::Pattern::new(glob).map_err(|cause| invalid(cause).about(glob))?;
        Ok(Self { base: base.to_owned(), glob: glob.to_owned() })
    }

    /// Each file's name in positions, and its path.
    fn files(&self) -> Result<VecDeque<(String, PathBuf)>> {
        let base = std::path::absolute(self.base.join(".")).map_err(|cause| Error::io("find", &self.base, &cause))?;
        let (literal, mut paths) = (base.join(&self.glob), Vec::new());
        if literal.is_file() {
            paths.push(literal);
        } else {
            let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&self.glob);
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            for path in
                glob::glob_with(&pattern.to_string_lossy(), options).map_err(|cause| Error::invalid(cause.msg))?
            {
                paths.extend(
                    Some(path.map_err(|cause| Error::io("read", cause.path(), cause.error()))?)
                        .filter(|path| path.is_file()),
                );
            }
        }
        if paths.is_empty() {
            let glob = self.base.join(&self.glob);
            return Err(Error::failed(format!(
                "no file matches {}. A relative path starts at the topology file",
                glob.display()
            )));
        }
        let name = |path: &Path| {
            let path =
                if Path::new(&self.glob).is_absolute() { path } else { path.strip_prefix(&base).unwrap_or(path) };
            path.components().collect::<PathBuf>().to_string_lossy().into_owned()
        };
        Ok(paths.into_iter().map(|path| (name(&path), path)).collect())
    }
}

#[async_trait]
impl SpoutFactory for FileSpout {
    fn kind(&self) -> SpoutKind {
        SpoutKind { is_finite: true, ..SpoutKind::default() }
    }

    async fn open(&self, decoder: &Decoder, _environment: &Environment) -> Result<Box<dyn Spout>> {
        let (spec, reads_blank_lines) = (self.clone(), decoder.reads_blank_lines());
        Offloaded::open(move || {
            Ok(OpenSpout { waiting: spec.files()?, current: None, positions: BTreeMap::new(), reads_blank_lines })
        })
        .await
    }
}

struct OpenSpout {
    waiting: VecDeque<(String, PathBuf)>,
    current: Option<(Origin, Lines)>,
    positions: BTreeMap<String, FilePosition>,
    reads_blank_lines: bool,
}

impl OpenSpout {
    fn take_file(&mut self) -> Result<Option<(Origin, Lines)>> {
        while self.current.is_none()
            && let Some((name, path)) = self.waiting.pop_front()
        {
            let lines = Lines::open(&path, self.positions.get(&name).cloned().unwrap_or_default())?;
            self.current = lines.map(|lines| (Origin { source: name.into(), partition: None }, lines));
        }
        Ok(self.current.take())
    }
}

impl BlockingSpout for OpenSpout {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.positions = position.as_ref().map(Position::read).transpose()?.unwrap_or_default();
        Position::new(&self.positions)
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        let (mut records, mut line) = (Vec::new(), Vec::new());
        let (mut count, mut bytes, mut is_full) = (0, 0, false);
        while !is_full && let Some((origin, mut lines)) = self.take_file()? {
            let mut filling = Records::new(origin.clone());
            while !is_full && let Some(number) = lines.next(&mut line)? {
                if self.reads_blank_lines || !is_blank(&line) {
                    filling.push(number, Some(&line));
                    (count, bytes) = (count + 1, bytes + line.len());
                    is_full = count >= request.max_records || bytes >= request.max_bytes;
                }
                if filling.is_full() {
                    records.push(filling.take());
                }
            }
            records.extend(Some(filling).filter(|last| last.len() > 0));
            self.positions.insert(origin.source.to_string(), lines.position());
            self.current = is_full.then_some((origin, lines));
        }
        let supply = if is_full { Supply::Plenty } else { Supply::Ended };
        Ok(Cut { records, position: Position::new(&self.positions)?, group_offsets: Vec::new(), supply, lag: None })
    }

    fn replay(&mut self, _until: &Position) -> Result<Cut> {
        Err(Error::invalid("it was a transactional spout, and has a batch to replay. Undo the edit"))
    }

    fn ack(&mut self, _position: &Position) -> Result<()> {
        Ok(())
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_start().is_empty()
}
