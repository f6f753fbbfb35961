//! Stopping: who has to hear of it, and who has to be waited for.

use tokio::sync::watch;

use crate::Server;

#[derive(Default)]
pub(crate) struct Shutdown {
    begun: watch::Sender<bool>,
    work: watch::Sender<()>,
}

impl Shutdown {
    pub(crate) async fn begun(&self) {
        let _ = self.begun.subscribe().wait_for(|begun| *begun).await;
    }

    /// A stopping server waits until this is dropped.
    pub(crate) fn hold(&self) -> impl Send + use<> {
        self.work.subscribe()
    }
}

impl Server {
    /// Tells the server and its clones to stop: subscriptions end, and a transport of the server's
    /// own takes no more requests and returns once the calls in flight have finished.
    ///
    /// `run` calls this on SIGTERM and Ctrl-C. Call it yourself when your own application stops,
    /// or its open subscriptions will keep that waiting.
    pub fn shutdown(&self) {
        self.0.shared.shutdown.begun.send_replace(true);
    }

    /// Stops, and waits for the work in flight for as long as the limits allow.
    #[cfg(feature = "run")]
    pub(crate) async fn drain(&self) {
        self.shutdown();
        let grace = self.0.limits.shutdown_grace;
        if tokio::time::timeout(grace, self.0.shared.shutdown.work.closed()).await.is_err() {
            tracing::warn!(
                "calls were still in flight after {grace:?}, the limit `shutdown_grace`"
            );
        }
    }
}
