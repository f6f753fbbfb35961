//! Tells a server that hangs from one that is slow, by pinging it while it owes a reply.
//!
//! A server that blocks on a long tool answers no ping either. So while one call waits, and none
//! has been given up, nobody is held up by it and it keeps its own time limit.

use std::future::pending;
use std::time::Duration;

use mcpbelt_core::{DiscoverParams, JsonObject, Method};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::Limits;
use crate::{Client, Era, Error, background};

/// Or a limit of 0 would ping without pause.
const MIN_PING_TIMEOUT: Duration = Duration::from_millis(10);

pub(super) struct Watchdog {
    activity: watch::Sender<Activity>,
    hang: Notify,
}

#[derive(Clone, Copy)]
struct Activity {
    in_flight: usize,
    /// A request has timed out or was cancelled, and the server has said nothing since.
    is_given_up: bool,
    silent_since: Instant,
}

impl Activity {
    fn owes_reply(&self) -> bool {
        self.in_flight > 0 || self.is_given_up
    }

    fn holds_someone_up(&self) -> bool {
        self.in_flight > 1 || self.is_given_up
    }
}

/// A request in flight. If it is dropped without an answer, it has been given up.
pub(super) struct InFlight<'w> {
    watchdog: &'w Watchdog,
    pub(super) is_answered: bool,
}

impl Watchdog {
    pub(super) fn new() -> Self {
        let idle = Activity { in_flight: 0, is_given_up: false, silent_since: Instant::now() };
        Self { activity: watch::Sender::new(idle), hang: Notify::new() }
    }

    pub(super) fn begin(&self) -> InFlight<'_> {
        self.activity.send_if_modified(|activity| {
            let was_idle = !activity.owes_reply();
            if was_idle {
                activity.silent_since = Instant::now();
            }
            activity.in_flight += 1;
            was_idle
        });
        InFlight { watchdog: self, is_answered: false }
    }

    /// The server has shown that it runs.
    pub(super) fn heard(&self) {
        self.activity.send_if_modified(|activity| {
            (activity.is_given_up, activity.silent_since) = (false, Instant::now());
            false
        });
    }

    /// A request of the catalog's own has timed out. Beside a call that is no news.
    pub(super) fn timed_out(&self) {
        if self.activity.borrow().in_flight == 0 {
            drop(self.begin());
        }
    }

    /// Completes when [`until_hung`](Self::until_hung) next does.
    pub(super) fn on_hang(&self) -> Notified<'_> {
        self.hang.notified()
    }

    /// Completes when the server hangs. `client` gives its connection, if it has one.
    pub(super) async fn until_hung(&self, limits: &Limits, client: impl Fn() -> Option<Client>) {
        if limits.hung_pings == 0 {
            return pending().await;
        }
        let timeout = limits.ping_timeout.max(MIN_PING_TIMEOUT);
        loop {
            let _ = self.activity.subscribe().wait_for(Activity::owes_reply).await;
            let (since, mut missed) = (self.activity.borrow().silent_since, 0);
            sleep(timeout.saturating_sub(since.elapsed())).await;
            while let Some(activity) = self.still_silent(since) {
                if missed >= limits.hung_pings && activity.holds_someone_up() {
                    self.heard();
                    return self.hang.notify_waiters();
                }
                if misses_ping(client(), timeout).await {
                    missed += 1;
                } else {
                    self.heard();
                }
            }
        }
    }

    fn still_silent(&self, since: Instant) -> Option<Activity> {
        Some(*self.activity.borrow()).filter(|it| it.owes_reply() && it.silent_since == since)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.watchdog.activity.send_if_modified(|activity| {
            activity.in_flight -= 1;
            activity.is_given_up = !self.is_answered;
            if self.is_answered {
                activity.silent_since = Instant::now();
            }
            false
        });
    }
}

/// Any reply will do, a refusal too. Other failures are the circuit breaker's business.
async fn misses_ping(client: Option<Client>, timeout: Duration) -> bool {
    let Some(client) = client else { return false };
    // The modern era has no `ping`, but every server has this.
    let method = if client.era() == Era::Legacy { "ping" } else { DiscoverParams::NAME };
    let ping = client.request_by_name::<JsonObject>(method, ()).fresh().timeout(timeout);
    matches!(background::run(ping.into_future()).await, Err(Error::Timeout { .. }))
}
