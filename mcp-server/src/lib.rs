//! A server for the Model Context Protocol, revision 2026-07-28 and those before it. A tool is a
//! plain async function.
//!
//! ```no_run
//! use mcpbelt_server::{Args, Context, Error, Server, Tool, ToolError};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Forget {
//!     /// The note to delete.
//!     title: String,
//! }
//!
//! async fn forget(cx: Context, Args(note): Args<Forget>) -> Result<String, ToolError> {
//!     // The answer may come back to another replica. The function need not know.
//!     cx.confirm("sure", format!("Delete {}?", note.title)).await?;
//!     Ok(format!("Deleted {}.", note.title))
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     Server::new("notes", "1.0.0")
//!         .tool(Tool::new("forget", "Delete a note", forget).destructive())
//!         .run()
//!         .await
//! }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `run` | `Server::new` and `Server::run` on Tokio, with stdio |
//! | `http` (default) | `run`, and a listener of its own |
//! | `sqlite` (default) | `run`, and the store for tasks on one host |
//! | `validation` (default) | Checks of any JSON Schema. Without it a server takes only plain ones, and is 5.6 MB smaller |
//! | `postgres` | `run`, and the store for replicas |
//! | `skills` | `Server::skills`; with `run`, from a folder too |
//! | `webhooks` | `run`, and the delivery of events by webhook |
//! | `auth` | `run`, `policy`, `webhooks`, and access tokens: `Server::issuer` |
//! | `sign-in` | `auth`, and sign-in with GitHub, Google or any provider: `Server::sign_in` |
//! | `policy` | `Policy::parse`, `MCPBELT_POLICY`, and API keys in a file |
//! | `telemetry` | `run`, and OpenTelemetry's spans and metrics |
//! | `contract` | `run`, and the tests for a store of your own |
//! | `axum` | `Server::into_router` |
//! | `lambda` | `run`, which then also serves on AWS Lambda |
//! | `workers` | `Server::new` and `WorkerService` on Cloudflare Workers |
//!
//! Without `run` the crate builds for `wasm32-unknown-unknown`. There `auth`, `sign-in`, `webhooks` and
//! `telemetry` do not add `run`, and need `workers`. On another host than Workers, give it a [`Runtime`] and serve
//! [`Server::into_service`].
//!
//! [`reference`](mod@reference) has the corner cases that the manual leaves out.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

mod base;
mod dispatch;
mod extensions;
mod handler;
#[cfg(all(doc, not(doctest)))]
pub mod reference;
mod replay;
mod server;
pub mod store;
mod transport;

/// The protocol's wire types.
pub use mcpbelt_core as protocol;
pub use mcpbelt_core::{CallToolResult, Content, Policy, Principal, PromptMessage};
#[cfg(feature = "telemetry")]
pub use mcpbelt_telemetry as telemetry;

#[cfg(feature = "run")]
pub use self::base::Tokio;
#[cfg(all(feature = "workers", target_family = "wasm"))]
pub use self::base::detach;
pub use self::base::variables::VARIABLES;
pub use self::base::{Charge, Error, Limits, Runtime};
pub use self::dispatch::{AuditEntry, Next};
pub use self::extensions::Partial;
pub use self::extensions::apps::{Permission, View};
pub use self::extensions::prompts::Prompt;
pub use self::extensions::registry::Live;
pub use self::extensions::resources::{Resource, ResourceTemplate};
#[cfg(feature = "skills")]
pub use self::extensions::skills::{SkillProblem, SkillWarning, Skills};
pub use self::extensions::subscriptions::ResourceUpdates;
pub use self::extensions::tasks::Role;
pub use self::extensions::tools::Tool;
pub use self::handler::{
    Args, Attempt, Attempts, Caller, Context, Departure, Extract, FromCaller, Handler, IntoResult,
    Json, Listing, Notifier, Reply, Request, State, ToolError,
};
pub use self::replay::AskError;
#[cfg(feature = "run")]
pub use self::server::Exposure;
#[cfg(all(feature = "workers", target_family = "wasm"))]
pub use self::server::WorkerService;
pub use self::server::{Module, Server};
pub use self::transport::function::FunctionService;
#[cfg(feature = "sign-in")]
pub use self::transport::http::auth::sign_in::{AccessToken, ProviderToken, SignIn, User};
#[cfg(feature = "auth")]
pub use self::transport::http::auth::{Dpop, Issuer, TokenError, TokenVerifier};
pub use self::transport::http::{Body, HttpService};

/// Telling clients that something has happened. Begin at [`EventType`](events::EventType).
pub mod events {
    #[cfg(feature = "webhooks")]
    pub use crate::extensions::events::webhooks::{Sending, WebhookSender};
    pub use crate::extensions::events::{Cursor, Emitter, Event, EventName, EventPage, EventType};
}

/// Letting callers connect their own accounts at other services, in a browser. Begin at
/// [`Connector`](connect::Connector).
#[cfg(feature = "sign-in")]
pub mod connect {
    pub use crate::transport::http::auth::connect::{
        Connecting, Connection, Connections, Connector, Link, PendingLogin,
    };
}

/// What you need to write an [`Extension`](extension::Extension) of your own.
pub mod extension {
    pub use crate::dispatch::{Access, Extension, Method, Protected, Registrar, Requirements};
    pub use crate::handler::CheckLevel;
}
