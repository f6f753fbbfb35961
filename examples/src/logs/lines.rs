//! Reading files line by line, in memory that grows with neither the file nor the line.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use mcpbelt_server::Context;
use regex::Regex;

use super::Problem;
use super::entry::regex;
use super::folder::{Folder, LogFile, compression};
use super::meter::Meter;

/// Only this much of a line is looked at.
const LINE_BYTES: u64 = 1024 * 1024;

/// Only this much of a line is shown.
pub const SHOWN_CHARS: usize = 500;

/// The colours that programs write into logs as if to a terminal.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*m"));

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
    let (meter, mut problems) = (Meter::new(cx, files), Vec::new());
    for file in files {
        let source = folder.0.open(&file.name).map(|open| meter.watch(file, open));
        match source.and_then(|source| read_lines(&file.name, source, &mut visit, &mut problems)) {
            Ok(ControlFlow::Break(())) => break,
            Ok(ControlFlow::Continue(())) => {}
            Err(_) if cx.is_cancelled() => break,
            Err(error) => problems.push(Problem::new(&file.name, error)),
        }
    }
    problems
}

fn read_lines(
    file: &str,
    source: impl Read,
    visit: &mut impl FnMut(Line) -> ControlFlow<()>,
    problems: &mut Vec<Problem>,
) -> io::Result<ControlFlow<()>> {
    let source: Box<dyn Read> = match compression(file) {
        None => Box::new(source),
        Some("gz") => Box::new(MultiGzDecoder::new(source)),
        Some(other) => return Err(io::Error::other(format!("only gzip is read, not {other}"))),
    };
    let mut text = DecodeReaderBytesBuilder::new().strip_bom(true).build(source);
    let mut start = Vec::new();
    text.by_ref().take(8192).read_to_end(&mut start)?;
    if start.iter().take(512).any(|&byte| byte == 0) {
        return Err(io::Error::other("it is not text"));
    }
    // Elsewhere a lone CR is a progress bar redrawing itself, and ends no line.
    let end = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };

    let mut text = BufReader::with_capacity(64 * 1024, start.as_slice().chain(text));
    let (mut line, mut warned) = (Vec::new(), false);
    for number in 1.. {
        line.clear();
        let length = text.by_ref().take(LINE_BYTES).read_until(end, &mut line)?;
        if length == 0 {
            break;
        }
        let is_cut = length as u64 == LINE_BYTES && !line.ends_with(&[end]);
        if is_cut && text.skip_until(end)? > 1 && !std::mem::replace(&mut warned, true) {
            let reason = format!("only the first MiB of long lines was read, as of line {number}");
            problems.push(Problem::new(file, reason));
        }
        let decoded = String::from_utf8_lossy(&line);
        let decoded = COLOUR.replace_all(&decoded, "");
        if visit(Line { file, number, text: decoded.trim_matches(['\r', '\n']) }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
