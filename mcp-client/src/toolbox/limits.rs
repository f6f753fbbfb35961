//! The bounds on what an agent may cost itself. `docs/reference/limits.md` lists them.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// The bounds on what an agent may cost itself. Change them with
/// [`Toolbox::limits`](super::Toolbox::limits).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// The text of one result, and so of each further page of it. 60,000 bytes.
    pub result_bytes: usize,
    /// How much of a result that was cut is kept for reading. 16 MiB.
    pub kept_bytes: usize,
    /// How long it is kept. 30 minutes.
    pub kept_ttl: Duration,
    /// How often a call returns the same, with nothing new in between, before that is flagged. 3.
    pub repeats_flagged: u32,
    /// And before it is stopped. 8.
    pub repeats_stopped: u32,
    /// How long after its last run such a call is stopped for. 1 minute.
    pub repeat_window: Duration,
    /// The least time between a script's polls, which are the repeats of a read-only call past
    /// `repeats_stopped`. 250 milliseconds.
    pub poll_interval: Duration,
    /// How often a script that never pauses may get the same result from such a call. 100.
    pub polls_stopped: u32,
    /// How long a script may take, its calls included, and not counting the wait for answers. 15
    /// minutes.
    pub run_time: Duration,
    /// How much of that it may compute, as against wait for its calls, in each round. 25 seconds.
    pub run_compute_time: Duration,
    /// A script's memory, and the arguments of its calls that have not returned. 128 MiB.
    pub run_memory: usize,
    /// A script's stack. 1 MiB.
    pub run_stack: usize,
    /// A script's calls. 500.
    pub run_calls: usize,
    /// How many of those are in flight at once. The rest wait. 16.
    pub run_parallel: usize,
    /// A script's log. More is left out. 20,000 bytes.
    pub run_log_bytes: usize,
    /// The pictures, sounds and files that a script returns or logs, as Base64. More are left out.
    /// 16 MiB.
    pub run_media_bytes: usize,
    /// The results that a script may have got before a call of its asks something. 2 MiB.
    pub run_journal_bytes: usize,
    /// The rounds of questions that a script may stop for. 30.
    pub run_rounds: u32,
    /// Scripts that run at once. The rest wait, in their own time. 16.
    pub runs: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            result_bytes: 60_000,
            kept_bytes: 16 * MIB,
            kept_ttl: Duration::from_mins(30),
            repeats_flagged: 3,
            repeats_stopped: 8,
            repeat_window: Duration::from_mins(1),
            poll_interval: Duration::from_millis(250),
            polls_stopped: 100,
            run_time: Duration::from_mins(15),
            run_compute_time: Duration::from_secs(25),
            run_memory: 128 * MIB,
            run_stack: MIB,
            run_calls: 500,
            run_parallel: 16,
            run_log_bytes: 20_000,
            run_media_bytes: 16 * MIB,
            run_journal_bytes: 2 * MIB,
            run_rounds: 30,
            runs: 16,
        }
    }
}
