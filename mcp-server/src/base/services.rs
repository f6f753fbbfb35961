//! The few things that every part of a running server is handed.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::{Implementation, RpcError};
use tokio::sync::{Semaphore, oneshot};

use super::{Budget, Limits, Platform, Runtime, Sealer, Shutdown};

pub(crate) struct Services {
    /// How the server introduces itself.
    pub(crate) info: Implementation,
    /// The `_meta` of a result that has none of its own, serialized once.
    pub(crate) result_meta: String,
    pub(crate) limits: Limits,
    /// How long a request without the Tasks extension follows its task. `None` for ever.
    pub(crate) task_wait: Option<Duration>,
    pub(crate) keeps_timeline: bool,
    pub(crate) budget: Arc<Budget>,
    /// One for each piece of [costly work](Self::unblock) that may run at once.
    pub(crate) blocking_slots: Arc<Semaphore>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) sealer: Sealer,
    pub(crate) shutdown: Arc<Shutdown>,
    pub(crate) platform: Platform,
    #[cfg(feature = "webhooks")]
    pub(crate) outbound: super::outbound::Client,
}

impl Services {
    /// Spawns work that ends when the server is told to stop.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        self.runtime.spawn(Box::pin(async move { _ = shutdown.unless_begun(work).await }));
    }

    /// Runs costly work off the runtime's threads. Once it has begun it cannot be stopped, so it should
    /// own the [charge](super::Charge) for its memory.
    pub(crate) async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (slot, (done, output)) =
            (self.blocking_slots.clone().acquire_owned().await, oneshot::channel());
        self.runtime.spawn_blocking(Box::new(move || {
            let _ = done.send(catch_unwind(AssertUnwindSafe(work)));
            drop(slot);
        }));
        // The work is dropped only with the runtime.
        let Ok(output) = output.await else { return std::future::pending().await };
        output.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Begins the shutdown, and waits for the work in flight.
    pub(crate) async fn stop(&self) {
        self.shutdown.begin();
        let grace = self.limits.shutdown_grace;
        if self.runtime.within(grace, pin!(self.shutdown.finished())).await.is_none() {
            tracing::warn!(
                "calls were still in flight after {grace:?}, the limit `shutdown_grace`"
            );
        }
    }

    /// Logs a failure whose detail is not the caller's business, and returns what to tell them.
    pub(crate) fn conceal(&self, what: impl Display, detail: impl Display) -> String {
        Self::concealed(&what, &self.log_failure(&what, detail))
    }

    /// What to tell the caller of a failure that has been [logged](Self::log_failure).
    pub(crate) fn concealed(what: impl Display, reference: &str) -> String {
        format!(
            "{what} failed inside the server. Its log has the cause under reference {reference}."
        )
    }

    /// Returns the reference by which the entry can be found.
    pub(crate) fn log_failure(&self, what: impl Display, detail: impl Display) -> String {
        let reference = format!("{:016x}", u64::from_be_bytes(self.runtime.random()));
        tracing::error!(%reference, "{what} failed: {detail}");
        reference
    }

    pub(crate) fn conceal_panic(&self, what: &str, panic: &(dyn Any + Send)) -> RpcError {
        let formatted = || panic.downcast_ref::<String>().map(String::as_str);
        let text = panic.downcast_ref::<&str>().copied().or_else(formatted);
        let text = text.unwrap_or("with a value that is not text");
        RpcError::internal(self.conceal(what, format_args!("panicked: {text}")))
    }
}
