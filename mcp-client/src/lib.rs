//! A client for the Model Context Protocol, revision 2026-07-28 and those before it.
//!
//! It reaches a server at a URL ([`Http`]), as a child process ([`Stdio`]), over a connection of
//! your own ([`Duplex`], [`Connector`]), or in memory ([`InMemory`]), which is how
//! to test a server of your own without a port:
//!
//! ```
//! use mcpbelt_client::protocol::ElicitResult;
//! use mcpbelt_client::{Client, InMemory};
//! use mcpbelt_server::{Context, Server, Tool, ToolError};
//!
//! async fn launch(cx: Context) -> Result<&'static str, ToolError> {
//!     cx.confirm("go", "Launch?").await?;
//!     Ok("Launched.")
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), mcpbelt_client::Error> {
//! let server = Server::new("pad", "1.0.0").tool(Tool::new("launch", "Lift off", launch));
//! let client = Client::builder()
//!     .on_question(|_| async { Ok(ElicitResult::accept()) })
//!     .connect(InMemory::new(server.into_service()))
//!     .await?;
//! assert_eq!(client.call_tool("launch", ()).await?.text(), "Launched.");
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` (default) | `Http`; `cards`, which reads what a site publishes; and `Zone`, which guards against SSRF |
//! | `stdio` (default) | `Stdio` |
//! | `config` | Both, and `config`, which reads hosts' lists of servers |
//! | `oauth` | `http`, and `auth`: logins, and tokens for programs |
//! | `skills` | `skills`, for a host |
//! | `toolbox` | `config` and `skills`; and `catalog`, `search`, `toolbox` and `export`, for agents |
//! | `telemetry` | `telemetry`, which exports spans and metrics |
//! | `code` | `toolbox`, and its `run_code`, on QuickJS |
//! | `embeddings` | `toolbox`, and search by meaning, with a sentence model |
//! | `webhooks` | `events::WebhookReceiver`, for events that a server posts |
//!
//! [`reference`](mod@reference) has the corner cases that the manual leaves out.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

#[cfg(feature = "http")]
mod address;
mod answers;
#[cfg(feature = "oauth")]
pub mod auth;
mod background;
mod blocking;
mod builder;
mod cache;
mod call;
mod cancel;
#[cfg(feature = "http")]
pub mod cards;
#[cfg(feature = "toolbox")]
pub mod catalog;
mod client;
#[cfg(feature = "config")]
pub mod config;
mod connection;
#[cfg(feature = "http")]
mod decompress;
mod detect;
mod error;
pub mod events;
#[cfg(feature = "toolbox")]
pub mod export;
#[cfg(any(feature = "oauth", feature = "openapi", feature = "skills"))]
mod files;
mod flaws;
mod follow;
mod follower;
mod ids;
mod known_event_types;
mod known_tools;
pub mod layer;
mod legacy;
mod limits;
mod listen;
#[cfg(feature = "config")]
mod markdown;
mod memory;
#[cfg(feature = "http")]
mod network;
#[cfg(feature = "openapi")]
pub mod openapi;
mod pages;
#[cfg(all(doc, not(doctest)))]
pub mod reference;
mod round;
mod round_loop;
#[cfg(feature = "openapi")]
mod schemas;
#[cfg(feature = "toolbox")]
pub mod search;
#[cfg(any(feature = "config", feature = "openapi"))]
mod secret_names;
#[cfg(feature = "skills")]
pub mod skills;
mod stopwatch;
#[cfg(feature = "config")]
pub mod suggest;
mod task_action;
mod tasks;
mod throttle;
#[cfg(feature = "toolbox")]
pub mod toolbox;
mod tools;
mod traffic;
mod transport;
mod unfinished;
mod unparsed;
mod wire;

/// The protocol's wire types.
pub use mcpbelt_core as protocol;
#[cfg(feature = "telemetry")]
pub use mcpbelt_telemetry as telemetry;

#[cfg(feature = "http")]
pub use self::address::{OutOfBounds, Zone};
pub use self::answers::Question;
pub use self::builder::Builder;
pub use self::cache::Cache;
pub use self::call::Call;
pub use self::cancel::drop_as_timeout;
pub use self::client::Client;
pub use self::detect::Era;
pub use self::error::{BoxError, Error};
pub use self::limits::Limits;
pub use self::listen::Subscription;
pub use self::pages::{Page, Pages, Skipped};
pub use self::tasks::{Detached, TaskHandle};
pub use self::traffic::Traffic;
#[cfg(feature = "http")]
pub use self::transport::Http;
#[cfg(feature = "stdio")]
pub use self::transport::Stdio;
pub use self::transport::{Connector, Duplex, InMemory, Transport};

/// Spawns work if that can still be done: a destructor may run after the runtime is gone.
fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(work);
    }
}

/// Spawned work that ends with its owner.
struct AbortOnDrop(tokio::task::AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Locks a mutex. No user code runs under our locks, so a poisoned one still holds sound data.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
