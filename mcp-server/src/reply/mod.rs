//! What a request comes to.

mod encode;

use bytes::Bytes;
pub(crate) use encode::{LISTING_END, write_error, write_json};
use mcpbelt_core::{
    CacheScope, CallToolResult, InputRequired, JsonObject, Outcome, RpcError, Task, Ttl,
    from_value, to_object,
};
use serde::Serialize;
use serde_json::json;

/// What a request comes to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Reply {
    /// A tool's result, which may report a failure.
    Tool(Box<CallToolResult>),
    /// One page of a list.
    Listing(Listing),
    /// Any other result. `resultType`, the server's name and cache hints are added where missing.
    Result(JsonObject),
    /// The request has to be sent again, with answers.
    InputRequired(Box<InputRequired>),
    /// The call goes on as a task, which is stored by now.
    Task(Box<Task>),
    /// A protocol error.
    Error(Box<RpcError>),
}

/// One page of a list, already serialized.
#[derive(Debug, Clone)]
pub struct Listing {
    pub(crate) field: &'static str,
    /// The items with commas between them, shared with every other reply that lists them.
    pub(crate) items: Bytes,
    pub(crate) next_cursor: Option<String>,
    pub(crate) ttl: Ttl,
    pub(crate) scope: CacheScope,
}

impl Reply {
    #[cfg(feature = "run")]
    pub(crate) fn ends_subscription(&self) -> bool {
        let Self::Result(result) = self else { return false };
        result
            .get("_meta")
            .is_some_and(|meta| meta.get(mcpbelt_core::SUBSCRIPTION_ID_KEY).is_some())
    }

    /// Gives a cacheable result the hints that it must have, so that no handler can forget them.
    pub(crate) fn fill_cache_hints(&mut self) {
        let Self::Result(result) = self else { return };
        let mut given = |hint| result.remove(hint).unwrap_or_default();
        let ttl: Ttl = from_value(given("ttlMs")).unwrap_or_default();
        let scope: CacheScope = from_value(given("cacheScope")).unwrap_or_default();
        result.extend([("ttlMs".to_owned(), json!(ttl)), ("cacheScope".to_owned(), json!(scope))]);
    }
}

impl From<RpcError> for Reply {
    fn from(error: RpcError) -> Self {
        Self::Error(Box::new(error))
    }
}

impl From<CallToolResult> for Reply {
    fn from(result: CallToolResult) -> Self {
        Self::Tool(Box::new(result))
    }
}

impl<T: Serialize> From<Outcome<T>> for Reply {
    fn from(outcome: Outcome<T>) -> Self {
        let result = match outcome {
            Outcome::InputRequired(required) => return Self::InputRequired(required),
            Outcome::Task(task) => return Self::Task(task),
            Outcome::Complete(result) => to_object(result),
            other => to_object(other),
        };
        result.map_or_else(|error| RpcError::internal(error.to_string()).into(), Self::Result)
    }
}
