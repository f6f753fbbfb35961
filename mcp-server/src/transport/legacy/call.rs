//! One legacy request: as many modern rounds as it has questions, and one reply.

use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use mcpbelt_core::internal::legacy::{FOLLOW_TASK, TASK_RESULT};
use mcpbelt_core::{
    Implementation, JsonObject, LogLevel, Notification, PROTOCOL_VERSION, RpcError, from_value,
    object_size, parsed_size,
};
use serde_json::json;

use super::lasting::Lasting;
use super::tasks::RELATED_TASK;
use super::{Session, shape};
use crate::base::write_json;
use crate::dispatch::require_offered;
use crate::extensions::events::draft;
use crate::handler::{Departure, Outbox, Output, Presence, Reply, Request};
use crate::transport::exchange::Exchange;

/// What one request has sent so far.
#[derive(Default)]
struct Sent {
    /// A handler starts over in each round, and progress may only grow.
    progress: Option<f64>,
    /// The session's, once a log message has needed it.
    level: Option<LogLevel>,
}

impl Session {
    /// The response, or `None` if the client cancels the request. Without an `outbox`, nothing can
    /// be sent before it.
    pub(crate) async fn answer(
        &self,
        mut request: Request,
        outbox: Option<&Outbox>,
    ) -> Option<Output> {
        self.modernize(&mut request);
        self.attend(&mut request, self.services().runtime.now());
        self.answer_modernized(request, outbox).await
    }

    pub(super) async fn answer_modernized(
        &self,
        request: Request,
        outbox: Option<&Outbox>,
    ) -> Option<Output> {
        let (id, kind) = (request.id.clone(), shape::Kind::of(&request.method));
        let blocks = request.method == TASK_RESULT;
        let caller = request.presence.is_some().then(|| Box::new(request.without_params()));
        let cancelled = async {
            let why = Box::pin(self.cancelled(&id)).await;
            caller.iter().for_each(|caller| caller.departure().set(why));
            why
        };
        let answered = tokio::select! {
            biased;
            reply = self.route(request, outbox) => Ok(reply.unwrap_or_else(Reply::from)),
            why = cancelled => Err(why),
        };
        let reply = match (answered, caller) {
            (Ok(reply), _) => reply,
            // Dropping the request cancels its task too, but a function may be frozen before that.
            (Err(Departure::Cancelled), Some(caller))
                if !blocks && self.services().platform.is_serverless =>
            {
                let _ = Box::pin(self.cancel_task(&caller, &caller.followed_task()?)).await;
                return None;
            }
            (Err(_), _) => return None,
        };
        // The first have a status of their own, in every revision. A stream has to know the second.
        if matches!(&reply, Reply::Error(it) if it.decision().is_some() || blocks && it.is_retryable())
        {
            return Some(Output::Reply(id, reply));
        }
        let mut response = Vec::new();
        self.shape(reply, kind).write(&mut response, &id, None);
        Some(Output::Written(response))
    }

    /// Gives a request the `_meta` that a modern client would have sent.
    pub(crate) fn modernize(&self, Request { meta, delivery, .. }: &mut Request) {
        *delivery = self.delivery;
        meta.protocol_version = Some(PROTOCOL_VERSION.into());
        meta.client_capabilities = Some(self.params.capabilities.clone());
        meta.client_info =
            self.params.client.as_ref().map(|[name, version]| Implementation::new(name, version));
        let logs = self.logs() && self.can_keep_notes();
        meta.log_level = logs.then_some(LogLevel::Debug);
    }

    /// Only a request that gets a presence here is copied for more rounds. Its arguments may be large.
    pub(super) fn attend(&self, request: &mut Request, began: SystemTime) {
        if self.edge.backend.may_ask(request)
            || matches!(&*request.method, FOLLOW_TASK | TASK_RESULT)
        {
            request.presence = Some(Presence::new(began, true));
        }
    }

    async fn route(&self, request: Request, outbox: Option<&Outbox>) -> Result<Reply, RpcError> {
        match request.method.as_str() {
            "initialize" => return Box::pin(self.initialize(&request)).await,
            "ping" => {}
            "logging/setLevel" => Box::pin(self.set_level(request)).await?,
            "resources/subscribe" => Box::pin(self.subscribe(request, true)).await?,
            "resources/unsubscribe" => Box::pin(self.subscribe(request, false)).await?,
            "tools/call"
                if request.params.get("task").is_some_and(|it| !it.is_null())
                    && self.offers_tasks() =>
            {
                return Box::pin(self.call_as_task(request, outbox)).await;
            }
            "tasks/get" | "tasks/cancel" | TASK_RESULT => {
                return Box::pin(self.task_method(request, outbox)).await;
            }
            "server/discover" | "subscriptions/listen" | "tasks/update" | "events/stream" => {
                return Err(RpcError::method_not_found(&request.method));
            }
            method if method.starts_with("events/") => {
                return self.run_rounds(draft::mark(request), outbox).await;
            }
            _ => return self.run_rounds(request, outbox).await,
        }
        Ok(Reply::Result(JsonObject::new()))
    }

    async fn set_level(&self, mut request: Request) -> Result<(), RpcError> {
        require_offered(self.logs(), &request)?;
        let level: LogLevel = request.require("level")?;
        self.write_lasting(Lasting::Level, "", json!(level).as_str().unwrap_or_default()).await
    }

    /// `info` until the client chooses, and while the store is down.
    async fn level(&self) -> LogLevel {
        let chosen = self.read(Lasting::Level.subject()).await.unwrap_or_default().pop();
        chosen.and_then(|level| from_value(level.into()).ok()).unwrap_or(LogLevel::Info)
    }

    pub(super) fn run_rounds<'a>(
        &'a self,
        mut request: Request,
        outbox: Option<&'a Outbox>,
    ) -> BoxFuture<'a, Result<Reply, RpcError>> {
        Box::pin(async move {
            // These rounds are not claimed, so a state that a modern client was given must not come by here.
            request.params.remove("requestState");
            request.params.remove("inputResponses");
            let (mut sent, mut rounds) = (Sent::default(), 0);
            let limit = self.services().limits.rounds;
            // As text, which for small objects is a hundredth of the size.
            let mut params = Vec::new();
            if request.presence.is_some() {
                write_json(&mut params, &request.params);
            }
            loop {
                let next = request
                    .presence
                    .is_some()
                    .then(|| request.with(&request.method, JsonObject::new()));
                let (asked, mut next) = match (self.round(request, outbox, &mut sent).await, next) {
                    (Reply::InputRequired(asked), Some(next)) => (*asked, next),
                    (reply, _) => return Ok(reply),
                };
                // A task's questions are bounded by its journal.
                rounds += u32::from(next.followed_task().is_none());
                if rounds > limit {
                    return Err(RpcError::internal(format!(
                        "The call has asked in {limit} rounds, the server's limit `rounds`."
                    )));
                }
                let mut answers = JsonObject::new();
                for (key, question) in asked.input_requests.unwrap_or_default() {
                    if let Some(answer) = Box::pin(self.ask(&next, &key, question, outbox)).await? {
                        answers.insert(key, answer.into());
                    }
                }
                if answers.is_empty() {
                    // State without a question means "not yet".
                    self.services().runtime.sleep(std::time::Duration::from_millis(250)).await;
                }
                next.charge
                    .add(&self.services().budget, parsed_size(&params) + object_size(&answers))?;
                next.params = serde_json::from_slice(&params)
                    .map_err(|it| RpcError::internal(it.to_string()))?;
                next.params.insert("inputResponses".into(), answers.into());
                next.params
                    .extend(asked.request_state.map(|state| ("requestState".into(), state.into())));
                request = next;
            }
        })
    }

    async fn round(&self, request: Request, outbox: Option<&Outbox>, sent: &mut Sent) -> Reply {
        let related =
            request.params.get("taskId").filter(|_| request.method == TASK_RESULT).cloned();
        let mut exchange = Exchange::new(&self.edge.backend, request, outbox.is_some());
        loop {
            match (exchange.next().await, outbox) {
                (Some(Output::Reply(_, reply)), _) => return reply,
                (Some(Output::Notification(mut notification)), Some(outbox)) => {
                    if let (Notification::Progress(report), Some(task)) =
                        (&mut *notification, &related)
                    {
                        let meta = report.meta.get_or_insert_default();
                        meta.extra.insert(RELATED_TASK.into(), json!({ "taskId": task }));
                    }
                    if Box::pin(self.is_wanted(&notification, sent)).await {
                        outbox.send(Output::Notification(notification)).await;
                    }
                }
                _ => unreachable!("a modern exchange is notifications, and then a reply"),
            }
        }
    }

    #[expect(deprecated, reason = "logging is deprecated, but has to work")]
    async fn is_wanted(&self, notification: &Notification, sent: &mut Sent) -> bool {
        match notification {
            Notification::Progress(report) => {
                let has_grown = sent.progress.is_none_or(|last| report.progress > last);
                sent.progress = has_grown.then_some(report.progress).or(sent.progress);
                has_grown
            }
            Notification::Log(message) => {
                if sent.level.is_none() {
                    sent.level = Some(self.level().await);
                }
                Some(message.level) >= sent.level
            }
            _ => true,
        }
    }
}
