//! Vectors that were computed before, in memory and in a file for each model.
//!
//! A file is `MAGIC`, then records, the newest first, then the SHA-256 of the model's digest and
//! all before it. A record is the SHA-256 of a text, then its vector as little-endian `f32`s.
//!
//! A file is only ever replaced whole. When two processes do so at once, one's new vectors are
//! lost, and computed again. Nothing here fails: what cannot be read is a miss.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use super::Vector;

/// A SHA-256.
pub(super) type Key = [u8; 32];

const MAGIC: &[u8] = b"mcpbelt vectors 1\n";
const EXTENSION: &str = "vectors";
/// The size of one model's records. The oldest make way.
const RECORDS_BYTES: usize = 64 << 20;
/// How many models' files a folder keeps.
const FILES: usize = 4;
/// The file is read and written whole. So for less than this share of the records, that is done at
/// most once in the interval, and a process that ends meanwhile leaves those few to be computed again.
const FEW: usize = 64;
const SAVE_INTERVAL: Duration = Duration::from_mins(1);

pub(super) fn key(text: &str) -> Key {
    Sha256::digest(text).into()
}

pub(super) struct Cache {
    model: Key,
    record_bytes: usize,
    /// The newest first.
    records: Vec<(Key, Vector)>,
    saved_at: Option<Instant>,
    /// How many records have come since.
    unsaved: usize,
}

impl Cache {
    pub fn new(model: Key, dimensions: usize) -> Self {
        let record_bytes = size_of::<Key>() + dimensions * size_of::<f32>();
        Self { model, record_bytes, records: Vec::new(), saved_at: None, unsaved: 0 }
    }

    fn is_worth_the_file(&self, records: usize) -> bool {
        records * FEW >= self.records.len()
            || self.saved_at.is_none_or(|at| at.elapsed() >= SAVE_INTERVAL)
    }

    /// Those of these vectors that are known. The folder is read only if memory lacks some.
    pub fn get(&mut self, keys: &[Key], folder: Option<&Path>) -> HashMap<Key, Vector> {
        let wanted: HashSet<_> = keys.iter().collect();
        let is_wanted = |(key, _): &&(Key, Vector)| wanted.contains(key);
        let mut found: HashMap<_, _> = self.records.iter().filter(is_wanted).cloned().collect();
        if found.len() < wanted.len() && self.is_worth_the_file(wanted.len() - found.len()) {
            found.extend(self.read(folder).iter().filter(is_wanted).cloned());
            self.merge(&found, Vec::new());
        }
        found
    }

    /// Keeps these as the newest. `computed` of them are new.
    pub fn put(&mut self, vectors: &HashMap<Key, Vector>, computed: usize, folder: Option<&Path>) {
        self.unsaved += computed;
        if !self.is_worth_the_file(self.unsaved) {
            return self.merge(vectors, Vec::new());
        }
        (self.saved_at, self.unsaved) = (Some(Instant::now()), 0);
        // Another process may have written while these were computed.
        self.merge(vectors, self.read(folder));
        if let Some(folder) = folder
            && let Err(error) = self.write(folder).and_then(|()| prune(folder))
        {
            tracing::warn!("vectors cannot be kept in `{}`: {error}", folder.display());
        }
    }

    fn merge(&mut self, newest: &HashMap<Key, Vector>, stored: Vec<(Key, Vector)>) {
        let all = newest.clone().into_iter().chain(stored).chain(self.records.drain(..));
        let mut seen = HashSet::new();
        let distinct = all.filter(|(key, _)| seen.insert(*key));
        self.records = distinct.take(RECORDS_BYTES / self.record_bytes).collect();
    }

    fn read(&self, folder: Option<&Path>) -> Vec<(Key, Vector)> {
        let read = || {
            let (file, mut bytes) = (File::open(self.path(folder?)).ok()?, Vec::new());
            let largest = MAGIC.len() + RECORDS_BYTES + size_of::<Key>();
            file.take(largest as u64).read_to_end(&mut bytes).ok()?;
            self.decode(&bytes)
        };
        read().unwrap_or_default()
    }

    fn decode(&self, bytes: &[u8]) -> Option<Vec<(Key, Vector)>> {
        let (body, _) =
            bytes.split_last_chunk().filter(|(body, sum)| self.checksum(body) == **sum)?;
        let records = body.strip_prefix(MAGIC)?.chunks_exact(self.record_bytes).map(|record| {
            let (key, vector) = record.split_first_chunk()?;
            Some((*key, vector.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
        });
        records.collect()
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        let mut bytes = MAGIC.to_vec();
        for (key, vector) in &self.records {
            bytes.extend(key);
            bytes.extend(vector.iter().flat_map(|x| x.to_le_bytes()));
        }
        bytes.extend(self.checksum(&bytes));
        crate::files::replace(&self.path(folder), &bytes)
    }

    fn checksum(&self, body: &[u8]) -> Key {
        Sha256::new_with_prefix(self.model).chain_update(body).finalize().into()
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(HEXLOWER.encode(&self.model)).with_extension(EXTENSION)
    }
}

/// Removes the files that were written longest ago, and none that is not named like ours.
fn prune(folder: &Path) -> io::Result<()> {
    let is_digest = |name: &str| name.len() == 64 && name.chars().all(|c| c.is_ascii_hexdigit());
    let ours = fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let (path, written) = (entry.path(), entry.metadata().ok()?.modified().ok()?);
        let is_ours = path.extension()? == EXTENSION && is_digest(path.file_stem()?.to_str()?);
        is_ours.then_some((Reverse(written), path))
    });
    let mut ours: Vec<_> = ours.collect();
    ours.sort();
    for (_, path) in ours.iter().skip(FILES) {
        // Another process may be pruning too.
        let _ = fs::remove_file(path);
    }
    Ok(())
}
