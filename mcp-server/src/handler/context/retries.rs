//! Steps that are tried again when they fail or take too long.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use crate::handler::ToolError;
use crate::replay::Happening;

/// How often a step is tried, and for how long each time.
///
/// ```
/// use std::time::Duration;
///
/// use mcpbelt_server::{Attempts, Context, ToolError};
/// # async fn send_mail(_: String) -> std::io::Result<()> { Ok(()) }
///
/// async fn remind(cx: Context) -> Result<(), ToolError> {
///     let attempts = Attempts::new(5).timeout(Duration::from_secs(30));
///     cx.step_with_retries("mail", attempts, |attempt| send_mail(attempt.key)).await
/// }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Attempts {
    most: u32,
    timeout: Option<Duration>,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Attempts {
    /// Up to `most` attempts, the first included, with no time-out. The pauses between them begin
    /// at half a second and double up to 30 seconds.
    pub fn new(most: u32) -> Self {
        let (first_pause, longest_pause) = (Duration::from_millis(500), Duration::from_secs(30));
        Self { most, timeout: None, first_pause, longest_pause }
    }

    /// Drops an attempt that takes longer than this, which then counts as failed.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The first pause, and the longest. Each is shortened at random by up to a quarter, so that
    /// steps that failed together do not come back together.
    pub fn pauses(self, first_pause: Duration, longest_pause: Duration) -> Self {
        Self { first_pause, longest_pause, ..self }
    }

    fn pause_after(&self, attempt: u32) -> Duration {
        let doubled = self.first_pause.saturating_mul(2_u32.saturating_pow(attempt - 1));
        doubled.min(self.longest_pause)
    }
}

/// One try at a step.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// From 1. It starts over when the handler runs again.
    pub number: u32,
    /// The step's idempotency key, as [`Context::step_with_key`] gives it.
    pub key: String,
}

impl Context {
    /// As [`step`](Self::step), but after any error `work` is tried again, until `attempts` are
    /// used up and the last error is returned. An error that is
    /// [permanent](ToolError::permanent) is returned at once.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use mcpbelt_server::{Attempts, Context, ToolError};
    /// # async fn charge(_: String) -> std::io::Result<String> { Ok(String::new()) }
    /// # async fn tool(cx: Context) -> Result<String, ToolError> {
    /// let attempts = Attempts::new(5).timeout(Duration::from_secs(30));
    /// let receipt = cx.step_with_retries("charge", attempts, |it| charge(it.key)).await?;
    /// # Ok(receipt) }
    /// ```
    pub async fn step_with_retries<T, E, Fut>(
        &self,
        key: impl Display,
        attempts: Attempts,
        mut work: impl FnMut(Attempt) -> Fut,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        E: Into<ToolError>,
        Fut: Future<Output = Result<T, E>>,
    {
        let (name, runtime) = (key.to_string(), &self.services().runtime);
        let try_all = async |key: String| {
            let mut number = 0;
            loop {
                number += 1;
                let attempt = work(Attempt { number, key: key.clone() });
                let attempt = async { attempt.await.map_err(Into::into) };
                let attempt = pin!(self.0.round.inside_step(&name, attempt));
                let outcome = match attempts.timeout {
                    None => attempt.await,
                    Some(limit) => runtime.within(limit, attempt).await.unwrap_or_else(|| {
                        Err(ToolError::new(format!("The step `{name}` took over {limit:?}.")))
                    }),
                };
                let error = match outcome {
                    Ok(result) => return Ok(result),
                    Err(error) => self.0.env.errors.describe(error),
                };
                if error.is_permanent() || number >= attempts.most || self.is_cancelled() {
                    return Err(error);
                }
                tracing::warn!("the step `{name}` failed, and will be tried again: {error}");
                let retry = format!("{name}, after attempt {number}: {error}");
                self.0.round.record(Happening::Retry, retry);
                runtime.sleep(runtime.jitter(attempts.pause_after(number))).await;
                if self.is_cancelled() || !self.0.round.is_leased().await {
                    return Err(error);
                }
            }
        };
        self.step_with_key(&name, try_all).await
    }
}
