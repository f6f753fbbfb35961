//! A folder of raw entries with a manifest, from which every reading can be taken again.

mod draft;
mod manifest;
mod seal;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) use self::draft::Draft;
pub use self::manifest::{Gap, Manifest};
use crate::Error;
use crate::census::Census;
use crate::entry::Entry;
use crate::error::At;
use crate::listed::{ListedServer, ServerGrouper};
use crate::reading::Tally;

const ENTRIES: &str = "entries.jsonl";
pub(crate) const MANIFEST: &str = "manifest.json";
const SUMS: &str = "SHA256SUMS";

const ALTERED: &str = "it has changed since the snapshot was made: its SHA-256 does not match";

/// The registry's entries at one time. Its methods read files, and block.
///
/// ```
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let report = registry_probe::Snapshot::open("2026-12")?.report()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Snapshot {
    folder: PathBuf,
    manifest: Manifest,
    pub(crate) manifest_sha256: String,
}

impl Snapshot {
    /// The files in its folder that make it up.
    pub const FILES: &[&str] = &[ENTRIES, MANIFEST, SUMS];
    /// The file beside those in which counts of downloads are kept.
    pub const DOWNLOADS: &str = "downloads.jsonl";
    /// The one in which a survey of endpoints is kept, by default.
    pub const ENDPOINTS: &str = "endpoints.jsonl";

    /// Reads the manifest in a folder, and checks its digest.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let folder = folder.into();
        let file = folder.join(MANIFEST);
        if !file.exists() {
            return Err(if folder.join(draft::NAME).exists() {
                Error::Incomplete(folder)
            } else if folder.exists() {
                Error::content(&folder, "it is not a snapshot: it has no manifest.json")
            } else {
                Error::Invalid(format!("there is no folder {}", folder.display()))
            });
        }
        let bytes = fs::read(&file).at(&file)?;
        let unreadable = |error| Error::content(&file, format!("it is not a manifest: {error}"));
        let manifest: Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if manifest["format"].as_u64().is_some_and(|format| format > manifest::FORMAT.into()) {
            return Err(Error::content(&file, "a later release of registry-probe has written it"));
        }
        let manifest: Manifest = serde_json::from_value(manifest).map_err(unreadable)?;
        let recorded = fs::read_to_string(folder.join(SUMS)).at(&folder.join(SUMS))?;
        let snapshot = Self::new(folder, manifest, &bytes);
        if !recorded.lines().eq(snapshot.sums().lines()) {
            return Err(Error::content(&file, ALTERED));
        }
        Ok(snapshot)
    }

    fn new(folder: PathBuf, manifest: Manifest, as_written: &[u8]) -> Self {
        Self { folder, manifest, manifest_sha256: HEXLOWER.encode(&Sha256::digest(as_written)) }
    }

    /// In the form that `sha256sum --check` reads.
    fn sums(&self) -> String {
        format!("{}  {ENTRIES}\n{}  {MANIFEST}\n", self.manifest.sha256, self.manifest_sha256)
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where it came from, when, and what it lacks.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(crate) fn census(&self) -> Result<Census, Error> {
        let mut census = Census::new(self.manifest.finished.0);
        self.read(|entry| census.add(&entry))?;
        Ok(census)
    }

    pub(crate) fn tally(&self) -> Tally {
        self.manifest.tally()
    }

    pub(crate) fn require_complete(&self) -> Result<&Self, Error> {
        if self.manifest.is_complete() {
            Ok(self)
        } else {
            Err(Error::Incomplete(self.folder.clone()))
        }
    }

    /// Figures of one source say nothing of a change in another.
    pub(crate) fn require_same_source(&self, other: &Self) -> Result<(), Error> {
        if self.manifest.directory == other.manifest.directory {
            return Ok(());
        }
        let (one, other) = (self.folder.display(), other.folder.display());
        Err(Error::Invalid(format!(
            "{one} and {other} are of different directories, which `overlap` compares"
        )))
    }

    /// Visits the entries in the order of their keys. It fails at the end if they were altered.
    pub(crate) fn read(&self, mut visit: impl FnMut(Entry)) -> Result<(), Error> {
        let path = self.folder.join(ENTRIES);
        let mut file = BufReader::with_capacity(1 << 18, File::open(&path).at(&path)?);
        let (mut line, mut digest) = (String::new(), Sha256::new());
        while file.read_line(&mut line).at(&path)? > 0 {
            digest.update(&line);
            visit(Entry::read(line.trim_end()));
            line.clear();
        }
        if HEXLOWER.encode(&digest.finalize()) == self.manifest.sha256 {
            Ok(())
        } else {
            Err(Error::content(&path, ALTERED))
        }
    }

    /// In the order of their names.
    pub(crate) fn servers(&self) -> Result<Vec<ListedServer>, Error> {
        let (mut grouper, mut servers) = (ServerGrouper::default(), Vec::new());
        self.read(|entry| servers.extend(grouper.add(&entry)))?;
        servers.extend(grouper.finish());
        Ok(servers)
    }
}
