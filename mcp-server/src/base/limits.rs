//! The bounds on what a request or a task may cost. `docs/reference/limits.md` lists them with their errors.

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::Budget;
use mcpbelt_core::internal::SMALL;

use mcpbelt_core::RpcError;
use serde_json::Value;

use super::handler_bug;

const MIB: usize = 1024 * 1024;

/// The bounds on what a request or a task may cost. Change them with [`Server::limits`].
///
/// [`Server::limits`]: crate::Server::limits
///
/// ```
/// let server = mcpbelt_server::Server::new("shop", "1.0.0").limits(|limits| limits.message_bytes = 16 << 20);
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one request. 4 MiB.
    pub message_bytes: usize,
    /// The memory that connections, requests, unsent replies, subscriptions and running tasks hold
    /// together. 176 MiB; on AWS Lambda and Workers, by the function's memory.
    pub bytes_in_flight: usize,
    /// How deep a parameter may nest. 64; the JSON parser itself stops at 128.
    pub depth: usize,
    /// Open connections of the server's own listener. 16,384.
    pub connections: usize,
    /// Requests in flight over stdio, but for subscriptions. 1,024.
    pub stdio_calls: usize,
    /// Items on one page of a list. 1,000.
    pub page_size: usize,
    /// Notifications of one request that wait for a slow client. 256.
    pub queued_notifications: usize,
    /// Resources and tasks that one subscription may name. 1,000.
    pub subscribed_items: usize,
    /// Rounds of questions in one call. 32.
    pub rounds: u32,
    /// The size of a `requestState`. 256 KiB.
    pub state_bytes: usize,
    /// How long a question may wait for its answer. 30 minutes.
    pub state_ttl: Duration,
    /// What a process without a store remembers of the answers that it was sent. 64 MiB.
    pub used_state_bytes: usize,
    /// How long a peer may take to send its headers, to send its body, or to take more of a reply.
    /// An idle connection is closed after as long. 30 seconds.
    pub io_timeout: Duration,
    /// How long a handler may run in one round of a request. 1 hour.
    pub call_timeout: Duration,
    /// How long a step in flight may go on after its caller has left. 10 seconds.
    pub step_grace: Duration,
    /// How long a subscription lasts before the client has to open another. 15 minutes.
    pub listen_lifetime: Duration,
    /// How long an HTTP reply may be silent before a comment is sent for proxies. 15 seconds.
    pub keep_alive: Duration,
    /// How long calls in flight may go on after the server is told to stop. 25 seconds.
    pub shutdown_grace: Duration,
    /// Tasks of the whole deployment that have not ended, whether they run, sleep or wait. 10,000.
    pub unfinished_tasks: usize,
    /// How many of those one authenticated caller may have. 1,000.
    pub tasks_per_caller: usize,
    /// Tasks that this process runs at once. 256.
    pub running_tasks: usize,
    /// The stored size of a task's arguments, steps, answers and checkpoints. 64 MiB.
    pub task_journal_bytes: usize,
    /// The size of a task's result. 16 MiB.
    pub task_result_bytes: usize,
    /// How many workers in a row a task may lose without getting further. 5.
    pub task_attempts: u32,
    /// How long a task waits for an answer, a worker or the reading of its result. 24 hours.
    pub task_ttl: Duration,
    /// How long a worker may be silent before its tasks go to another. 10 seconds.
    pub task_lease: Duration,
    /// How long a task may run without finishing a step or saving a checkpoint. 24 hours.
    pub task_stall: Duration,
    /// How long a task's step in flight may go on after the server is told to stop. 1 second.
    pub handover_grace: Duration,
    /// How long a task goes on after the request that followed it has timed out or was hung up on,
    /// before it pauses until the same call comes again. 1 minute.
    pub unattended_grace: Duration,
    /// How long after a task has ended, asked or paused the same call still picks it up. 30 minutes.
    pub retry_window: Duration,
    /// How long one call to the store may take. 10 seconds.
    pub store_timeout: Duration,
    /// Messages in one batch of a 2025-03-26 client. 100.
    pub batch_messages: usize,
    /// Calls of legacy clients that go on after their connections have closed. 1,024.
    pub abandoned_calls: usize,
    /// How long a legacy client's log level and subscriptions are kept. 30 days.
    pub session_ttl: Duration,
    /// Legacy clients whose log levels and subscriptions are kept. 100,000.
    pub sessions: usize,
    /// The size of one event. 255 KiB, so that a webhook's body is within the 256 that receivers take.
    pub event_bytes: usize,
    /// Streams of events that this process holds open. 10,000.
    pub event_streams: usize,
    /// Webhook subscriptions of the whole deployment. 5,000.
    pub webhooks: usize,
    /// How many of those one caller may have. 100.
    pub webhooks_per_caller: usize,
    /// The longest that a webhook subscription lasts without a refresh. 24 hours.
    pub webhook_ttl: Duration,
    /// How long a webhook's endpoint may take to answer. 5 seconds.
    pub webhook_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 4 * MIB,
            bytes_in_flight: 176 * MIB,
            depth: 64,
            connections: 16_384,
            stdio_calls: 1_024,
            page_size: 1_000,
            queued_notifications: 256,
            subscribed_items: 1_000,
            rounds: 32,
            state_bytes: MIB / 4,
            state_ttl: Duration::from_secs(30 * 60),
            used_state_bytes: 64 * MIB,
            io_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(60 * 60),
            step_grace: Duration::from_secs(10),
            listen_lifetime: Duration::from_secs(15 * 60),
            keep_alive: Duration::from_secs(15),
            shutdown_grace: Duration::from_secs(25),
            unfinished_tasks: 10_000,
            tasks_per_caller: 1_000,
            running_tasks: 256,
            task_journal_bytes: 64 * MIB,
            task_result_bytes: 16 * MIB,
            task_attempts: 5,
            task_ttl: Duration::from_hours(24),
            task_lease: Duration::from_secs(10),
            task_stall: Duration::from_hours(24),
            handover_grace: Duration::from_secs(1),
            unattended_grace: Duration::from_secs(60),
            retry_window: Duration::from_secs(30 * 60),
            store_timeout: Duration::from_secs(10),
            batch_messages: 100,
            abandoned_calls: 1_024,
            session_ttl: Duration::from_hours(30 * 24),
            sessions: 100_000,
            event_bytes: 255 * 1024,
            event_streams: 10_000,
            webhooks: 5_000,
            webhooks_per_caller: 100,
            webhook_ttl: Duration::from_hours(24),
            webhook_timeout: Duration::from_secs(5),
        }
    }
}

impl Limits {
    /// Leaves 32 MiB for the program itself, and a third of the rest for what the budget does not see. A
    /// budget that the author has set stays.
    pub(crate) fn fit_into(&mut self, mib: usize) {
        if self.bytes_in_flight == Self::default().bytes_in_flight {
            self.bytes_in_flight = (mib.saturating_sub(32) / 3 * 2).saturating_mul(MIB);
        }
    }

    pub(crate) fn too_large(&self) -> RpcError {
        RpcError::invalid_request(format!(
            "The request is larger than {} bytes, the server's limit `message_bytes`. Send less.",
            self.message_bytes
        ))
    }

    pub(crate) fn check_journal(&self, bytes: usize) -> Result<(), RpcError> {
        if bytes <= self.task_journal_bytes {
            return Ok(());
        }
        Err(handler_bug(format!(
            "The task's journal has passed {} bytes, the server's limit `task_journal_bytes`. \
             Return less from its steps, or keep a checkpoint in place of a step for each turn.",
            self.task_journal_bytes
        )))
    }

    pub(crate) fn check_result(&self, result: &impl serde::Serialize) -> Result<(), RpcError> {
        let mut json = Vec::new();
        crate::base::write_json(&mut json, result);
        if json.len() <= self.task_result_bytes {
            return Ok(());
        }
        Err(handler_bug(format!(
            "The task ran, but its result of {} bytes is over the server's limit \
             `task_result_bytes` of {}. Return a link to what is large.",
            json.len(),
            self.task_result_bytes
        )))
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

impl Limits {
    /// A new budget of `bytes_in_flight`. However low that is set, the largest message fits if it is text.
    pub fn budget(&self) -> Arc<Budget> {
        let least = self.message_bytes.saturating_mul(3).saturating_add(4 * SMALL);
        Budget::new(self.bytes_in_flight.max(least))
    }
}
