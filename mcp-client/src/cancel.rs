//! Cancelling: a request is cancelled by dropping it, and here it learns why it was dropped.
//!
//! The reason matters to a server with long work. It stops work that was cancelled, and keeps work
//! whose client only ran out of time, for the same call to pick up.

use std::pin::Pin;
use std::time::Duration;

use mcpbelt_core::{Cancelled, Notification, RequestId};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::background;

/// How long a cancellation may take to send.
const SEND_TIMEOUT: Duration = Duration::from_secs(2);

// A destructor takes no argument, and users' layers may lie between a time-out and the wire.
tokio::task_local!(static TIMED_OUT: ());

/// Runs `drop_requests`. Those that it drops tell their server that they timed out.
pub(crate) fn as_timeout(drop_requests: impl FnOnce()) {
    TIMED_OUT.sync_scope((), drop_requests);
}

/// Whether what is being dropped has timed out.
pub(crate) fn is_timeout() -> bool {
    TIMED_OUT.try_with(|()| ()).is_ok()
}

/// The notification for a request that is being dropped.
pub(crate) fn notification(id: RequestId) -> Notification {
    let mut cancelled = Cancelled::new(id);
    cancelled.reason = is_timeout().then(|| "The client timed out, or stopped waiting.".into());
    Notification::Cancelled(cancelled)
}

/// Runs `calls`. If they are dropped while `has_timed_out` is true, their server is told of a
/// time-out and not of a cancellation, so that it keeps long work for the same call to pick up.
///
/// This is for a time limit of your own, or for a proxy whose host has one.
///
/// ```no_run
/// # async fn example(client: mcpbelt_client::Client) {
/// let call = mcpbelt_client::drop_as_timeout(client.call_tool("export", ()), || true);
/// let outcome = tokio::time::timeout(std::time::Duration::from_secs(30), call).await;
/// # }
/// ```
pub async fn drop_as_timeout<F: IntoFuture>(
    calls: F,
    has_timed_out: impl Fn() -> bool,
) -> F::Output {
    let mut guard = DropGuard { calls: None, has_timed_out };
    guard.calls.insert(Box::pin(calls.into_future())).await
}

struct DropGuard<F, C: Fn() -> bool> {
    calls: Option<Pin<Box<F>>>,
    has_timed_out: C,
}

impl<F, C: Fn() -> bool> Drop for DropGuard<F, C> {
    fn drop(&mut self) {
        if (self.has_timed_out)() {
            as_timeout(|| self.calls = None);
        }
    }
}

/// Cancellations that destructors have begun to send, and that closing waits for.
#[derive(Clone, Default)]
pub(crate) struct PendingCancellations(watch::Sender<()>);

impl PendingCancellations {
    pub(crate) fn spawn(&self, send: impl Future + Send + 'static) {
        let is_pending = self.0.subscribe();
        crate::spawn(async move {
            let _ = timeout(SEND_TIMEOUT, background::run(send)).await;
            drop(is_pending);
        });
    }

    pub(crate) async fn sent(&self) {
        let _ = timeout(SEND_TIMEOUT, self.0.closed()).await;
    }
}
