//! What a handler's endpoint has to know of tasks. The tasks extension stores and runs them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::{Principal, RpcError, Task};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{HandlerEnv, Request};
use crate::replay::{Journal, Seed};

/// How a tool's calls become tasks.
#[derive(Clone, Copy)]
pub(crate) struct TaskRules {
    pub(crate) required: bool,
    pub(crate) version: u32,
    pub(crate) ttl: Option<Duration>,
    pub(crate) poll_interval: Option<Duration>,
    pub(crate) create: Create,
}

/// Stores a call that has yielded, and returns once any replica would find the task.
type Create =
    for<'r> fn(&'r Arc<HandlerEnv>, &'r Request, Yielded) -> BoxFuture<'r, Result<Task, RpcError>>;

/// A call that has reached `continue_as_task`.
pub(crate) struct Yielded {
    pub(crate) tool: String,
    pub(crate) rules: TaskRules,
    pub(crate) call: StoredCall,
    pub(crate) journal: Journal,
    /// `None` if the call has not asked.
    pub(crate) seed: Option<Seed>,
}

/// What `continue_as_task` does in a run.
#[derive(Clone)]
pub(crate) enum TaskMode {
    /// The handler was not declared to become a task.
    Request,
    /// The client can neither be given a task nor follow one.
    Inline,
    /// It becomes a task if there is a store.
    MayYield,
    MustYield,
    /// It is the task with this id.
    Task(String),
}

/// All that a replica needs, besides the journal, to make the call again. What the caller has
/// sent is kept as JSON, which may be a hundredth of its size.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredCall {
    /// The tool's `task_version`.
    pub(crate) version: u32,
    pub(crate) arguments: Box<RawValue>,
    /// A `RequestMeta`.
    pub(crate) meta: Box<RawValue>,
    /// The caller, as they were when they made it.
    pub(crate) principal: Option<Principal>,
    /// What a raw handler was given besides the arguments.
    pub(crate) responses: Option<Box<RawValue>>,
    pub(crate) own_state: Option<String>,
    /// A digest of the working folder, where only a process in that folder may run the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<String>,
}

impl StoredCall {
    /// Those that are parsed for a run.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &RawValue> {
        [&self.arguments, &self.meta].into_iter().chain(&self.responses).map(|part| &**part)
    }
}
