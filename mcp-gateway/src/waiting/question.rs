//! The `requestState` of a question that a call asks after it has outlasted a request.

use mcpbelt_client::toolbox::UpstreamWork;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::parked::CallId;

/// With the version of what follows. The state of a toolbox is a JSON array, and so never has it.
const PREFIX: &str = "waiting 1 ";

/// Where the answers go, whether they come with `wait_for_task` or with the same call again.
#[derive(Serialize, Deserialize)]
pub(super) enum OpenQuestion {
    Parked {
        id: CallId,
        turn: u32,
    },
    /// `id` is the one that the host knows the work by, and `state` is the toolbox's.
    Upstream {
        work: UpstreamWork,
        id: Option<String>,
        state: String,
    },
}

impl OpenQuestion {
    pub(super) fn write(&self) -> String {
        format!("{PREFIX}{}", json!(self))
    }

    pub(super) fn read(state: &str) -> Option<Self> {
        serde_json::from_str(state.strip_prefix(PREFIX)?).ok()
    }
}
