//! `list_logs`.

use mcpbelt_server::{Args, Json, State, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Found, LogFile};
use super::{Problem, blocking};

#[derive(Deserialize, JsonSchema)]
pub struct List {
    /// Which files, such as `*.log` or `nginx/**`. All by default.
    glob: Option<String>,
    /// The most files to return. 200 by default.
    #[schemars(range(min = 1, max = 10_000))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    files: Vec<LogFile>,
    /// How many files match, which may be more than are returned.
    total: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

pub async fn list(
    State(folder): State<Folder>,
    Args(list): Args<List>,
) -> Result<Json<Listing>, ToolError> {
    let find = move || match list.glob {
        Some(glob) => folder.find_some(Some(&glob)),
        None => folder.find(None),
    };
    let Found { mut files, problems } = blocking(find).await?;
    let total = files.len();
    files.truncate(list.limit.unwrap_or(200));
    Ok(Json(Listing { files, total, problems }))
}
