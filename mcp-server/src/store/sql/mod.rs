//! The store in SQL, written once for SQLite and PostgreSQL.
//!
//! A condition says `expires + 0` to keep the planner off the index on `expires`, through which it
//! would read every row that has not expired.

mod log;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
mod quota;
mod schema;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;
mod statement;
mod sweep;
mod tasks;
mod values;

use quota::Credits;
use statement::{Cells, Engine, Statement};

use super::{Row, StoreError};

/// A write deletes up to this many expired rows for each that it adds, so that a table shrinks
/// even where nobody sweeps it.
const TRIMMED_PER_ROW: usize = 8;

struct Sql<E>(E, Credits);

fn row(mut cells: Cells) -> Result<Row, StoreError> {
    Ok(Row { key: cells.text()?, value: cells.text()? })
}

impl<E: Engine> Sql<E> {
    fn new(engine: E) -> Self {
        Self(engine, Credits::default())
    }

    fn trim(table: &str, primary_key: &str, rows_added: usize) -> Statement {
        Self::delete_expired(table, primary_key, rows_added * TRIMMED_PER_ROW)
    }
}
