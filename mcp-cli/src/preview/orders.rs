//! What the page asks for. `page/orders.js` is the other end.

use std::sync::Arc;

use mcpbelt_client::protocol::{CompleteParams, ElicitResult};
use serde::Deserialize;
use serde_json::json;

use super::calls::CallError;
use super::history::{Kind, Request};
use super::host_profile::HostProfile;
use super::{Preview, command_line};
use crate::commands::check;
use crate::failure::Failure;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Start(Request),
    Cancel(u64),
    Resume(u64),
    Answer {
        call: u64,
        question: u64,
        answer: ElicitResult,
    },
    /// A list, as it was last read.
    List(Kind),
    /// What a call has sent, and the command that sends the same.
    Request(u64),
    Outcome(u64),
    /// The whole of a message.
    Message(u64),
    Complete(Box<CompleteParams>),
    /// A view, and the proxy in which to show it.
    View(String),
    Check {},
    Host(HostProfile),
    Relist {},
    Reconnect {},
}

impl Preview {
    /// Returns JSON.
    pub(super) async fn take(self: &Arc<Self>, order: Order) -> Result<Arc<str>, CallError> {
        let gone = || CallError::from(Failure::usage("That is no longer kept."));
        let reply = match order {
            Order::Start(request) => json!(self.start(request)?),
            Order::Cancel(call) => json!(self.cancel(call)),
            Order::Resume(call) => json!(self.resume(call)),
            Order::Answer { call, question, answer } => json!(self.answer(call, question, answer)),
            Order::List(kind) => {
                return self.state.read().lists.get(&kind).cloned().ok_or_else(gone);
            }
            Order::Request(call) => {
                let request = self.state.read().history.get(call).ok_or_else(gone)?.request.clone();
                let command = command_line::of_request(&request, &self.target()?);
                json!({"request": *request, "command": command})
            }
            Order::Outcome(call) => {
                let state = self.state.read();
                return state.history.get(call).and_then(|it| it.outcome.clone()).ok_or_else(gone);
            }
            Order::Message(id) => {
                let text = self.state.read().messages.get(id).ok_or_else(gone)?.text.clone();
                json!({"text": *text, "command": command_line::of_message(&text, &self.target()?)})
            }
            Order::Complete(params) => {
                json!(self.connection().await?.client.request(*params).await?.completion)
            }
            Order::View(uri) => self.view(&uri).await?,
            Order::Check {} => {
                json!(check::examine(&self.target()?.without_workers(), false).await?)
            }
            Order::Host(host) => json!(self.pass_for(host)),
            Order::Relist {} => json!(self.lists_are_stale.notify_one()),
            Order::Reconnect {} => json!(self.reconnect()),
        };
        Ok(reply.to_string().into())
    }
}
