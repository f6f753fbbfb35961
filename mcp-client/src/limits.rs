//! The bounds on what a server may cost its client. `docs/reference/limits.md` lists them.

use std::time::Duration;

use crate::memory::Memory;

/// The bounds on what a server may cost its client. Change them with [`Builder::limits`].
///
/// [`Builder::limits`]: crate::Builder::limits
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// How long a request may go without a reply or a report of progress. 60 seconds.
    pub silence: Duration,
    /// How long one round of a request may take, whatever its progress. 1 hour.
    pub call_timeout: Duration,
    /// How long a task's server may be unreachable before the task is no longer followed. 2 minutes.
    pub outage: Duration,
    /// How long a server may take to start and to say what it offers. 60 seconds.
    pub startup: Duration,
    /// How long `server/discover` may go unanswered before `initialize` is tried too. 3 seconds.
    pub probe: Duration,
    /// How long a legacy server's call is kept open while its question has no answer. 30 minutes.
    pub parked: Duration,
    /// The size of one message. 64 MiB.
    pub message_bytes: usize,
    /// The memory that one message takes once it is parsed, which for tiny objects is a hundred
    /// times its size. 1 GiB.
    pub parsed_bytes: usize,
    /// The same, for a report of progress or a log message. A larger one is dropped. 16 MiB.
    pub log_bytes: usize,
    /// Rounds of questions in one call. 32.
    pub rounds: usize,
    /// How often in a row a list, a read or a subscription is sent again after its connection has
    /// broken. A tool's call never is. 3.
    pub resends: usize,
    /// Pages of one list. 1,000.
    pub pages: usize,
    /// Items of one list. 100,000.
    pub items: usize,
    /// The size of all pages of one list. 128 MiB.
    pub list_bytes: usize,
    /// Notifications of one request that wait to be read, on one connection or in the legacy era; and
    /// the webhooks of one subscription. 1,024.
    pub queued_notifications: usize,
    pub(crate) memory: Memory,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            silence: Duration::from_secs(60),
            call_timeout: Duration::from_secs(60 * 60),
            outage: Duration::from_secs(2 * 60),
            startup: Duration::from_secs(60),
            probe: Duration::from_secs(3),
            parked: Duration::from_secs(30 * 60),
            message_bytes: 64 * 1024 * 1024,
            parsed_bytes: 1024 * 1024 * 1024,
            log_bytes: 16 * 1024 * 1024,
            rounds: 32,
            resends: 3,
            pages: 1_000,
            items: 100_000,
            list_bytes: 128 * 1024 * 1024,
            queued_notifications: 1_024,
            memory: Memory::default(),
        }
    }
}
