//! The file spout: the lines of every file that a glob matches, in the order of their names.
//!
//! Its position says how far each file has been read, by the file's name. The glob is matched once, when the spout is
//! opened. So the same files give the same lines in the same order, and a batch can be replayed by its count of records.

use super::{
    ahead::{DecodeAhead, Decoding},
    cut::{Cut, CutRequest, Replay, Supply},
    factory::{Environment, SpoutFactory, SpoutKind},
    lines::{FilePosition, Line, Lines, LostFiles, first_lines, open_content},
    offloaded::{BlockingSpout, Offloaded},
    open::{Needed, OpenSpout, StretchEnd},
};
use crate::{
    base::{Error, Result, excerpt, real_path},
    data::Origin,
    format::{Container, Decoder, Framing, HEADER_LINES, Header, Records, check_is_lines},
    state::Position,
};
use async_trait::async_trait;
use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

/// The file spout, as a topology describes it.
#[derive(Clone)]
pub(crate) struct FileSpout {
    /// Where a relative glob starts. Positions leave it out, so that a project can be moved.
    base: PathBuf,
    glob: String,
    decoder: Arc<Decoder>,
}

/// How far each file has been read, by its name.
type FilePositions = BTreeMap<String, FilePosition>;

/// A file that the glob matches.
struct InputFile {
    /// The file's name in positions and in messages.
    name: String,
    path: PathBuf,
}

impl InputFile {
    fn origin(&self) -> Origin {
        Origin { source: self.name.as_str().into(), partition: None }
    }
}

impl FileSpout {
    pub fn new(base: &Path, glob: &str, decoder: Arc<Decoder>) -> Result<Self> {
        if let Err(cause) = glob::Pattern::new(glob) {
            let message = format!("{} is not a glob: {}", excerpt(glob), cause.msg);
            return Err(Error::invalid(message).about(glob).caused_by(cause));
        }
        Ok(Self { base: base.to_owned(), glob: glob.to_owned(), decoder })
    }

    /// The files to read, in order. Each comes once however many links lead to it, and the job's own output never does.
    fn files(&self, own_outputs: &[String]) -> Result<VecDeque<InputFile>> {
        let base = real_path(&self.base.join(".")).map_err(|cause| Error::io("find", &self.base, cause))?;
        let mut files = VecDeque::new();
        let mut seen = HashSet::new();
        for matched in self.matches(&base)? {
            let path = real_path(&matched).map_err(|cause| Error::io("find", &matched, cause))?;
            let is_own_output = own_outputs.contains(&format!("file:{}", path.display()));
            if is_own_output || seen.contains(&path) {
                continue;
            }
            seen.insert(path.clone());
            let name = path.strip_prefix(&base).unwrap_or(&path).to_string_lossy().into_owned();
            files.push_back(InputFile { name, path });
        }
        if files.is_empty() {
            let glob = self.base.join(&self.glob);
            return Err(Error::failed(format!(
                "no file matches {}. A relative path starts at the topology file",
                glob.display()
            )));
        }
        Ok(files)
    }

    /// The files that the glob matches. A glob that is itself the name of a file matches only that one.
    fn matches(&self, base: &Path) -> Result<Vec<PathBuf>> {
        let literal = base.join(&self.glob);
        if literal.is_file() {
            return Ok(vec![literal]);
        }
        let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&self.glob);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let entries = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|cause| Error::invalid(cause.msg).caused_by(cause))?;
        let mut paths = Vec::new();
        for entry in entries {
            let path = entry.map_err(unreadable)?;
            if path.is_file() {
                paths.push(path);
            }
        }
        Ok(paths)
    }
}

fn unreadable(cause: glob::GlobError) -> Error {
    let path = cause.path().to_owned();
    Error::io("read", &path, cause.into())
}

#[async_trait]
impl SpoutFactory for FileSpout {
    fn kind(&self) -> SpoutKind {
        SpoutKind { is_finite: true, can_be_transactional: true, ..SpoutKind::default() }
    }

    async fn open(&self, _name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let spout = self.clone();
        let own_outputs = environment.own_outputs.clone();
        Offloaded::open(move || {
            Ok(OpenFileSpout {
                waiting: spout.files(&own_outputs)?,
                current: None,
                positions: BTreeMap::new(),
                ahead: DecodeAhead::new(spout.decoder),
                waiting_size: WaitingSize::default(),
                stops: None,
            })
        })
        .await
    }

    fn glob(&self) -> Option<&str> {
        Some(&self.glob)
    }

    fn fingerprint(&self) -> String {
        format!("{:?} {} {}", real_path(&self.base.join(".")).ok(), self.glob, self.decoder.schemas_hash)
    }

    fn has_ended(&self, position: &Position) -> bool {
        position.read::<FilePositions>().is_ok_and(|files| files.values().all(|file| file.ended_at_size.is_some()))
    }
}

struct OpenFileSpout {
    /// The files that have not been opened yet.
    waiting: VecDeque<InputFile>,
    /// The file in which the last cut ended.
    current: Option<OpenFile>,
    /// Files that are gone stay in it.
    positions: FilePositions,
    ahead: DecodeAhead,
    waiting_size: WaitingSize,
    /// How far each file is to be read, if not to its end.
    stops: Option<FilePositions>,
}

struct OpenFile {
    origin: Origin,
    lines: Lines,
    header: Header,
}

/// The files that were waiting when they were last measured. They are measured again only once one has been opened.
#[derive(Default)]
struct WaitingSize {
    files: usize,
    unread_bytes: u64,
}

/// What a cut may hold, and how much of that it does.
struct Quota {
    max_records: usize,
    max_bytes: usize,
    records: usize,
    bytes: usize,
    is_full: bool,
}

impl Quota {
    /// No limit on bytes keeps the first record out, or one that is too large could never be read.
    fn new(max_records: usize, max_bytes: usize) -> Self {
        Self { max_records, max_bytes, records: 0, bytes: 0, is_full: max_records == 0 }
    }

    fn count(&mut self, record: &[u8]) {
        self.records += 1;
        self.bytes += record.len();
        self.is_full = self.records >= self.max_records || self.bytes >= self.max_bytes;
    }
}

impl BlockingSpout for OpenFileSpout {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.positions = match position {
            Some(position) => self.under_present_names(position.read()?),
            None => BTreeMap::new(),
        };
        Position::new(&self.positions)
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        let quota = Quota::new(request.max_records, request.max_bytes.min(request.max_memory));
        self.read(quota, request.time_ms)
    }

    fn replay(&mut self, batch: &Replay) -> Result<Cut> {
        let until: FilePositions = batch.until.read()?;
        let cut = self.read(Quota::new(batch.records, usize::MAX), batch.time_ms)?;
        for (name, reached) in &self.positions {
            let recorded_lines = until.get(name).map_or(0, |recorded| recorded.lines);
            if reached.lines > recorded_lines {
                return Err(Error::failed(format!(
                    "{name} has new lines in the middle of a batch that must be replayed. Move them away until it is"
                )));
            }
        }
        Ok(cut)
    }

    fn ack(&mut self, _position: Position) -> Result<()> {
        Ok(())
    }

    fn stop_at(&mut self, end: StretchEnd) -> Result<()> {
        let (StretchEnd::At(position) | StretchEnd::AtOrNow(position)) = end else { return Ok(()) };
        let stops = self.under_present_names(position.read()?);
        for (name, reached) in &self.positions {
            if reached.lines > stops.get(name).map_or(0, |stop| stop.lines) {
                return Err(Error::invalid(format!("{name} has been read past the line at which to stop")));
            }
        }
        self.waiting.retain(|file| stops.contains_key(&file.name));
        self.stops = Some(stops);
        Ok(())
    }

    fn gaps(&mut self, needed: &Needed) -> Result<Vec<String>> {
        let framing = self.ahead.decoder.framing();
        let done = self.under_present_names(needed.from.read()?);
        let paths: BTreeMap<&String, &PathBuf> = self.waiting.iter().map(|file| (&file.name, &file.path)).collect();
        let mut gaps = Vec::new();
        for (name, stop) in self.under_present_names(needed.until.read()?) {
            if stop.lines <= done.get(&name).map_or(0, |done| done.lines) {
                continue;
            }
            match paths.get(&name) {
                None => gaps.push(format!("the file {name} is gone, or the spout's `file` no longer matches it")),
                Some(path) if !stop.describes(path, framing) => gaps.push(format!("the file {name} has changed")),
                Some(_) => {}
            }
        }
        Ok(gaps)
    }
}

impl OpenFileSpout {
    /// Gives a file that was renamed or gzipped since it was read its old position. Its content tells which that is.
    fn under_present_names(&self, mut positions: FilePositions) -> FilePositions {
        let framing = self.ahead.decoder.framing();
        let present: HashSet<&String> = self.waiting.iter().map(|file| &file.name).collect();
        let mut lost = LostFiles::new(positions.iter().filter(|(name, _)| !present.contains(name)));
        for file in &self.waiting {
            if positions.contains_key(&file.name) {
                continue;
            }
            let Some(old_name) = lost.take_name_of(&file.path, framing) else { continue };
            if let Some(position) = positions.remove(&old_name) {
                positions.insert(file.name.clone(), position);
            }
        }
        positions
    }

    /// Reads on, file after file, until the quota is full or all have ended.
    fn read(&mut self, mut quota: Quota, time_ms: i64) -> Result<Cut> {
        self.ahead.time_ms = time_ms;
        let mut runs = Vec::new();
        let mut origins = Vec::new();
        while !quota.is_full
            && let Some(mut file) = self.take_file()?
        {
            self.read_file(&mut file, &mut quota, &mut runs)?;
            self.positions.insert(file.origin.source.to_string(), file.lines.position());
            if quota.is_full {
                self.current = Some(file);
            } else {
                origins.push((file.origin, Supply::Ended));
            }
        }
        if let Some(file) = &self.current {
            origins.push((file.origin.clone(), Supply::Some));
        }
        origins.extend(self.waiting.iter().map(|file| (file.origin(), Supply::Some)));
        let parts = runs.into_iter().map(|run| self.ahead.finish(run)).collect::<Result<_>>()?;
        let supply = if quota.is_full { Supply::Plenty } else { Supply::Ended };
        let bytes_left = self.bytes_left();
        Ok(Cut { parts, position: Position::new(&self.positions)?, supply, origins, bytes_left })
    }

    /// Adds a file's next records to `runs`, until the quota is full or the file has ended.
    fn read_file(&self, file: &mut OpenFile, quota: &mut Quota, runs: &mut Vec<Decoding>) -> Result<()> {
        let skips_blank =
            matches!(self.ahead.decoder.framing(), Framing::Lines { reads_blank: false } | Framing::Documents);
        let mut run = Records { header: file.header.clone(), ..Records::new(file.origin.clone()) };
        let stop = self.stops.as_ref().and_then(|stops| stops.get(&*file.origin.source));
        let last_line = stop.map_or(i64::MAX, |stop| stop.lines);
        while !quota.is_full
            && file.lines.count() < last_line
            && let Some(Line { number, text }) = file.lines.next()?
        {
            let is_csv_layout = match &file.header {
                Header::Csv(csv) => number <= csv.skipped_lines || csv.dialect.is_blank(text),
                Header::Avro(_) | Header::None => false,
            };
            if is_csv_layout || (skips_blank && is_blank(text)) {
                continue;
            }
            run.push(number, Some(text));
            quota.count(text);
            if run.is_full() {
                runs.push(self.ahead.start(run.take()));
            }
        }
        if run.len() > 0 {
            runs.push(self.ahead.leave(run));
        }
        Ok(())
    }

    /// Takes the current file, or else opens the next that has something unread. `None` once all have ended.
    fn take_file(&mut self) -> Result<Option<OpenFile>> {
        if let Some(file) = self.current.take() {
            return Ok(Some(file));
        }
        while let Some(file) = self.waiting.pop_front() {
            let position = self.positions.get(&file.name).cloned().unwrap_or_default();
            let Some(mut lines) = Lines::open(&file.path, self.ahead.decoder.framing(), position)? else { continue };
            let origin = file.origin();
            let header = self.header(&file.path, &origin).map_err(|error| error.within(&origin))?;
            if let Header::Csv(columns) = &header {
                lines.dialect = Some(columns.dialect);
            }
            return Ok(Some(OpenFile { origin, lines, header }));
        }
        Ok(None)
    }

    /// Reads what the start of a file says of all its records, wherever the reading of those goes on.
    fn header(&self, path: &Path, origin: &Origin) -> Result<Header> {
        let decoder = &self.ahead.decoder;
        if let Some(avro) = decoder.avro()
            && path.metadata().is_ok_and(|file| file.len() > 0)
        {
            let container = open_content(path, Framing::Lengths, 0).and_then(Container::open);
            let container = container.map_err(|cause| Error::io("read", path, cause))?;
            return Ok(Header::Avro(avro.of_container(&container)));
        }
        if decoder.parses_json_lines() {
            check_is_lines(&first_lines(path, HEADER_LINES)?)?;
        }
        let Some(csv) = decoder.csv() else { return Ok(Header::None) };
        let lines = first_lines(path, HEADER_LINES)?;
        if !csv.has_header(true) {
            return Ok(Header::Csv(Arc::new(csv.by_position()?)));
        }
        if lines.iter().all(|line| is_blank(line)) {
            return Ok(Header::None);
        }
        Ok(Header::Csv(Arc::new(csv.find_header(&lines, Some(origin))?)))
    }

    /// About how many bytes are yet to be read, as they are on disk.
    fn bytes_left(&mut self) -> u64 {
        if self.waiting_size.files != self.waiting.len() {
            let unread_bytes = self.waiting.iter().map(|file| self.unread_bytes(file)).sum();
            self.waiting_size = WaitingSize { files: self.waiting.len(), unread_bytes };
        }
        let in_current = self.current.as_ref().map_or(0, |file| file.lines.bytes_left());
        self.waiting_size.unread_bytes + in_current
    }

    fn unread_bytes(&self, file: &InputFile) -> u64 {
        let read = self.positions.get(&file.name).and_then(|position| position.ended_at_size).unwrap_or(0);
        file.path.metadata().map_or(0, |metadata| metadata.len().saturating_sub(read))
    }
}

/// Whether a line has nothing but white space, after any byte order mark.
fn is_blank(line: &[u8]) -> bool {
    line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_start().is_empty()
}
