//! A call: its options, and its way through rounds and a task to its result.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::internal::{is_about_events, may_become_task, opaque_debug};
use mcpbelt_core::{
    CallToolParams, CallToolResult, InputRequest, JsonObject, LogLevel, Method, Notification,
    Outcome, Progress, RequestMeta, ShapeError, Task, TaskTools, from_object, from_value,
    to_object,
};
use serde::de::DeserializeOwned;

use crate::connection::Connection;
use crate::round::Round;
use crate::round_loop::{self, MultiRound};
use crate::task_action::TaskAction;
use crate::wire::parse_headers;
use crate::{Error, unfinished};

/// A request that is sent when it is awaited, and cancelled when that future is dropped.
///
/// Awaiting it answers the server's questions with the client's handlers, round after round. If
/// the server makes a task of it, that is followed to its end, through restarts of the server.
/// Dropping the future then only stops the following: cancel a task through its
/// [`TaskHandle`](crate::TaskHandle).
///
/// Without the Tasks extension, a server may say that a tool's call is not finished. That is
/// followed in the same way, with its tool `wait_for_task`. But it stays a plain call: dropping it
/// cancels the work.
///
/// ```
/// # async fn example(client: mcpbelt_client::Client) -> Result<(), mcpbelt_client::BoxError> {
/// let result = client
///     .call_tool("export", ())
///     .on_progress(|report| eprintln!("{} of {:?}", report.progress, report.total))
///     .timeout(std::time::Duration::from_secs(600))
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a call is not sent until it is awaited"]
pub struct Call<R> {
    pub(crate) round: Round,
    /// Why the request cannot be sent, which is told when the call is awaited.
    invalid: Option<String>,
    /// What to do with a task, where that is all there is to do.
    pub(crate) action: Option<TaskAction>,
    /// The tools that follow its task, once the server has named them.
    pub(crate) task_tools: Option<TaskTools>,
    pub(crate) read_complete: fn(JsonObject) -> Result<R, ShapeError>,
}

opaque_debug!(Call<R>);

impl<R: DeserializeOwned> Call<R> {
    pub(crate) fn new(
        connection: &Arc<Connection>,
        method: &str,
        params: Result<JsonObject, ShapeError>,
    ) -> Self {
        let mut round = Round::new(connection, method, JsonObject::new());
        let invalid = params.and_then(|mut params| {
            // The user's own `_meta` joins ours, which would otherwise be a second one.
            if let Some(own) = params.remove("_meta") {
                let mut meta = to_object(&round.meta)?;
                meta.extend(to_object(own)?);
                round.meta = from_object(meta)?;
            }
            round.params = params;
            Ok(())
        });
        Self {
            round,
            invalid: invalid.err().map(|why| format!("the arguments cannot be sent: {why}")),
            action: None,
            task_tools: None,
            read_complete: from_object,
        }
    }

    pub(crate) fn typed<M: Method<Result = R>>(connection: &Arc<Connection>, params: M) -> Self {
        Self::new(connection, M::NAME, to_object(params))
    }

    /// Gives each round this long, in place of the client's `silence` and `call_timeout`, and a
    /// task as long to end or to ask. The time that your handlers take to answer does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.round.timeout = Some(timeout);
        self
    }

    /// Calls `report` with each report of progress.
    pub fn on_progress(mut self, mut report: impl FnMut(&Progress) + Send + 'static) -> Self {
        self.round.wants_progress = true;
        self.observe(move |notification| {
            if let Notification::Progress(progress) = notification {
                report(progress);
            }
        })
    }

    /// Calls `watch` with the call's task when it is made, and whenever it is seen to have changed.
    /// This is the place to save its id.
    ///
    /// For a call that is not finished it is called once, with a task that is working and has that
    /// result's `_meta`.
    pub fn on_task(self, mut watch: impl FnMut(&Task) + Send + 'static) -> Self {
        self.observe(move |notification| {
            if let Notification::Task(task) = notification {
                watch(task);
            }
        })
    }

    /// Calls `notify` whenever the task's server begins to fail in a way that is ridden out.
    pub fn on_outage(mut self, notify: impl FnMut(&Error) + Send + 'static) -> Self {
        self.round.on_outage = Some(Box::new(notify));
        self
    }

    /// Asks for log messages of `level` and above, and calls `log` with each.
    ///
    /// Over stdio a log message does not say which request it is about, so it is dropped unless
    /// this is the only one in flight.
    #[deprecated = "revision 2026-07-28 deprecates logging: read the server's stderr or traces"]
    #[expect(deprecated)]
    pub fn on_log(
        mut self,
        level: LogLevel,
        mut log: impl FnMut(&mcpbelt_core::LogMessage) + Send + 'static,
    ) -> Self {
        self.round.meta.log_level = Some(level);
        self.observe(move |notification| {
            if let Notification::Log(message) = notification {
                log(message);
            }
        })
    }

    fn observe(mut self, observer: impl FnMut(&Notification) + Send + 'static) -> Self {
        self.round.observers.push(Box::new(observer));
        self
    }

    /// Changes this request's `_meta`: its trace context, its capabilities, or keys of your own.
    pub fn meta(mut self, change: impl FnOnce(&mut RequestMeta)) -> Self {
        change(&mut self.round.meta);
        self
    }

    /// Sends an HTTP header with this request, in place of any that the client would under its name.
    ///
    /// The polls of its task have it too, as do the calls of the handle that `detach` returns. Its
    /// result neither comes from the cache nor goes into it.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match parse_headers([(name.into(), value.into())]) {
            Ok(header) => self.round.headers.extend(header),
            Err(error) => self.invalid = Some(error.to_string()),
        }
        self
    }

    pub(crate) fn with_headers(mut self, headers: &http::HeaderMap) -> Self {
        self.round.headers.extend(headers.clone());
        self
    }

    /// Asks the server even if the cache holds a fresh result.
    pub fn fresh(mut self) -> Self {
        self.round.fresh = true;
        self
    }

    /// Sends the request once, and returns the server's questions or its task as they come,
    /// and a result that is [not finished](CallToolResult::unfinished) as it is.
    ///
    /// To go on, send it again with `input_responses` and `request_state` in its parameters, by
    /// way of [`Client::request`](crate::Client::request).
    pub async fn round(mut self) -> Result<Outcome<R>, Error> {
        let result = self.next_round().await?;
        self.outcome(result)
    }

    async fn next_round(&mut self) -> Result<JsonObject, Error> {
        if let Some(invalid) = &self.invalid {
            return Err(Error::Invalid(invalid.clone()));
        }
        if self.round.method == CallToolParams::NAME {
            self.round.call_tool().await
        } else if is_about_events(&self.round.method) {
            self.round.exchange_about_events().await
        } else {
            self.round.send().await
        }
    }

    fn outcome(&self, mut result: JsonObject) -> Result<Outcome<R>, Error> {
        let is_poll = matches!(self.action, Some(TaskAction::Follow(_)));
        if is_poll {
            result = self.round.complete(result)?;
            result.insert("resultType".into(), "task".into());
        }
        match self.read(result)? {
            Outcome::Task(_) if !is_poll && !may_become_task(&self.round.method) => {
                Err(Error::protocol(format_args!("`{}` cannot become a task", self.round.method)))
            }
            outcome => Ok(outcome),
        }
    }

    fn read(&self, result: JsonObject) -> Result<Outcome<R>, Error> {
        Outcome::read_with(result, self.read_complete).map_err(|error| {
            Error::protocol(format_args!(
                "the result of `{}` is invalid: {error}",
                self.round.method
            ))
        })
    }

    /// What few calls need is boxed, here and below, so that the future of every call stays small.
    async fn finish(mut self) -> Result<R, Error> {
        let result = match self.action.take() {
            Some(action) => self.round.act(&action, self.task_tools.take()).await?,
            None => match self.run_rounds().await? {
                ControlFlow::Break(result) => return Ok(result),
                ControlFlow::Continue(task) => Box::pin(self.follow(task)).await?,
            },
        };
        match self.read(result)? {
            Outcome::Complete(result) => Ok(result),
            _ => Err(Error::protocol("the result of a task is not complete")),
        }
    }

    async fn follow(&mut self, task: Task) -> Result<JsonObject, Error> {
        let id = task.task_id.clone();
        let result = match &self.task_tools {
            Some(tools) => self.round.follow_unfinished(&id, tools).await?,
            None => self.round.follow(&id, Some(task)).await?,
        };
        self.round.check_task_output(result).await
    }

    /// Answers questions until the call has a result, or goes on as a task.
    pub(crate) async fn run_rounds(&mut self) -> Result<ControlFlow<R, Task>, Error> {
        let limit = self.round.connection.limits.rounds;
        let end = round_loop::run(self, limit).await?;
        if let ControlFlow::Continue(task) = &end {
            self.round.report_task(task);
        }
        Ok(end)
    }
}

impl<R: DeserializeOwned> MultiRound for Call<R> {
    type Output = R;

    fn params(&mut self) -> &mut JsonObject {
        &mut self.round.params
    }

    async fn send(&mut self) -> Result<Outcome<R>, Error> {
        let result = self.next_round().await?;
        if self.round.method == CallToolParams::NAME
            && let Some((unfinished, task)) = unfinished::task_of(&result)
        {
            self.task_tools = Some(unfinished.tools);
            return Ok(Outcome::Task(Box::new(task)));
        }
        self.outcome(result)
    }

    async fn answer(
        &mut self,
        questions: BTreeMap<String, InputRequest>,
    ) -> Result<JsonObject, Error> {
        self.round.connection.answer(&self.round.meta, questions).await
    }

    fn abandon(&mut self, state: &str) {
        self.round.connection.wire.abandon(state);
    }
}

impl<R: DeserializeOwned + Send + 'static> IntoFuture for Call<R> {
    type Output = Result<R, Error>;
    type IntoFuture = BoxFuture<'static, Result<R, Error>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}

impl Call<CallToolResult> {
    /// Calls the tool and reads its `structuredContent` as a `T`. A failure that the tool reports
    /// becomes [`Error::Tool`].
    pub async fn structured<T: DeserializeOwned>(self) -> Result<T, Error> {
        let result = self.await?;
        if result.failed() {
            return Err(Error::Tool(Box::new(result)));
        }
        let invalid =
            |problem| Error::Invalid(format!("the tool's result cannot be read: {problem}"));
        let value =
            result.structured_content.ok_or_else(|| invalid("it is not structured".into()))?;
        from_value(value).map_err(|error| invalid(error.to_string()))
    }
}
