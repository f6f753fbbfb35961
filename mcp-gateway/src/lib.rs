//! One MCP server that stands for many. A model sees a few small tools in place of all theirs, and
//! every call passes a policy, approvals and the other guards of a [`Toolbox`].
//!
//! ```no_run
//! use mcpbelt_gateway::{ConfigFile, Gateway};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), mcpbelt_gateway::Error> {
//!     Gateway::new(ConfigFile::new("servers.json"))
//!         .policy_file("policy.toml")
//!         .pin("files/read_*")
//!         .run()
//!         .await
//! }
//! ```
//!
//! [`Gateway::run`] serves stdio or HTTP, as [`Server::run`] does. [`Gateway::into_server`] gives you
//! the server instead, to mount in a router or to test in memory.
//!
//! | Feature | Adds |
//! |---|---|
//! | `code` | The tool `run_code`, on QuickJS. Give the toolbox a `Sandbox::process` if callers are not trusted |
//! | `oauth` | Sign-in; and for [each caller](Gateway::per_caller), a link to connect their account, or a token exchange |
//!
//! Access tokens, PostgreSQL and telemetry are features of `mcpbelt-server`. Search by meaning is a
//! feature of `mcpbelt-client`.
//!
//! [`Toolbox`]: mcpbelt_client::toolbox::Toolbox
//! [`Server::run`]: mcpbelt_server::Server::run
//!
//! [`reference`](mod@reference) has the corner cases that the manual leaves out.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

#[cfg(feature = "oauth")]
mod accounts;
mod audience;
mod builder;
mod config;
#[cfg(feature = "oauth")]
mod credentials;
mod directory;
mod dispatch;
mod error;
mod events;
mod limits;
#[cfg(feature = "oauth")]
mod logins;
mod loops;
mod monitor;
mod mount;
mod pages;
mod per_caller;
mod progress;
mod prompts;
mod rates;
#[cfg(all(doc, not(doctest)))]
pub mod reference;
mod request;
mod resources;
mod servers;
mod subscriptions;
mod tasks;
mod tools;
mod waiting;
mod watch;

pub use self::builder::{Gateway, NAME, client_builder};
pub use self::config::read_policy;
pub use self::error::Error;
pub use self::limits::Limits;
pub use self::monitor::{Calls, DURATION_BOUNDS, Monitor, ServerReport};
pub use self::mount::module;
pub use self::servers::{CallerProfile, ConfigFile, Servers};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
