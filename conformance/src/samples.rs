//! What each release has stored, from `formats/RELEASE/KIND`, for tests that it still opens.

use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../formats");

/// Scratch copies of every release's samples of one kind, and of those that `write` makes today.
///
/// With `MCPBELT_KEEP_SAMPLES` set, today's become this release's, unless it has some.
pub async fn samples(kind: &str, write: impl AsyncFnOnce(&Path)) -> Result<Vec<TempDir>> {
    let today = tempfile::tempdir()?;
    write(today.path()).await;
    let own = Path::new(FORMATS).join(env!("CARGO_PKG_VERSION")).join(kind);
    if std::env::var_os("MCPBELT_KEEP_SAMPLES").is_some() && !own.exists() {
        copy(today.path(), &own)?;
    }
    ensure!(own.exists(), "this release has no `{kind}`; run once with MCPBELT_KEEP_SAMPLES=1");

    let mut all = vec![today];
    for release in Path::new(FORMATS).read_dir()? {
        let kept = release?.path().join(kind);
        if kept.exists() {
            copy(&kept, all.push_mut(tempfile::tempdir()?).path())?;
        }
    }
    Ok(all)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to)?;
        } else if from.extension().is_none_or(|it| it != "lock" && it != "sqlite-shm") {
            std::fs::copy(from, to)?;
        }
    }
    Ok(())
}
