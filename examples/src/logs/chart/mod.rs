//! `chart_errors`, its view, and `error_lines`, which the view calls for the lines behind a bar.

mod histogram;
mod strays;

use std::ops::{ControlFlow, Range};

use jiff::Timestamp;
use mcpbelt_server::protocol::excerpt;
use mcpbelt_server::{Args, Context, Json, State, ToolError, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::strays::Spans;
use super::entry::{self, Level};
use super::folder::{Folder, Found};
use super::lines::{Line, SHOWN_CHARS, scan};
use super::search::{Match, Matches};
use super::{Problem, blocking, time};

const SHOWN_LINES: usize = 200;

pub fn view() -> View {
    let page = concat!(
        include_str!("view.html"),
        "<style>",
        include_str!("view.css"),
        "</style><script type=\"module\">",
        include_str!("view.js"),
        "</script>",
    );
    View::new("ui://log-server/errors", page).border(true)
}

#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// Which files, such as `*.log` or `nginx/**`. All by default.
    glob: Option<String>,
    /// Only from this time on, such as `2026-07-28T09:00:00Z`.
    from: Option<String>,
    /// Only before this time.
    to: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Chart {
    /// The errors in all bars.
    errors: u64,
    /// Errors whose line has no time that can be read. They are in no bar.
    undated: u64,
    /// Errors that are dated years before or after all the others, as by a clock that was not set.
    /// They are in no bar.
    #[serde(skip_serializing_if = "Option::is_none")]
    strays: Option<u64>,
    /// How long each bar lasts.
    bar_seconds: i64,
    /// The first, the last, and those between that have errors.
    bars: Vec<Bar>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

#[derive(Serialize, JsonSchema)]
struct Bar {
    /// When it begins. Times that are logged without a zone are taken as UTC.
    from: String,
    errors: u64,
}

pub async fn chart(
    cx: Context,
    State(folder): State<Folder>,
    Args(selection): Args<Selection>,
) -> Result<Json<Chart>, ToolError> {
    blocking(move || {
        let (mut spans, mut undated) = (Spans::default(), 0);
        let problems = selection.scan(&cx, &folder, |_, level, second| {
            // Other levels count for nothing, but show how long it was quiet.
            let errors = u64::from(level == Level::Error);
            match second {
                Some(second) => spans.add(second, errors),
                None => undated += errors,
            }
            ControlFlow::Continue(())
        })?;
        let (histogram, strays) = spans.without_strays();
        let bars = histogram.bars().map(|(second, errors)| {
            Ok(Bar { from: Timestamp::from_second(second)?.to_string(), errors })
        });
        let bars: Vec<_> = bars.collect::<Result<_, jiff::Error>>()?;
        let errors = bars.iter().map(|bar| bar.errors).sum();
        let (strays, bar_seconds) = ((strays > 0).then_some(strays), histogram.width());
        Ok(Json(Chart { errors, undated, strays, bar_seconds, bars, problems }))
    })
    .await
}

pub async fn lines(
    cx: Context,
    State(folder): State<Folder>,
    Args(selection): Args<Selection>,
) -> Result<Json<Matches>, ToolError> {
    blocking(move || {
        let (mut matches, mut truncated) = (Vec::new(), false);
        let problems = selection.scan(&cx, &folder, |line, level, second| {
            if level == Level::Error && second.is_some() {
                if matches.len() == SHOWN_LINES {
                    truncated = true;
                    return ControlFlow::Break(());
                }
                let text = excerpt(line.text, SHOWN_CHARS).into_owned();
                matches.push(Match { file: line.file.to_owned(), line: line.number, text });
            }
            ControlFlow::Continue(())
        })?;
        Ok(Json(Matches { matches, truncated, problems }))
    })
    .await
}

impl Selection {
    /// Shows `visit` each line that has a level, and its time, unless that is outside the period.
    fn scan(
        &self,
        cx: &Context,
        folder: &Folder,
        mut visit: impl FnMut(Line, Level, Option<i64>) -> ControlFlow<()>,
    ) -> Result<Vec<Problem>, ToolError> {
        let period = self.period()?;
        let Found { files, mut problems } = folder.find_some(self.glob.as_deref())?;
        problems.extend(scan(cx, folder, &files, |line| {
            let Some(level) = entry::level(line.text) else { return ControlFlow::Continue(()) };
            let modified = || {
                let at = files.binary_search_by(|file| file.name.as_str().cmp(line.file)).ok()?;
                files[at].modified.parse().ok()
            };
            match entry::time(line.text).and_then(|written| time::second(written, modified)) {
                Some(second) if !period.contains(&second) => ControlFlow::Continue(()),
                second => visit(line, level, second),
            }
        }));
        Ok(problems)
    }

    fn period(&self) -> Result<Range<i64>, ToolError> {
        let bound = |given: &Option<String>, open| match given {
            None => Ok(open),
            Some(text) => text.parse().map(Timestamp::as_second).map_err(|_| {
                let text = excerpt(text, 60);
                ToolError::new(format!("`{text}` is not a time like 2026-07-28T09:00:00Z."))
            }),
        };
        let period = bound(&self.from, i64::MIN)?..bound(&self.to, i64::MAX)?;
        if period.start > period.end {
            return Err(ToolError::new("`from` is after `to`, so no time is between them."));
        }
        Ok(period)
    }
}
