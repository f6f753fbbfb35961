//! What a handler knows about its request, and how it reports on its work.

mod form;
mod proxy;
mod questions;
mod rates;
mod retries;
mod steps;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Extensions, HeaderMap};
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{
    ClientCapabilities, LogLevel, Notification, Progress, RequestMeta, RpcError, excerpt,
};
pub use retries::{Attempt, Attempts};
use serde_json::Value;

use super::{HandlerEnv, Request, TaskMode, ToolError};
use crate::base::{Services, handler_bug};
use crate::replay::{Drive, Journal, Phase, Round, Stop};

/// A longer status message is cut to this.
const STATUS_CHARS: usize = 1000;

/// A handler's way to its caller: to ask questions, record steps and report progress.
///
/// A handler **runs again from the top**, perhaps on another replica, when an answer arrives, when
/// it [becomes a task](Self::continue_as_task), and whenever that task is resumed. Earlier answers
/// and finished [steps](Self::step) come back from a journal, so put whatever must not be done
/// twice, or might come out differently, into a step.
///
/// ```
/// use mcpbelt_server::{Context, ToolError};
/// # async fn copy_table(_: &str) -> std::io::Result<()> { Ok(()) }
///
/// async fn back_up(cx: Context) -> Result<&'static str, ToolError> {
///     cx.confirm("sure", "Back up now?").await?;
///     cx.continue_as_task().await?;
///     for table in ["orders", "customers"] {
///         cx.step(table, || copy_table(table)).await?;
///     }
///     Ok("Backed up.")
/// }
/// ```
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Call>);

opaque_debug!(Context);

pub(crate) struct Call {
    pub(crate) env: Arc<HandlerEnv>,
    pub(crate) request: Request,
    pub(crate) round: Round,
    task_mode: TaskMode,
}

impl AsRef<Round> for Call {
    fn as_ref(&self) -> &Round {
        &self.round
    }
}

impl Context {
    pub(crate) fn new(
        env: Arc<HandlerEnv>,
        request: Request,
        journal: Journal,
        task_mode: TaskMode,
    ) -> Self {
        let is_task = matches!(task_mode, TaskMode::Task(_));
        let round = Round::new(env.services.clone(), journal, is_task);
        Self(Arc::new(Call { env, request, round, task_mode }))
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.env.services
    }

    /// Polls a request's handler until it stops, within the limit `call_timeout`.
    pub(super) fn drive<T: 'static>(
        &self,
        handler: BoxFuture<'static, T>,
    ) -> impl Future<Output = Stop<T>> {
        let Services { limits, runtime, .. } = self.services();
        let limit = self.0.request.delivery.time_for(limits.call_timeout, &**runtime);
        runtime.within(limit, Drive::new(self.0.clone(), handler)).map(move |stop| {
            stop.unwrap_or_else(|| {
                Stop::Failed(RpcError::internal(format!(
                    "The call was stopped after {limit:?}, the server's limit `call_timeout`."
                )))
            })
        })
    }

    /// Makes the call a task, and goes on as that: through disconnects, restarts and
    /// crashes, on any replica. The tool must be marked [`Tool::may_become_task`](crate::Tool::may_become_task).
    ///
    /// As after a question, **the function runs again from the top**, with its answers and finished
    /// steps. A task keeps the caller's [`Principal`](crate::Principal) and `_meta`, but neither
    /// headers nor other extensions: read those in a step before this.
    ///
    /// The request of a client without the Tasks extension follows the task, for as long as
    /// [`Server::task_wait`](crate::Server::task_wait) says. Where there is no store this does
    /// nothing, and the function goes on within the request.
    pub async fn continue_as_task(&self) -> Result<(), ToolError> {
        let round = &self.0.round;
        round.forbid_inside_step("continue_as_task")?;
        let error = match self.0.task_mode {
            TaskMode::Inline | TaskMode::Task(_) => return Ok(()),
            TaskMode::MayYield if !Box::pin(self.0.env.store.exists()).await => return Ok(()),
            TaskMode::MayYield | TaskMode::MustYield => {
                round.enter(Phase::Yielding);
                round.park().await
            }
            TaskMode::Request => {
                let advice = "Only a tool that is marked `.may_become_task()` can call \
                              `continue_as_task`.";
                round.fail(handler_bug(advice.into())).await
            }
        };
        Err(error.into())
    }

    /// The id of the task that this run belongs to, if it belongs to one.
    pub fn task_id(&self) -> Option<&str> {
        match &self.0.task_mode {
            TaskMode::Task(id) => Some(id),
            _ => None,
        }
    }

    /// The request's `_meta`: the client's name, the trace context and any keys of its own.
    pub fn meta(&self) -> &RequestMeta {
        &self.0.request.meta
    }

    /// What the client can do during this request.
    pub fn client_capabilities(&self) -> ClientCapabilities {
        self.meta().client_capabilities.clone().unwrap_or_default()
    }

    /// The HTTP headers. Empty over stdio, and in a task.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.request.headers
    }

    /// What middleware has attached to the request. A task keeps only the `Principal`.
    pub fn extensions(&self) -> &Extensions {
        &self.0.request.extensions
    }

    /// Reports that `done` of `total` is done: in a task to whoever reads it, and otherwise if the
    /// client asked to be told.
    ///
    /// It never waits, and may be called from any thread. A slow client gets the latest report.
    /// Outside a task, one that is no further than the one before is left out.
    pub fn progress(&self, done: u64, total: impl Into<Option<u64>>) {
        self.report(done, total.into(), None);
    }

    /// As [`progress`](Self::progress), with a few words on what is being done.
    pub fn progress_with(
        &self,
        done: u64,
        total: impl Into<Option<u64>>,
        message: impl Into<String>,
    ) {
        self.report(done, total.into(), Some(message.into()));
    }

    /// Sets a task's `statusMessage`, and leaves its progress as it is. Outside a task it does
    /// nothing.
    pub fn status(&self, message: impl AsRef<str>) {
        let message = excerpt(message.as_ref(), STATUS_CHARS).into_owned();
        self.0.round.report(|report| report.message = Some(message));
    }

    fn report(&self, done: u64, total: Option<u64>, message: Option<String>) {
        if self.task_id().is_some() {
            if let Some(message) = message {
                self.status(message);
            }
            return self.0.round.report(|report| (report.done, report.total) = (Some(done), total));
        }
        let Some(token) = &self.meta().progress_token else { return };
        let mut progress = Progress::new(token.clone(), done as f64);
        (progress.total, progress.message) = (total.map(|total| total as f64), message);
        self.notify(Notification::Progress(progress));
    }

    /// Sends a log message, if the server declares `logging` and the client asked for this level.
    #[deprecated = "revision 2026-07-28 deprecates logging: use `tracing`"]
    #[expect(deprecated)]
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        if self.0.env.logging && self.meta().log_level.is_some_and(|least| level >= least) {
            self.notify(Notification::Log(mcpbelt_core::LogMessage::new(level, data)));
        }
    }

    fn notify(&self, notification: Notification) {
        if let Some(outbox) = &self.0.request.outbox {
            outbox.push(notification, self.services().limits.queued_notifications);
        }
    }

    /// Whether nobody is waiting for this run any more.
    ///
    /// A cancelled handler's future is dropped, so async code need not look. This is for work that
    /// dropping does not stop, such as a loop in `spawn_blocking`.
    pub fn is_cancelled(&self) -> bool {
        self.0.round.phase() >= Phase::Settling
    }

    /// Completes once [`is_cancelled`](Self::is_cancelled).
    pub async fn cancelled(&self) {
        self.0.round.reached(Phase::Settling).await;
    }
}
