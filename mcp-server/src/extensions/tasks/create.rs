//! Turning a request that has yielded into a task.

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::{JsonObject, Principal, RpcError, Task, TaskStatus};
use serde_json::json;

use super::attendance::{Arrival, Attendance, Attended};
use super::change::change;
use super::format::{Detail, Writer};
use super::id::{new_fingerprint, new_id};
use super::pickup::pick_up;
use super::view::view;
use crate::base::{NEEDS_A_STORE, digest, to_json};
use crate::handler::{HandlerEnv, Request, StoredCall, TaskRules, Yielded};
use crate::store::{Created, NewTask, Row, TaskRecord, Update};

/// The `task_version` of a call that is stored with its result, so that no worker runs it again.
const ALREADY_RUN: u32 = u32::MAX;

/// Stores the call with its journal, unless it has a task already. It returns only once any replica
/// would find that.
pub(super) async fn create(
    env: &Arc<HandlerEnv>,
    request: &Request,
    yielded: Yielded,
) -> Result<Task, RpcError> {
    let HandlerEnv { services, store, .. } = &**env;
    if store.is_lacking() {
        return Err(RpcError::internal(format!("No task was made: {NEEDS_A_STORE}.")));
    }
    let (open, interval) = (store.open().await?, yielded.rules.poll_interval);
    let mut id = new_id(&*services.runtime, yielded.seed.as_ref());
    let follower = request.presence.as_ref().filter(|_| !request.declares_tasks());
    if follower.is_some() {
        id += &fingerprint(request, &yielded);
    }
    // An earlier run from the same state may have died just after it made the task.
    if yielded.seed.is_some()
        && let Some(record) = store.call(open.store.get_task(&id)).await?
    {
        return Ok(view(services, &record, interval)?);
    }
    let Some(follower) = follower else {
        return Ok(view(services, &start(env, id, yielded).await?, interval)?);
    };

    let attended = Attended::new(env, open, &id);
    let owner = request.principal().map(Principal::owner);
    if let Some(record) = pick_up(&attended, &yielded.tool, owner.as_deref()).await? {
        follower.hold(Attendance::new(
            Attended::new(env, open, &record.id),
            Arrival::Again,
            request,
        ));
        return Ok(view(services, &record, interval)?);
    }
    let ttl = yielded.rules.ttl.unwrap_or(services.limits.task_ttl);
    follower.hold(Attendance::new(attended.clone(), Arrival::Making, request));
    // Together, so that a store that commits in groups syncs once. Without its mark a task is only
    // not picked up.
    let (_, record) = tokio::join!(attended.mark(ttl), start(env, id, yielded));
    Ok(view(services, &record?, interval)?)
}

/// What a retry has in common with its first try.
fn fingerprint(request: &Request, Yielded { tool, call, journal, .. }: &Yielded) -> String {
    let StoredCall { version, arguments, responses, own_state, folder, .. } = call;
    let owner = request.principal().map(Principal::owner);
    let caller = (owner, request.delivery.has_one_client, request.meta.caller_key());
    let history = Vec::from_iter(journal.history());
    let sent = (arguments.get(), responses.as_ref().map(|json| json.get()));
    new_fingerprint(&digest([&json!([caller, tool, version, folder, history, sent, own_state])]))
}

async fn start(env: &HandlerEnv, id: String, yielded: Yielded) -> Result<TaskRecord, RpcError> {
    let Yielded { tool, rules, call, mut journal, .. } = yielded;
    // Fixed now, so that a step that a crash repeats has the same idempotency key.
    journal.call_id(&*env.services.runtime);
    let writer = Writer::new(&env.services, &id);
    let rows = journal.into_entries().map(|entry| writer.entry(entry)).collect();
    let record = insert(env, &id, (tool, rules), &call, rows).await?;
    env.store.wake(&id, Duration::ZERO).await;
    Ok(record)
}

/// Makes a task of a call that has its result already, for a client that has to be given one.
pub(super) async fn create_completed(
    env: &HandlerEnv,
    (tool, rules): (String, TaskRules),
    request: &Request,
    result: JsonObject,
) -> Result<Task, RpcError> {
    let (services, detail) = (&*env.services, Detail::Result(result));
    services.limits.check_result(&detail)?;
    let call = StoredCall {
        version: ALREADY_RUN,
        arguments: to_json(&json!({})),
        meta: to_json(&json!({})),
        principal: request.principal().cloned(),
        responses: None,
        own_state: None,
        folder: None,
    };
    let id = new_id(&*services.runtime, None);
    let record = insert(env, &id, (tool, rules), &call, Vec::new()).await?;
    let (task, detail) =
        (view(services, &record, None)?, Writer::new(services, &id).detail(&detail));
    change(env, record, |task| {
        let completed = Update::new(task, None);
        Ok(Some(completed.with_transition(TaskStatus::Completed, Some(detail.clone()))))
    })
    .await?;
    Ok(task)
}

async fn insert(
    HandlerEnv { services, store, .. }: &HandlerEnv,
    id: &str,
    (tool, rules): (String, TaskRules),
    call: &StoredCall,
    mut rows: Vec<Row>,
) -> Result<TaskRecord, RpcError> {
    let (limits, open) = (&services.limits, store.open().await?);
    rows.push(Writer::new(services, id).call(call));
    limits.check_journal(rows.iter().map(|row| row.value.len()).sum())?;
    // One that has run already will not stay among the unfinished.
    let quota = |limit| if call.version == ALREADY_RUN { usize::MAX } else { limit };
    let task = NewTask {
        id: id.into(),
        deployment: open.deployment.clone(),
        tool,
        owner: call.principal.as_ref().map(Principal::owner),
        ttl: rules.ttl.unwrap_or(limits.task_ttl),
        rows,
        deployment_quota: quota(limits.unfinished_tasks),
        owner_quota: quota(limits.tasks_per_caller),
    };
    let (whose, name, limit) = match store.call(open.store.create_task(&task)).await? {
        Created::Task(record) => return Ok(*record),
        Created::DeploymentFull => ("The server has", "unfinished_tasks", task.deployment_quota),
        Created::OwnerFull => ("You have", "tasks_per_caller", task.owner_quota),
    };
    Err(RpcError::unavailable(format!(
        "{whose} {limit} unfinished tasks, the server's limit `{name}`. No task was made; try \
         again when some have ended."
    )))
}
