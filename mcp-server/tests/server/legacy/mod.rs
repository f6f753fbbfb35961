//! Clients that open with `initialize`. Each message goes to whichever replica a test names.

mod changes;
mod questions;
mod resuming;
mod sessions;
mod shapes;
mod tasks;

use http::{HeaderValue, Request};
use mcpbelt_server::{Body, Server};
use serde_json::{Value, json};

use crate::wire::*;

pub const NEWEST: &str = "2025-11-25";
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", NEWEST];

pub fn message(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// A call of the tool `t`.
pub fn plain_call() -> Value {
    message(1, "tools/call", json!({"name": "t"}))
}

fn bare(message: &Value) -> Request<String> {
    let post = Request::post("/mcp").header("accept", "application/json, text/event-stream");
    post.body(message.to_string()).unwrap()
}

fn hello(revision: &str, capabilities: Value) -> Request<String> {
    let client = json!({"name": "old", "version": "1"});
    let params =
        json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client});
    bare(&message(0, "initialize", params))
}

#[derive(Clone)]
pub struct Session {
    id: HeaderValue,
    result: Value,
}

impl Session {
    /// Of a client that can answer every question.
    pub async fn begin(server: &Server, revision: &str) -> Self {
        let all = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}});
        Self::from(post(server, hello(revision, all)).await)
    }

    fn from(greeting: Answer) -> Self {
        Self { result: greeting.result(), id: greeting.headers["mcp-session-id"].clone() }
    }

    pub fn http(&self, message: &Value) -> Request<String> {
        let revision = self.result["protocolVersion"].as_str().unwrap();
        let post = with_header(bare(message), "mcp-protocol-version", revision);
        with_header(post, "mcp-session-id", self.id.to_str().unwrap())
    }

    pub async fn send(&self, server: &Server, message: &Value) -> Answer {
        post(server, self.http(message)).await
    }

    pub async fn ask(&self, server: &Server, method: &str, params: Value) -> Answer {
        self.send(server, &message(1, method, params)).await
    }

    async fn open(&self, server: &Server, message: &Value) -> Body {
        open(server, self.http(message)).await.into_body()
    }

    async fn answer(&self, server: &Server, question: &Value, result: Value) -> Answer {
        self.send(server, &json!({"jsonrpc": "2.0", "id": question["id"], "result": result})).await
    }

    /// A GET that resumes the stream which had this event.
    pub fn resumption(&self, last_event: &str) -> Request<String> {
        with_header(self.without_body(http::Method::GET), "last-event-id", last_event)
    }

    async fn cancel(&self, server: &Server, reason: &str) {
        let params = json!({"requestId": 1, "reason": reason});
        let cancelled =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        assert_eq!(self.send(server, &cancelled).await.status, 202);
    }

    fn without_body(&self, method: http::Method) -> Request<String> {
        let mut request = self.http(&Value::Null).map(|_| String::new());
        *request.method_mut() = method;
        request
    }
}

/// The next message that is no comment, or `null` at the end.
async fn heard(body: &mut Body) -> Value {
    while let Some(message) = next(body).await {
        if !message.is_null() {
            return message;
        }
    }
    Value::Null
}

#[track_caller]
fn says(response: &Value, advice: &str) {
    let message = response["error"]["message"].as_str();
    assert!(message.is_some_and(|message| message.contains(advice)), "{response}");
}
