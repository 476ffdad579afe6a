//! Standard output. A reader that has had enough, such as `head`, is no error.
//!
//! A write to a closed pipe still gives an `Err`, so that the work which prints stops early. [`Printer::finish`] then
//! turns that outcome into success.

use crate::base::{Error, Result};
use std::io::{self, BufWriter, Stdout, Write};

/// Buffered lines for standard output.
pub(super) struct Printer {
    out: BufWriter<Stdout>,
    /// Whether a write has met a broken pipe.
    is_closed: bool,
}

/// Prints a command's whole output.
pub(super) fn print_lines(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    let mut printer = Printer::new();
    let outcome = printer.lines(lines);
    printer.finish(outcome)
}

impl Printer {
    pub fn new() -> Self {
        Self { out: BufWriter::new(io::stdout()), is_closed: false }
    }

    pub fn line(&mut self, line: impl AsRef<[u8]>) -> Result<()> {
        self.out.write_all(line.as_ref()).map_err(|cause| self.note_failure(cause))?;
        self.out.write_all(b"\n").map_err(|cause| self.note_failure(cause))
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        for line in lines {
            self.line(line)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(|cause| self.note_failure(cause))
    }

    /// Flushes, and gives the outcome of the work that printed, or success if the reader has gone.
    pub fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let flushed = self.flush();
        if self.is_closed {
            return Ok(());
        }
        outcome.and(flushed)
    }

    fn note_failure(&mut self, cause: io::Error) -> Error {
        if cause.kind() == io::ErrorKind::BrokenPipe {
            self.is_closed = true;
        }
        Error::failed(format!("can't write to stdout: {cause}")).caused_by(cause)
    }
}
