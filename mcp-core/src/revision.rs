//! The protocol's revisions, and all that differs between them. The next one starts here.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The revision that this crate speaks.
pub const PROTOCOL_VERSION: &str = Revision::LATEST.name();

/// Every revision that a request may name in its `_meta`, newest first.
pub const SUPPORTED_VERSIONS: &[&str] = &[PROTOCOL_VERSION];

/// A revision of the protocol. An older one compares as less.
///
/// Ask it what it has, rather than which one it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Revision {
    /// The first, with stdio and HTTP+SSE.
    #[serde(rename = "2024-11-05")]
    November2024,
    /// Adds Streamable HTTP.
    #[serde(rename = "2025-03-26")]
    March2025,
    /// Adds elicitation.
    #[serde(rename = "2025-06-18")]
    June2025,
    /// The last with sessions.
    #[serde(rename = "2025-11-25")]
    November2025,
    /// The first that is stateless.
    #[serde(rename = "2026-07-28")]
    July2026,
}

impl Revision {
    /// The newest.
    pub const LATEST: Self = Self::July2026;

    /// The newest that opens with `initialize`.
    pub const LATEST_LEGACY: Self = Self::November2025;

    /// That of a legacy request over HTTP which has no `MCP-Protocol-Version`.
    pub const WITHOUT_VERSION_HEADER: Self = Self::March2025;

    /// Every one, the newest first.
    pub const ALL: &[Self] =
        &[Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];

    /// Its name on the wire, which is its date.
    pub const fn name(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// The revision with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|revision| revision.name() == name)
    }

    /// The revision with this name, if it [is a legacy one](Self::is_legacy).
    pub fn legacy(name: &str) -> Option<Self> {
        Self::named(name).filter(|revision| revision.is_legacy())
    }

    /// Whether a client opens with `initialize`, and has a session.
    pub fn is_legacy(self) -> bool {
        self <= Self::LATEST_LEGACY
    }

    /// Whether a message may be a JSON-RPC batch.
    pub fn has_batches(self) -> bool {
        self <= Self::March2025
    }

    /// Whether content may be audio.
    pub fn has_audio(self) -> bool {
        self >= Self::March2025
    }

    /// Whether content may be a link to a resource.
    pub fn has_resource_links(self) -> bool {
        self >= Self::June2025
    }

    /// Whether a tool may have an output schema and `structuredContent`.
    pub fn has_structured_results(self) -> bool {
        self >= Self::June2025
    }

    /// Whether a request over HTTP has to carry `MCP-Protocol-Version`.
    pub fn has_version_header(self) -> bool {
        self >= Self::June2025
    }

    /// Whether a form has a `mode`, titled choices, and fields with several choices.
    pub fn has_rich_forms(self) -> bool {
        self >= Self::November2025
    }

    /// Whether a stream's event may have an id and no message.
    pub fn has_priming_events(self) -> bool {
        self >= Self::November2025
    }

    /// Whether a call may ask for a task with `task`, as it could before the Tasks extension.
    pub fn has_experimental_tasks(self) -> bool {
        self == Self::November2025
    }

    /// Whether a client declares that it takes `includeContext`. Before, all that sampled did.
    pub fn has_sampling_context_capability(self) -> bool {
        self >= Self::November2025
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
