//! Changing a task from outside its worker: answering, cancelling, pausing and waking it.

use std::time::Duration;

use mcpbelt_core::{RpcError, TaskStatus, excerpt};

use super::format::{Detail, Writer};
use crate::handler::HandlerEnv;
use crate::store::changes::Change;
use crate::store::{TaskRecord, Update};

/// How often a change is made again because another came first. Each time, someone else's succeeded.
pub(super) const RACES: usize = 100;

pub(super) fn not_found(id: &str) -> RpcError {
    let id = excerpt(id, 100);
    RpcError::invalid_params(format!(
        "Task not found: {id}. It may have expired, or belong to another deployment or caller."
    ))
}

/// Writes what `decide` makes of a task, anew if that has changed in between. Returns the task as
/// `decide` last saw it.
pub(super) async fn change(
    HandlerEnv { store, .. }: &HandlerEnv,
    mut task: TaskRecord,
    decide: impl Fn(&TaskRecord) -> Result<Option<Update>, RpcError>,
) -> Result<TaskRecord, RpcError> {
    let open = store.open().await?;
    for _ in 0..RACES {
        let Some(update) = decide(&task)? else { return Ok(task) };
        if store.call(open.store.update_task(&update)).await? {
            store.hub.publish(&Change::Task(task.id.clone()));
            match update.due_in {
                Some(due_in) => store.wake(&task.id, due_in).await,
                None => store.hub.publish(&Change::Lease(task.id.clone())),
            }
            return Ok(task);
        }
        let changed = store.call(open.store.get_task(&task.id)).await?;
        task = changed.ok_or_else(|| not_found(&task.id))?;
    }
    Err(RpcError::unavailable("The task kept changing meanwhile. Try again."))
}

/// Cancelling needs no worker: the one that holds the task finds that it can no longer write.
pub(super) fn cancellation(task: &TaskRecord, writer: Writer, reason: &str) -> Option<Update> {
    let detail = writer.detail(&Detail::Reason(reason.to_owned()));
    (!task.status.is_terminal())
        .then(|| Update::new(task, None).with_transition(TaskStatus::Cancelled, Some(detail)))
}

/// Returns how the task stood before.
pub(super) async fn cancel(env: &HandlerEnv, task: TaskRecord) -> Result<TaskStatus, RpcError> {
    let cancel = |task: &TaskRecord| {
        Ok(cancellation(task, Writer::new(&env.services, &task.id), "The caller cancelled it."))
    };
    Ok(change(env, task, cancel).await?.status)
}

/// A task that is paused is working, and never falls due.
pub(super) fn is_paused(task: &TaskRecord) -> bool {
    task.status == TaskStatus::Working && task.due.is_none()
}

/// A task that a worker holds is paused by that worker, once its steps in flight are stored.
pub(super) async fn pause(env: &HandlerEnv, task: TaskRecord) -> Result<(), RpcError> {
    let is_held = |task: &TaskRecord| task.attempts > 0;
    let pause = |task: &TaskRecord| {
        let paused = Update::new(task, None).with_transition(TaskStatus::Working, None);
        Ok((task.due.is_some() && !is_held(task)).then_some(paused))
    };
    let task = change(env, task, pause).await?;
    if is_held(&task) {
        env.store.hub.publish(&Change::Pause(task.id));
    }
    Ok(())
}

pub(super) async fn unpause(env: &HandlerEnv, task: TaskRecord) -> Result<(), RpcError> {
    let wake = |task: &TaskRecord| {
        let due =
            Update::new(task, Some(Duration::ZERO)).with_transition(TaskStatus::Working, None);
        Ok(is_paused(task).then_some(due))
    };
    change(env, task, wake).await.map(drop)
}
