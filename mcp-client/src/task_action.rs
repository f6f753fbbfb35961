//! Following or cancelling a task by its id alone, which does not say whether it is one for the
//! Tasks extension or for the tools `wait_for_task` and `cancel_task`.

use futures_util::future::BoxFuture;
use mcpbelt_core::{ErrorCode, JsonObject, TaskTools};

use crate::Error;
use crate::round::Round;
use crate::unfinished::listed_tools;

pub(crate) enum TaskAction {
    Follow(String),
    Cancel(String),
}

impl Round {
    /// This is the extension's request for the action. `tools` are those that the task's call named.
    pub(crate) fn act<'a>(
        &'a mut self,
        action: &'a TaskAction,
        tools: Option<TaskTools>,
    ) -> BoxFuture<'a, Result<JsonObject, Error>> {
        Box::pin(async move {
            if let Some(tools) = tools {
                return self.act_through_tool(action, &tools).await;
            }
            let mut refusal = None;
            if self.connection.has_tasks {
                match self.act_through_extension(action).await {
                    // A gateway has the extension, and also ids that only its tools know.
                    Err(error) if is_unknown(&error) => refusal = Some(error),
                    outcome => return outcome,
                }
            }
            // If there is no list, the extension's own request says what is wrong.
            let tools = listed_tools(&self.connection, self.timeout).await.unwrap_or_default();
            match (tools, refusal) {
                (None, None) => self.act_through_extension(action).await,
                (None, Some(refusal)) => Err(refusal),
                (Some(tools), refusal) => match self.act_through_tool(action, &tools).await {
                    Err(error) if is_unknown(&error) => Err(refusal.unwrap_or(error)),
                    outcome => outcome,
                },
            }
        })
    }

    async fn act_through_extension(&mut self, action: &TaskAction) -> Result<JsonObject, Error> {
        match action {
            TaskAction::Follow(id) => self.follow(id, None).await,
            TaskAction::Cancel(_) => self.send().await,
        }
    }

    async fn act_through_tool(
        &mut self,
        action: &TaskAction,
        tools: &TaskTools,
    ) -> Result<JsonObject, Error> {
        match action {
            TaskAction::Follow(id) => {
                self.wait_through_tool(id, tools, |_| ()).await.map_err(|error| error.about(id))
            }
            TaskAction::Cancel(id) => {
                self.cancel_through_tool(id, tools).await.map(|()| JsonObject::new())
            }
        }
    }
}

fn is_unknown(error: &Error) -> bool {
    error.code() == Some(ErrorCode::INVALID_PARAMS)
}
