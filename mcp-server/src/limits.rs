//! The bounds on what a request may cost. `docs/limits.md` lists them with their errors.

use std::time::Duration;

use mcpbelt_core::RpcError;
use serde_json::Value;

const MIB: usize = 1024 * 1024;

/// The bounds on what a request may cost. Change them with [`Server::limits`].
///
/// [`Server::limits`]: crate::Server::limits
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one request. 4 MiB.
    pub message_bytes: usize,
    /// The size of all requests that are being read or served. 64 MiB.
    pub bytes_in_flight: usize,
    /// How deep a parameter may nest. 64; the JSON parser itself stops at 128.
    pub depth: usize,
    /// Open connections of the server's own listener. 16,384.
    pub connections: usize,
    /// Requests in flight over stdio. 1,024.
    pub stdio_calls: usize,
    /// Items on one page of a list. 1,000.
    pub page_size: usize,
    /// Notifications of one request that wait for a slow client. 256.
    pub queued_notifications: usize,
    /// Resources that one subscription may name. 1,000.
    pub subscribed_resources: usize,
    /// Rounds of questions in one call. 32.
    pub rounds: u32,
    /// The size of a `requestState`. 256 KiB.
    pub state_bytes: usize,
    /// How long a question may wait for its answer. 30 minutes.
    pub state_lifetime: Duration,
    /// How long a peer may take to send its headers, to send its body, or to take more of a reply.
    /// An idle connection is closed after as long. 30 seconds.
    pub io_timeout: Duration,
    /// How long a handler may run in one round. 1 hour.
    pub call_timeout: Duration,
    /// How long a step in flight may go on after its caller has left. 10 seconds.
    pub step_grace: Duration,
    /// How long a subscription lasts before the client has to open another. 15 minutes.
    pub listen_lifetime: Duration,
    /// How long an HTTP reply may be silent before a comment is sent for proxies. 15 seconds.
    pub keep_alive: Duration,
    /// How long calls in flight may go on after the server is told to stop. 25 seconds.
    pub shutdown_grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 4 * MIB,
            bytes_in_flight: 64 * MIB,
            depth: 64,
            connections: 16_384,
            stdio_calls: 1_024,
            page_size: 1_000,
            queued_notifications: 256,
            subscribed_resources: 1_000,
            rounds: 32,
            state_bytes: MIB / 4,
            state_lifetime: Duration::from_secs(30 * 60),
            io_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(60 * 60),
            step_grace: Duration::from_secs(10),
            listen_lifetime: Duration::from_secs(15 * 60),
            keep_alive: Duration::from_secs(15),
            shutdown_grace: Duration::from_secs(25),
        }
    }
}

impl Limits {
    pub(crate) fn too_large(&self) -> RpcError {
        RpcError::invalid_request(format!(
            "The request is larger than {} bytes, the server's limit `message_bytes`. Send less.",
            self.message_bytes
        ))
    }

    pub(crate) fn check_depth(&self, parameter: &Value) -> Result<(), RpcError> {
        if !is_deeper(parameter, self.depth) {
            return Ok(());
        }
        Err(RpcError::invalid_params(format!(
            "A parameter is nested more than {} deep, the server's limit `depth`. Flatten it.",
            self.depth
        )))
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| is_deeper(item, levels - 1)),
        _ => false,
    }
}
