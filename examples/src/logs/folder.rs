//! The folder, from which there is no way out.
//!
//! Every path goes through `cap_std`, which refuses one that would leave the folder, even if a link
//! is put in its way between a check and an open.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Metadata};
use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;
use mcpbelt_server::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;

const MAX_FILES: usize = 100_000;

#[derive(Clone)]
pub struct Folder(pub Arc<Dir>);

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogFile {
    /// Its path within the folder.
    pub name: String,
    /// Its size on disk.
    pub bytes: u64,
    /// When it was last written to, in UTC.
    pub modified: String,
}

impl LogFile {
    pub fn new(name: String, metadata: &Metadata) -> io::Result<Self> {
        let modified =
            Timestamp::try_from(metadata.modified()?.into_std()).map_err(io::Error::other)?;
        Ok(Self { name, bytes: metadata.len(), modified: format!("{modified:.3}") })
    }
}

/// The compression that a file's name shows.
pub fn compression(name: &str) -> Option<&'static str> {
    let extension = Path::new(name).extension()?;
    ["gz", "xz", "zst", "bz2", "lz4", "zip"]
        .into_iter()
        .find(|it| extension.eq_ignore_ascii_case(it))
}

/// The files that a pattern matches, by name, and the places that could not be looked into.
#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    pub files: Vec<LogFile>,
    pub problems: Vec<Problem>,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Arc::new(Dir::open_ambient_dir(path, cap_std::ambient_authority())?)))
    }

    /// The regular files that match `glob`. Links, devices and hidden files are passed over.
    pub fn find(&self, glob: Option<&str>) -> Result<Found, ToolError> {
        let glob = glob.filter(|glob| !glob.is_empty()).unwrap_or("**").trim_start_matches("./");
        if !Path::new(glob).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(ToolError::new(format!(
                "`{glob}` leaves the log folder. Give a path within it."
            )));
        }
        let matcher =
            GlobBuilder::new(glob).literal_separator(true).build().map_err(ToolError::new)?;
        let matcher = matcher.compile_matcher();

        let (mut found, mut folders) = (Found::default(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            if let Err(error) = self.look_into(&folder, &matcher, &mut found, &mut folders) {
                found.problems.push(Problem::new(&folder, error));
            }
            if found.files.len() > MAX_FILES {
                return Err(ToolError::new(format!(
                    "Over {MAX_FILES} files match. Narrow `glob`."
                )));
            }
        }
        found.files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    /// As [`find`](Self::find), where finding nothing must not pass for "all is well".
    pub fn find_some(&self, glob: Option<&str>) -> Result<Found, ToolError> {
        Some(self.find(glob)?).filter(|found| !found.files.is_empty()).ok_or_else(|| {
            ToolError::new(format!(
                "No file matches `{}`. `*` stays in one folder and `**/` goes into all; list_logs \
                 shows the files.",
                glob.unwrap_or("**")
            ))
        })
    }

    /// `folder` is empty, or ends with a slash.
    fn look_into(
        &self,
        folder: &str,
        matcher: &GlobMatcher,
        found: &mut Found,
        folders: &mut Vec<String>,
    ) -> io::Result<()> {
        for entry in self.0.read_dir(PathBuf::from(".").join(folder))? {
            let entry = entry?;
            let own_name = entry.file_name().to_string_lossy().into_owned();
            let (name, kind) = (format!("{folder}{own_name}"), entry.file_type()?);
            if own_name.starts_with('.') {
                continue;
            } else if entry.file_name().to_str().is_none() {
                found.problems.push(Problem::new(&name, "its name is not UTF-8"));
            } else if kind.is_dir() {
                folders.push(name + "/");
            } else if kind.is_file() && (matcher.is_match(&name) || matcher.glob().glob() == name) {
                // A file that was rotated away just now is simply no longer there.
                found.files.extend(entry.metadata().and_then(|it| LogFile::new(name, &it)).ok());
            }
        }
        Ok(())
    }
}
