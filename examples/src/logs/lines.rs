//! Reading files line by line, in memory that grows with neither the file nor the line.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use mcpbelt_server::Context;

use super::Problem;
use super::folder::{Folder, LogFile, is_gzipped};

/// Only this much of a line is looked at.
const LINE_BYTES: u64 = 1024 * 1024;

/// Only this much of a line is shown.
pub const SHOWN_CHARS: usize = 500;

/// Progress is reported each time this much more has been read from disk.
const REPORT_BYTES: u64 = 4 * 1024 * 1024;

pub struct Line<'a> {
    pub file: &'a str,
    /// From 1.
    pub number: u64,
    pub text: &'a str,
}

/// Shows `visit` every line of `files` until it breaks off. Returns what could not be read.
pub fn scan(
    cx: &Context,
    folder: &Folder,
    files: &[LogFile],
    mut visit: impl FnMut(Line) -> ControlFlow<()>,
) -> Vec<Problem> {
    let (total, done) = (files.iter().map(|file| file.bytes).sum::<u64>(), Cell::new(0));
    let mut problems = Vec::new();
    for file in files {
        let source = folder.0.open(&file.name).map(|open| Watched {
            // A log that is being written to would otherwise never end.
            inner: open.take(file.bytes),
            cx,
            done: &done,
            total,
        });
        match source.and_then(|source| read_lines(&file.name, source, &mut visit, &mut problems)) {
            Ok(ControlFlow::Break(())) => break,
            Ok(ControlFlow::Continue(())) => {}
            Err(_) if cx.is_cancelled() => break,
            Err(error) => problems.push(Problem::new(&file.name, error)),
        }
    }
    cx.progress(done.get(), total);
    problems
}

fn read_lines(
    file: &str,
    source: impl Read,
    visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    problems: &mut Vec<Problem>,
) -> io::Result<ControlFlow<()>> {
    let source: Box<dyn Read> =
        if is_gzipped(file) { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(source);
    let mut text = BufReader::with_capacity(64 * 1024, text);
    if text.fill_buf()?.iter().take(512).any(|&byte| byte == 0) {
        return Err(io::Error::other("it is not text"));
    }

    let (mut line, mut warned) = (Vec::new(), false);
    for number in 1.. {
        line.clear();
        let length = text.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)?;
        if length == 0 {
            break;
        }
        let is_cut = length as u64 == LINE_BYTES && !line.ends_with(b"\n");
        if is_cut && text.skip_until(b'\n')? > 1 && !std::mem::replace(&mut warned, true) {
            let reason = format!("only the first MiB of long lines was read, as of line {number}");
            problems.push(Problem::new(file, reason));
        }
        let decoded = String::from_utf8_lossy(&line);
        if visit(Line { file, number, text: decoded.trim_end_matches(['\r', '\n']) }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// A reader that reports progress, and stops when nobody waits for the result any more.
struct Watched<'a, R> {
    inner: R,
    cx: &'a Context,
    done: &'a Cell<u64>,
    total: u64,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cx.is_cancelled() {
            return Err(io::Error::other("the request was cancelled"));
        }
        let length = self.inner.read(buffer)?;
        let before = self.done.replace(self.done.get() + length as u64);
        if before / REPORT_BYTES != self.done.get() / REPORT_BYTES {
            self.cx.progress(self.done.get(), self.total);
        }
        Ok(length)
    }
}
