//! Opening a SQLite file, and bringing its tables up to date.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::super::schema::{self, Version};
use super::failed;
use crate::store::{OpenMode, StoreError, StoreErrorKind};

/// The path that gives a store in memory, which is for tests.
pub(super) const IN_MEMORY: &str = ":memory:";

/// How long another process may hold the write lock before a write is given up.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Room for every statement that the store has.
const PREPARED_STATEMENTS: usize = 48;

pub(super) fn connect(path: &Path) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
    // With less than `FULL`, a power cut could lose a task whose id has been given out. On macOS
    // it could without `fullfsync` too.
    let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; \
                    PRAGMA journal_size_limit = 4194304;";
    connection.execute_batch(settings).map_err(failed)?;
    Ok(connection)
}

/// Nothing is written to a file until it is known to be a database that this release can use.
pub(super) fn open(path: &Path, mode: OpenMode) -> Result<Connection, StoreError> {
    match mode {
        _ if path == Path::new(IN_MEMORY) => {}
        OpenMode::Create => create(path).map_err(refused)?,
        OpenMode::Existing if !path.is_file() => return Err(schema::no_store()),
        OpenMode::Existing => {}
    }
    let mut connection = connect(path)?;
    let version = version(&connection).map_err(failed)?;
    if !version.has_tables() && mode == OpenMode::Existing {
        return Err(schema::no_store());
    }
    let is_behind = version.upgrade()?.is_some();
    if !version.has_tables() && path != Path::new(IN_MEMORY) {
        // This lets the file shrink. Where it fails, another process is making the file, and has set it.
        let _ = connection.pragma_update(None, "auto_vacuum", "INCREMENTAL");
    }
    use_write_ahead_log(&connection)?;
    if is_behind {
        migrate(&mut connection)?;
    }
    Ok(connection)
}

/// Only its owner may read it, since it holds arguments and perhaps a key.
fn create(path: &Path) -> io::Result<()> {
    // Closing any handle on a file drops all of the process's locks on it, SQLite's included. So
    // no other thread may get to open the file while this one has it.
    static CREATING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _creating = crate::base::lock(&CREATING);
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(_) if path.is_file() => Ok(()),
        Err(_) if path.is_dir() => Err(io::Error::other("it is a folder; name a file in it")),
        created => created.map(drop),
    }
}

fn refused(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::NotFound => StoreError::other("its folder does not exist"),
        io::ErrorKind::StorageFull => StoreError::new(StoreErrorKind::Full, error),
        _ => StoreError::other(error),
    }
}

fn version(connection: &Connection) -> rusqlite::Result<Version> {
    let highest = |table| {
        if !connection.table_exists(None, table)? {
            return Ok(0);
        }
        connection.query_row(&schema::read_version(table), [], |row| row.get(0))
    };
    Ok(Version { required: highest(schema::VERSIONS)?, added: highest(schema::ADDITIONS)? })
}

/// Where two processes make this change at once, SQLite fails one without waiting.
fn use_write_ahead_log(connection: &Connection) -> Result<(), StoreError> {
    let start = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL").map_err(failed) {
            Err(error)
                if error.kind() == StoreErrorKind::Unavailable
                    && start.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<(), StoreError> {
    let locked =
        connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
    locked.execute_batch(schema::CREATE_VERSIONS).map_err(failed)?;
    if let Some(script) = version(&locked).map_err(failed)?.upgrade()? {
        locked.execute_batch(&script).map_err(failed)?;
    }
    locked.commit().map_err(failed)
}

/// The files that a connection has open. On Unix it goes on writing to them when they are deleted.
#[derive(Default)]
pub(super) struct Files(Vec<(PathBuf, Identity)>);

type Identity = (u64, u64);

#[cfg(unix)]
fn identity(path: &Path) -> Option<Identity> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere an open file cannot be deleted.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<Identity> {
    None
}

impl Files {
    /// The database at `path`, which is open, and its write-ahead log.
    pub(super) fn at(path: &Path) -> Self {
        let Ok(database) = path.canonicalize() else { return Self::default() };
        let mut log = database.clone().into_os_string();
        log.push("-wal");
        let with_identity = |path: PathBuf| identity(&path).map(|identity| (path, identity));
        Self([database, log.into()].into_iter().filter_map(with_identity).collect())
    }

    /// Fails if what is written now would be gone at the next start.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        let Some((path, _)) = self.0.iter().find(|(path, then)| identity(path) != Some(*then))
        else {
            return Ok(());
        };
        Err(StoreError::other(format_args!(
            "{} was deleted or replaced while the server ran, so nothing can be kept; restart the server",
            path.display()
        )))
    }
}
