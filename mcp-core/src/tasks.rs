//! The Tasks extension: a call that is answered with an id, and whose result is fetched later.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::read::FromJson;
use crate::shape::{Presence, Shape, Shaped};
use crate::{
    CallToolResult, ClientCapabilities, InputRequest, JsonObject, ResultMeta, RpcError, ShapeError,
    Ttl, from_value,
};

/// The extension's identifier, among the capabilities of both sides.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The key under which an mcpbelt server puts a [`TaskProgress`] into a task's `_meta`. The
/// extension itself has only `statusMessage`.
pub const TASK_PROGRESS_KEY: &str = "mcpbelt/progress";

/// The key under which an mcpbelt server lists a task's latest runs, steps and retries in its `_meta`,
/// if it has `MCPBELT_TIMELINE`.
pub const TASK_TIMELINE_KEY: &str = "mcpbelt/timeline";

/// Where a task stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It is running, or will be.
    Working,
    /// It waits for the answers to its `input_requests`.
    InputRequired,
    /// It has a `result`, which may report the tool's own failure.
    Completed,
    /// It has a protocol `error`.
    Failed,
    /// It was stopped.
    Cancelled,
}

impl TaskStatus {
    /// Whether the task will never change again.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

/// As on the wire.
impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for TaskStatus {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        from_value(text.into())
    }
}

impl FromJson for TaskStatus {}

impl Shaped for TaskStatus {
    const SHAPE: Shape = Shape::read_as::<Self>();
}

object! {
    /// A task at one moment. The reply that creates it has no questions, result or error.
    pub struct Task {
        required {
            /// Names it in later requests. Where callers are anonymous, whoever knows it owns it.
            task_id: String,
            /// Where it stands.
            status: TaskStatus,
            /// When it was created, in ISO 8601.
            created_at: String,
            /// When it last changed, in ISO 8601.
            last_updated_at: String,
            /// How long after its creation it may be discarded. `None` for never.
            ttl_ms: Option<Ttl>,
        }
        optional {
            /// A few words on what it is doing, or on why it ended.
            status_message: String,
            /// How long to wait before asking again.
            poll_interval_ms: Ttl,
            /// The questions that are still open, by keys that the task never uses twice.
            #[mend(presence(Presence::Significant))]
            input_requests: BTreeMap<String, InputRequest>,
            /// What the call would have returned.
            #[mend(shape(CallToolResult::SHAPE).presence(Presence::Significant))]
            result: JsonObject,
            /// The protocol error that the call would have got.
            #[mend(presence(Presence::Significant))]
            error: RpcError,
            /// The metadata of the result or the notification that carries it.
            meta as "_meta": ResultMeta,
        }
    }

    /// How far a task has got.
    pub struct TaskProgress {
        required {
            /// How much is done.
            progress: f64,
        }
        optional {
            /// How much there is to do, if known.
            total: f64,
        }
    }

    /// The parameters of `tasks/get`.
    pub struct GetTaskParams {
        required {
            /// The task.
            task_id: String,
        }
    }

    /// The parameters of `tasks/update`.
    pub struct UpdateTaskParams {
        required {
            /// The task.
            task_id: String,
            /// The answers to some or all of its `inputRequests`, by key.
            input_responses: JsonObject,
        }
    }

    /// The parameters of `tasks/cancel`.
    pub struct CancelTaskParams {
        required {
            /// The task.
            task_id: String,
        }
    }

    /// A result that says only that the request was taken.
    #[derive(Default)]
    pub struct EmptyResult {
        optional {
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }
}

impl Task {
    /// How far it has got, if its server says so under [`TASK_PROGRESS_KEY`].
    pub fn progress(&self) -> Option<TaskProgress> {
        TaskProgress::deserialize(self.meta.as_ref()?.extra.get(TASK_PROGRESS_KEY)?).ok()
    }
}

impl ClientCapabilities {
    /// Declares the Tasks extension.
    #[must_use]
    pub fn with_tasks(mut self) -> Self {
        let extensions = self.extensions.get_or_insert_default();
        extensions.insert(TASKS_EXTENSION.into(), JsonObject::new().into());
        self
    }

    /// Whether the client can follow a task.
    pub fn has_tasks(&self) -> bool {
        let settings = self.extensions.as_ref().and_then(|all| all.get(TASKS_EXTENSION));
        settings.is_some_and(serde_json::Value::is_object)
    }
}
