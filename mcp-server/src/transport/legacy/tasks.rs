//! The experimental tasks of 2025-11-25, in terms of the Tasks extension.
//!
//! There the client asks for a task, with `task` in its call, and fetches the result with a request
//! that blocks and carries the task's questions. There is no `tasks/list`: anonymous callers cannot
//! be told apart.

use mcpbelt_core::internal::legacy::TASK_RESULT;
use mcpbelt_core::{
    ErrorCode, JsonObject, Outcome, RpcError, Task, TaskStatus, excerpt, from_object,
};
use serde_json::{Value, json};

use super::Session;
use crate::dispatch::require_offered;
use crate::extensions::tasks::has_task_tools;
use crate::handler::{Outbox, Reply, Request};

pub(super) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

pub(super) fn capability() -> Value {
    json!({"cancel": {}, "requests": {"tools": {"call": {}}}})
}

pub(super) fn about(task: &str) -> JsonObject {
    JsonObject::from_iter([("taskId".into(), task.into())])
}

/// A tool's own failure counts as the task's here.
fn shape(task: &Task) -> Value {
    let has_failed = task.result.as_ref().is_some_and(|it| it.get("isError") == Some(&json!(true)));
    let mut shaped = json!({
        "taskId": task.task_id,
        "status": if has_failed { TaskStatus::Failed } else { task.status },
        "createdAt": task.created_at,
        "lastUpdatedAt": task.last_updated_at,
        "ttl": task.ttl_ms,
        "pollInterval": task.poll_interval_ms,
    });
    let failure = has_failed.then_some("The tool has reported an error, which tasks/result gives.");
    if let Some(message) = task.status_message.as_deref().or(failure) {
        shaped["statusMessage"] = message.into();
    }
    shaped
}

fn declare_tasks(request: &mut Request) {
    let capabilities = request.meta.client_capabilities.take().unwrap_or_default();
    request.meta.client_capabilities = Some(capabilities.with_tasks());
}

impl Session {
    pub(super) fn offers_tasks(&self) -> bool {
        self.params.revision.has_experimental_tasks()
            && self.store().can_be_followed()
            && has_task_tools(&self.edge.backend.tools)
    }

    /// A tool's `execution.taskSupport`, unless that is the default.
    pub(super) fn task_support(&self, tool: &str) -> Option<&'static str> {
        let is_offered =
            self.params.revision.has_experimental_tasks() && self.store().can_be_followed();
        let rules = self.edge.backend.tools.get(tool).filter(|_| is_offered)?.endpoint.task?;
        Some(if rules.required { "required" } else { "optional" })
    }

    /// Answers a `tools/call` that has `task`. The tool's own TTL holds, whatever that asks for.
    pub(super) async fn call_as_task(
        &self,
        mut request: Request,
        outbox: Option<&Outbox>,
    ) -> Result<Reply, RpcError> {
        let name = request.name().unwrap_or_default();
        if self.task_support(name).is_none() {
            let problem =
                format!("No tool `{}` runs as a task. Call without `task`.", excerpt(name, 128));
            return Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, problem));
        }
        request.params.remove("task");
        declare_tasks(&mut request);
        Ok(match self.run_rounds(request, outbox).await? {
            Reply::Task(task) => Outcome::Complete(json!({ "task": shape(&task) })).into(),
            other => other,
        })
    }

    /// Answers `tasks/get`, `tasks/cancel` or `tasks/result`.
    pub(super) async fn task_method(
        &self,
        mut request: Request,
        outbox: Option<&Outbox>,
    ) -> Result<Reply, RpcError> {
        require_offered(self.offers_tasks(), &request)?;
        let id: String = request.require("taskId")?;
        if request.method == TASK_RESULT {
            request.params = about(&id);
            let mut reply = self.run_rounds(request, outbox).await?;
            if let Reply::Tool(result) = &mut reply {
                result
                    .meta
                    .get_or_insert_default()
                    .extra
                    .insert(RELATED_TASK.into(), about(&id).into());
            }
            return Ok(reply);
        }
        let mut task = self.get_task(&request, &id).await?;
        if request.method == "tasks/cancel" {
            let had_ended = task.status.is_terminal();
            self.cancel_task(&request, &id).await?;
            task = self.get_task(&request, &id).await?;
            if had_ended || task.status != TaskStatus::Cancelled {
                let status = &shape(&task)["status"];
                return Err(RpcError::invalid_params(format!(
                    "The task has already ended, as {status}."
                )));
            }
        }
        Ok(Outcome::Complete(shape(&task)).into())
    }

    pub(super) async fn get_task(&self, like: &Request, id: &str) -> Result<Task, RpcError> {
        let task = from_object(self.ask_about_task("tasks/get", like, id).await?);
        task.map_err(|error| RpcError::internal(format!("The server's task is invalid: {error}")))
    }

    pub(super) async fn cancel_task(&self, like: &Request, id: &str) -> Result<(), RpcError> {
        self.ask_about_task("tasks/cancel", like, id).await.map(drop)
    }

    async fn ask_about_task(
        &self,
        method: &str,
        like: &Request,
        id: &str,
    ) -> Result<JsonObject, RpcError> {
        let mut request = like.with(method, about(id));
        declare_tasks(&mut request);
        match self.edge.backend.dispatcher.handle(request).await {
            Reply::Result(result) => Ok(result),
            Reply::Error(error) => Err(*error),
            _ => Err(RpcError::internal(format!("The server's answer to {method} is invalid."))),
        }
    }
}
