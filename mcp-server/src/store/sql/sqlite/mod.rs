//! SQLite: one file, which the processes of one host may share.

mod file;
mod thread;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use file::Files;
use futures_util::{StreamExt, stream};
use rusqlite::ErrorCode;
use thread::Thread;

use super::Sql;
use super::statement::{Cells, Engine, Statement, damaged};
use crate::store::{Hints, OpenMode, Pending, Row, Store, StoreError, StoreErrorKind};

/// SQLite cannot wake another process, so hints are rows of a table, which are looked for this often.
const HINT_POLL: Duration = Duration::from_millis(100);

const HINT_LIFETIME: Duration = Duration::from_secs(10);

/// A mebibyte of free pages is not worth giving back, and as much is moved at a time.
const SPARE_PAGES: u64 = 256;
const PAGES_PER_SHRINK: usize = 256;

/// Reads have a connection of their own, and so never wait for a commit.
struct Sqlite {
    reader: Thread,
    writer: Thread,
}

pub(in crate::store) async fn open(
    path: PathBuf,
    mode: OpenMode,
) -> Result<Arc<dyn Store>, StoreError> {
    let opening = tokio::task::spawn_blocking(move || {
        let (connection, is_in_memory) =
            (file::open(&path, mode)?, path == Path::new(file::IN_MEMORY));
        let writer = Thread::writer(
            connection,
            if is_in_memory { Files::default() } else { Files::at(&path) },
        )?;
        let reader =
            if is_in_memory { writer.clone() } else { Thread::reader(file::connect(&path)?)? };
        Ok(Arc::new(Sql::new(Sqlite { reader, writer })) as _)
    });
    opening.await.map_err(StoreError::other)?
}

impl Engine for Sqlite {
    const NOW: &'static str = "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)";
    const GREATEST: &'static str = "max";
    const SKIP_LOCKED: &'static str = "";
    const HAS_PARALLEL_WRITERS: bool = false;

    fn read(&self, statement: Statement) -> Pending<'_, Vec<Cells>> {
        Box::pin(self.reader.run(vec![statement], Vec::new()))
    }

    fn write<'a>(&'a self, statement: Statement, rows: &'a [Row]) -> Pending<'a, Vec<Cells>> {
        Box::pin(self.writer.run(vec![statement], rows.to_vec()))
    }

    fn transaction(&self, statements: Vec<Statement>) -> Pending<'_, Vec<Cells>> {
        Box::pin(self.writer.run(statements, Vec::new()))
    }

    fn send_hint(log: &str, hint: &str) -> Vec<Statement> {
        let now = Self::NOW;
        let add = format!(
            "INSERT INTO mcpbelt_messages \
             SELECT coalesce(max(id), 0) + 1, {now}, $1, $2 FROM mcpbelt_messages"
        );
        // The newest always stays, so that ids are never used twice and a gap shows a loss.
        let prune = format!(
            "DELETE FROM mcpbelt_messages WHERE id < \
             (SELECT id FROM mcpbelt_messages WHERE sent > {now} - $1 ORDER BY id LIMIT 1)"
        );
        vec![Statement::new(add).text(log).text(hint), Statement::new(prune).millis(HINT_LIFETIME)]
    }

    fn hints<'a>(&'a self, log: &'a str) -> Pending<'a, Option<Hints>> {
        Box::pin(async move {
            let last = Statement::new("SELECT coalesce(max(id), 0) FROM mcpbelt_messages");
            let last = self.read(last).await?.pop().ok_or_else(damaged)?.count()?;
            let reader = HintReader { reader: self.reader.clone(), log: log.into(), last };
            Ok(Some(stream::unfold(reader, HintReader::next).flat_map(stream::iter).boxed()))
        })
    }

    /// A file that release 0.1.0 made cannot shrink. Its free pages are used again all the same.
    fn shrink(&self, limit: usize) -> Pending<'_, usize> {
        Box::pin(async move {
            let free = "SELECT freelist_count FROM pragma_freelist_count, pragma_auto_vacuum WHERE auto_vacuum = 2";
            let free = self.read(Statement::new(free)).await?.pop().map(|mut cells| cells.count());
            if free.transpose()?.unwrap_or(0) < SPARE_PAGES {
                return Ok(0);
            }
            let pages = limit.min(PAGES_PER_SHRINK);
            self.transaction(vec![Statement::new(format!("PRAGMA incremental_vacuum({pages})"))])
                .await?;
            // The file is cut only when the write-ahead log is moved into it.
            self.read(Statement::new("PRAGMA wal_checkpoint(PASSIVE)")).await.map(|_| pages)
        })
    }
}

struct HintReader {
    reader: Thread,
    log: String,
    last: u64,
}

impl HintReader {
    async fn next(mut self) -> Option<(Vec<String>, Self)> {
        tokio::time::sleep(HINT_POLL).await;
        let sql = "SELECT id, deployment, message FROM mcpbelt_messages WHERE id > $1 ORDER BY id";
        let (unread, mut hints) = (Statement::new(sql).count(self.last), Vec::new());
        for mut cells in self.reader.run(vec![unread], Vec::new()).await.ok()? {
            self.last = cells.count().ok().filter(|&id| id == self.last + 1)?;
            if cells.text().ok()? == self.log {
                hints.push(cells.text().ok()?);
            }
        }
        Some((hints, self))
    }
}

fn failed(error: rusqlite::Error) -> StoreError {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => StoreErrorKind::Full,
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreErrorKind::Unavailable,
        // This is how a full disk shows while the index of the write-ahead log has to grow.
        _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
            return StoreError::new(StoreErrorKind::Full, "the disk is full");
        }
        _ => StoreErrorKind::Other,
    };
    StoreError::new(kind, error)
}
