//! Waking: how a host that has no running process learns when there is work.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{Pending, Put, Store, StoreError};
use crate::base::digest;

/// A wake-up that is nearer than this may have been delivered already, by another's clock.
const NEAR: Duration = Duration::from_millis(250);

/// Is told whenever there will be work due, and wakes the deployment at that time: with an alarm,
/// say, or a delayed message. Give it to [`Server::scheduler`](crate::Server::scheduler).
///
/// Without one, a worker is woken by a timer in its own process, which needs that process to keep
/// running.
///
/// To wake the deployment, call [`Server::drain`](crate::Server::drain) or
/// [`drain_until`](crate::Server::drain_until), and try again if that fails or is killed. Before a
/// drain returns, it schedules the next work that the store has. So a scheduler may wake early or
/// twice, and may forget every wake-up but the earliest.
pub trait Scheduler: Send + Sync + 'static {
    /// Arranges a wake-up. A time that has passed means now.
    fn schedule<'a>(&'a self, wakeup: &'a Wakeup) -> Pending<'a, ()>;

    /// For a queue, which delivers every message that it is sent: the longest delay that it takes.
    /// `None`, which is the default, for an alarm, which a new time replaces.
    ///
    /// A queue is then given no later time than that, and seldom the same second twice. Otherwise
    /// every drain would begin a chain of messages that lasts for as long as any task sleeps.
    fn longest_delay(&self) -> Option<Duration> {
        None
    }
}

/// There is work due at this time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wakeup {
    /// The program that has the work.
    pub deployment: String,
    /// The id of the task, if it is about one in particular.
    pub task: Option<String>,
    /// When, by this replica's clock.
    pub at: SystemTime,
}

/// Tells `scheduler` of `wakeup`, unless it is a queue that has a message for that time.
pub(super) fn schedule<'a>(
    scheduler: &'a dyn Scheduler,
    store: &'a dyn Store,
    mut wakeup: Wakeup,
    now: SystemTime,
) -> BoxFuture<'a, Result<(), StoreError>> {
    Box::pin(async move {
        let Some(longest) = scheduler.longest_delay() else {
            return scheduler.schedule(&wakeup).await;
        };
        match wakeup.task {
            Some(_) if wakeup.at <= now + NEAR => return scheduler.schedule(&wakeup).await,
            Some(_) => {}
            // Every drain sends one of these, so their chains have to merge even while something is always due.
            None => wakeup.at = wakeup.at.max(now + 2 * NEAR),
        }
        let seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        if wakeup.at > now + longest {
            // The chains of all far wake-ups meet at the multiples of the longest delay.
            let reach = seconds(now + longest);
            wakeup.at = UNIX_EPOCH + Duration::from_secs(reach - reach % longest.as_secs().max(1));
        }
        let namespace = digest([&json!(["wake-ups 1", wakeup.deployment])]);
        let key = seconds(wakeup.at).to_string();
        let sent = store.get_value(&namespace, &key).await.ok().flatten();
        let arrives = sent.and_then(|json| serde_json::from_str::<SystemTime>(&json).ok());
        if arrives.is_some_and(|time| time > now + NEAR) {
            return Ok(());
        }
        // Noted only once it is sent, so that a crash costs a second message and not the only one.
        scheduler.schedule(&wakeup).await?;
        let ttl = wakeup.at.duration_since(now).unwrap_or_default();
        let _ = store.put(&Put { namespace, key, value: json!(wakeup.at).to_string(), ttl }).await;
        Ok(())
    })
}
