//! The file spout: the lines of every file that a glob matches, in the order of their names.

use super::{
    BlockingSpout, Cut, CutRequest, Environment, Offloaded, OpenSpout, Part, SpoutFactory, SpoutKind, Supply,
    lines::{FilePosition, Lines},
};
use crate::{
    data::{Error, Origin, Result, excerpt, real_path},
    format::Records,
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
    reads_blank_lines: bool,
}

impl FileSpout {
    pub fn new(base: &Path, glob: &str, reads_blank_lines: bool) -> Result<Self> {
        let invalid =
            |cause: glob::PatternError| Error::invalid(format!("{} is not a glob: {}", excerpt(glob), cause.msg));
        glob::Pattern::new(glob).map_err(|cause| invalid(cause).about(glob))?;
        Ok(Self { base: base.to_owned(), glob: glob.to_owned(), reads_blank_lines })
    }

    /// Each file's name in positions, and its path.
    fn files(&self, own_outputs: &[String]) -> Result<VecDeque<(String, PathBuf)>> {
        let base = real_path(&self.base.join(".")).map_err(|cause| Error::io("find", &self.base, &cause))?;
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
        let mut paths = paths
            .iter()
            .map(|path| real_path(path).map_err(|cause| Error::io("find", path, &cause)))
            .collect::<Result<Vec<_>>>()?;
        let mut seen = std::collections::HashSet::new();
        paths.retain(|path| !own_outputs.contains(&format!("file:{}", path.display())) && seen.insert(path.clone()));
        if paths.is_empty() {
            let glob = self.base.join(&self.glob);
            return Err(Error::failed(format!(
                "no file matches {}. A relative path starts at the topology file",
                glob.display()
            )));
        }
        let name = |path: &Path| path.strip_prefix(&base).unwrap_or(path).to_string_lossy().into_owned();
        Ok(paths.into_iter().map(|path| (name(&path), path)).collect())
    }
}

#[async_trait]
impl SpoutFactory for FileSpout {
    fn kind(&self) -> SpoutKind {
        SpoutKind { is_finite: true, can_be_transactional: true, ..SpoutKind::default() }
    }

    async fn open(&self, _name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let (spec, reads_blank_lines) = (self.clone(), self.reads_blank_lines);
        let own_outputs = environment.own_outputs.clone();
        Offloaded::open(move || {
            Ok(Reading {
                waiting: spec.files(&own_outputs)?,
                current: None,
                positions: BTreeMap::new(),
                reads_blank_lines,
            })
        })
        .await
    }
}

struct Reading {
    waiting: VecDeque<(String, PathBuf)>,
    current: Option<(Origin, Lines)>,
    positions: BTreeMap<String, FilePosition>,
    reads_blank_lines: bool,
}

impl Reading {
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

impl BlockingSpout for Reading {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.positions = position.as_ref().map(Position::read).transpose()?.unwrap_or_default();
        let is_gone = |name: &String| self.waiting.iter().all(|(present, _)| present != name);
        let mut gone: Vec<String> = self.positions.keys().filter(|name| is_gone(name)).cloned().collect();
        // A file that was renamed or gzipped since it was read is known by its content.
        for (name, path) in
            self.waiting.iter().filter(|(name, _)| !self.positions.contains_key(name)).cloned().collect::<Vec<_>>()
        {
            if let Some(index) = gone.iter().position(|old| self.positions[old].describes(&path)) {
                let position = self.positions.remove(&gone.swap_remove(index));
                self.positions.extend(position.map(|position| (name, position)));
            }
        }
        Position::new(&self.positions)
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        self.read(request.max_records, request.max_bytes.min(request.max_memory))
    }

    fn replay(&mut self, until: &Position, records: usize) -> Result<Cut> {
        let (cut, until) = (self.read(records, usize::MAX)?, until.read::<BTreeMap<String, FilePosition>>()?);
        match self.positions.iter().find(|(name, now)| now.lines > until.get(*name).map_or(0, |then| then.lines)) {
            None => Ok(cut),
            Some((name, _)) => Err(Error::failed(format!(
                "{name} has new lines in the middle of a batch that must be replayed. Move them away until it is"
            ))),
        }
    }

    fn ack(&mut self, _position: &Position) -> Result<()> {
        Ok(())
    }
}

impl Reading {
    fn read(&mut self, max_records: usize, max_bytes: usize) -> Result<Cut> {
        let mut records = Vec::new();
        let (mut count, mut bytes, mut is_full) = (0, 0, max_records == 0);
        while !is_full && let Some((origin, mut lines)) = self.take_file()? {
            let mut filling = Records::new(origin.clone());
            while !is_full && let Some((number, line)) = lines.next()? {
                if self.reads_blank_lines || !is_blank(line) {
                    filling.push(number, Some(line));
                    (count, bytes) = (count + 1, bytes + line.len());
                    is_full = count >= max_records || bytes >= max_bytes;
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
        let parts = records.into_iter().map(Part::Records).collect();
        Ok(Cut { parts, position: Position::new(&self.positions)?, supply, lag: None })
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_start().is_empty()
}
