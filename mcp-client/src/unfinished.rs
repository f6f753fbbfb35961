//! Following a call that said it is not finished, through the server's two tools for that.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpbelt_core::{
    CallToolParams, CallToolResult, InputRequest, JsonObject, Method, Outcome, RpcError, Task,
    TaskStatus, TaskTools, Tool, Unfinished, from_object, from_value,
};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::cancel::{self, drop_as_timeout};
use crate::connection::Connection;
use crate::follow::{FollowError, Outage};
use crate::follower::DEFAULT_POLL;
use crate::round::Round;
use crate::round_loop::{self, MultiRound};
use crate::{Error, Pages};

/// If a tool's result says that it is not finished, how to go on, and the task as observers see it.
pub(crate) fn task_of(result: &JsonObject) -> Option<(Unfinished, Task)> {
    let unfinished = Unfinished::of(result)?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let mut task = Task::new(&unfinished.task_id, TaskStatus::Working, &now, &now, None);
    task.meta = from_value(result["_meta"].clone()).ok();
    Some((unfinished, task))
}

pub(crate) async fn listed_tools(
    connection: &Arc<Connection>,
    timeout: Option<Duration>,
) -> Result<Option<TaskTools>, Error> {
    Ok(TaskTools::among(&Pages::<Tool>::new(connection, timeout).all().await?.items))
}

impl Round {
    /// A call of one of the two tools, on behalf of this one.
    fn task_tool(&self, name: &str, id: &str) -> Self {
        let arguments = json!({ "taskId": id });
        let params = [("name".into(), name.into()), ("arguments".into(), arguments)];
        self.related(CallToolParams::NAME, JsonObject::from_iter(params))
    }

    /// Calls the tool that waits, and answers its questions, until it has the task's result.
    /// `renamed` hears of each new id: a gateway gives one when the work has moved to its server.
    pub(crate) async fn wait_through_tool(
        &mut self,
        id: &str,
        tools: &TaskTools,
        mut renamed: impl FnMut(&str),
    ) -> Result<JsonObject, FollowError> {
        let (mut round, mut id) = (self.task_tool(&tools.wait, id), id.to_owned());
        round.observers = std::mem::take(&mut self.observers);
        (round.progress, round.progress_must_grow) = (self.progress, true);
        // Or a task that reports no progress would look like a server that hangs.
        round.meta.set_task_wait(self.connection.limits.silence / 2);
        let mut wait = Wait { round, since: Instant::now() };
        let (limits, mut outage) = (&self.connection.limits, None);
        loop {
            let (began, progress) = (Instant::now(), wait.round.progress);
            // A plain cancellation of this request would cancel the task.
            let outcome = drop_as_timeout(round_loop::run(&mut wait, limits.rounds), || true).await;
            // Answers are never sent twice. A question whose answer was lost is asked again.
            wait.params().retain(|key, _| key != "inputResponses" && key != "requestState");
            if outcome.is_ok() || wait.round.progress != progress {
                outage = None;
            }
            let pause = match outcome {
                Ok(ControlFlow::Break(result)) => {
                    let Some(unfinished) = Unfinished::of(&result) else {
                        return match not_found(&result, &id) {
                            Some(error) => Err(FollowError::Gone(error)),
                            None => Ok(result),
                        };
                    };
                    if unfinished.task_id != id {
                        wait.params().insert("arguments".into(), unfinished.arguments().into());
                        id = unfinished.task_id;
                        renamed(&id);
                    }
                    DEFAULT_POLL.saturating_sub(began.elapsed())
                }
                Ok(ControlFlow::Continue(_)) => DEFAULT_POLL.saturating_sub(began.elapsed()),
                Err(error) if error.is_transient() && !is_tools_own(&error) => outage
                    .get_or_insert_with(|| Outage::new(limits, Duration::ZERO))
                    .pause_after(error, &mut self.on_outage)?,
                // It is the task's own failure, as the call would have had it.
                Err(error @ Error::Rpc { .. }) if !is_about_access(&error) => {
                    return Err(FollowError::Gone(error));
                }
                Err(error) => return Err(error.into()),
            };
            let next = Instant::now() + pause;
            sleep_until(wait.deadline().map_or(next, |deadline| deadline.min(next))).await;
        }
    }

    pub(crate) fn cancel_through_tool(
        &self,
        id: &str,
        tools: &TaskTools,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (mut round, id) = (self.task_tool(&tools.cancel, id), id.to_owned());
        async move {
            let result = round.exchange(&HeaderMap::new()).await?;
            if let Some(error) = not_found(&result, &id) {
                return Err(error);
            }
            match from_object::<CallToolResult>(result).map_err(Error::protocol)? {
                result if result.failed() => Err(Error::Tool(Box::new(result))),
                _ => Ok(()),
            }
        }
    }

    /// Follows the task that this call goes on as. To its caller it is still a plain call, so
    /// dropping it cancels the work.
    pub(crate) fn follow_unfinished<'a>(
        &'a mut self,
        id: &'a str,
        tools: &'a TaskTools,
    ) -> BoxFuture<'a, Result<JsonObject, Error>> {
        Box::pin(async move {
            let cancel = self.cancel_through_tool(id, tools);
            let mut guard = CancelOnDrop(self.connection.clone(), Some(cancel));
            let (origin, cancel) = (self.task_tool(&tools.cancel, id), &mut guard.1);
            let renamed = move |id: &str| *cancel = Some(origin.cancel_through_tool(id, tools));
            let outcome = self.wait_through_tool(id, tools, renamed).await;
            guard.1 = None;
            outcome.map_err(|error| error.about(id))
        })
    }
}

struct CancelOnDrop<F: Future + Send + 'static>(Arc<Connection>, Option<F>);

impl<F: Future + Send + 'static> Drop for CancelOnDrop<F> {
    fn drop(&mut self) {
        if let Some(cancel) = self.1.take().filter(|_| !cancel::is_timeout()) {
            self.0.cancellations.spawn(cancel);
        }
    }
}

/// The error that `tasks/get` has for an id that these tools answer with a result.
fn not_found(result: &JsonObject, id: &str) -> Option<Error> {
    let error = || Error::rpc(RpcError::invalid_params(TaskTools::not_found(id).text()));
    TaskTools::is_not_found(result, id).then(error)
}

/// Some servers send a tool's own failure with the status 500.
fn is_tools_own(error: &Error) -> bool {
    matches!(error, Error::Rpc { error, status: Some(status) } if *status == 500 && !error.is_retryable())
}

fn is_about_access(error: &Error) -> bool {
    matches!(error.status().map(u16::from), Some(401 | 403))
}

/// The calls of the tool that waits.
struct Wait {
    round: Round,
    /// When the following began, or a question was last answered.
    since: Instant,
}

impl Wait {
    fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(self.round.timeout?)
    }
}

impl MultiRound for Wait {
    type Output = JsonObject;

    fn params(&mut self) -> &mut JsonObject {
        &mut self.round.params
    }

    async fn send(&mut self) -> Result<Outcome<JsonObject>, Error> {
        let (connection, no_headers) = (self.round.connection.clone(), HeaderMap::new());
        let result = match self.round.timeout {
            None => self.round.exchange(&no_headers).await?,
            Some(limit) if self.since.elapsed() >= limit => return Err(Error::Waited(limit)),
            Some(limit) => {
                let left = limit.saturating_sub(self.since.elapsed());
                match connection.within(left, self.round.exchange(&no_headers)).await {
                    None | Some(Err(Error::Timeout { .. })) => return Err(Error::Waited(limit)),
                    Some(outcome) => outcome?,
                }
            }
        };
        Outcome::from_object(result).map_err(Error::protocol)
    }

    async fn answer(
        &mut self,
        questions: BTreeMap<String, InputRequest>,
    ) -> Result<JsonObject, Error> {
        let answers = self.round.connection.answer(&self.round.meta, questions).await?;
        if !answers.is_empty() {
            self.since = Instant::now();
        }
        Ok(answers)
    }

    fn abandon(&mut self, state: &str) {
        // The task keeps its question for whoever follows it next.
        cancel::as_timeout(|| self.round.connection.wire.abandon(state));
    }
}
