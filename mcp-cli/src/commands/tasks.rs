//! `tasks`: reading, following, answering and cancelling a task through its server.

use clap::Subcommand;
use mcpbelt_client::protocol::{ErrorCode, InputRequest, Outcome, Task, TaskProgress, TaskStatus};
use mcpbelt_client::{Question, TaskHandle};
use serde_json::json;

use crate::commands::options::{Asking, Options};
use crate::failure::Failure;
use crate::output::Output;
use crate::session::Session;
use crate::suggest;

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Show where a task stands
    Get {
        /// The task's id
        id: String,
        #[command(flatten)]
        options: Options,
    },
    /// Follow a task to its end, and print its result as `call` does
    Wait {
        /// The task's id
        id: String,
        #[command(flatten)]
        asking: Asking,
    },
    /// Answer a task's open questions, without waiting for its result
    Answer {
        /// The task's id
        id: String,
        /// The answers, as for --answer; with none, the questions are put to you
        #[arg(value_name = "KEY=JSON")]
        answers: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Stop a task
    Cancel {
        /// The task's id
        id: String,
        #[command(flatten)]
        options: Options,
    },
}

impl TaskCommand {
    pub fn options(&self) -> (&Options, &[String]) {
        match self {
            Self::Get { options, .. } | Self::Cancel { options, .. } => (options, &[]),
            Self::Wait { asking, .. } => (&asking.options, &asking.answers),
            Self::Answer { answers, options, .. } => (options, answers),
        }
    }

    pub async fn perform(&self, session: &Session) -> Result<(), Failure> {
        let (Self::Get { id, .. }
        | Self::Wait { id, .. }
        | Self::Answer { id, .. }
        | Self::Cancel { id, .. }) = self;
        let task = session.client.task(id.trim());
        match self {
            Self::Get { .. } => {}
            Self::Wait { .. } => {
                session.following.set(Some(task.id()));
                let result = session.follow(task.wait(), IntoFuture::into_future).await?;
                return super::tools::print(&session.output, "the task", &result);
            }
            Self::Answer { .. } => answer(session, &task).await?,
            Self::Cancel { .. } => drop(task.cancel().await?),
        }
        let task = match task.get().await {
            // The id may be one that only the tools that wait and cancel know.
            Err(error)
                if matches!(
                    error.code(),
                    Some(ErrorCode::METHOD_NOT_FOUND | ErrorCode::INVALID_PARAMS)
                ) && matches!(self, Self::Cancel { .. }) =>
            {
                crate::output::warn(
                    "the server has taken the cancellation, but cannot show the task",
                );
                return if session.output.json {
                    session.output.document(&json!({"taskId": task.id()}))
                } else {
                    Ok(())
                };
            }
            task => task?,
        };
        if matches!(self, Self::Cancel { .. }) {
            warn_if_too_late(task.status);
        }
        if session.output.json {
            return session.output.document(&Outcome::Complete(&task));
        }
        session.output.fields(describe(&task))?;
        print_result(&session.output, &task)
    }
}

pub fn warn_if_too_late(status: TaskStatus) {
    if status.is_terminal() && status != TaskStatus::Cancelled {
        crate::output::warn(format_args!("nothing was cancelled: the task had {status} already"));
    }
}

async fn answer(session: &Session, handle: &TaskHandle) -> Result<(), Failure> {
    let Task { status, input_requests, .. } = handle.get().await?;
    let mut open = input_requests.filter(|open| !open.is_empty()).ok_or_else(|| {
        Failure::usage(if status == TaskStatus::InputRequired {
            "this server puts a task's question only to whoever waits for it: use `tasks wait --answer`".into()
        } else {
            format!("the task has no open question; its status is {status}")
        })
    })?;
    let given = session.answers.keys();
    if let Some(unknown) = given.iter().find(|key| !open.contains_key(*key)) {
        let keys: Vec<_> = open.keys().map(String::as_str).collect();
        let advice = suggest::advice(unknown, &keys);
        return Err(Failure::usage(format!("the task has no open question `{unknown}`. {advice}")));
    }
    open.retain(|key, _| given.is_empty() || given.contains(key));
    session.following.set(Some(handle.id()));
    for (key, question) in open {
        let InputRequest::Elicit(question) = question else {
            return Err(Failure::usage(format!("the question `{key}` is not one for a person")));
        };
        let answer = session.answers.clone().answer(Question::new(&key, question.params)).await;
        handle
            .answer(&key, answer.map_err(|cause| Failure::unanswered(key.clone(), cause))?)
            .await?;
    }
    session.following.set(None);
    Ok(())
}

/// A task for a person to read, its result apart.
pub fn describe(task: &Task) -> Vec<(&'static str, String)> {
    let mut fields = vec![("Task", task.task_id.clone()), ("Status", task.status.to_string())];
    fields.extend(task.status_message.clone().map(|message| ("Message", message)));
    fields.extend(task.progress().map(|TaskProgress { progress, total, .. }| match total {
        Some(total) => ("Progress", format!("{progress} of {total}")),
        None => ("Progress", progress.to_string()),
    }));
    fields
        .extend([("Created", task.created_at.clone()), ("Updated", task.last_updated_at.clone())]);
    for (key, question) in task.input_requests.iter().flatten() {
        fields.push(match question {
            InputRequest::Elicit(it) => ("Question", format!("{key}: {}", it.params.message())),
            _ => ("Question", key.clone()),
        });
    }
    fields
}

pub fn print_result(output: &Output, task: &Task) -> Result<(), Failure> {
    let Some(result) = task.result.clone() else { return Ok(()) };
    let result = mcpbelt_client::protocol::from_object(result).unwrap_or_default();
    output.line("")?;
    super::tools::print_content(output, &result)
}
