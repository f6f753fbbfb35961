//! `tools/call` on a server that has tasks. A client without the extension follows the task of its
//! call, and has two tools in place of `tasks/*`.

use std::fmt::Display;
use std::sync::Arc;

use mcpbelt_core::{CallToolResult, Content, Outcome, Principal, RpcError, TaskTools, to_object};
use serde_json::json;

use super::change::{cancel, not_found};
use super::create::create_completed;
use super::follow::{FOLLOWING, Follow, Patience};
use super::methods::OwnTask;
use super::{Tasks, has_task_tools};
use crate::base::digest;
use crate::dispatch::{Access, Method, Protected, Registrar};
use crate::extensions::registry::Listed;
use crate::extensions::tools::{CallTool, Tool};
use crate::handler::{Presence, Reply, Request};

/// A server that can have no task keeps the plain method.
pub(super) fn register(tasks: &Arc<Tasks>, registrar: &mut Registrar) {
    let may_have_tasks = has_task_tools(&tasks.tools) || tasks.tools.is_live();
    let Some(call_tool) = tasks.call_tool.clone().filter(|_| may_have_tasks) else { return };
    registrar.method("tools/call", Calls { tasks: tasks.clone(), call_tool });

    // The store holds the list.
    let store = Arc::downgrade(&tasks.env.store);
    tasks.tools.imply(move |tools| {
        let can_be_followed = store.upgrade().is_some_and(|store| store.can_be_followed());
        if !can_be_followed || !tools.values().any(|tool| tool.is_followed()) {
            return Vec::new();
        }
        let definitions = TaskTools::beside(|name| tools.contains_key(name)).definitions();
        definitions.into_iter().map(|tool| (tool.name.clone(), json!(tool))).collect()
    });
}

impl Tasks {
    pub(super) fn tool_names(&self) -> TaskTools {
        TaskTools::beside(|name| self.tools.get(name).is_some())
    }
}

struct Calls {
    tasks: Arc<Tasks>,
    call_tool: CallTool,
}

enum TaskTool {
    Wait,
    Cancel,
}

enum Target {
    Tool(Arc<Tool>),
    Task(TaskTool, Box<OwnTask>),
    /// One of those two, with no task of the caller's. This is its result.
    Mistake(Box<CallToolResult>),
}

/// The two tools need the access that `tasks/*` need, and none of their own.
impl Protected for Target {
    fn access(&self) -> impl IntoIterator<Item = Access<'_>> {
        match self {
            Self::Tool(tool) => Some(Listed::access(&**tool)),
            Self::Task(_, task) => task.access().into_iter().next(),
            Self::Mistake(_) => None,
        }
    }
}

impl Method for Calls {
    type Target = Target;

    async fn find(&self, request: &mut Request) -> Result<Target, RpcError> {
        let name = request.name().filter(|name| self.tasks.tools.get(name).is_none());
        match name.and_then(|name| self.task_tool(name)) {
            Some(tool) => Box::pin(self.find_task(request, tool)).await,
            None => self.call_tool.find(request).await.map(Target::Tool),
        }
    }

    async fn answer(&self, target: Target, request: Request) -> Result<Reply, RpcError> {
        match target {
            Target::Tool(tool) if tool.endpoint.task.is_none() => {
                self.call_tool.answer(tool, request).await
            }
            Target::Tool(tool) if !request.declares_tasks() => {
                Box::pin(self.call_and_follow(tool, request)).await
            }
            Target::Tool(tool) if request.is_legacy() => {
                Box::pin(self.call_as_task(tool, request)).await
            }
            Target::Tool(tool) => self.call_tool.answer(tool, request).await,
            Target::Task(TaskTool::Wait, task) => {
                Box::pin(Follow::by_id(&self.tasks, task.record, request, Patience::TaskWait)).await
            }
            Target::Task(TaskTool::Cancel, task) => Box::pin(self.cancel(*task)).await,
            Target::Mistake(result) => Ok(Reply::Tool(result)),
        }
    }
}

impl Calls {
    /// Which of the two tools has this name here, if either does.
    fn task_tool(&self, name: &str) -> Option<TaskTool> {
        let (Tasks { tools, env, .. }, names) = (&*self.tasks, self.tasks.tool_names());
        let tool = match name {
            _ if name == names.wait => TaskTool::Wait,
            _ if name == names.cancel => TaskTool::Cancel,
            _ => return None,
        };
        tools.find_map(|tool| tool.is_followed().then_some(()))?;
        env.store.can_be_followed().then_some(tool)
    }

    async fn find_task(&self, request: &mut Request, tool: TaskTool) -> Result<Target, RpcError> {
        let arguments = request.take_arguments()?;
        let Some(id) = arguments["taskId"].as_str().map(str::trim) else {
            let advice = "Invalid arguments: `taskId` must be the id from a result that said it was \
                          not finished.";
            return Ok(Target::Mistake(CallToolResult::error(advice).into()));
        };
        Ok(match self.tasks.find(id, request.principal()).await? {
            Some(task) => Target::Task(tool, task.into()),
            None => Target::Mistake(TaskTools::not_found(id).into()),
        })
    }

    async fn call_and_follow(
        &self,
        tool: Arc<Tool>,
        mut request: Request,
    ) -> Result<Reply, RpcError> {
        let (services, store) = (&*self.tasks.env.services, &self.tasks.env.store);
        let _needs_the_worker = services.shutdown.postpone();
        request.presence.get_or_insert_with(|| Presence::new(services.runtime.now(), false));
        let arguments = request.take_arguments()?;
        let call =
            json!([services.info.name, tool.key(), request.principal().map(Principal::owner)]);
        let purpose = format!("followed task 1 {}", digest([&call, &arguments]));

        let state = request.params.get("requestState").and_then(|state| state.as_str());
        if let Some(sealed) = state.and_then(|state| state.strip_prefix(FOLLOWING)) {
            store.fetch_key().await?;
            let id = services.sealer.open(&purpose, sealed).ok_or_else(|| {
                RpcError::invalid_params(
                    "The requestState was changed, or belongs to another tool, other arguments or \
                     another caller. Send the request again without it.",
                )
            })?;
            let id = String::from_utf8_lossy(&id);
            let task = self.tasks.find(&id, request.principal()).await?;
            let task = task.ok_or_else(|| not_found(&id))?;
            return Follow::after_answers(&self.tasks, task.record, request, purpose).await;
        }

        let follower = request.without_params();
        request.params.insert("arguments".into(), arguments);
        match self.call_tool.answer(tool, request).await? {
            Reply::Task(task) => {
                Follow::from_call(&self.tasks, task.task_id, follower, purpose).await
            }
            reply => Ok(reply),
        }
    }

    /// A client of 2025-11-25 that asks for a task must get one, even if the function never yields.
    async fn call_as_task(&self, tool: Arc<Tool>, request: Request) -> Result<Reply, RpcError> {
        let (env, caller) = (&self.tasks.env, request.without_params());
        // The function must not have its effect where its result could not be kept.
        env.store.open().await?;
        let (result, rules) =
            match (self.call_tool.answer(tool.clone(), request).await?, tool.endpoint.task) {
                (Reply::Tool(result), Some(rules)) => (result, rules),
                (reply, _) => return Ok(reply),
            };
        let lost = |why: &dyn Display| {
            RpcError::internal(format!("The tool has run, but its result could not be kept. {why}"))
        };
        let result = to_object(Outcome::Complete(result)).map_err(|error| lost(&error))?;
        let task = create_completed(env, (tool.key().into(), rules), &caller, result).await;
        Ok(Reply::Task(task.map_err(|error| lost(&error.message))?.into()))
    }

    async fn cancel(&self, task: OwnTask) -> Result<Reply, RpcError> {
        let before = cancel(&self.tasks.env, task.record).await?;
        let text = if before.is_terminal() {
            let wait = self.tasks.tool_names().wait;
            format!("The task had already ended, as {before}. `{wait}` tells how.")
        } else {
            "The task is cancelled. What it had done stays done.".into()
        };
        Ok(CallToolResult::new([Content::text(text)]).into())
    }
}
