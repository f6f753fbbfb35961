//! A thread that owns a connection. The writes that arrive during one commit share the next, so a
//! busy server pays for far fewer syncs than it has writes.

use std::sync::mpsc;

use rusqlite::types::{ToSql, ValueRef};
use rusqlite::{Connection, Transaction, TransactionBehavior, params_from_iter};
use tokio::sync::oneshot;

use super::super::statement::{Cell, Cells, REPLACE_ROW, Statement};
use super::failed;
use super::file::Files;
use crate::store::{Row, StoreError, StoreErrorKind};

const WRITES_PER_COMMIT: usize = 256;

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Thread(mpsc::Sender<Job>);

struct Job {
    statements: Vec<Statement>,
    /// For the journal of the task `$1`, if the first statement returns anything.
    rows: Vec<Row>,
    reply: oneshot::Sender<Result<Vec<Cells>, StoreError>>,
}

impl Thread {
    pub(super) fn reader(connection: Connection) -> Result<Self, StoreError> {
        Self::spawn(move |jobs| {
            for job in jobs.into_iter().filter(|job| !job.reply.is_closed()) {
                let outcome = job.execute(&connection).map_err(failed);
                let _ = job.reply.send(outcome);
            }
        })
    }

    pub(super) fn writer(connection: Connection, files: Files) -> Result<Self, StoreError> {
        Self::spawn(move |jobs| {
            while let Ok(first) = jobs.recv() {
                let mut waiting = vec![first];
                waiting.extend(jobs.try_iter().take(WRITES_PER_COMMIT - 1));
                // A caller that has given up has been told that its write failed.
                waiting.retain(|job| !job.reply.is_closed());
                commit(&connection, &files, waiting);
            }
        })
    }

    fn spawn(serve: impl FnOnce(mpsc::Receiver<Job>) + Send + 'static) -> Result<Self, StoreError> {
        let (sender, jobs) = mpsc::channel();
        let thread = std::thread::Builder::new().name("mcpbelt-sqlite".into());
        thread.spawn(|| serve(jobs)).map(|_| Self(sender)).map_err(StoreError::other)
    }

    pub(super) async fn run(
        &self,
        statements: Vec<Statement>,
        rows: Vec<Row>,
    ) -> Result<Vec<Cells>, StoreError> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.0.send(Job { statements, rows, reply });
        outcome.await.map_err(|_| StoreError::other("the thread of the database has ended"))?
    }
}

fn commit(connection: &Connection, files: &Files, jobs: Vec<Job>) {
    let mut committed = try_commit(connection, &jobs);
    // The write-ahead log may be what fills the disk.
    if committed.as_ref().is_err_and(|error| error.kind() == StoreErrorKind::Full)
        && connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").is_ok()
    {
        committed = try_commit(connection, &jobs);
    }
    match committed {
        Ok(_) if let Err(error) = files.check() => fail(jobs, &error),
        Ok(results) => {
            for (job, rows) in jobs.into_iter().zip(results) {
                let _ = job.reply.send(Ok(rows));
            }
        }
        // One write that does not fit on the disk is no reason to fail the others.
        Err(error) if jobs.len() > 1 && error.kind() != StoreErrorKind::Unavailable => {
            jobs.into_iter().for_each(|job| commit(connection, files, vec![job]));
        }
        Err(error) => fail(jobs, &error),
    }
}

fn try_commit(connection: &Connection, jobs: &[Job]) -> Result<Vec<Vec<Cells>>, StoreError> {
    let transaction =
        Transaction::new_unchecked(connection, TransactionBehavior::Immediate).map_err(failed)?;
    let results = jobs.iter().map(|job| job.execute(&transaction)).collect::<Result<_, _>>();
    results.and_then(|results| transaction.commit().map(|()| results)).map_err(failed)
}

fn fail(jobs: Vec<Job>, error: &StoreError) {
    for job in jobs {
        let _ = job.reply.send(Err(error.clone()));
    }
}

impl Job {
    fn execute(&self, connection: &Connection) -> rusqlite::Result<Vec<Cells>> {
        let Some((first, rest)) = self.statements.split_first() else { return Ok(Vec::new()) };
        let found = query(connection, first)?;
        if !found.is_empty() && !self.rows.is_empty() {
            let sql = format!("INSERT INTO mcpbelt_journal VALUES (?, ?, ?) {REPLACE_ROW}");
            let mut insert = connection.prepare_cached(&sql)?;
            for Row { key, value } in &self.rows {
                insert.execute((bound(&first.parameters[0]), key, value))?;
            }
        }
        for statement in rest {
            query(connection, statement)?;
        }
        Ok(found)
    }
}

fn query(connection: &Connection, statement: &Statement) -> rusqlite::Result<Vec<Cells>> {
    let Statement { sql, parameters } = statement;
    // SQLite takes `$2` for a name, and numbers names in the order in which they appear.
    let mut prepared = connection.prepare_cached(&sql.replace('$', "?"))?;
    let columns = prepared.column_count();
    let cells = |row: &rusqlite::Row| (0..columns).map(|at| cell(row.get_ref(at)?)).collect();
    prepared.query_map(params_from_iter(parameters.iter().map(bound)), cells)?.collect()
}

fn cell(value: ValueRef) -> rusqlite::Result<Cell> {
    Ok(match value {
        ValueRef::Integer(integer) => Cell::Integer(Some(integer)),
        value => Cell::Text(value.as_str_or_null()?.map(str::to_owned)),
    })
}

/// The trait's own method differs between the versions of rusqlite that we take.
fn bound(cell: &Cell) -> &dyn ToSql {
    match cell {
        Cell::Integer(integer) => integer,
        Cell::Text(text) => text,
    }
}
