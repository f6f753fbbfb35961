//! What a task has done and when, for its author to look at. Nothing depends on it.
//!
//! It is a part of the task's `Report`, so it is stored with the progress and any replica can show it.

use std::collections::VecDeque;
use std::time::Duration;

use mcpbelt_core::excerpt;
use serde::{Deserialize, Serialize};

/// All of them are written with each report, and sent with each poll.
const KEPT: usize = 200;
const TEXT_CHARS: usize = 200;

pub(crate) type Timeline = VecDeque<TimelineEntry>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimelineEntry {
    /// From 1, so that a reader can tell what is new and what it has missed.
    number: u64,
    /// In milliseconds since 1970.
    at: u64,
    kind: Happening,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Happening {
    Run,
    /// A run after the worker was lost.
    Takeover,
    StepBegan,
    StepFinished,
    StepFailed,
    Retry,
    Sleep,
}

/// Adds to the end, and drops the oldest entry if there is no room.
pub(super) fn append(timeline: &mut Timeline, at: Duration, kind: Happening, text: &str) {
    let number = timeline.back().map_or(1, |last| last.number + 1);
    if timeline.len() == KEPT {
        timeline.pop_front();
    }
    let text = excerpt(text, TEXT_CHARS).into_owned();
    timeline.push_back(TimelineEntry { number, at: at.as_millis() as u64, kind, text });
}
