//! Following a task to its end: polling it, answering its questions, and riding out outages.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpbelt_core::{
    ErrorCode, GetTaskParams, JsonObject, Method, Notification, Task, TaskStatus, from_object,
    to_object,
};
use tokio::time::{Instant, sleep};

use crate::follower::{Follower, PollTask, poll_interval, progress_of};
use crate::round::{Observer, Round};
use crate::{Error, Limits};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(2);

impl Round {
    /// Polls a task and answers its questions until it ends. `seen` is what is known of it.
    pub(crate) fn follow<'a>(
        &'a mut self,
        id: &'a str,
        seen: Option<Task>,
    ) -> BoxFuture<'a, Result<JsonObject, Error>> {
        Box::pin(async move {
            let task = self.poll_to_end(id, seen).await.map_err(|error| error.about(id))?;
            match (task.status, task.result, task.error) {
                (TaskStatus::Completed, Some(result), _) => Ok(result),
                (TaskStatus::Failed, _, Some(error)) => Err(Error::rpc(error)),
                (TaskStatus::Cancelled, ..) => {
                    Err(Error::Cancelled { task: id.into(), reason: task.status_message })
                }
                (status, ..) => {
                    Err(Error::protocol(format_args!("a {status} task has no outcome")))
                }
            }
        })
    }

    async fn poll_to_end(&mut self, id: &str, mut seen: Option<Task>) -> Result<Task, FollowError> {
        let mut follower = Follower::new(id.into());
        loop {
            let limit = self.timeout;
            let wait = follower.wait(self, seen);
            let task = match limit {
                Some(limit) => {
                    tokio::time::timeout(limit, wait).await.map_err(|_| Error::Waited(limit))??
                }
                None => wait.await?,
            };
            if task.status.is_terminal() {
                return Ok(task);
            }
            for question in follower.open_questions(&task) {
                let answer = self.connection.answer(&self.meta, [question].into()).await?;
                self.retry_until_reachable(follower.answer(answer), Some(&task)).await?;
            }
            seen = Some(task);
        }
    }

    /// Sends a request about a task until the server is back, which is safe for all of them.
    async fn retry_until_reachable<M: Method>(
        &mut self,
        params: M,
        last: Option<&Task>,
    ) -> Result<JsonObject, Error> {
        let params = to_object(params).map_err(|error| Error::Invalid(error.to_string()))?;
        let mut round = self.related(M::NAME, params);
        // A server in trouble is asked no more often than it wished to be when well.
        let min_pause = last.map(poll_interval).unwrap_or_default();
        let mut outage = Outage::new(&self.connection.limits, min_pause);
        loop {
            match round.exchange(&HeaderMap::new()).await {
                Err(error) if error.is_transient() || is_older_replica(&error, last) => {
                    sleep(outage.pause_after(error, &mut self.on_outage)?).await;
                }
                outcome => return round.complete(outcome?),
            }
        }
    }

    /// Tells the call's observers. A task sends no notifications, so these stand in for them.
    pub(crate) fn report_task(&mut self, task: &Task) {
        self.notify(&Notification::Task(Box::new(task.clone())));
        if let Some(progress) = progress_of(task) {
            self.notify(&Notification::Progress(progress));
        }
    }
}

impl PollTask for Round {
    type Error = FollowError;

    async fn poll(&mut self, id: &str, last: Option<&Task>) -> Result<Task, FollowError> {
        let task = match self.retry_until_reachable(GetTaskParams::new(id), last).await {
            Ok(task) => task,
            Err(error) if is_gone(&error, last) => return Err(FollowError::Gone(error)),
            Err(error) => return Err(error.into()),
        };
        let task = from_object(task)
            .map_err(|error| Error::protocol(format_args!("a task is invalid: {error}")))?;
        if last != Some(&task) {
            self.report_task(&task);
        }
        Ok(task)
    }
}

/// A run of passing failures, which is ridden out for as long as the limit `outage` allows.
pub(crate) struct Outage {
    began: Instant,
    limit: Duration,
    pauses: ExponentialBackoff,
    min_pause: Duration,
    is_reported: bool,
}

impl Outage {
    pub(crate) fn new(limits: &Limits, min_pause: Duration) -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY)
            .with_max_delay(MAX_RETRY)
            .without_max_times()
            .build();
        Self { began: Instant::now(), limit: limits.outage, pauses, min_pause, is_reported: false }
    }

    /// The pause before the next try, or `error` if there is to be none. The first is reported.
    pub(crate) fn pause_after(
        &mut self,
        error: Error,
        report: &mut Option<Observer<Error>>,
    ) -> Result<Duration, Error> {
        if self.began.elapsed() >= self.limit {
            return Err(error);
        }
        if let (Some(report), false) = (report, self.is_reported) {
            report(&error);
        }
        self.is_reported = true;
        Ok(self.pauses.next().unwrap_or(MAX_RETRY).max(self.min_pause))
    }
}

/// Why a task was not followed to its end.
pub(crate) enum FollowError {
    /// The server has no such task, or it has failed.
    Gone(Error),
    Unfinished(Error),
}

impl FollowError {
    pub(crate) fn about(self, task: &str) -> Error {
        match self {
            Self::Gone(error) => error,
            Self::Unfinished(cause) => {
                Error::Unfinished { task: task.into(), cause: Box::new(cause) }
            }
        }
    }
}

impl From<Error> for FollowError {
    fn from(error: Error) -> Self {
        Self::Unfinished(error)
    }
}

fn is_gone(error: &Error, last: Option<&Task>) -> bool {
    let lacks_tasks = error.code() == Some(ErrorCode::METHOD_NOT_FOUND);
    error.code() == Some(ErrorCode::INVALID_PARAMS) || (lacks_tasks && last.is_none())
}

/// While tasks are being rolled out, some replicas do not have them yet.
fn is_older_replica(error: &Error, last: Option<&Task>) -> bool {
    error.code() == Some(ErrorCode::METHOD_NOT_FOUND) && last.is_some()
}
