//! What all the servers of a catalog share: its limits and its other settings.

use std::path::PathBuf;
use std::time::Duration;

use mcpbelt_core::DiscoverResult;
use tokio::sync::{Semaphore, watch};

/// How long a catalog waits for its servers, and how it bears with their failures. Each request is
/// also under the [client's limits](crate::Limits), whose `silence` is the watchdog of a call.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// How long a server's first listing is waited for. It may still come later. 15 seconds.
    pub first_listing: Duration,
    /// How long a list stays fresh if its server gives it no time. 30 seconds.
    pub list_ttl: Duration,
    /// How long the list on disk stands in for a server that has not been started. 24 hours.
    pub dormant_ttl: Duration,
    /// How often a request that is safe to repeat is sent again. 2.
    pub retries: u32,
    /// Failures in a row after which a server is left alone. Requests that were in flight together
    /// fail as one. 5.
    pub breaker_failures: u32,
    /// How long it is left alone. 15 seconds.
    pub breaker_pause: Duration,
    /// How long a server that owes a reply may say nothing before it is pinged, and how long it has
    /// for each ping. 30 seconds.
    pub ping_timeout: Duration,
    /// Unanswered pings in a row after which a server counts as hung, and is restarted or connected
    /// to afresh. With 0 it never does. 5.
    pub hung_pings: u32,
    /// How long a search waits for the model and its vectors, before it goes by words alone. 45
    /// seconds.
    pub model_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            first_listing: Duration::from_secs(15),
            list_ttl: Duration::from_secs(30),
            dormant_ttl: Duration::from_hours(24),
            retries: 2,
            breaker_failures: 5,
            breaker_pause: Duration::from_secs(15),
            ping_timeout: Duration::from_secs(30),
            hung_pings: 5,
            model_wait: Duration::from_secs(45),
        }
    }
}

type ExcludeIf = dyn Fn(&DiscoverResult) -> Option<String> + Send + Sync;

pub(super) struct Settings {
    pub(super) client: crate::Builder,
    pub(super) limits: Limits,
    pub(super) tool_silence: Option<Duration>,
    pub(super) folder: Option<PathBuf>,
    pub(super) exclude_if: Box<ExcludeIf>,
    #[cfg(feature = "embeddings")]
    pub(super) model: Option<crate::search::Model>,
    pub(super) first_syncs: Semaphore,
    /// Grows with every change to what is offered.
    pub(super) generation: watch::Sender<u64>,
}

impl Settings {
    pub(super) fn announce_change(&self) {
        self.generation.send_modify(|generation| *generation += 1);
    }
}
