//! Stopping: who has to hear of it, and who has to be waited for.

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Shutdown {
    begun: watch::Sender<bool>,
    work: watch::Sender<()>,
    followers: watch::Sender<()>,
}

impl Shutdown {
    pub(crate) async fn begun(&self) {
        let _ = self.begun.subscribe().wait_for(|begun| *begun).await;
    }

    pub(crate) fn has_begun(&self) -> bool {
        *self.begun.borrow()
    }

    /// Runs `work` until it is done, or the server is told to stop.
    pub(crate) async fn unless_begun<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.begun() => None,
            output = work => Some(output),
        }
    }

    pub(crate) fn begin(&self) {
        self.begun.send_replace(true);
    }

    /// Completes once nothing [holds](Self::hold) it.
    pub(super) async fn finished(&self) {
        self.work.closed().await;
    }

    /// A request that needs the worker keeps this. The end of stdin then leaves it a moment.
    pub(crate) fn postpone(&self) -> impl Send + use<> {
        self.followers.subscribe()
    }

    /// Completes once nothing [postpones](Self::postpone) it, or it has begun all the same.
    #[cfg(feature = "run")]
    pub(crate) async fn unpostponed(&self) {
        self.unless_begun(self.followers.closed()).await;
    }

    /// A stopping server waits until this is dropped.
    pub(crate) fn hold(&self) -> impl Send + use<> {
        self.work.subscribe()
    }
}
