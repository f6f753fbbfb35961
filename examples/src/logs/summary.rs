//! `summarize_logs`: the tool that runs as a task, and goes on from its checkpoint after a crash.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use mcpbelt_server::protocol::excerpt;
use mcpbelt_server::{Args, Context, Json, State, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::entry::{self, Level};
use super::folder::{Folder, Found};
use super::lines::{Bookmark, Line, SHOWN_CHARS, scan_from};
use super::{Problem, blocking};

/// How many kinds of error are counted at once, and how many of them are returned.
const COUNTED_KINDS: usize = 5_000;
const SHOWN_KINDS: usize = 10;

const SHOWN_FILES: usize = 50;

/// How much work a crash can cost.
const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
pub struct Summarize {
    /// Which files, such as `*.log` or `nginx/**`. All by default.
    glob: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Summary {
    /// The lines of all files.
    total: Counts,
    /// Up to 50 files, those with the most errors first.
    files: Vec<FileSummary>,
    /// The most frequent errors, with `#` for numbers and ids.
    frequent_errors: Vec<Frequent>,
    /// There were too many kinds of error to count them all, so those counts are lower bounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    approximate: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Counts {
    /// Lines that are not blank, with or without a level.
    lines: u64,
    error: u64,
    warning: u64,
    info: u64,
    debug: u64,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct FileSummary {
    file: String,
    #[serde(flatten)]
    counts: Counts,
    /// The first and last times in the file, as they are written there.
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<[String; 2]>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Frequent {
    pattern: String,
    count: u64,
    /// Where one of them is, as `file:line`.
    example: String,
}

pub async fn summarize(
    cx: Context,
    State(folder): State<Folder>,
    Args(summarize): Args<Summarize>,
) -> Result<Json<Summary>, ToolError> {
    // As a step, the list is made once, so a bookmark means the same to whoever takes over.
    let finder = folder.clone();
    let find = || blocking(move || finder.find_some(summarize.glob.as_deref()));
    let Found { files, mut problems } = cx.step("find", find).await?;
    cx.continue_as_task().await?;

    let (mark, mut tally): (Bookmark, Tally) =
        cx.last_checkpoint("scan").await?.unwrap_or_default();
    blocking(move || {
        let (mut saved, mut failure) = (Instant::now(), None);
        problems.extend(scan_from(&cx, &folder, &files, mark, |line| {
            tally.add(&line);
            if saved.elapsed() >= CHECKPOINT_EVERY {
                let checkpoint = cx.checkpoint("scan", (line.next, &tally));
                (failure, saved) = (Handle::current().block_on(checkpoint).err(), Instant::now());
            }
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }));
        failure.map_or(Ok(Json(tally.finish(problems))), Err)
    })
    .await
}

impl Counts {
    fn add(&mut self, level: Option<Level>) {
        self.lines += 1;
        match level {
            Some(Level::Error) => self.error += 1,
            Some(Level::Warning) => self.warning += 1,
            Some(Level::Info) => self.info += 1,
            Some(Level::Debug) => self.debug += 1,
            None => {}
        }
    }
}

/// All that has been counted, in memory that does not grow with the logs.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    total: Counts,
    /// The last is the one being read.
    files: Vec<FileSummary>,
    errors: HashMap<String, Frequent>,
    approximate: bool,
}

impl Tally {
    fn add(&mut self, line: &Line) {
        if line.text.trim().is_empty() {
            return;
        }
        let file = match self.files.last_mut() {
            Some(file) if file.file == line.file => file,
            _ => {
                keep_worst(&mut self.files);
                let file = line.file.to_owned();
                self.files.push_mut(FileSummary { file, ..FileSummary::default() })
            }
        };
        if let Some(time) = entry::time(line.text) {
            let [_, last] = file.times.get_or_insert_with(|| [time.to_owned(), String::new()]);
            time.clone_into(last);
        }
        let level = entry::level(line.text);
        file.counts.add(level);
        self.total.add(level);
        if level == Some(Level::Error) {
            self.add_error(line);
        }
    }

    fn add_error(&mut self, line: &Line) {
        if self.errors.len() >= COUNTED_KINDS {
            // Forgetting the rarer half keeps memory fixed, and what is frequent in sight.
            let kept = most_frequent(std::mem::take(&mut self.errors), COUNTED_KINDS / 2);
            self.errors = kept.into_iter().map(|kind| (kind.pattern.clone(), kind)).collect();
            self.approximate = true;
        }
        let pattern = entry::pattern(&excerpt(line.text, SHOWN_CHARS));
        let kind = self.errors.entry(pattern).or_insert_with_key(|pattern| Frequent {
            pattern: pattern.clone(),
            count: 0,
            example: format!("{}:{}", line.file, line.number),
        });
        kind.count += 1;
    }

    fn finish(self, problems: Vec<Problem>) -> Summary {
        let Self { total, mut files, errors, approximate } = self;
        keep_worst(&mut files);
        let frequent_errors = most_frequent(errors, SHOWN_KINDS);
        Summary { total, files, frequent_errors, approximate, problems }
    }
}

fn keep_worst(files: &mut Vec<FileSummary>) {
    files.sort_by_key(|file| Reverse(file.counts.error));
    files.truncate(SHOWN_FILES);
}

fn most_frequent(errors: HashMap<String, Frequent>, how_many: usize) -> Vec<Frequent> {
    let mut kinds: Vec<_> = errors.into_values().collect();
    kinds.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.pattern.cmp(&b.pattern)));
    kinds.truncate(how_many);
    kinds
}
