//! `new`: a server's project, made from the examples.

mod name;
mod source;
mod template;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use clap::Args;

use self::source::Source;
use self::template::{MANIFEST, Platform};
use crate::failure::Failure;
use crate::output::warn;

#[derive(Args)]
pub struct New {
    /// The project's name, and the folder to make. One that exists has to be empty
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Add what this platform needs
    #[arg(long = "for", value_name = "PLATFORM", ignore_case = true)]
    platform: Option<Platform>,
    /// Depend on the toolkit in this checkout or git repository [default: the checkout that this
    /// command was built from, or else this release]
    #[arg(long, value_name = "PATH|GIT_URL")]
    source: Option<String>,
}

impl New {
    pub fn run(self) -> Result<(), Failure> {
        let shown = self.folder.display();
        let folder = std::path::absolute(&self.folder).map_err(Failure::usage)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name::check(&name, self.platform)
            .map_err(|why| Failure::usage(format!("`{name}` cannot name a project: {why}")))?;
        match folder.read_dir().map(|mut files| files.next().is_none()) {
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Ok(false) => return Err(Failure::usage(format!("{shown} has files in it already"))),
            Err(error) => return Err(Failure::usage(format!("cannot use {shown}: {error}"))),
        }

        let source = Source::find(self.source.as_deref())?;
        let mut files = template::files(self.platform, &name);
        if let Some(manifest) = files.get_mut(MANIFEST) {
            *manifest = source.apply(manifest, &name)?;
        }
        // With it, the project begins with the versions that the toolkit is tested with.
        files.extend(source.lock_file().map(|lock| ("Cargo.lock", lock)));
        write_all(&folder, files).map_err(crate::files::unwritable(&self.folder))?;

        let folder = shlex::try_quote(&shown.to_string()).unwrap_or_default().into_owned();
        warn(format_args!("made {name}, on {source}. Next:\n  cd {folder}\n  mcpbelt dev"));
        let builds_elsewhere =
            matches!(self.platform, Some(Platform::Container | Platform::Vercel));
        if builds_elsewhere && matches!(source, Source::Checkout(_)) {
            warn(
                "the platform's build cannot reach that folder. Before you deploy, put `git = \"URL\"` in place of each `path` to it in Cargo.toml.",
            );
        }
        Ok(())
    }
}

/// All or nothing, into a folder that is empty or missing.
fn write_all(
    folder: &Path,
    files: impl IntoIterator<Item = (&'static str, String)>,
) -> io::Result<()> {
    let existed = folder.exists();
    let written = files.into_iter().try_for_each(|(name, text)| {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(file, text)
    });
    if written.is_err() && fs::remove_dir_all(folder).is_ok() && existed {
        fs::create_dir(folder)?;
    }
    written
}
