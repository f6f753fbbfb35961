//! Deleting what has expired, a bounded number of rows at a time.

use super::Sql;
use super::statement::{Engine, Statement};
use crate::store::StoreError;

/// How many rows of a batch are counted for one task, at least. Most have fewer.
const ROWS_PER_TASK: usize = 20;

impl<E: Engine> Sql<E> {
    /// While nothing has expired it only reads. Returns 0 then.
    pub(super) async fn sweep_some(&self, limit: usize) -> Result<usize, StoreError> {
        let tasks = self.sweep_tasks(limit).await?;
        let values = self.sweep_table("mcpbelt_notes", "topic, key", limit).await?;
        let entries = self.sweep_table("mcpbelt_log_entries", "log, seq", limit).await?;
        match tasks + values + entries {
            0 => self.0.shrink(limit).await,
            swept => Ok(swept),
        }
    }

    /// A task goes once its journal has, which for a long one takes many batches.
    async fn sweep_tasks(&self, limit: usize) -> Result<usize, StoreError> {
        let now = E::NOW;
        let oldest = format!(
            "SELECT id FROM mcpbelt_tasks WHERE expires <= {now} ORDER BY expires LIMIT $1"
        );
        let found =
            self.0.read(Statement::new(oldest).count(limit.div_ceil(ROWS_PER_TASK))).await?;
        let mut ids =
            found.into_iter().map(|mut cells| cells.text()).collect::<Result<Vec<_>, _>>()?;
        let Some(first) = ids.first() else { return Ok(0) };
        // The others are taken to be as long as the first, so that a long one has a batch to itself.
        let each = self.rows_of(first, limit).await?.max(ROWS_PER_TASK);
        ids.truncate(limit.div_ceil(each));
        // Two replicas that sweep take their locks in the same order.
        ids.sort();
        let has_expired = format!("id = $1 AND expires + 0 <= {now}");
        // A write that began just before the expiry must not revive a task that lacks some of its rows.
        let bury = format!("UPDATE mcpbelt_tasks SET expires = 0 WHERE {has_expired}");
        // As a range, for which no plan reads the whole journal.
        let rows = format!(
            "DELETE FROM mcpbelt_journal WHERE task = $1 AND key <= (SELECT max(key) FROM ( \
                 SELECT key FROM mcpbelt_journal WHERE task = $1 ORDER BY key LIMIT $2 \
             ) AS batch) AND EXISTS (SELECT 1 FROM mcpbelt_tasks WHERE {has_expired})"
        );
        let task = format!(
            "DELETE FROM mcpbelt_tasks WHERE {has_expired} \
             AND NOT EXISTS (SELECT 1 FROM mcpbelt_journal WHERE task = $1)"
        );
        let mut statements = Vec::new();
        for id in &ids {
            statements.extend(E::HAS_PARALLEL_WRITERS.then(|| Statement::new(&bury).text(&**id)));
            statements.push(Statement::new(&rows).text(&**id).count(limit / ids.len()));
            statements.push(Statement::new(&task).text(&**id));
        }
        self.0.transaction(statements).await.map(|_| ids.len())
    }

    /// Counts a task's rows, up to `limit`.
    async fn rows_of(&self, task: &str, limit: usize) -> Result<usize, StoreError> {
        let count = "SELECT count(*) FROM ( \
                         SELECT key FROM mcpbelt_journal WHERE task = $1 ORDER BY key LIMIT $2 \
                     ) AS batch";
        let found = self.0.read(Statement::new(count).text(task).count(limit)).await?;
        found.into_iter().map(|mut cells| Ok(cells.count()? as usize)).sum()
    }

    async fn sweep_table(
        &self,
        table: &str,
        primary_key: &str,
        limit: usize,
    ) -> Result<usize, StoreError> {
        let any = format!(
            "SELECT expires FROM {table} WHERE expires <= {} ORDER BY expires LIMIT 1",
            E::NOW
        );
        if self.0.read(Statement::new(any)).await?.is_empty() {
            return Ok(0);
        }
        self.0.transaction(vec![Self::delete_expired(table, primary_key, limit)]).await.map(|_| 1)
    }

    /// It waits for no lock, so as the last statement of a transaction it cannot cause a deadlock.
    pub(super) fn delete_expired(table: &str, primary_key: &str, limit: usize) -> Statement {
        let (now, skip_locked) = (E::NOW, E::SKIP_LOCKED);
        let sql = format!(
            "WITH expired AS MATERIALIZED ( \
                 SELECT {primary_key} FROM {table} WHERE expires <= {now} \
                 ORDER BY expires LIMIT $1 {skip_locked} \
             ) \
             DELETE FROM {table} WHERE ({primary_key}) IN (SELECT * FROM expired)"
        );
        Statement::new(sql).count(limit)
    }
}
