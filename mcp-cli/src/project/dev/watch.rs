//! Noticing that a file which the server is built from has changed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;

use crate::failure::Failure;
use crate::project::cargo::Project;

/// An editor's save is several changes, and "save all" many.
const SETTLE: Duration = Duration::from_millis(40);

pub struct Sources {
    watcher: RecommendedWatcher,
    changes: mpsc::UnboundedReceiver<PathBuf>,
    package: PathBuf,
    target_directory: PathBuf,
    watched: HashSet<PathBuf>,
    /// What the last build has read: included files too, and the crates that it has by path.
    inputs: HashSet<PathBuf>,
}

impl Sources {
    pub fn watch(project: &Project) -> Result<Self, Failure> {
        let (changed, changes) = mpsc::unbounded_channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // The compiler's reading is an event too.
            let paths = event.into_iter().filter(|it| !it.kind.is_access()).flat_map(|it| it.paths);
            paths.for_each(|path| _ = changed.send(path));
        });
        let unwatchable = |error| Failure::usage(format!("cannot watch for changes: {error}"));
        let mut sources = Self {
            watcher: watcher.map_err(unwatchable)?,
            changes,
            package: project.package.folder().into(),
            target_directory: project.target_directory.clone(),
            watched: HashSet::new(),
            inputs: HashSet::new(),
        };
        for folder in [project.package.folder(), &project.workspace_root] {
            sources.add(folder, RecursiveMode::NonRecursive).map_err(unwatchable)?;
        }
        sources.add_subfolders();
        Ok(sources)
    }

    fn add(&mut self, folder: &Path, mode: RecursiveMode) -> notify::Result<()> {
        if !self.watched.contains(folder) {
            self.watcher.watch(folder, mode)?;
            self.watched.insert(folder.into());
        }
        Ok(())
    }

    /// One by one, since the build folder has thousands of files that change all the time.
    fn add_subfolders(&mut self) {
        self.watched.retain(|folder| folder.is_dir());
        for entry in self.package.read_dir().into_iter().flatten().flatten() {
            let (folder, name) = (entry.path(), entry.file_name());
            let is_sources = folder.is_dir()
                && !name.as_encoded_bytes().starts_with(b".")
                && !["target", "node_modules"].iter().any(|other| name == *other)
                && folder != self.target_directory;
            if is_sources && let Err(error) = self.add(&folder, RecursiveMode::Recursive) {
                crate::output::warn(format_args!("a change may be missed: {error}"));
            }
        }
    }

    /// Reads the dep-info file that Cargo writes beside a program.
    pub fn add_those_of(&mut self, program: &Path) {
        let rule = std::fs::read_to_string(program.with_extension("d")).unwrap_or_default();
        let files = rule.split_once(": ").unwrap_or_default().1.replace("\\ ", "\0");
        let files = files.split_whitespace().map(|file| PathBuf::from(file.replace('\0', " ")));
        self.inputs = files.filter_map(|file| file.canonicalize().ok()).collect();
        self.inputs.retain(|file| !file.starts_with(&self.target_directory));
        let outside = self.inputs.iter().filter(|file| !file.starts_with(&self.package));
        for folder in Vec::from_iter(outside.filter_map(|file| file.parent().map(PathBuf::from))) {
            let _ = self.add(&folder, RecursiveMode::NonRecursive);
        }
    }

    /// Returns at once if there has been a change since it last returned.
    pub async fn changed(&mut self) {
        while let Some(path) = self.changes.recv().await {
            if path.parent() == Some(&self.package) {
                self.add_subfolders();
            }
            // The server may write into its own folder, as it does a log.
            let is_source = path.extension().is_some_and(|it| it == "rs" || it == "toml");
            if is_source || self.inputs.contains(&path) {
                break;
            }
        }
        tokio::time::sleep(SETTLE).await;
        while self.changes.try_recv().is_ok() {}
        self.add_subfolders();
    }
}
