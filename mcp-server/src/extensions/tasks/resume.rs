//! Making a stored call again, and reading what came of it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use mcpbelt_core::{
    CallToolResult, InputRequest, JsonObject, Outcome, Principal, RpcError, to_object,
};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::Tasks;
use super::format::{Detail, Reader, Unreadable, parse};
use crate::base::{Services, handler_bug};
use crate::dispatch::{Observation, RequestLabel};
use crate::extensions::tools::Tool;
use crate::handler::{Context, Reply, Request, RoundInput, StoredCall, TaskMode, ToolError};
use crate::replay::{Drive, Journal, Phase, Stop, journal_mismatch};
use crate::store::TaskRecord;

/// What a run leaves its task as.
pub(super) enum Ending {
    Completed(JsonObject),
    Failed(RpcError),
    Asks(BTreeMap<String, InputRequest>),
    /// It goes on after this long, on any worker.
    Due(Duration),
    /// This replica cannot run it, and none that has come to it since then could.
    Declined(SystemTime),
}

impl From<RpcError> for Ending {
    fn from(error: RpcError) -> Self {
        Self::Failed(error)
    }
}

impl Ending {
    fn report_to(&self, observation: Observation) {
        let goes_on = mcpbelt_core::internal::trace::Ending::Answered(&|| None);
        match self {
            Self::Completed(result) => observation.end(&Reply::Result(result.clone())),
            Self::Failed(error) => observation.fail(error),
            Self::Asks(_) => observation.conclude("input_required", goes_on),
            Self::Due(_) | Self::Declined(_) => observation.conclude("task", goes_on),
        }
    }
}

/// A handler that is running. It is a future of its own, so one that blocks its thread does not
/// keep its lease from being renewed.
pub(super) struct Running {
    pub(super) cx: Context,
    pub(super) ended: oneshot::Receiver<Ending>,
}

/// Starts the task's handler, or says what becomes of the task instead. The handler is stopped by
/// moving its round to a later [`Phase`].
pub(super) fn resume(
    Tasks { env, tools, observer, with_tenant, .. }: &Tasks,
    task: &TaskRecord,
    call: StoredCall,
    journal: Journal,
    lease: SystemTime,
) -> Result<Running, Ending> {
    let services = &*env.services;
    let decline = |why: &dyn Display| decline(services, task, why);
    let StoredCall { version, arguments, meta, principal, responses, own_state, folder } = call;
    let current = tools.get(&task.tool);
    let current = current.ok_or_else(|| decline(&"its tool has been removed"))?;
    let tool = current.earlier.iter().chain([&current]).find(|it| it.version() == Some(version));
    let tool = tool.cloned().ok_or_else(|| {
        decline(&format_args!("it has `task_version` {version}, which this replica's tool lacks"))
    })?;
    if folder.zip(env.store.source.working_folder()).is_some_and(|(then, now)| then != now) {
        return Err(decline(&"it was begun in another working folder"));
    }

    let unreadable = |why| unreadable(services, task, &why);
    let (arguments, meta) =
        (parse(&arguments).map_err(unreadable)?, parse(&meta).map_err(unreadable)?);
    let responses = responses.as_deref().map(parse).transpose().map_err(unreadable)?;
    let (id, method, params) = (task.id.as_str().into(), "tools/call".into(), JsonObject::new());
    let mut request = Request::from(mcpbelt_core::Request { id, method, meta, params });
    if let Some(caller) = principal.or_else(|| task.owner.as_ref().map(Principal::new)) {
        request.extensions.insert(with_tenant(caller));
    }
    request.params.insert("name".into(), task.tool.clone().into());
    request.params.insert("arguments".into(), arguments);
    let label = RequestLabel::of(&request);
    let mut observation = observer.observe_task(&mut request, &task.id);
    let arguments = std::mem::take(&mut request.params).remove("arguments").unwrap_or_default();
    let task_mode = TaskMode::Task(task.id.clone());
    let cx = Context::new(env.clone(), request, journal.stored(), task_mode);
    cx.0.round.saved(lease);
    if services.keeps_timeline {
        let earlier = Reader::new(services, &task.id).progress(task).map_err(unreadable)?;
        cx.0.round.resume_timeline(earlier.unwrap_or_default(), task.attempts > 1);
    }

    let (run_cx, task, (end, ended)) = (cx.clone(), task.clone(), oneshot::channel());
    let run = async move {
        let (cx, input) = (run_cx, RoundInput { responses, state: own_state });
        let run = async {
            match tool.endpoint.resume(&cx, arguments, input).await {
                Ok(handler) => {
                    ending(&cx, &task, &tool, Drive::new(cx.0.clone(), handler).await).await
                }
                Err(error) => {
                    let why = format_args!("its arguments no longer fit ({error})");
                    self::decline(cx.services(), &task, &why)
                }
            }
        };
        let run = AssertUnwindSafe(run).catch_unwind().map(|run| {
            run.unwrap_or_else(|panic| cx.services().conceal_panic("The task", &*panic).into())
        });
        let ending = tokio::select! {
            biased;
            () = cx.0.round.reached(Phase::Settling) => return,
            ending = Box::pin(observation.span.scope(label.scope(run))) => ending,
        };
        ending.report_to(observation);
        let _ = end.send(ending);
    };
    services.runtime.spawn(Box::pin(run.in_current_span()));
    Ok(Running { cx, ended })
}

pub(super) fn unreadable(services: &Services, task: &TaskRecord, why: &Unreadable) -> Ending {
    match why {
        Unreadable::Sealed | Unreadable::Newer => decline(services, task, why),
        Unreadable::Damaged => {
            journal_mismatch(&format!("its journal cannot be read, since {why}")).into()
        }
    }
}

/// Each claim puts off a task's expiry, so one that no replica can run has to be ended here.
fn decline(services: &Services, task: &TaskRecord, why: &dyn Display) -> Ending {
    let now = services.runtime.now();
    let since = match Reader::new(services, &task.id).detail(task) {
        // Leaving it and this claim make two epochs. With more, a worker has run it in between.
        Ok(Some(Detail::Declined(since, epoch))) if task.epoch == epoch + 2 => since,
        _ => {
            tracing::warn!("the task is left for another replica: {why}");
            now
        }
    };
    if now.duration_since(since).unwrap_or_default() < task.ttl {
        return Ending::Declined(since);
    }
    let ttl = task.ttl;
    let advice = "Make the call anew.";
    handler_bug(format!("No replica could run the task within its TTL of {ttl:?}: {why}. {advice}"))
        .into()
}

/// A task ends with exactly what its call would have been answered with.
async fn ending(
    cx: &Context,
    task: &TaskRecord,
    tool: &Arc<Tool>,
    stop: Stop<Result<Outcome<CallToolResult>, ToolError>>,
) -> Ending {
    let services = cx.services();
    match stop {
        Stop::Asks(questions) => Ending::Asks(questions),
        Stop::Sleeps(end) => Ending::Due(services.runtime.until(end)),
        Stop::Failed(error) => error.into(),
        Stop::Yields => Ending::Due(Duration::ZERO),
        // The handler was not even called, so it had no way to try again or to undo its steps.
        Stop::Returned(Err(error)) if error.is_transient_extraction_failure() => {
            decline(services, task, &services.conceal("An extractor", error))
        }
        Stop::Returned(returned) => {
            match tool
                .to_outcome(services, returned.map_err(|it| cx.0.env.errors.describe(it)))
                .await
            {
                Ok(result @ Outcome::Complete(_)) => match to_object(result) {
                    Ok(result) => Ending::Completed(result),
                    Err(error) => RpcError::internal(error.to_string()).into(),
                },
                Ok(_) => {
                    let advice = "In a task, a raw handler must return its result, and ask through \
                              its `Context`.";
                    handler_bug(advice.into()).into()
                }
                Err(error) => error.into(),
            }
        }
    }
}
