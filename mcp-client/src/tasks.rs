//! A handle on a task.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use mcpbelt_core::{
    CallToolResult, CancelTaskParams, EmptyResult, GetTaskParams, JsonObject, Method, Task,
    TaskTools, UpdateTaskParams, to_object,
};
use serde::de::DeserializeOwned;

use crate::connection::Connection;
use crate::task_action::TaskAction;
use crate::unfinished::listed_tools;
use crate::{Call, Client, Error};

/// A task on a server. Its [`id`](Self::id) is all there is to it: save that, and
/// [`Client::task`] gives any process of the same caller the handle again.
///
/// Without the Tasks extension, [`wait`](Self::wait) and [`cancel`](Self::cancel) call the server's
/// tools `wait_for_task` and `cancel_task`.
///
/// ```
/// use mcpbelt_client::Detached;
///
/// # async fn example(client: mcpbelt_client::Client) -> Result<(), mcpbelt_client::BoxError> {
/// if let Detached::Task(task) = client.call_tool("export", ()).detach().await? {
///     let id = task.id().to_owned(); // Any process can go on with this.
///     println!("{}", client.task(&id).wait().await?.text());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct TaskHandle {
    connection: Arc<Connection>,
    id: String,
    /// Those of the call that made the task, which may say whose it is.
    headers: HeaderMap,
    /// Those that the server named, if it said that the call is not finished.
    tools: Option<TaskTools>,
}

/// What came of [`Call::detach`].
#[derive(Debug)]
pub enum Detached {
    /// The server made a task of the call.
    Task(TaskHandle),
    /// It did not, and the call is done.
    Finished(Box<CallToolResult>),
}

impl Client {
    /// A handle on the task with this id. Nothing is sent yet.
    pub fn task(&self, id: impl Into<String>) -> TaskHandle {
        let (connection, headers) = (self.connection.clone(), HeaderMap::new());
        TaskHandle { connection, id: id.into(), headers, tools: None }
    }

    /// The names of `wait_for_task` and `cancel_task`, if the server lists those tools. A tool of
    /// the server's own that has such a name is not taken for one.
    pub async fn task_tools(&self) -> Result<Option<TaskTools>, Error> {
        listed_tools(&self.connection, None).await
    }
}

impl Call<CallToolResult> {
    /// Calls the tool and answers its questions, but returns as soon as it has become a task.
    pub async fn detach(mut self) -> Result<Detached, Error> {
        if !self.round.connection.has_tasks {
            self.round.meta.set_task_wait(Duration::ZERO);
        }
        let id = match self.action.take() {
            Some(TaskAction::Follow(id) | TaskAction::Cancel(id)) => id,
            None => match self.run_rounds().await? {
                ControlFlow::Break(result) => return Ok(Detached::Finished(Box::new(result))),
                ControlFlow::Continue(task) => task.task_id,
            },
        };
        let (connection, headers) = (self.round.connection, self.round.headers);
        Ok(Detached::Task(TaskHandle { connection, id, headers, tools: self.task_tools }))
    }
}

impl TaskHandle {
    /// `params` are those of the Tasks extension's request for it.
    fn act<M: Method, R: DeserializeOwned>(&self, action: TaskAction, params: M) -> Call<R> {
        let mut call = Call::new(&self.connection, M::NAME, to_object(params));
        (call.action, call.task_tools) = (Some(action), self.tools.clone());
        call.with_headers(&self.headers)
    }

    /// The task's id. Where the server has no sign-in, whoever knows it can read the task.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Reads the task as it is now.
    pub fn get(&self) -> Call<Task> {
        Call::typed(&self.connection, GetTaskParams::new(&self.id)).with_headers(&self.headers)
    }

    /// Follows the task to its result, as the call that made it would have. Dropping this leaves the
    /// task running.
    pub fn wait(&self) -> Call<CallToolResult> {
        self.act(TaskAction::Follow(self.id.clone()), GetTaskParams::new(&self.id))
    }

    /// Answers the open question `key`, with an `ElicitResult` or whatever else it asks for.
    pub fn answer(&self, key: &str, answer: impl serde::Serialize) -> Call<EmptyResult> {
        let params = to_object(answer).and_then(|answer| {
            let answers = JsonObject::from_iter([(key.to_owned(), answer.into())]);
            to_object(UpdateTaskParams::new(&self.id, answers))
        });
        Call::new(&self.connection, UpdateTaskParams::NAME, params).with_headers(&self.headers)
    }

    /// Asks the server to stop the task. One that has ended stays as it is.
    pub fn cancel(&self) -> Call<EmptyResult> {
        self.act(TaskAction::Cancel(self.id.clone()), CancelTaskParams::new(&self.id))
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskHandle").field(&self.id).finish()
    }
}
