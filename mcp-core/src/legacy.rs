//! The revisions before 2026-07-28, in which a session begins with `initialize`.
//!
//! The server and the client each translate these at their edge. Handlers and callers need none
//! of it.

use crate::{
    ClientCapabilities, ErrorCode, Implementation, JsonObject, Method, ServerCapabilities,
    TASKS_EXTENSION,
};

/// How these revisions say that a resource does not exist.
pub const RESOURCE_NOT_FOUND: ErrorCode = ErrorCode(-32002);

/// The request may be sent again once the user has visited the pages in `data.elicitations`.
pub const VISIT_REQUIRED: ErrorCode = ErrorCode(-32042);

/// The notification with which a client ends the handshake.
pub const INITIALIZED: &str = "notifications/initialized";

/// The request of 2025-11-25 that waits for a task's result.
pub const TASK_RESULT: &str = "tasks/result";

/// What a server's legacy edge asks of the server behind it, to resume a stream whose call has
/// become a task. No revision has it.
pub const FOLLOW_TASK: &str = "tasks/follow";

object! {
    /// The parameters of `initialize`.
    pub struct InitializeParams {
        required {
            /// The newest revision that the client speaks.
            protocol_version: String,
        }
        optional {
            /// What it can do, throughout the session. Required on the wire.
            capabilities: ClientCapabilities,
            /// What it says it is. Required on the wire.
            client_info: Implementation,
        }
    }

    /// What a server says of itself when a session begins.
    pub struct InitializeResult {
        required {
            /// The revision of the session.
            protocol_version: String,
        }
        optional {
            /// What it offers. Required on the wire.
            capabilities: ServerCapabilities,
            /// What it says it is. Required on the wire.
            server_info: Implementation,
            /// Advice for a model on how to use the server.
            instructions: String,
        }
    }
}

impl Method for InitializeParams {
    const NAME: &'static str = "initialize";
    type Result = InitializeResult;
}

/// Takes Tasks out of either side's capabilities: the extension, which needs modern results, and
/// the experiment of 2025-11-25, which each edge declares for itself.
pub fn forget_tasks(extensions: &mut Option<JsonObject>, extra: &mut JsonObject) {
    extra.remove("tasks");
    if let Some(all) = extensions {
        all.remove(TASKS_EXTENSION);
        if all.is_empty() {
            *extensions = None;
        }
    }
}
