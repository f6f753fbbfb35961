//! Steps, checkpoints and sleeps: what a handler does once, however often it runs.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use crate::handler::ToolError;

impl Context {
    /// Does `work` once, and remembers its result for every later run of the handler.
    ///
    /// - `key` names the step, and must differ from the call's other steps.
    /// - A step that fails is not remembered, and runs again in a later run.
    /// - Steps may run in parallel, but may not contain steps, sleeps or questions.
    /// - When the caller leaves, a step in flight is let finish.
    ///
    /// **A step runs at least once, not exactly once**: a crash can repeat the step in flight, and a
    /// client can make the whole call again. Where a repeat would do harm, use
    /// [`step_with_key`](Self::step_with_key).
    pub async fn step<T, E, Fut>(
        &self,
        key: impl Display,
        work: impl FnOnce() -> Fut,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        E: Into<ToolError>,
        Fut: Future<Output = Result<T, E>>,
    {
        let key = key.to_string();
        self.0.round.step(&key, || async { work().await.map_err(Into::into) }).await
    }

    /// As [`step`](Self::step), and `work` gets an idempotency key to pass to the service it calls.
    ///
    /// The key belongs to this step of this call. It is the same throughout a task, and in every
    /// run from the same `requestState`. A request without one starts a new
    /// call with new keys, so a step before the first question is not protected from a client that
    /// repeats itself: take a key as an argument for that.
    pub async fn step_with_key<T, E, Fut>(
        &self,
        key: impl Display,
        work: impl FnOnce(String) -> Fut,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        E: Into<ToolError>,
        Fut: Future<Output = Result<T, E>>,
    {
        let key = key.to_string();
        let idempotency_key = self.0.round.idempotency_key(&key);
        self.step(key, || work(idempotency_key)).await
    }

    /// Saves how far a loop has got, in place of what was saved under `key` before. In a task it
    /// returns once the store has it.
    ///
    /// ```
    /// # use mcpbelt_server::{Context, ToolError};
    /// # async fn copy(_: u64) {}
    /// # async fn tool(cx: Context) -> Result<(), ToolError> {
    /// for block in cx.last_checkpoint("next").await?.unwrap_or(0_u64)..1_000_000 {
    ///     copy(block).await;
    ///     cx.checkpoint("next", block + 1).await?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// What was done after the last checkpoint is done again after a crash, so a turn must be safe
    /// to break off and to repeat. A step may contain checkpoints.
    pub async fn checkpoint(
        &self,
        key: impl Display,
        state: impl Serialize,
    ) -> Result<(), ToolError> {
        let (key, state) = (key.to_string(), serde_json::to_value(state)?);
        Ok(self.0.round.checkpoint(&key, state).await?)
    }

    /// What was last saved under `key` with [`checkpoint`](Self::checkpoint), in any run.
    ///
    /// Call it right before the loop. A question or a sleep that comes after it belongs to the
    /// loop's present turn, and is a new one once the loop has saved another checkpoint.
    pub async fn last_checkpoint<T: DeserializeOwned>(
        &self,
        key: impl Display,
    ) -> Result<Option<T>, ToolError> {
        let key = key.to_string();
        Ok(self.0.round.last_checkpoint(&key).await?)
    }

    /// Waits until `duration` after the call first came here, however often it runs again.
    ///
    /// A task gives up its worker meanwhile, and wakes on any replica up to a second late. While
    /// one of its questions is open it does not wake at all: the task's TTL is their time-out.
    /// Steps beside it keep the task on its worker, and any other work beside it is dropped.
    /// Without a task, this is an ordinary timer. `key` may be used again, as in a loop.
    pub async fn sleep(&self, key: impl Display, duration: Duration) -> Result<(), ToolError> {
        let key = key.to_string();
        Ok(self.0.round.sleep(&key, duration).await?)
    }
}
