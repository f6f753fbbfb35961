//! The examples that have several modules. The others are one file each.

pub mod invoices;
pub mod logs;

/// Compiles the samples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/guides/agent.md")]
    struct AgentGuide;
    #[doc = include_str!("../../docs/guides/events.md")]
    struct EventsGuide;
    #[doc = include_str!("../../docs/guides/long-work.md")]
    struct LongWorkGuide;
    #[doc = include_str!("../../docs/guides/server.md")]
    struct ServerGuide;
    #[doc = include_str!("../../docs/guides/sign-in.md")]
    struct SignInGuide;
    #[doc = include_str!("../../docs/quick-start.md")]
    struct QuickStart;
    #[doc = include_str!("../../docs/reference/rmcp.md")]
    struct Rmcp;
    #[doc = include_str!("../../docs/reference/security.md")]
    struct Security;
    #[doc = include_str!("../../docs/reference/sign-in.md")]
    struct SignIn;
    #[doc = include_str!("../../docs/reference/telemetry.md")]
    struct Telemetry;
    #[doc = include_str!("../../mcp-client/reference/client.md")]
    struct Client;
    #[doc = include_str!("../../mcp-client/reference/events.md")]
    struct ClientEvents;
    #[doc = include_str!("../../mcp-client/reference/oauth.md")]
    struct ClientOauth;
    #[doc = include_str!("../../mcp-client/reference/openapi.md")]
    struct ClientOpenapi;
    #[doc = include_str!("../../mcp-client/reference/search.md")]
    struct ClientSearch;
    #[doc = include_str!("../../mcp-gateway/reference/embedding.md")]
    struct GatewayEmbedding;
    #[doc = include_str!("../../mcp-server/reference/apps.md")]
    struct ServerApps;
    #[doc = include_str!("../../mcp-server/reference/events.md")]
    struct ServerEvents;
    #[doc = include_str!("../../mcp-server/reference/handlers.md")]
    struct ServerHandlers;
    #[doc = include_str!("../../mcp-server/reference/serving.md")]
    struct ServerServing;
    #[doc = include_str!("../../mcp-server/reference/skills.md")]
    struct ServerSkills;
    #[doc = include_str!("../../mcp-server/reference/tasks.md")]
    struct ServerTasks;
    #[doc = include_str!("../../registry-probe/reference/snapshots.md")]
    struct RegistryProbeSnapshots;

    /// `bench/upgrade` names the manual of an earlier release.
    #[cfg(released_manual)]
    #[doc = include_str!(env!("MCPBELT_RELEASED_MANUAL"))]
    struct Released;
}
