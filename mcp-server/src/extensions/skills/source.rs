//! Where skills come from: files in memory, a function, or a folder.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use futures_util::FutureExt;
use mcpbelt_core::Skill;

#[cfg(feature = "run")]
use super::folder;
use super::placement::place;
use super::served::{self, File, Found, Served};
use super::{SkillProblem, SkillWarning};
use crate::handler::{Context, ToolError};

/// Some skills, for [`Server::skills`](crate::Server::skills).
///
/// Their bytes are held in memory beside their digests, so the two always agree. A skill that is
/// not valid is left out and named in [`problems`](Self::problems), and the others are served.
///
/// ```
/// use mcpbelt_server::{Server, Skills};
///
/// let tea = "---\nname: tea\ndescription: Brew tea\n---\nBoil the water.";
/// let server = Server::new("kitchen", "1.0.0").skills(Skills::from_files([("tea/SKILL.md", tea)]));
/// ```
pub struct Skills {
    pub(super) found: Found,
    #[cfg(feature = "run")]
    pub(super) folder: Option<folder::Folder>,
}

impl Skills {
    /// The skills among these files, each named by its path, such as `tea/SKILL.md`. They may be
    /// embedded with `include_str!`, or made by the program.
    pub fn from_files(
        files: impl IntoIterator<Item = (impl Into<String>, impl AsRef<[u8]> + Send + 'static)>,
    ) -> Self {
        let files = files
            .into_iter()
            .map(|(path, bytes)| (path.into(), File::new(Bytes::from_owner(bytes))));
        let files: BTreeMap<String, _> = files.collect();
        let roots = files.keys().filter_map(|path| served::root_of(path));
        let in_root =
            |root| served::under(&files, root).map(|(path, file)| (path.into(), file.clone()));
        Self::of(place(roots.map(|root| (root.into(), Ok(in_root(root).collect())))))
    }

    /// One skill whose files `make` returns anew for every read, by their paths within it. Its
    /// `SKILL.md` is given without a header.
    ///
    /// It has no digests, so a host cannot remember an approval of it, and may refuse it.
    pub fn dynamic<F>(
        name: &str,
        description: &str,
        make: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<(String, Vec<u8>)>, ToolError>> + Send + 'static,
    {
        let skill = Served::dynamic(name, description, Box::new(move |cx| make(cx).boxed()));
        Self::of(Found::of([skill]))
    }

    /// The skills in a folder, at any depth, or the one that it is itself. While a server serves
    /// them, edits are taken up and announced.
    ///
    /// Nothing whose name begins with a dot is served, such as `.git` or `.env`. A skill's folder may
    /// be a symbolic link to anywhere. A link inside a skill is followed only to a file that is served.
    #[cfg(feature = "run")]
    pub fn folder(path: impl AsRef<std::path::Path>) -> Result<Self, crate::base::Error> {
        let (folder, found) = folder::Folder::open(path.as_ref())?;
        Ok(Self { found, folder: Some(folder) })
    }

    fn of(found: Found) -> Self {
        Self {
            found,
            #[cfg(feature = "run")]
            folder: None,
        }
    }

    /// The entries of those that are valid.
    pub fn entries(&self) -> impl Iterator<Item = &Skill> {
        self.found.served.iter().map(|served| &served.entry)
    }

    /// What is left out.
    pub fn problems(&self) -> &[SkillProblem] {
        &self.found.problems
    }

    /// What is served, but perhaps not as it was meant: under a `name` that is not its folder's, or
    /// with a text that YAML has cut at a `#`.
    pub fn warnings(&self) -> &[SkillWarning] {
        &self.found.warnings
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.entries().map(|entry| &entry.uri))
            .entries(&self.found.problems)
            .finish()
    }
}
