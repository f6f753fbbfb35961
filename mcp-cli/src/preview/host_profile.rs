//! The kind of host that the page passes for.

use mcpbelt_client::Builder;
use mcpbelt_client::protocol::{ClientCapabilities, Revision};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HostProfile {
    /// `None` for the newest that the server has.
    pub revision: Option<Revision>,
    pub tasks: bool,
    pub elicitation: bool,
    pub views: bool,
}

impl Default for HostProfile {
    fn default() -> Self {
        Self { revision: None, tasks: true, elicitation: true, views: true }
    }
}

impl HostProfile {
    pub fn apply(self, mut builder: Builder) -> Builder {
        if let Some(revision) = self.revision {
            builder = builder.revision(revision);
        }
        builder.capabilities(|declared| {
            let mut wanted = ClientCapabilities::new();
            wanted.elicitation = declared.elicitation.take().filter(|_| self.elicitation);
            if self.tasks {
                wanted = wanted.with_tasks();
            }
            *declared = if self.views { wanted.with_apps() } else { wanted };
        })
    }
}
