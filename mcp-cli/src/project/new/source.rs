//! Where a new project gets the toolkit from.

use std::fmt;
use std::path::{Path, PathBuf};

use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, InlineTable, Item, KeyMut};

use crate::failure::Failure;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How an example's manifest begins the path of each of the toolkit's crates.
const ROOT: &str = "../../";

/// What an example cannot say, since it is a member of the toolkit's workspace.
const STANDING_ALONE: &str = "
# A smaller program that starts sooner, for a slower release build.
[profile.release]
codegen-units = 1
lto = true

# A workspace of its own. Take this and the profile out to join one around it.
[workspace]
";

pub enum Source {
    Checkout(PathBuf),
    Git(String),
    Release,
}

impl Source {
    pub fn find(given: Option<&str>) -> Result<Self, Failure> {
        let Some(given) = given else {
            let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
            return Ok(built_from.and_then(Self::checkout).unwrap_or(Self::Release));
        };
        if given.contains("://") {
            return Ok(Self::Git(given.into()));
        }
        // Cargo does not take the form `git@host:path`.
        if let Some((host, path)) = given.split_once(':').filter(|(host, _)| host.contains('@')) {
            return Ok(Self::Git(format!("ssh://{host}/{path}")));
        }
        Self::checkout(given.as_ref()).ok_or_else(|| {
            Failure::usage(format!(
                "--source {given} is neither a git URL nor a checkout of mcpbelt"
            ))
        })
    }

    fn checkout(folder: &Path) -> Option<Self> {
        let folder = std::path::absolute(folder).ok()?;
        folder.join("mcp-server/Cargo.toml").is_file().then_some(Self::Checkout(folder))
    }

    pub fn lock_file(&self) -> Option<String> {
        let Self::Checkout(folder) = self else { return None };
        std::fs::read_to_string(folder.join("Cargo.lock")).ok()
    }

    /// An example's manifest, as that of a project which stands alone.
    pub fn apply(&self, manifest: &str, name: &str) -> Result<String, Failure> {
        let mut manifest: DocumentMut = manifest.parse().map_err(Failure::usage)?;
        let mut dependencies = Dependencies { source: self, names: Vec::new() };
        dependencies.visit_document_mut(&mut manifest);
        if dependencies.names.iter().any(|it| it.replace('-', "_") == name.replace('-', "_")) {
            let why = "it would depend on a crate of that name";
            return Err(Failure::usage(format!("`{name}` cannot name a project: {why}")));
        }
        Ok(format!("{manifest}{STANDING_ALONE}"))
    }

    fn point_at(&self, dependency: &mut InlineTable) {
        let path = dependency.get("path").and_then(|path| path.as_str()?.strip_prefix(ROOT));
        let (key, value) = match (self, path) {
            (_, None) => return,
            (Self::Checkout(folder), Some(path)) => {
                ("path", folder.join(path).display().to_string())
            }
            (Self::Git(url), _) => ("git", url.clone()),
            (Self::Release, _) => ("version", VERSION.into()),
        };
        dependency.remove("path");
        let mut pointed = InlineTable::from_iter([(key, value)]);
        pointed.extend(std::mem::take(dependency));
        *dependency = pointed;
    }
}

struct Dependencies<'s> {
    source: &'s Source,
    names: Vec<String>,
}

impl VisitMut for Dependencies<'_> {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, node: &mut Item) {
        if !key.get().ends_with("dependencies") {
            return visit_table_like_kv_mut(self, key, node);
        }
        for (name, dependency) in node.as_table_mut().into_iter().flat_map(|it| it.iter_mut()) {
            self.names.push(name.get().into());
            if let Some(dependency) = dependency.as_inline_table_mut() {
                self.source.point_at(dependency);
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkout(folder) => write!(f, "the toolkit in {}", folder.display()),
            Self::Git(url) => write!(f, "the toolkit at {url}"),
            Self::Release => write!(f, "release {VERSION} of the toolkit"),
        }
    }
}
