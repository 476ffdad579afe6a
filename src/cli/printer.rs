//! Standard output. A reader that has had enough, such as `head`, is no error.

use crate::base::{Error, Result};
use std::io::{self, BufWriter, Stdout, Write};

pub(super) struct Printer {
    out: BufWriter<Stdout>,
    is_closed: bool,
}

pub(super) fn print_lines(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    let mut printer = Printer::new();
    let printed = lines.into_iter().try_for_each(|line| printer.line(line));
    printer.finish(printed)
}

impl Printer {
    pub fn new() -> Self {
        Self { out: BufWriter::new(io::stdout()), is_closed: false }
    }

    pub fn line(&mut self, line: impl AsRef<[u8]>) -> Result<()> {
        let written = self.out.write_all(line.as_ref()).and_then(|()| self.out.write_all(b"\n"));
        self.judge(written)
    }

    pub fn flush(&mut self) -> Result<()> {
        let flushed = self.out.flush();
        self.judge(flushed)
    }

    /// Flushes, and gives the outcome of the work that printed.
    pub fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let outcome = outcome.and(self.flush());
        if self.is_closed { Ok(()) } else { outcome }
    }

    fn judge(&mut self, written: io::Result<()>) -> Result<()> {
        self.is_closed |= written.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Error::failed(format!("can't write to stdout: {cause}")))
    }
}
