//! Tasks in SQL.

use std::time::Duration;

use super::quota::Quota;
use super::statement::{Cells, Engine, Statement, damaged};
use super::{Sql, row};
use crate::store::{
    Claim, Created, Filter, NewTask, Pending, Row, StoreError, TaskRecord, TaskStore, Update,
};

/// The columns of a [`TaskRecord`] but its last, `detail`.
const COLUMNS: &str = "id, deployment, tool, owner, status, epoch, attempts, ttl, created, \
                       updated, expires, due, progress";

fn record(mut cells: Cells) -> Result<TaskRecord, StoreError> {
    Ok(TaskRecord {
        id: cells.text()?,
        deployment: cells.text()?,
        tool: cells.text()?,
        owner: cells.text_or_null(),
        status: cells.text()?.parse().map_err(|_| damaged())?,
        epoch: cells.count()?,
        attempts: cells.count()?.try_into().unwrap_or(u32::MAX),
        ttl: Duration::from_millis(cells.count()?),
        created: cells.time()?,
        updated: cells.time()?,
        expires: cells.time()?,
        due: cells.time_or_null(),
        progress: cells.text_or_null(),
        detail: cells.text_or_null(),
    })
}

fn records(rows: Vec<Cells>) -> Result<Vec<TaskRecord>, StoreError> {
    rows.into_iter().map(record).collect()
}

impl<E: Engine> Sql<E> {
    /// Counts from a partial index, so that finished tasks cost nothing however many there are.
    fn unfinished(condition: &str) -> String {
        format!(
            "SELECT count(*) FROM mcpbelt_tasks \
             WHERE {condition} AND status IN ('working', 'input_required') AND expires + 0 > {}",
            E::NOW
        )
    }

    /// The `FROM` and `WHERE` of the tasks that `claim` could take once they are due.
    fn wanted_by(claim: &Claim) -> Statement {
        let tools: Vec<_> = (4..).take(claim.tools.len()).map(|at| format!("${at}")).collect();
        let statement = Statement::new(format!(
            "FROM mcpbelt_tasks WHERE deployment = $1 AND due IS NOT NULL AND expires + 0 > {} \
                 AND attempts >= $2 AND attempts < $3 AND tool IN ({})",
            E::NOW,
            tools.join(", ")
        ))
        .text(&*claim.deployment)
        .count(claim.attempts.start)
        .count(claim.attempts.end);
        claim.tools.iter().fold(statement, |statement, tool| statement.text(&**tool))
    }

    async fn count(&self, quota: &Quota) -> Result<u64, StoreError> {
        let statement = match &quota.owner {
            None => Statement::new(Self::unfinished("deployment = $1")).text(&*quota.deployment),
            Some(owner) => Statement::new(Self::unfinished("deployment = $1 AND owner = $2"))
                .text(&*quota.deployment)
                .text(&**owner),
        };
        self.0.read(statement).await?.pop().ok_or_else(damaged)?.count()
    }

    /// Whether the quota is so far off that the statement which makes a task need not count.
    async fn has_room(&self, quota: &Quota) -> Result<bool, StoreError> {
        if self.1.spend(quota) {
            return Ok(true);
        }
        self.1.grant(quota, self.count(quota).await?);
        Ok(self.1.spend(quota))
    }

    async fn create(&self, task: &NewTask) -> Result<Created, StoreError> {
        let quota = |owner, limit| Quota { deployment: task.deployment.clone(), owner, limit };
        let of_owner = task.owner.clone().map(|owner| quota(Some(owner), task.owner_quota));
        // A statement has to use every parameter that it is given.
        let mut conditions = vec!["$6 >= 0 AND $7 >= 0".to_owned()];
        if !self.has_room(&quota(None, task.deployment_quota)).await? {
            conditions.push(format!("({}) < $6", Self::unfinished("deployment = $2")));
        }
        if let Some(quota) = &of_owner
            && !self.has_room(quota).await?
        {
            conditions
                .push(format!("({}) < $7", Self::unfinished("deployment = $2 AND owner = $4")));
        }
        let (now, conditions) = (E::NOW, conditions.join(" AND "));
        let statement = Statement::new(format!(
            "INSERT INTO mcpbelt_tasks ({COLUMNS}) \
             SELECT $1, $2, $3, $4, 'working', 0, 0, $5, {now}, {now}, {now} + $5, {now}, NULL \
             WHERE {conditions} RETURNING {COLUMNS}"
        ))
        .text(&*task.id)
        .text(&*task.deployment)
        .text(&*task.tool)
        .text(task.owner.as_deref())
        .millis(task.ttl)
        .count(task.deployment_quota)
        .count(task.owner_quota);
        Ok(match (self.0.write(statement, &task.rows).await?.pop(), &of_owner) {
            (Some(created), _) => Created::Task(Box::new(record(created)?)),
            (None, Some(quota)) if self.count(quota).await? >= quota.limit as u64 => {
                Created::OwnerFull
            }
            (None, _) => Created::DeploymentFull,
        })
    }
}

impl<E: Engine> TaskStore for Sql<E> {
    fn create_task<'a>(&'a self, task: &'a NewTask) -> Pending<'a, Created> {
        Box::pin(self.create(task))
    }

    fn get_task<'a>(&'a self, id: &'a str) -> Pending<'a, Option<TaskRecord>> {
        let now = E::NOW;
        let sql = format!(
            "SELECT {COLUMNS}, detail FROM mcpbelt_tasks WHERE id = $1 AND expires + 0 > {now}"
        );
        let found = self.0.read(Statement::new(sql).text(id));
        Box::pin(async { found.await?.pop().map(record).transpose() })
    }

    fn read_journal<'a>(&'a self, id: &'a str) -> Pending<'a, Vec<Row>> {
        let now = E::NOW;
        let sql = format!(
            "SELECT key, value FROM mcpbelt_journal WHERE task = $1 \
             AND (SELECT expires FROM mcpbelt_tasks WHERE id = $1) > {now}"
        );
        let found = self.0.read(Statement::new(sql).text(id));
        Box::pin(async move { found.await?.into_iter().map(row).collect() })
    }

    fn claim_tasks<'a>(&'a self, claim: &'a Claim) -> Pending<'a, Vec<TaskRecord>> {
        let (now, greatest, skip_locked) = (E::NOW, E::GREATEST, E::SKIP_LOCKED);
        let wanted = Self::wanted_by(claim);
        let (limit, lease) = (wanted.parameters.len() + 1, wanted.parameters.len() + 2);
        let sql = format!(
            "WITH claimed AS MATERIALIZED ( \
                 SELECT id {} AND due <= {now} ORDER BY due LIMIT ${limit} {skip_locked} \
             ) \
             UPDATE mcpbelt_tasks SET epoch = epoch + 1, attempts = attempts + 1, \
                 due = {now} + ${lease}, expires = {greatest}(expires, {now} + ${lease} + ttl) \
             WHERE id IN (SELECT id FROM claimed) \
             RETURNING {COLUMNS}, detail",
            wanted.sql
        );
        let statement = Statement { sql, ..wanted }.count(claim.limit).millis(claim.lease);
        Box::pin(async { records(self.0.write(statement, &[]).await?) })
    }

    fn next_due<'a>(&'a self, claim: &'a Claim) -> Pending<'a, Option<Duration>> {
        let (now, greatest, wanted) = (E::NOW, E::GREATEST, Self::wanted_by(claim));
        let sql = format!("SELECT {greatest}(due - {now}, 0) {} ORDER BY due LIMIT 1", wanted.sql);
        let found = self.0.read(Statement { sql, ..wanted });
        let wait = |mut cells: Cells| cells.count().map(Duration::from_millis);
        Box::pin(async move { found.await?.pop().map(wait).transpose() })
    }

    fn update_task<'a>(&'a self, update: &'a Update) -> Pending<'a, bool> {
        let (now, greatest, transition) = (E::NOW, E::GREATEST, update.transition.as_ref());
        let statement = Statement::new(format!(
            "UPDATE mcpbelt_tasks SET \
                 due = {now} + $3, \
                 expires = {greatest}(expires, {now} + coalesce($3, 0) + ttl), \
                 attempts = coalesce($4, attempts), \
                 progress = coalesce($5, progress), \
                 updated = CASE WHEN $5 IS NULL AND $6 IS NULL THEN updated ELSE {now} END, \
                 status = coalesce($6, status), \
                 detail = CASE WHEN $6 IS NULL THEN detail ELSE $7 END, \
                 epoch = CASE WHEN $6 IS NULL THEN epoch ELSE epoch + 1 END \
             WHERE id = $1 AND epoch = $2 AND expires + 0 > {now} \
             RETURNING epoch"
        ))
        .text(&*update.id)
        .count(update.epoch)
        .millis(update.due_in)
        .integer(update.attempts.map(i64::from))
        .text(update.progress.as_deref())
        .text(transition.map(|to| to.status.to_string()).as_deref())
        .text(transition.and_then(|to| to.detail.as_deref()));
        Box::pin(async { Ok(!self.0.write(statement, &update.rows).await?.is_empty()) })
    }

    fn list_tasks<'a>(&'a self, filter: &'a Filter) -> Pending<'a, Vec<TaskRecord>> {
        let now = E::NOW;
        let statement = Statement::new(format!(
            "SELECT {COLUMNS} FROM mcpbelt_tasks \
             WHERE deployment = coalesce($1, deployment) AND status = coalesce($2, status) \
                 AND expires + 0 > {now} \
             ORDER BY created DESC, id DESC LIMIT $3"
        ))
        .text(filter.deployment.as_deref())
        .text(filter.status.map(|status| status.to_string()).as_deref())
        .count(filter.limit);
        Box::pin(async { records(self.0.read(statement).await?) })
    }

    fn unfinished_deployments(&self) -> Pending<'_, Vec<String>> {
        let now = E::NOW;
        let found = self.0.read(Statement::new(format!(
            "SELECT DISTINCT deployment FROM mcpbelt_tasks \
             WHERE status IN ('working', 'input_required') AND expires + 0 > {now}"
        )));
        Box::pin(async { found.await?.into_iter().map(|mut cells| cells.text()).collect() })
    }

    fn sweep(&self, limit: usize) -> Pending<'_, usize> {
        Box::pin(self.sweep_some(limit))
    }
}
