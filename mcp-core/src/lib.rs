//! The wire types of the Model Context Protocol, revision 2026-07-28.
//!
//! This crate does no I/O and reads no clock. It is strict in what it writes and tolerant in what
//! it reads: absent fields are left out, `null` reads as absent, and unknown fields are kept in
//! each type's `extra`.
//!
//! ```
//! use mcpbelt_core::{CallToolParams, Message};
//!
//! let line = br#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
//!                 "params": {"name": "add", "arguments": {"a": 1, "b": 2}}}"#;
//! let Message::Request(request) = Message::parse(line)? else { panic!("not a request") };
//! let call: CallToolParams = mcpbelt_core::from_object(request.params)?;
//! assert_eq!(call.name, "add");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]
// Sampling, roots and logging are deprecated for users; this crate still has to carry them.
#![allow(deprecated)]

#[macro_use]
mod macros;

mod access;
mod address;
mod apps;
mod budget;
mod cache;
mod capabilities;
mod cards;
mod completion;
mod content;
mod discover;
mod events;
mod flaw;
mod footprint;
pub mod headers;
mod input;
#[doc(hidden)]
pub mod internal;
mod json;
mod jsonrpc;
mod legacy;
mod mend;
mod meta;
mod method;
mod notifications;
mod one_thread;
mod prompts;
mod read;
mod reserved;
mod resources;
mod revision;
mod schema;
mod shape;
mod skills;
mod subscriptions;
mod tasks;
mod text;
mod tools;
mod trace;
mod unfinished;

#[cfg(feature = "policy")]
pub use access::PolicyError;
pub use access::{Action, Decision, Item, Policy, Principal, RateLimit};
pub use apps::*;
pub use budget::{Budget, Charge, NoRoom};
pub use cache::*;
pub use capabilities::*;
pub use completion::*;
pub use content::*;
pub use discover::*;
pub use events::*;
pub use flaw::{Flaw, FlawKind};
pub use footprint::{object_size, parsed_size, value_size};
pub use input::*;
pub use json::{JsonObject, ShapeError, from_object, from_value, to_object};
pub use jsonrpc::{ErrorCode, Message, Rejection, Request, RequestId, Response, RpcError};
pub use meta::*;
pub use method::Method;
pub use notifications::*;
pub use prompts::*;
pub use resources::*;
pub use revision::{PROTOCOL_VERSION, Revision, SUPPORTED_VERSIONS};
pub use skills::*;
pub use subscriptions::*;
pub use tasks::*;
pub use text::{escape_control_chars, excerpt};
pub use tools::*;
pub use trace::TraceContext;
pub use unfinished::*;
