//! Questions, as requests from the server on the call's open stream.
//!
//! The answer is a message of its own, which may reach any replica. So the asker leaves an empty
//! note under the question's id, and whoever gets the answer writes it there.
//!
//! A task's question may be asked again, by the next request that follows the task. Each time it has
//! another id, but the same note, so that an answer to either counts.

use std::pin::pin;
use std::time::Duration;

use mcpbelt_core::internal::legacy::TASK_RESULT;
use mcpbelt_core::{
    Cancelled, InputRequest, JsonObject, Message, Notification, RequestId, Response, RpcError,
    Task, excerpt,
};
use serde_json::json;

use super::Session;
use super::tasks::{RELATED_TASK, about};
use crate::base::digest;
use crate::handler::{Outbox, Output, Request};
use crate::store::changes::Change;

/// How often the note is read although nobody has said that it changed, as its writer may not have.
const POLL: Duration = Duration::from_secs(5);

/// Tells the client that a question needs no answer any more, unless its id is taken out first.
struct Withdraw<'o>(&'o Outbox, Option<RequestId>);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1.take() {
            self.0.push(Notification::Cancelled(Cancelled::new(id)), usize::MAX);
        }
    }
}

/// An id is its note's name, and perhaps a dot and more.
fn question(id: &RequestId) -> String {
    format!(
        "question {}",
        json!(id).as_str().and_then(|id| id.split('.').next()).unwrap_or_default()
    )
}

impl Session {
    /// Asks for `call`. `None` if its task has ended meanwhile, or has had its answer by another way.
    pub(super) async fn ask(
        &self,
        call: &Request,
        key: &str,
        asked: InputRequest,
        outbox: Option<&Outbox>,
    ) -> Result<Option<JsonObject>, RpcError> {
        let fresh = self.services().runtime.random_id();
        let Some(task) = call.followed_task() else {
            return self.send_question(self.shape_question(asked, fresh)?, outbox).await.map(Some);
        };
        let note = digest([&json!([task, key])]);
        let mut request = self.shape_question(asked, format!("{note}.{fresh}"))?;
        if call.method == TASK_RESULT {
            request.meta.extra.insert(RELATED_TASK.into(), about(&task).into());
        }
        tokio::select! {
            biased;
            answer = self.send_question(request, outbox) => answer.map(Some),
            () = self.question_closed(call, &task, key) => Ok(None),
        }
    }

    async fn question_closed(&self, call: &Request, task: &str, key: &str) {
        let registration = self.store().hub.join([Change::Task(task.into())]);
        let is_open = |task: Task| task.input_requests.is_some_and(|open| open.contains_key(key));
        loop {
            registration.changes().await;
            if !self.get_task(call, task).await.map_or_else(|it| it.is_retryable(), is_open) {
                return;
            }
        }
    }

    async fn send_question(
        &self,
        request: mcpbelt_core::Request,
        outbox: Option<&Outbox>,
    ) -> Result<JsonObject, RpcError> {
        let outbox = outbox.filter(|outbox| !outbox.is_closed()).ok_or_else(|| {
            RpcError::invalid_request(format!(
                "The server has a question, which a client of MCP {} can only get on a streamed \
                 reply. {}",
                self.params.revision,
                self.delivery.how_to_stream()
            ))
        })?;
        let services = self.services();
        let (id, method) = (request.id.clone(), request.method.clone());
        let (what, lifetime) = (question(&id), self.time_for(services.limits.state_ttl));

        let mut note = self.read(&what).await?.pop();
        if note.is_none() {
            self.write(&what, "", "", lifetime).await?;
        }
        let (registration, mut withdraw) = (self.watch(&what), Withdraw(outbox, None));
        if note.as_ref().is_none_or(String::is_empty) {
            withdraw.1 = Some(id);
            outbox.send(Output::Request(Box::new(request))).await;
        }
        let answered = pin!(services.shutdown.unless_begun(async {
            loop {
                if let Some(answer) = note.take().filter(|note| !note.is_empty()) {
                    return answer;
                }
                services.runtime.within(POLL, pin!(registration.changes())).await;
                note = self.read(&what).await.unwrap_or_default().pop();
            }
        }));
        let answer = services.runtime.within(lifetime, answered).await;
        // Left alone, it would expire.
        let _ = self.write(&what, "", "", Duration::ZERO).await;
        let answer = answer.ok_or_else(|| {
            RpcError::internal(format!(
                "The question was not answered in {lifetime:?}, the server's limit `state_ttl`."
            ))
        })?;
        let stopping = "The server is stopping, and its question was not answered yet. Call again.";
        let answer = answer.ok_or_else(|| RpcError::unavailable(stopping))?;
        let Ok(Message::Response(Response { id, result })) = Message::parse(answer.as_bytes())
        else {
            return Err(RpcError::internal("The client's answer cannot be read."));
        };
        // An answer under an earlier id leaves this one open.
        withdraw.1.take_if(|asked| Some(&*asked) == id.as_ref());
        result.map_err(|error| {
            let error = excerpt(&error.to_string(), 300).into_owned();
            RpcError::internal(format!("The client gave no answer to `{method}`: {error}"))
        })
    }

    /// Takes an answer to the replica that waits for it. Only the first counts.
    pub(super) async fn pass_on(&self, answer: Response) -> Result<(), RpcError> {
        let Some(what) = answer.id.as_ref().map(question) else { return Ok(()) };
        match self.read(&what).await?.pop() {
            Some(earlier) if !earlier.is_empty() => Ok(()),
            Some(_) => {
                let lifetime = self.services().limits.state_ttl;
                self.write(&what, "", &json!(answer).to_string(), lifetime).await
            }
            None => Err(RpcError::invalid_request(
                "No question waits under this id. It has ended, or was asked by a \
                 replica that has another MCPBELT_STORE.",
            )),
        }
    }
}
