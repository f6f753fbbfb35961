//! Warnings that a server can cause as often as it likes, of which only a few are logged.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use mcpbelt_core::excerpt;
use tokio::time::Instant;

use crate::lock;

const LINES: u64 = 5;
const WINDOW: Duration = Duration::from_mins(1);
const LINE_CHARS: usize = 2000;

/// Has the start of the current window, and how many lines have come in it.
#[derive(Default)]
pub(crate) struct LogThrottle(Mutex<Option<(Instant, u64)>>);

impl LogThrottle {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn warn(&self, line: fmt::Arguments) {
        if let Some(note) = self.admit() {
            tracing::warn!("{}{note}", excerpt(&line.to_string(), LINE_CHARS));
        }
    }

    /// If a line may be logged now, what to add to it about those that are not.
    pub(crate) fn admit(&self) -> Option<String> {
        let mut window = lock(&self.0);
        let ended = window.take_if(|(start, _)| start.elapsed() >= WINDOW);
        let (_, lines) = window.get_or_insert_with(|| (Instant::now(), 0));
        *lines += 1;
        match (*lines, ended.map_or(0, |(_, lines)| lines.saturating_sub(LINES))) {
            (_, left_out @ 1..) => Some(format!(" ({left_out} lines like this were left out)")),
            (..LINES, _) => Some(String::new()),
            (LINES, _) => Some(" (more like this are left out for up to a minute)".into()),
            _ => None,
        }
    }
}
