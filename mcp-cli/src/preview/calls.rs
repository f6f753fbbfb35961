//! Running a call from the page: its questions, its task, and its end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::{BoxFuture, FutureExt};
use mcpbelt_client::config::Reach;
use mcpbelt_client::events::Update;
use mcpbelt_client::protocol::{
    Base64, ElicitAction, ElicitParams, ElicitResult, GetPromptParams, JsonObject, Method,
    SKILL_FILE, UrlElicitation, excerpt,
};
use mcpbelt_client::{BoxError, Error, Http, Question, drop_as_timeout};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Preview;
use super::connection::Connection;
use super::history::{Call, KEPT_CALLS, Kind, OpenQuestion, Request, Stage};
use super::state::SharedState;
use crate::failure::Failure;
use crate::output::{concealed, secrets};

/// How long a server that has been replaced gets to answer what it was asked.
const LAST_REPLY: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// The client has one handler for all questions, and this is how each finds its call.
    static CURRENT: CallHandle;
}

/// How a call ends if it has no result, and what the page is told.
pub struct CallError {
    stage: Stage,
    /// As JSON-RPC has it. There is no code unless the server has given one.
    pub error: Value,
}

impl CallError {
    fn new(stage: Stage, message: &str) -> Self {
        Self { stage, error: json!({"message": concealed(message)}) }
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::new(Stage::Failed, &failure.to_string())
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        let stage = match error {
            Error::Rpc { mut error, .. } => {
                secrets().conceal_error(&mut error);
                return Self { stage: Stage::Failed, error: json!(error) };
            }
            Error::Cancelled { .. } => Stage::Cancelled,
            Error::Unfinished { .. } => Stage::Unfinished,
            _ => Stage::Failed,
        };
        Self { stage, ..Failure::from(error).into() }
    }
}

/// A way to one call in the history.
#[derive(Clone)]
struct CallHandle {
    state: SharedState,
    id: u64,
}

impl CallHandle {
    /// `None` if the call has been forgotten, which one that is running never is.
    fn change<T>(&self, change: impl FnOnce(&mut Call) -> T) -> Option<T> {
        self.state.change(|state| state.history.get_mut(self.id, state.version).map(change))
    }

    fn note(&self, kind: &str, text: impl ToString) {
        self.change(|call| call.note(kind, &text.to_string()));
    }

    fn task_id(&self) -> Option<String> {
        Some(self.state.read().history.get(self.id)?.task.as_ref()?.id.clone())
    }

    async fn ask(&self, params: ElicitParams) -> Result<ElicitResult, BoxError> {
        let message = json!(params)["message"].as_str().unwrap_or_default().to_owned();
        let (id, order) = {
            let state = self.state.read();
            (state.version, state.field_orders.of(&message).to_vec())
        };
        let (reply, answer) = oneshot::channel();
        self.note("question", message);
        self.change(|call| call.question = Some(OpenQuestion { id, params, order, reply }));
        let answer = answer.await?;
        self.note("answer", json!(answer));
        Ok(answer)
    }

    /// Awaits a call, and keeps its progress and its task.
    async fn follow<R>(&self, on: &Connection, call: mcpbelt_client::Call<R>) -> Outcome
    where
        R: serde::Serialize + serde::de::DeserializeOwned + Send + 'static,
    {
        let [of_progress, of_task, of_outage] = [(); 3].map(|()| self.clone());
        let call = call
            .on_progress(move |it| _ = of_progress.change(|call| call.progress = Some(it.clone())))
            .on_task(move |task| _ = of_task.change(|call| call.see_task(task)))
            .on_outage(move |error| of_outage.note("outage", error));
        Ok(json!(on.target.with_timeout(call).await?))
    }
}

type Outcome = Result<Value, CallError>;

impl Preview {
    fn handle(&self, id: u64) -> CallHandle {
        CallHandle { state: self.state.clone(), id }
    }

    pub(super) fn asker(
        &self,
    ) -> impl Fn(Question) -> BoxFuture<'static, Result<ElicitResult, BoxError>> + use<> {
        |question| {
            let ask = async move {
                // Outside any call there is nowhere to show it.
                let Ok(call) = CURRENT.try_with(Clone::clone) else {
                    return Ok(ElicitResult::cancel());
                };
                call.ask(question.params).await
            };
            ask.boxed()
        }
    }

    /// Returns the call's id at once.
    pub(super) fn start(self: &Arc<Self>, request: Request) -> Result<u64, Failure> {
        let host = self.wanted.borrow().host;
        let id = self.state.change(|state| state.history.begin(state.version, request, host));
        let full = || Failure::usage(format!("{KEPT_CALLS} calls are running. Cancel some."));
        let id = id.ok_or_else(full)?;
        tokio::spawn(self.clone().run(self.handle(id)));
        Ok(id)
    }

    /// Follows the task of an unfinished call again. Returns whether it was one.
    pub(super) fn resume(self: &Arc<Self>, id: u64) -> bool {
        let call = self.handle(id);
        let reopen = |call: &mut Call| (call.stage == Stage::Unfinished).then(|| call.reopen());
        let is_reopened = call.change(reopen).flatten().is_some();
        if is_reopened {
            tokio::spawn(self.clone().run(call));
        }
        is_reopened
    }

    pub(super) fn cancel(self: &Arc<Self>, id: u64) {
        self.resume(id);
        self.handle(id).change(|call| call.is_cancelled.send_replace(true));
    }

    /// Returns whether the answer was still wanted.
    pub(super) fn answer(&self, id: u64, question: u64, answer: ElicitResult) -> bool {
        let open = self.handle(id).change(|call| call.question.take_if(|it| it.id == question));
        open.flatten().is_some_and(|open| open.reply.send(answer).is_ok())
    }

    async fn run(self: Arc<Self>, call: CallHandle) {
        let begun = call.change(|call| (call.request.clone(), call.is_cancelled.subscribe()));
        let Some((request, mut is_cancelled)) = begun else { return };
        let is_wanted = is_cancelled.clone();
        let is_wanted = move || !*is_wanted.borrow();
        let work = CURRENT.scope(call.clone(), self.perform(&call, &request, is_wanted));
        let outcome = tokio::select! {
            biased;
            () = is_cancelled.wait_for(|it| *it).map(drop) => None,
            outcome = work => Some(outcome),
        };
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => Err(self.cancel_task(&call, &request).await),
        };
        let (stage, outcome) = match outcome {
            Ok(result) if result["isError"] == true => (Stage::Failed, ("result", result)),
            Ok(result) => (Stage::Done, ("result", result)),
            Err(CallError { stage, error }) => (stage, ("error", error)),
        };
        let outcome = Value::from_iter([outcome]).to_string().into();
        call.change(|call| call.end(stage, Some(outcome)));
    }

    /// Dropping a call cancels its request, but only stops the following of its task.
    async fn cancel_task(&self, call: &CallHandle, request: &Request) -> CallError {
        call.change(|call| call.question = None);
        let cancelled = CallError::new(Stage::Cancelled, "Cancelled.");
        let named = (request.kind == Kind::Task).then(|| request.name.clone());
        let Some(id) = call.task_id().or(named) else { return cancelled };
        let cancel = async {
            let task = self.connection().await?.client.task(id);
            task.cancel().await?;
            Ok::<_, CallError>(task.get().await)
        };
        match cancel.await {
            Ok(Ok(task)) => _ = call.change(|call| call.see_task(&task)),
            // A host without the extension cannot read it.
            Ok(Err(_)) => {}
            Err(error) => return CallError { stage: Stage::Unfinished, ..error },
        }
        cancelled
    }

    /// A task or a watch goes on over the next connection, as after a rebuild.
    async fn perform(
        &self,
        call: &CallHandle,
        request: &Request,
        is_wanted: impl Fn() -> bool,
    ) -> Outcome {
        if matches!(request.kind, Kind::Login | Kind::Logout) {
            return self.log_in_or_out(call, request.kind).await;
        }
        let goes_on = || request.kind == Kind::Events || call.task_id().is_some();
        loop {
            let connection = self.connection().await.map_err(|failure| CallError {
                stage: if call.task_id().is_some() { Stage::Unfinished } else { Stage::Failed },
                ..failure.into()
            })?;
            let mut link = self.link.subscribe();
            let replaced = async {
                let _ = link.changed().await;
                if !goes_on() {
                    tokio::time::sleep(LAST_REPLY).await;
                }
            };
            tokio::select! {
                biased;
                () = replaced => {}
                outcome = drop_as_timeout(send(call, request, &connection), &is_wanted) => return outcome,
            }
            if !goes_on() {
                let message = "The connection was replaced before this call had ended.";
                return Err(CallError::new(Stage::Failed, message));
            }
            call.change(|call| call.question = None);
            call.note("reconnect", "it is followed over the new connection");
        }
    }

    async fn log_in_or_out(&self, call: &CallHandle, kind: Kind) -> Outcome {
        let Ok(Reach::Http(remote)) = self.target()?.reach else {
            return Err(Failure::usage("Only a server at a URL has a login.").into());
        };
        let outcome = match kind {
            Kind::Login => json!(asking(remote, call.clone()).login().await?),
            _ => json!({"logout": format!("{:?}", remote.logout().await?)}),
        };
        self.reconnect();
        Ok(outcome)
    }
}

/// Has a login's page offered as a link.
fn asking(remote: Http, call: CallHandle) -> Http {
    remote.oauth(|oauth| {
        oauth.on_login(move |visit| {
            let call = call.clone();
            async move {
                let link = UrlElicitation::new(format!("Log in to {}.", visit.issuer), visit.url);
                match call.ask(ElicitParams::Url(link)).await?.action {
                    ElicitAction::Accept => Ok(None),
                    _ => Err("the page was not opened".into()),
                }
            }
        })
    })
}

async fn send(call: &CallHandle, request: &Request, on: &Connection) -> Outcome {
    let (Request { kind, name, arguments, uri, .. }, client) = (request, &on.client);
    if let Some(id) = call.task_id() {
        return call.follow(on, client.task(id).wait()).await;
    }
    match kind {
        Kind::Tools => {
            check_allowed(request, on).await?;
            call.follow(on, client.call_tool(name, arguments)).await
        }
        Kind::Resources | Kind::Templates => {
            call.follow(on, client.read_resource(uri.as_ref().unwrap_or(name))).await
        }
        Kind::Prompts => {
            let params = json!({"name": name, "arguments": arguments});
            call.follow(on, client.request_by_name::<JsonObject>(GetPromptParams::NAME, params))
                .await
        }
        Kind::Skills => read_skill(request, on).await,
        Kind::Events => watch(call, request, on).await,
        Kind::Task | Kind::Login | Kind::Logout => call.follow(on, client.task(name).wait()).await,
    }
}

async fn check_allowed(request: &Request, on: &Connection) -> Result<(), CallError> {
    let name = &request.name;
    let refuse =
        |why| Err(Failure::usage(format!("The tool `{}` {why}.", excerpt(name, 128))).into());
    if !on.target.allows_tool(name) {
        return refuse("is disabled");
    }
    if request.is_by_view {
        let tools = on.client.tools().all().await?.items;
        if !tools.iter().any(|tool| tool.name == *name && tool.is_visible_to_app()) {
            return refuse("is not one that a view may call");
        }
    }
    Ok(())
}

/// The file is verified against the skill's entry, as a host would.
async fn read_skill(request: &Request, Connection { client, target }: &Connection) -> Outcome {
    let path = request.arguments.get("path").and_then(Value::as_str).unwrap_or(SKILL_FILE);
    let entry = client.skill(&request.name).await?;
    let skill = crate::skill_host::host()?.open_once(&target.skills_name, client, entry);
    let file = skill.map_err(Failure::from)?.read(path).await.map_err(Failure::from)?;
    let contents = match str::from_utf8(file.bytes()) {
        Ok(text) => json!({"uri": file.path(), "text": text}),
        Err(_) => json!({"uri": file.path(), "blob": Base64::encode(file.bytes())}),
    };
    Ok(json!({"contents": [contents]}))
}

async fn watch(call: &CallHandle, request: &Request, on: &Connection) -> Outcome {
    let of_outage = call.clone();
    let subscribe = on.client.subscribe::<JsonObject>(&request.name, &request.arguments);
    let mut events = subscribe.on_outage(move |error| of_outage.note("outage", error)).await?;
    call.note("watching", format!("by {}", events.delivery()));
    while let Some(update) = events.try_next().await? {
        match update {
            Update::Event(event) | Update::InvalidPayload { event, .. } => {
                call.note("event", json!(event));
            }
            Update::Gap => call.note("gap", "some events may have been missed"),
            _ => {}
        }
    }
    Ok(json!({}))
}
