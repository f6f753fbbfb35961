//! What a task has done and when, for its author to look at. Nothing depends on it.
//!
//! It is a part of the task's [`Report`], so it is stored with the progress and any replica can show it.

use std::collections::VecDeque;
use std::fmt::Display;

use mcpbelt_core::excerpt;
use serde::{Deserialize, Serialize};

use super::{Kind, Report, Round};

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

impl Round {
    /// Goes on from the report that earlier runs have left.
    pub(crate) fn resume_timeline(&self, earlier: Report, is_takeover: bool) {
        let is_first_run = earlier.timeline.is_empty();
        self.report(|report| *report = earlier);
        let finished = Vec::from_iter(self.lock().journal.keys(Kind::Step).map(str::to_owned));
        if is_first_run {
            finished.iter().for_each(|step| self.record(Happening::StepFinished, step));
        }
        let kind = if is_takeover { Happening::Takeover } else { Happening::Run };
        self.record(kind, format_args!("finished steps in its journal: {}", finished.len()));
    }

    pub(crate) fn record(&self, kind: Happening, text: impl Display) {
        if !(self.is_task && self.services.keeps_timeline) {
            return;
        }
        let at = self.services.runtime.since_epoch().as_millis() as u64;
        let text = excerpt(&text.to_string(), TEXT_CHARS).into_owned();
        self.report(|Report { timeline, .. }| {
            let number = timeline.back().map_or(1, |last| last.number + 1);
            if timeline.len() == KEPT {
                timeline.pop_front();
            }
            timeline.push_back(TimelineEntry { number, at, kind, text });
        });
    }
}
