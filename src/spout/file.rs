//! The file spout: the lines of every file that a glob matches, in the order of their names.

use super::{
    ahead::Ahead,
    cut::{Cut, CutRequest, Replay, Supply},
    factory::{Environment, SpoutFactory, SpoutKind},
    lines::{FilePosition, Lines, first_lines, open},
    offloaded::{BlockingSpout, Offloaded},
    open::OpenSpout,
};
use crate::{
    base::{Error, Result, excerpt, real_path},
    data::Origin,
    format::{Container, Decoder, Framing, HEADER_LINES, Header, Records},
    state::Position,
};
use async_trait::async_trait;
use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(Clone)]
pub(crate) struct FileSpout {
    /// Where a relative glob starts. Positions leave it out, so that a project can be moved.
    base: PathBuf,
    glob: String,
    decoder: Arc<Decoder>,
}

fn unreadable(cause: glob::GlobError) -> Error {
    let path = cause.path().to_owned();
    Error::io("read", &path, cause.into())
}

impl FileSpout {
    pub fn new(base: &Path, glob: &str, decoder: Arc<Decoder>) -> Result<Self> {
        let invalid =
            |cause: glob::PatternError| Error::invalid(format!("{} is not a glob: {}", excerpt(glob), cause.msg));
        glob::Pattern::new(glob).map_err(|cause| invalid(cause).about(glob))?;
        Ok(Self { base: base.to_owned(), glob: glob.to_owned(), decoder })
    }

    /// Each file's name in positions, and its path.
    fn files(&self, own_outputs: &[String]) -> Result<VecDeque<(String, PathBuf)>> {
        let base = real_path(&self.base.join(".")).map_err(|cause| Error::io("find", &self.base, cause))?;
        let (literal, mut paths) = (base.join(&self.glob), Vec::new());
        if literal.is_file() {
            paths.push(literal);
        } else {
            let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&self.glob);
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            for path in
                glob::glob_with(&pattern.to_string_lossy(), options).map_err(|cause| Error::invalid(cause.msg))?
            {
                paths.extend(Some(path.map_err(unreadable)?).filter(|path| path.is_file()));
            }
        }
        let mut paths = paths
            .iter()
            .map(|path| real_path(path).map_err(|cause| Error::io("find", path, cause)))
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
        let (spec, own_outputs) = (self.clone(), environment.own_outputs.clone());
        Offloaded::open(move || {
            Ok(Reading {
                waiting: spec.files(&own_outputs)?,
                current: None,
                positions: BTreeMap::new(),
                ahead: Ahead::new(spec.decoder),
                measured: (0, 0),
            })
        })
        .await
    }
}

struct OpenFile {
    origin: Origin,
    lines: Lines,
    header: Header,
}

struct Reading {
    waiting: VecDeque<(String, PathBuf)>,
    current: Option<OpenFile>,
    positions: BTreeMap<String, FilePosition>,
    ahead: Ahead,
    /// How many files waited when they were last measured, and their bytes.
    measured: (usize, u64),
}

fn origin(name: &str) -> Origin {
    Origin { source: name.into(), partition: None }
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
            if let Some(index) =
                gone.iter().position(|old| self.positions[old].describes(&path, self.ahead.decoder.framing()))
            {
                let position = self.positions.remove(&gone.swap_remove(index));
                self.positions.extend(position.map(|position| (name, position)));
            }
        }
        Position::new(&self.positions)
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        self.read(request.max_records, request.max_bytes.min(request.max_memory), request.time_ms)
    }

    fn replay(&mut self, batch: &Replay) -> Result<Cut> {
        let until: BTreeMap<String, FilePosition> = batch.until.read()?;
        let cut = self.read(batch.records, usize::MAX, batch.time_ms)?;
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
    fn take_file(&mut self) -> Result<Option<OpenFile>> {
        while self.current.is_none()
            && let Some((name, path)) = self.waiting.pop_front()
        {
            if let Some(mut lines) = Lines::open(
                &path,
                self.ahead.decoder.framing(),
                self.positions.get(&name).cloned().unwrap_or_default(),
            )? {
                let origin = origin(&name);
                let header = self.header(&path, &origin).map_err(|error| error.within(&origin))?;
                lines.dialect = if let Header::Csv(columns) = &header { Some(columns.dialect) } else { None };
                self.current = Some(OpenFile { origin, lines, header });
            }
        }
        Ok(self.current.take())
    }

    fn bytes_left(&mut self) -> u64 {
        let unread = |(name, path): &(String, PathBuf)| {
            let read = self.positions.get(name).and_then(|position| position.ended_at_size).unwrap_or(0);
            path.metadata().map_or(0, |file| file.len().saturating_sub(read))
        };
        if self.measured.0 != self.waiting.len() {
            self.measured = (self.waiting.len(), self.waiting.iter().map(unread).sum());
        }
        self.measured.1 + self.current.as_ref().map_or(0, |file| file.lines.bytes_left())
    }

    fn header(&self, path: &Path, origin: &Origin) -> Result<Header> {
        if let Some(avro) = self.ahead.decoder.avro().filter(|_| path.metadata().is_ok_and(|file| file.len() > 0)) {
            let container = open(path, Framing::Lengths, 0).and_then(Container::open);
            return Ok(Header::Avro(avro.of_container(&container.map_err(|cause| Error::io("read", path, cause))?)));
        }
        let Some(csv) = self.ahead.decoder.csv() else { return Ok(Header::None) };
        let columns = match first_lines(path, HEADER_LINES)? {
            _ if !csv.has_header(true) => csv.by_position()?,
            lines if lines.iter().all(|line| is_blank(line)) => return Ok(Header::None),
            lines => csv.find_header(&lines, Some(origin))?,
        };
        Ok(Header::Csv(Arc::new(columns)))
    }

    fn read(&mut self, max_records: usize, max_bytes: usize, time_ms: i64) -> Result<Cut> {
        let (mut runs, mut origins) = (Vec::new(), Vec::new());
        let skips_blank = self.ahead.decoder.framing() == Framing::Lines { reads_blank: false };
        let (mut count, mut bytes, mut is_full) = (0, 0, max_records == 0);
        self.ahead.time_ms = time_ms;
        while !is_full && let Some(mut file) = self.take_file()? {
            let mut filling = Records { header: file.header.clone(), ..Records::new(file.origin.clone()) };
            while !is_full && let Some((number, line)) = file.lines.next()? {
                let is_layout = matches!(&file.header, Header::Csv(csv) if number <= csv.skipped_lines || csv.dialect.is_blank(line));
                if !(is_layout || (skips_blank && is_blank(line))) {
                    filling.push(number, Some(line));
                    (count, bytes) = (count + 1, bytes + line.len());
                    is_full = count >= max_records || bytes >= max_bytes;
                }
                if filling.is_full() {
                    runs.push(self.ahead.start(filling.take()));
                }
            }
            runs.extend((filling.len() > 0).then(|| self.ahead.leave(filling)));
            self.positions.insert(file.origin.source.to_string(), file.lines.position());
            origins.extend((!is_full).then(|| (file.origin.clone(), Supply::Ended)));
            self.current = is_full.then_some(file);
        }
        let unread = self
            .current
            .iter()
            .map(|file| file.origin.clone())
            .chain(self.waiting.iter().map(|(name, _)| origin(name)));
        origins.extend(unread.map(|origin| (origin, Supply::Some)));
        let parts = runs.into_iter().map(|run| self.ahead.finish(run)).collect::<Result<_>>()?;
        let supply = if is_full { Supply::Plenty } else { Supply::Ended };
        Ok(Cut { origins, bytes_left: self.bytes_left(), ..Cut::new(parts, Position::new(&self.positions)?, supply) })
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_start().is_empty()
}
