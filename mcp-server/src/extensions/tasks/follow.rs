//! A request that follows a task: it passes on progress and questions, and replies with the task's
//! result or, once it has waited long enough, that this is not finished.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use mcpbelt_core::{
    CallToolResult, InputRequest, InputRequired, JsonObject, Notification, Progress, RpcError,
    TaskStatus, TaskTools, from_object,
};
use serde_json::Value;
use tokio::sync::oneshot;

use super::attendance::{Arrival, Attendance, Attended, Parting};
use super::change::{change, is_paused, unpause};
use super::format::{Detail, Reader};
use super::lease::LeaseGuard;
use super::queue::Handover;
use super::{Tasks, answers};
use crate::base::Services;
use crate::handler::{Reply, Request};
use crate::replay::Report;
use crate::store::changes::Change;
use crate::store::{TaskRecord, Update};

/// A `requestState` that begins so has, sealed, the id of the task that has asked.
pub(super) const FOLLOWING: &str = "task.";

/// A replica can die between changing a task and announcing that, so it is also read this often.
const REREAD: Duration = Duration::from_secs(2);

/// A replica that is stopping hears no announcements.
const REREAD_WHILE_STOPPING: Duration = Duration::from_millis(100);

/// However late it is, a legacy request follows this long, and a read of the task may take as long.
const LEAST_WAIT: Duration = Duration::from_secs(1);

/// How long a request follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    /// Then it says that the task is not finished.
    TaskWait,
    /// Until the task ends, and without attending it: its client has the id and polls.
    Endless,
}

pub(super) struct Follow<'t> {
    tasks: &'t Arc<Tasks>,
    request: Request,
    attended: Attended,
    attendance: Option<Attendance>,
    patience: Patience,
    /// What a question's state is sealed for. `None` where the request names the task itself.
    purpose: Option<String>,
    /// The latest that the task has said.
    report: Report,
    /// Ends with the run of the task that this request has started.
    own_run: Option<oneshot::Receiver<()>>,
}

impl<'t> Follow<'t> {
    /// For the call that has made the task, or picked it up.
    pub(super) async fn from_call(
        tasks: &'t Arc<Tasks>,
        id: String,
        request: Request,
        purpose: String,
    ) -> Result<Reply, RpcError> {
        Self::new(tasks, &id, request, Patience::TaskWait, Some(purpose)).await?.run().await
    }

    /// For that call's later rounds.
    pub(super) async fn after_answers(
        tasks: &'t Arc<Tasks>,
        task: TaskRecord,
        request: Request,
        purpose: String,
    ) -> Result<Reply, RpcError> {
        let follow = Self::new(tasks, &task.id, request, Patience::TaskWait, Some(purpose)).await?;
        follow.answer_and_run(task).await
    }

    pub(super) async fn by_id(
        tasks: &'t Arc<Tasks>,
        task: TaskRecord,
        request: Request,
        patience: Patience,
    ) -> Result<Reply, RpcError> {
        let _needs_the_worker = tasks.env.services.shutdown.postpone();
        Self::new(tasks, &task.id, request, patience, None).await?.answer_and_run(task).await
    }

    async fn new(
        tasks: &'t Arc<Tasks>,
        id: &str,
        request: Request,
        patience: Patience,
        purpose: Option<String>,
    ) -> Result<Self, RpcError> {
        let attended = Attended::new(&tasks.env, tasks.env.store.open().await?, id);
        let held = request.presence.as_ref().and_then(|presence| {
            presence.task.send_if_modified(|task| task.replace(id.into()).is_none());
            presence.take_held()
        });
        let arrival = if purpose.is_some() { Arrival::Again } else { Arrival::ById };
        let attend =
            || held.unwrap_or_else(|| Attendance::new(attended.clone(), arrival, &request));
        let attendance = (patience == Patience::TaskWait).then(attend);
        let (report, own_run) = Default::default();
        Ok(Self { tasks, request, attended, attendance, patience, purpose, report, own_run })
    }

    fn services(&self) -> &'t Services {
        &self.tasks.env.services
    }

    /// An answer that has been sent before counts once, since the task's journal has it.
    async fn answer_and_run(mut self, task: TaskRecord) -> Result<Reply, RpcError> {
        let (env, services) = (&self.tasks.env, self.services());
        let responses: JsonObject = self.request.take("inputResponses")?.unwrap_or_default();
        // What an anonymous caller has told the task must not reach a stranger who makes the same call.
        if self.is_anonymous() && !responses.values().all(is_bare_choice) {
            self.attended.unmark().await?;
        }
        let accept = |task: &TaskRecord| answers::accept(services, task, &responses);
        let task = change(env, task, accept).await?;
        let is_open = |key| match Reader::new(services, &task.id).detail(&task) {
            Ok(Some(Detail::Questions(open))) => open.contains_key(key),
            _ => false,
        };
        if !responses.keys().all(is_open) {
            let rows = env.store.call(self.attended.store.read_journal(&task.id)).await?;
            answers::check_repeated(services, &task.id, &rows, &responses)?;
        }
        self.run().await
    }

    /// `None` for ever.
    fn wait(&self) -> Option<Duration> {
        let services = self.services();
        // A person's answer may have taken all the wait, and what follows it may be quick.
        let least =
            self.request.whole_wait(services).map_or(Duration::ZERO, |wait| wait.min(LEAST_WAIT));
        let by_setting =
            self.request.task_wait(services).filter(|_| self.patience == Patience::TaskWait);
        let by_setting =
            by_setting.map(|wait| if self.request.is_legacy() { wait.max(least) } else { wait });
        // As in a drain, the step in flight has the last quarter.
        let by_platform = self.request.time_left(services);
        let by_platform =
            by_platform.map(|left| if self.tasks.works_in_requests { left / 4 * 3 } else { left });
        [by_setting, by_platform].into_iter().flatten().min()
    }

    async fn run(mut self) -> Result<Reply, RpcError> {
        let (services, store) = (self.services(), &self.tasks.env.store);
        let Services { runtime, shutdown, limits, .. } = services;
        let registration = store.hub.join([Change::Task(self.attended.id.clone())]);
        let mut end = self.wait().and_then(|wait| runtime.now().checked_add(wait));
        let mut is_stopping = false;
        loop {
            let mut pause = if is_stopping { REREAD_WHILE_STOPPING } else { REREAD };
            // The task goes on while the store is down, and its client has to learn its id.
            let left = end.map_or(Duration::MAX, |end| runtime.until(end).max(LEAST_WAIT));
            let read = runtime.within(
                left.min(limits.store_timeout),
                self.attended.store.get_task(&self.attended.id),
            );
            match read.await {
                Some(Ok(None)) => return Ok(TaskTools::not_found(&self.attended.id).into()),
                Some(Ok(Some(task))) if task.status != TaskStatus::Working => {
                    return self.reply(task).await;
                }
                Some(Ok(Some(task))) => pause = pause.min(self.keep_up(task, end).await),
                Some(Err(_)) | None => tracing::debug!("a request waits for the store"),
            }
            if end.is_some_and(|end| end <= runtime.now()) {
                // The process may be frozen once the reply is out.
                let Some(own_run) = self.own_run.take() else { return self.unfinished().await };
                let _ = own_run.await;
                continue;
            }
            let pause = end.map_or(pause, |end| pause.min(runtime.until(end)));
            tokio::select! {
                biased;
                _ = runtime.within(pause, Box::pin(registration.changes())) => {}
                () = shutdown.begun(), if !is_stopping => {
                    let handed_over = runtime.now() + limits.handover_grace;
                    (end, is_stopping) = (Some(end.map_or(handed_over, |it| it.min(handed_over))), true);
                }
            }
        }
    }

    /// Passes on a working task's progress, and sees that it runs. Returns how soon to look again.
    async fn keep_up(&mut self, task: TaskRecord, end: Option<SystemTime>) -> Duration {
        let runtime = &self.services().runtime;
        self.pass_on_progress(&task);
        if is_paused(&task) {
            let _ = unpause(&self.tasks.env, task).await;
        } else if self.tasks.works_in_requests && end.is_none_or(|end| runtime.now() < end) {
            match task.due.map(|due| runtime.until(due)) {
                Some(Duration::ZERO) => _ = self.run_here(task, end).await,
                due_in => return due_in.unwrap_or(REREAD),
            }
        } else {
            let _ = self.tasks.remind(&task).await;
        }
        REREAD
    }

    /// Claims the task, and runs it until the wait's `end`. Its step in flight then has all the time
    /// that the platform leaves, or one that is longer than the wait could never finish.
    async fn run_here(
        &mut self,
        mut task: TaskRecord,
        end: Option<SystemTime>,
    ) -> Result<(), RpcError> {
        let (services, store) = (self.services(), self.attended.store.clone());
        let (limits, claimed) = (&services.limits, services.runtime.now());
        let due = Update::new(&task, Some(limits.task_lease));
        let claim = Update {
            attempts: Some(task.attempts.saturating_add(1)),
            ..due.with_transition(TaskStatus::Working, task.detail.clone())
        };
        if !self.tasks.env.store.call(store.update_task(&claim)).await?
            || !task.apply(&claim, claimed)
        {
            return Ok(());
        }
        let waiting = end.map_or(Duration::ZERO, |end| services.runtime.until(end));
        let left = self.request.time_left(services).unwrap_or(limits.call_timeout);
        let grace = left.saturating_sub(waiting);
        let handover = Handover { at_latest: end, grace, waits_for_next_step: true };
        let lease = LeaseGuard::new(self.tasks.clone(), handover, store, task, claimed, None);
        let ((is_running, ended), shutdown_waits) = (oneshot::channel(), services.shutdown.hold());
        self.own_run = Some(ended);
        services.runtime.spawn(Box::pin(async move {
            lease.run(&AtomicBool::default()).await;
            drop((is_running, shutdown_waits));
        }));
        // If this process dies, something has to wake another when the lease runs out.
        let scheduled = self.tasks.env.store.schedule(None, limits.task_lease).await;
        scheduled.map_err(|error| self.tasks.env.store.conceal(&error))
    }

    fn pass_on_progress(&mut self, task: &TaskRecord) {
        let Ok(Some(report)) = Reader::new(self.services(), &task.id).progress(task) else {
            return;
        };
        if let (Some(done), Some(notifier)) = (report.done, self.request.notifier()) {
            // The notifier puts the request's own token in.
            let mut progress = Progress::new(0, done as f64);
            progress.total = report.total.map(|total| total as f64);
            progress.message.clone_from(&report.message);
            notifier.notify(Notification::Progress(progress));
        }
        self.report = report;
    }

    /// For a task that has ended or has asked.
    async fn reply(mut self, task: TaskRecord) -> Result<Reply, RpcError> {
        self.pass_on_progress(&task);
        let reply = match Reader::new(self.services(), &task.id).detail(&task)? {
            Some(Detail::Questions(questions)) => return self.ask(questions).await,
            Some(Detail::Result(mut result)) => {
                result.remove("resultType");
                let damaged =
                    |error| RpcError::internal(format!("The task's result is damaged: {error}"));
                from_object(result).map(Reply::Tool).map_err(damaged)
            }
            Some(Detail::Error(error)) => Err(error),
            Some(Detail::Reason(reason)) => {
                Ok(CallToolResult::error(format!("The task was cancelled. {reason}")).into())
            }
            Some(Detail::Declined(..)) | None => Err(RpcError::internal("The task is damaged.")),
        };
        self.part(Parting::ForGood).await;
        reply
    }

    async fn ask(mut self, questions: BTreeMap<String, InputRequest>) -> Result<Reply, RpcError> {
        let Services { sealer, runtime, .. } = self.services();
        let client = self.request.meta.client_capabilities.clone().unwrap_or_default();
        if let Some(missing) = questions.values().find_map(|it| client.missing_for(it)) {
            return Err(RpcError::missing_capability(&missing));
        }
        let mut asked = InputRequired::new().input_requests(questions);
        let seal = |purpose: &String| sealer.seal(purpose, self.attended.id.as_bytes(), &**runtime);
        asked.request_state = self.purpose.as_ref().map(|it| format!("{FOLLOWING}{}", seal(it)));
        match self.request.presence.as_ref().filter(|presence| presence.is_legacy) {
            // Its client's request is still there while it is asked.
            Some(presence) => self.attendance.take().into_iter().for_each(|it| presence.hold(it)),
            None if self.is_anonymous() => self.part(Parting::Answering).await,
            None => self.part(Parting::Asked).await,
        }
        Ok(Reply::InputRequired(Box::new(asked)))
    }

    async fn unfinished(mut self) -> Result<Reply, RpcError> {
        if self.patience == Patience::Endless {
            return Err(RpcError::unavailable("The task is not finished, and goes on. Ask again."));
        }
        let parting = if self.is_anonymous() { Parting::ForGood } else { Parting::Unattended };
        self.part(parting).await;
        let Report { done, total, message, .. } = self.report;
        let count = done.map(|done| match total {
            Some(total) => format!("Progress: {done} of {total}."),
            None => format!("Progress: {done}."),
        });
        let progress = Vec::from_iter([count, message].into_iter().flatten()).join(" ");
        let progress = Some(progress.as_str()).filter(|text| !text.is_empty());
        let now = self.tasks.env.services.runtime.now();
        Ok(self.tasks.tool_names().unfinished(&self.attended.id, progress, now).into())
    }

    /// Such callers share one identity, so what one of them has been handed is not for the next.
    fn is_anonymous(&self) -> bool {
        self.request.principal().is_none() && !self.request.delivery.has_one_client
    }

    async fn part(&mut self, parting: Parting) {
        if let Some(attendance) = self.attendance.take() {
            attendance.part(parting).await;
        }
    }
}

/// Whether the answer is a yes or a no, and says nothing else.
fn is_bare_choice(answer: &Value) -> bool {
    answer["action"].is_string() && answer["content"].as_object().is_none_or(JsonObject::is_empty)
}
