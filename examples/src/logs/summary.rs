//! `summarize_logs`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;

use mcpbelt_server::protocol::excerpt;
use mcpbelt_server::{Args, Context, Json, State, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::{self, Level};
use super::folder::{Folder, Found};
use super::lines::{Line, SHOWN_CHARS, scan};
use super::{Problem, blocking};

/// How many kinds of error are counted at once, and how many of them are returned.
const COUNTED_KINDS: usize = 5_000;
const SHOWN_KINDS: usize = 10;

const SHOWN_FILES: usize = 50;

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

#[derive(Default, Serialize, JsonSchema)]
struct Counts {
    /// Lines that are not blank, with or without a level.
    lines: u64,
    error: u64,
    warning: u64,
    info: u64,
    debug: u64,
}

#[derive(Default, Serialize, JsonSchema)]
struct FileSummary {
    file: String,
    #[serde(flatten)]
    counts: Counts,
    /// The first and last times in the file, as they are written there.
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<[String; 2]>,
}

#[derive(Serialize, JsonSchema)]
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
    blocking(move || {
        let Found { files, mut problems } = folder.find_some(summarize.glob.as_deref())?;
        let mut tally = Tally::default();
        problems.extend(scan(&cx, &folder, &files, |line| {
            tally.add(&line);
            ControlFlow::Continue(())
        }));
        Ok(Json(Summary { problems, ..tally.finish() }))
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

#[derive(Default)]
struct Tally {
    summary: Summary,
    errors: HashMap<String, Frequent>,
}

impl Tally {
    fn add(&mut self, line: &Line) {
        if line.text.trim().is_empty() {
            return;
        }
        let files = &mut self.summary.files;
        let file = match files.last_mut() {
            Some(file) if file.file == line.file => file,
            _ => {
                files.push_mut(FileSummary { file: line.file.to_owned(), ..FileSummary::default() })
            }
        };
        if let Some(time) = entry::time(line.text) {
            let [_, last] = file.times.get_or_insert_with(|| [time.to_owned(), String::new()]);
            time.clone_into(last);
        }
        let level = entry::level(line.text);
        file.counts.add(level);
        self.summary.total.add(level);
        if level == Some(Level::Error) {
            self.add_error(line);
        }
    }

    fn add_error(&mut self, line: &Line) {
        if self.errors.len() >= COUNTED_KINDS {
            // Forgetting the rarer half keeps memory fixed, and what is frequent in sight.
            let kept = most_frequent(std::mem::take(&mut self.errors), COUNTED_KINDS / 2);
            self.errors = kept.into_iter().map(|kind| (kind.pattern.clone(), kind)).collect();
            self.summary.approximate = true;
        }
        let pattern = entry::pattern(&excerpt(line.text, SHOWN_CHARS));
        let kind = self.errors.entry(pattern).or_insert_with_key(|pattern| Frequent {
            pattern: pattern.clone(),
            count: 0,
            example: format!("{}:{}", line.file, line.number),
        });
        kind.count += 1;
    }

    fn finish(mut self) -> Summary {
        self.summary.files.sort_by_key(|file| Reverse(file.counts.error));
        self.summary.files.truncate(SHOWN_FILES);
        Summary { frequent_errors: most_frequent(self.errors, SHOWN_KINDS), ..self.summary }
    }
}

fn most_frequent(errors: HashMap<String, Frequent>, how_many: usize) -> Vec<Frequent> {
    let mut kinds: Vec<_> = errors.into_values().collect();
    kinds.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.pattern.cmp(&b.pattern)));
    kinds.truncate(how_many);
    kinds
}
