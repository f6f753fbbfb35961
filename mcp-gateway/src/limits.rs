//! The bounds on what outlasts its request. `docs/reference/limits.md` lists them.

use std::time::Duration;

/// The bounds on parked calls: those that go on in the gateway's process after their request has
/// ended; and on the pages of large results, and on webhooks. Change them with [`Gateway::limits`](crate::Gateway::limits).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// Parked calls, with those whose results are kept. One more stays in its request. 1,024.
    pub parked_calls: usize,
    /// How many of those may be one caller's. 256.
    pub parked_per_caller: usize,
    /// The memory of their arguments, open questions and results together. It is a part of the server's
    /// `bytes_in_flight`. 64 MiB.
    pub parked_bytes: usize,
    /// How long a result is kept, and a question waits for its answer. 30 minutes.
    pub parked_ttl: Duration,
    /// How long a process may be silent before other replicas take its calls for lost. 10 seconds.
    pub parked_lease: Duration,
    /// How long a call whose host has timed out or hung up waits for the same call to pick it up.
    /// Then it is cancelled. 1 minute.
    pub parked_grace: Duration,
    /// The pages that one process keeps in the store. Past that a result has only its first. 256 MiB.
    pub stored_page_bytes: usize,
    /// The longest that a server is asked to keep a subscription to webhooks. Until its next refresh, one
    /// outlasts a change of the policy. 10 minutes.
    pub webhook_ttl: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parked_calls: 1024,
            parked_per_caller: 256,
            parked_bytes: 64 * 1024 * 1024,
            parked_ttl: Duration::from_mins(30),
            parked_lease: Duration::from_secs(10),
            parked_grace: Duration::from_mins(1),
            stored_page_bytes: 256 * 1024 * 1024,
            webhook_ttl: Duration::from_mins(10),
        }
    }
}
