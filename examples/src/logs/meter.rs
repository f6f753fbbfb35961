//! Reading that reports its progress, and stops when nobody waits for the result any more.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mcpbelt_server::Context;

use super::folder::LogFile;

/// Progress is reported each time this much more has been read from disk, or a hundredth of all.
const REPORT_BYTES: u64 = 1024 * 1024;

/// Counts the bytes read of some files.
#[derive(Clone)]
pub struct Meter {
    cx: Context,
    done: Arc<AtomicU64>,
    total: u64,
}

impl Meter {
    pub fn new(cx: &Context, files: &[LogFile]) -> Self {
        Self {
            cx: cx.clone(),
            done: Arc::default(),
            total: files.iter().map(|file| file.bytes).sum(),
        }
    }

    /// Counts bytes that an earlier run has read.
    pub fn skip(&self, bytes: u64) {
        self.done.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Reads `source` as far as `file` went when it was listed: a busy log would never end.
    pub fn watch<'m>(&'m self, file: &'m LogFile, source: impl Read) -> impl Read {
        Metered { meter: self, file, source: source.take(file.bytes) }
    }
}

struct Metered<'m, R> {
    meter: &'m Meter,
    file: &'m LogFile,
    source: R,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Meter { cx, done, total } = self.meter;
        if cx.is_cancelled() {
            return Err(io::Error::other("the request was cancelled"));
        }
        let length = self.source.read(buffer)?;
        let before = done.fetch_add(length as u64, Ordering::Relaxed);
        let after = before + length as u64;
        let stride = (total / 100).clamp(4096, REPORT_BYTES);
        if before / stride != after / stride || after == *total {
            cx.progress_with(after, *total, &self.file.name);
        }
        Ok(length)
    }
}
