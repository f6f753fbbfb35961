//! Empty stores of both kinds.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use mcpbelt_conformance::Postgres;
use tempfile::TempDir;

pub struct Stores {
    folder: TempDir,
    files: AtomicU32,
    cluster: Postgres,
}

impl Stores {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir()?, files: 0.into(), cluster: Postgres::new()? })
    }

    pub fn sqlite(&self) -> String {
        let name = format!("{}.sqlite", self.files.fetch_add(1, Ordering::Relaxed));
        format!("sqlite:{}", self.folder.path().join(name).display())
    }

    pub fn postgres(&self) -> Result<String> {
        self.cluster.database()
    }

    /// A count that grows by one with each transaction that writes, since only those are given an id.
    pub fn postgres_writes(&self, address: &str) -> Result<u64> {
        let next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())";
        Ok(self.cluster.execute(address, next_id)?.trim().parse()?)
    }
}
