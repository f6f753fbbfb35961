//! Running costly work off the runtime's threads.

use std::panic::resume_unwind;

use mcpbelt_core::internal::is_costly_to_check;
use serde_json::Value;
use tokio::sync::Semaphore;

/// A schema of this many values compiles in some milliseconds.
const CHEAP_TO_COMPILE: usize = 1000;

/// A kind of work, of which a process runs two pieces at once. Neither kind waits for the other.
pub(crate) struct Pool(Semaphore);

pub(crate) static PARSING: Pool = Pool(Semaphore::const_new(2));
pub(crate) static VALIDATION: Pool = Pool(Semaphore::const_new(2));

/// Runs `work` on a blocking thread, in the current span.
pub(crate) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(done) => done,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(_) => std::future::pending().await,
        },
    }
}

impl Pool {
    /// Once `work` has begun it cannot be stopped, so it should own the charge for its memory.
    pub(crate) async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let slot = self.0.acquire().await;
        run(move || {
            let _slot = slot;
            work()
        })
        .await
    }
}

/// Whether checking `value` against a schema of this many values is work for [`VALIDATION`].
pub(crate) fn is_costly(value: &Value, schema_values: usize, is_compiled: bool) -> bool {
    !is_compiled && schema_values > CHEAP_TO_COMPILE || is_costly_to_check(value, schema_values)
}
