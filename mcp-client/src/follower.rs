//! Polling a task until it ends or asks something new, for a call and for a toolbox alike.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpbelt_core::{InputRequest, JsonObject, Progress, Task, UpdateTaskParams};
use serde::{Deserialize, Serialize};

/// For a server that suggests no interval, and the least that one may suggest.
pub(crate) const DEFAULT_POLL: Duration = Duration::from_secs(1);
const MIN_POLL: Duration = Duration::from_millis(20);

/// A way to read a task from its server.
pub(crate) trait PollTask {
    type Error;

    /// Reads it once, through any outage, and tells whoever watches. `last` is what was read before.
    async fn poll(&mut self, id: &str, last: Option<&Task>) -> Result<Task, Self::Error>;
}

/// All there is to remember of a task that is being followed. A toolbox keeps it in `requestState`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Follower {
    pub(crate) id: String,
    /// A server may go on listing a question for a while after it has the answer.
    answered: BTreeSet<String>,
}

impl Follower {
    pub(crate) fn new(id: String) -> Self {
        Self { id, answered: BTreeSet::new() }
    }

    /// Polls until the task has ended or has [open questions](Self::open_questions).
    pub(crate) async fn wait<S: PollTask>(
        &self,
        server: &mut S,
        mut last: Option<Task>,
    ) -> Result<Task, S::Error> {
        loop {
            if let Some(last) = last.as_ref().filter(|last| !last.status.is_terminal()) {
                tokio::time::sleep(poll_interval(last)).await;
            }
            let task = server.poll(&self.id, last.as_ref()).await?;
            if task.status.is_terminal() || !self.open_questions(&task).is_empty() {
                return Ok(task);
            }
            last = Some(task);
        }
    }

    pub(crate) fn open_questions(&self, task: &Task) -> BTreeMap<String, InputRequest> {
        let mut questions = task.input_requests.clone().unwrap_or_default();
        questions.retain(|key, _| !self.answered.contains(key));
        questions
    }

    /// Takes these questions for answered, and returns the request that tells the server.
    pub(crate) fn answer(&mut self, answers: JsonObject) -> UpdateTaskParams {
        self.answered.extend(answers.keys().cloned());
        UpdateTaskParams::new(&self.id, answers)
    }
}

pub(crate) fn poll_interval(task: &Task) -> Duration {
    task.poll_interval_ms.map_or(DEFAULT_POLL, Duration::from).max(MIN_POLL)
}

/// A task sends no notifications, so this stands in for one of progress.
pub(crate) fn progress_of(task: &Task) -> Option<Progress> {
    let reported = task.progress()?;
    let mut progress = Progress::new(task.task_id.as_str(), reported.progress);
    (progress.total, progress.message) = (reported.total, task.status_message.clone());
    Some(progress)
}
