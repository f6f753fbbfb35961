//! Following a server's task for a caller who cannot: a script, or a host without the extension.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use mcpbelt_core::{
    CallToolParams, CallToolResult, CancelTaskParams, ErrorCode, GetTaskParams, JsonObject, Method,
    Notification, Outcome, RpcError, Task, TaskStatus, from_object, to_object,
};
use tokio::time::{Instant, timeout};

use super::call::{GuardedCall, Stage, Target};
use super::outcome::{RoundOutcome, rejection};
use super::work::Handle;
use crate::catalog::{Caller, ForwardError, Upstream};
use crate::follower::{Follower, PollTask, progress_of};

pub(super) const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// A server that does not wait at all is asked no more often than this.
pub(super) const MIN_WAIT: Duration = Duration::from_millis(250);

/// How long a server that says "not finished" has to give a result that it holds already.
const READ_BACK: Duration = Duration::from_secs(5);

impl GuardedCall<'_> {
    /// Gives the task these answers, and waits for its result or its next questions.
    pub(super) async fn follow(
        &self,
        target: &Target,
        mut follower: Follower,
        answers: JsonObject,
    ) -> Result<RoundOutcome, ForwardError> {
        let mut server = self.task_server(target.server.clone());
        let running = CancelOnDrop::new(server.clone(), Handle::Task(follower.id.clone()));
        self.report_work(target, Handle::Task(follower.id.clone()));
        if !answers.is_empty()
            && let Err(error) = server.retry_until_reachable(follower.answer(answers)).await
        {
            return Err(self.give_up(running, error));
        }
        let task = tokio::select! {
            biased;
            task = follower.wait(&mut server, None) => task,
            () = self.released() => return Ok(target.unfinished(running.disarm())),
        };
        let task = match task {
            Ok(task) => task,
            Err(error) => return Err(self.give_up(running, error)),
        };
        if !task.status.is_terminal() {
            let (questions, can) = (follower.open_questions(&task), self.caller.capabilities());
            if let Some(missing) = questions.values().find_map(|it| can.missing_for(it)) {
                let error = ForwardError::Refused(RpcError::missing_capability(&missing).into());
                return Err(self.give_up(running, error));
            }
            running.disarm();
            return Ok(target.pause(Stage::Task(follower), questions));
        }
        running.disarm();
        let result = match (task.status, task.result.map(from_object), task.error) {
            (TaskStatus::Completed, Some(Ok(Outcome::Complete(result))), _) => result,
            (TaskStatus::Failed, _, Some(error)) => {
                if error.code == ErrorCode::MISSING_CLIENT_CAPABILITY {
                    return Err(ForwardError::Refused(Box::new(error)));
                }
                CallToolResult::error(rejection(target.tool.name(), &error))
            }
            (status, ..) => CallToolResult::error(format!(
                "The tool's task is {status}, with no result. {}",
                task.status_message.unwrap_or_default()
            )),
        };
        Ok(target.complete(result))
    }

    /// Stops following work. It is cancelled, unless the caller can come back to it.
    pub(super) fn give_up(&self, running: CancelOnDrop, error: ForwardError) -> ForwardError {
        if self.is_resumable {
            running.disarm();
        }
        error
    }

    pub(super) fn task_server(&self, upstream: Arc<Upstream>) -> TaskServer {
        let outage = self.toolbox.catalog.client().limits.outage;
        TaskServer { upstream, caller: self.caller_with_tasks(), outage }
    }
}

/// A server, as one caller asks it about tasks.
#[derive(Clone)]
pub(super) struct TaskServer {
    upstream: Arc<Upstream>,
    caller: Caller,
    /// How long it may be unreachable.
    outage: Duration,
}

impl TaskServer {
    pub(super) fn cancel_in_background(self, work: Handle) {
        crate::spawn(async move { _ = self.cancel(&work).await });
    }

    /// Returns whether the server knows the work.
    pub(super) async fn cancel(&self, work: &Handle) -> Result<bool, ForwardError> {
        let ticket = match work {
            Handle::Unfinished(ticket) => ticket,
            Handle::Task(id) => {
                return match self.send(CancelTaskParams::new(id)).await {
                    Err(ForwardError::Refused(it)) if it.code == ErrorCode::INVALID_PARAMS => {
                        Ok(false)
                    }
                    sent => sent.map(|_| true),
                };
            }
        };
        let (params, caller) = (ticket.params(&ticket.cancel), self.caller.without_tasks());
        match self
            .upstream
            .forward::<CallToolResult>(CallToolParams::NAME, &params, &caller)
            .await?
        {
            Outcome::Complete(result) => Ok(!result.failed()),
            _ => Err(ForwardError::of_unknown_kind()),
        }
    }

    /// Whether work that has just been cancelled had ended before that. A server that says "not
    /// finished" has one kind of result for work that has failed and for work that was cancelled.
    pub(super) async fn had_ended(&self, work: &Handle) -> bool {
        match work {
            Handle::Task(id) => {
                let status = self.status(id).await;
                matches!(status, Ok(Some(TaskStatus::Completed | TaskStatus::Failed)))
            }
            Handle::Unfinished(ticket) => {
                let caller = self.caller.without_tasks().waiting_at_most(MIN_WAIT);
                let params = ticket.params(&ticket.wait);
                let wait =
                    self.upstream.forward::<CallToolResult>(CallToolParams::NAME, &params, &caller);
                matches!(timeout(READ_BACK, wait).await, Ok(Ok(Outcome::Complete(it))) if !it.failed())
            }
        }
    }

    /// `None` if the server does not know the task.
    pub(super) async fn status(&self, id: &str) -> Result<Option<TaskStatus>, ForwardError> {
        match self.send(GetTaskParams::new(id)).await {
            Err(ForwardError::Refused(it)) if it.code == ErrorCode::INVALID_PARAMS => Ok(None),
            task => Ok(Some(task?.status)),
        }
    }

    async fn send<M: Method>(&self, params: M) -> Result<M::Result, ForwardError> {
        let params = to_object(params).unwrap_or_default();
        match self.upstream.forward(M::NAME, &params, &self.caller).await? {
            Outcome::Complete(result) => Ok(result),
            _ => Err(ForwardError::Failed(format!("The result of `{}` is not complete.", M::NAME))),
        }
    }

    /// Every request about a task is safe to repeat.
    async fn retry_until_reachable<M: Method + Clone>(
        &self,
        params: M,
    ) -> Result<M::Result, ForwardError> {
        let start = Instant::now();
        let may_retry = |error: &ForwardError| may_pass(error) && start.elapsed() <= self.outage;
        let pauses = ConstantBuilder::new().with_delay(OUTAGE_PAUSE).without_max_times();
        (move || self.send(params.clone())).retry(pauses).when(may_retry).await
    }
}

/// Whether a request that is safe to repeat may do better later.
pub(super) fn may_pass(error: &ForwardError) -> bool {
    !matches!(error, ForwardError::Refused(error) if !error.is_retryable())
}

impl PollTask for TaskServer {
    type Error = ForwardError;

    async fn poll(&mut self, id: &str, _: Option<&Task>) -> Result<Task, ForwardError> {
        let mut task = self.retry_until_reachable(GetTaskParams::new(id)).await?;
        self.upstream.sanitize_task(&mut task);
        // Even if it is as before, since progress keeps the caller's request from timing out.
        if let (Some(notify), Some(progress)) = (&self.caller.notify, progress_of(&task)) {
            notify(Notification::Progress(progress));
        }
        Ok(task)
    }
}

/// Work that is cancelled with the call that follows it.
pub(super) struct CancelOnDrop {
    /// `None` once it is disarmed.
    server: Option<TaskServer>,
    handle: Handle,
}

impl CancelOnDrop {
    pub(super) fn new(server: TaskServer, handle: Handle) -> Self {
        Self { server: Some(server), handle }
    }

    pub(super) fn replace(&mut self, handle: Handle) {
        self.handle = handle;
    }

    pub(super) fn disarm(mut self) -> Handle {
        self.server = None;
        self.handle.clone()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(server) = self.server.take() {
            server.cancel_in_background(self.handle.clone());
        }
    }
}
