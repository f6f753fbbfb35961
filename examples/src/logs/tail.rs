//! The resource `log:///{+file}`: the end of a file.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use mcpbelt_server::protocol::excerpt;
use mcpbelt_server::{Args, Context, Partial, State, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::blocking;
use super::folder::Folder;
use super::lines::{SHOWN_CHARS, scan};

const TAIL_LINES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct Tail {
    file: String,
}

pub async fn tail(
    cx: Context,
    State(folder): State<Folder>,
    Args(Tail { file }): Args<Tail>,
) -> Result<Option<String>, ToolError> {
    blocking(move || {
        let files = folder.find(Some(&globset::escape(&file)))?.files;
        let mut last = VecDeque::new();
        let problems = scan(&cx, &folder, &files, |line| {
            last.push_back(format!("{}\n", excerpt(line.text, SHOWN_CHARS)));
            last.drain(..last.len().saturating_sub(TAIL_LINES));
            ControlFlow::Continue(())
        });
        if let (true, [problem]) = (last.is_empty(), problems.as_slice()) {
            return Err(ToolError::new(format!("{file} cannot be read: {}", problem.reason)));
        }
        last.extend(problems.iter().map(|problem| format!("[log-server: {}]\n", problem.reason)));
        Ok((!files.is_empty()).then(|| last.into_iter().collect()))
    })
    .await
}

pub async fn file_names(
    State(folder): State<Folder>,
    Args(typed): Args<Partial>,
) -> Result<Vec<String>, ToolError> {
    let files = blocking(move || folder.find(None)).await?.files;
    Ok(files
        .into_iter()
        .map(|file| file.name)
        .filter(|name| name.starts_with(&typed.value))
        .collect())
}
