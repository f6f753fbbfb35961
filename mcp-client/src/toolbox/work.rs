//! Work that goes on at its server, with no call open: all that it takes to find it again.

use mcpbelt_core::{JsonObject, Unfinished};
use serde::{Deserialize, Serialize, Serializer};

/// What a call has turned out to run, and so what the policy judges its result by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Callee {
    /// A server's tool, for a model.
    #[non_exhaustive]
    Tool {
        /// The server's name in the catalog.
        server: String,
        /// That server's name for the tool.
        tool: String,
    },
    /// A script.
    Script,
    /// A server's tool, for a view. A view cannot be told that its call is not finished.
    View,
}

/// A call that goes on at its server, which any toolbox with that server can
/// [wait for](super::Round::wait_for) or [cancel](super::Round::cancel).
///
/// Whoever has it gets the result. Seal it for its caller before it leaves the process.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct UpstreamWork {
    pub(super) server: String,
    pub(super) tool: String,
    pub(super) handle: Handle,
    pub(super) keep_structured: bool,
}

impl UpstreamWork {
    /// The tool that does it.
    pub fn callee(&self) -> Callee {
        Callee::Tool { server: self.server.clone(), tool: self.tool.clone() }
    }
}

/// As an array, since a model has to copy it once it is sealed.
impl Serialize for UpstreamWork {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.server, &self.tool, &self.handle, self.keep_structured).serialize(serializer)
    }
}

/// What has come of [cancelling](super::Round::cancel) work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cancellation {
    /// It is stopped.
    Cancelled,
    /// It had ended, and its result can still be had.
    TooLate,
    /// Its server does not know it.
    NotFound,
}

/// What its server knows the work by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Handle {
    Task(String),
    Unfinished(Ticket),
}

/// What a server's "not finished" has said: the id, and the tools that take it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub(super) id: String,
    pub(super) wait: String,
    pub(super) cancel: String,
}

impl From<Unfinished> for Ticket {
    fn from(Unfinished { task_id, tools, .. }: Unfinished) -> Self {
        Self { id: task_id, wait: tools.wait, cancel: tools.cancel }
    }
}

impl Ticket {
    /// The `params` of a call of one of its two tools.
    pub(super) fn params(&self, tool: &str) -> JsonObject {
        let arguments = serde_json::json!({ "taskId": self.id });
        JsonObject::from_iter([("name".into(), tool.into()), ("arguments".into(), arguments)])
    }
}
