//! Questions, as requests from the server on the call's open stream.
//!
//! The answer is a message of its own, which may reach any replica. So the asker leaves an empty
//! note under the question's id, and whoever gets the answer writes it there.

use std::pin::pin;
use std::time::Duration;

use mcpbelt_core::{
    Cancelled, InputRequest, JsonObject, Message, Notification, RequestId, Response, RpcError,
    excerpt,
};
use serde_json::json;

use super::Session;
use crate::exchange::{Outbox, Output};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

fn question(id: &RequestId) -> String {
    format!("question {id}")
}

impl Session {
    pub(super) async fn ask(
        &self,
        asked: InputRequest,
        outbox: Option<&Outbox>,
    ) -> Result<JsonObject, RpcError> {
        let outbox = outbox.filter(|outbox| !outbox.is_closed()).ok_or_else(|| {
            RpcError::invalid_request(format!(
                "The server has a question, which a client of MCP {} can only get on a streamed \
                 reply. Add text/event-stream to `Accept`.",
                self.settled.revision
            ))
        })?;
        let server = &self.server.0;
        let request = self.shape_question(asked)?;
        let (id, method) = (request.id.clone(), request.method.clone());
        let (what, lifetime) = (question(&id), server.limits.state_lifetime);

        self.write(&what, "", "", lifetime).await?;
        let seat = self.watch(&what);
        outbox.send(Output::Request(Box::new(request))).await;
        let answered = pin!(server.shared.shutdown.unless_begun(async {
            seat.changes().await;
            loop {
                match self.read(&what).await.map(|mut notes| notes.pop()) {
                    Ok(Some(answer)) if !answer.is_empty() => return answer,
                    Ok(_) => drop(seat.changes().await),
                    Err(_) => server.runtime.sleep(RETRY_PAUSE).await,
                }
            }
        }));
        let answer = server.runtime.within(lifetime, answered).await;
        // Left alone, it would expire.
        let _ = self.write(&what, "", "", Duration::ZERO).await;

        let unanswered = match answer.map(|it| it.map(|text| Message::parse(text.as_bytes()))) {
            Some(Some(Ok(Message::Response(Response { result, .. })))) => {
                return result.map_err(|error| {
                    let error = excerpt(&error.to_string(), 300).into_owned();
                    RpcError::internal(format!("The client refused `{method}`: {error}"))
                });
            }
            Some(Some(_)) => RpcError::internal("The client's answer cannot be read."),
            Some(None) => RpcError::unavailable(
                "The server is stopping, and its question was not answered yet. Call again.",
            ),
            None => RpcError::internal(format!(
                "The question was not answered in {lifetime:?}, the server's limit `state_lifetime`."
            )),
        };
        let withdrawn = Notification::Cancelled(Cancelled::new(id).reason(&unanswered.message));
        outbox.send(Output::Notification(Box::new(withdrawn))).await;
        Err(unanswered)
    }

    /// Takes an answer to the replica that waits for it. Only the first counts.
    pub(super) async fn pass_on(&self, answer: Response) -> Result<(), RpcError> {
        let Some(what) = answer.id.as_ref().map(question) else { return Ok(()) };
        match self.read(&what).await?.pop() {
            Some(earlier) if !earlier.is_empty() => Ok(()),
            Some(_) => {
                let lifetime = self.server.0.limits.state_lifetime;
                self.write(&what, "", &json!(answer).to_string(), lifetime).await
            }
            None => Err(RpcError::invalid_request(
                "No question of this session waits under this id. It has ended, or was asked by a \
                 replica that has another MCPBELT_STORE.",
            )),
        }
    }
}
