//! Protocol errors and their codes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::read::FromJson;
use crate::shape::{Presence, Shape, Shaped};
use crate::{ClientCapabilities, SUPPORTED_VERSIONS, excerpt};

/// The code of a protocol error. Codes of your own belong outside -32768 to -32000.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ErrorCode(pub i64);

impl ErrorCode {
    /// The message is not JSON.
    pub const PARSE_ERROR: Self = Self(-32700);
    /// The message is not a JSON-RPC request.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The server does not have the method.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The server failed.
    pub const INTERNAL_ERROR: Self = Self(-32603);
    /// The HTTP headers are missing or disagree with the body.
    pub const HEADER_MISMATCH: Self = Self(-32020);
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CLIENT_CAPABILITY: Self = Self(-32021);
    /// The server does not speak the request's revision.
    pub const UNSUPPORTED_VERSION: Self = Self(-32022);
    /// An event type or a subscription does not exist.
    pub const NOT_FOUND: Self = Self(-32023);
    /// The caller may not have these events, or no longer.
    pub const FORBIDDEN: Self = Self(-32024);
    /// A limit or a quota is reached.
    pub const RESOURCE_EXHAUSTED: Self = Self(-32025);
    /// The request is well formed, but asks for an option that is not offered.
    pub const UNSUPPORTED: Self = Self(-32026);
    /// A webhook's endpoint cannot be reached, or has failed its verification.
    pub const CALLBACK_ENDPOINT: Self = Self(-32027);

    /// Whether the specification keeps this code for itself, and has not given it a meaning.
    pub fn is_unassigned(self) -> bool {
        (-32099..Self::CALLBACK_ENDPOINT.0).contains(&self.0)
    }
}

impl FromJson for ErrorCode {}

impl Shaped for ErrorCode {
    const SHAPE: Shape = Shape::Integer;
}

object! {
    /// A protocol error: the request failed before or outside the tool's own work.
    pub struct RpcError {
        required {
            /// What kind of failure it is.
            code: ErrorCode,
            /// What failed, and what to change.
            #[mend(shape(Shape::Prose).presence(Presence::OrText("The error has no message.")))]
            message: String,
        }
        optional {
            /// Detail for a program.
            data or null: Value,
        }
    }
}

impl RpcError {
    /// `-32600`.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// `-32601`.
    pub fn method_not_found(method: &str) -> Self {
        let message = format!(
            "Method not found: `{}`. This server speaks MCP {}; server/discover says what it offers.",
            excerpt(method, 100),
            SUPPORTED_VERSIONS.join(", "),
        );
        Self::new(ErrorCode::METHOD_NOT_FOUND, message)
    }

    /// `-32602`.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// `-32602`, with the URI as data.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::invalid_params(format!("Resource not found: {}", excerpt(uri, 200)))
            .data(json!({ "uri": uri }))
    }

    /// `-32603`.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, message)
    }

    /// `-32603`, with `retryable` as data: the same request may well succeed a little later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::internal(message).data(json!({ "retryable": true }))
    }

    /// Whether the server says that the same request may succeed a little later.
    pub fn is_retryable(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data["retryable"] == true)
    }

    /// `-32020`.
    pub fn header_mismatch(problem: impl fmt::Display) -> Self {
        Self::new(ErrorCode::HEADER_MISMATCH, format!("Header mismatch: {problem}"))
    }

    /// `-32021`, with the capabilities to declare as data.
    pub fn missing_capability(required: &ClientCapabilities) -> Self {
        let required = json!(required);
        let message = format!(
            "This request needs a capability that the client did not declare. \
             Add {required} to `io.modelcontextprotocol/clientCapabilities` in `_meta`."
        );
        Self::new(ErrorCode::MISSING_CLIENT_CAPABILITY, message)
            .data(json!({ "requiredCapabilities": required }))
    }

    /// `-32022`, with the revisions to choose from as data.
    pub fn unsupported_version(requested: &str) -> Self {
        let requested = excerpt(requested, 100);
        let supported = SUPPORTED_VERSIONS.join(", ");
        let message = format!("Unsupported protocol version `{requested}`. Use {supported}.");
        Self::new(ErrorCode::UNSUPPORTED_VERSION, message)
            .data(json!({ "supported": SUPPORTED_VERSIONS, "requested": requested }))
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code.0)
    }
}

impl std::error::Error for RpcError {}
