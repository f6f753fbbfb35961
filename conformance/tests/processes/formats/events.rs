//! An event in its log, a cursor before it, and a subscription by webhook.

use mcpbelt_server::events::{Emitter, EventName, EventType, Sending, WebhookSender};
use tokio::sync::watch;

use super::*;
use crate::process::PATIENCE;

const NOTED: EventName<Note> = EventName::new("noted");

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Note {
    when: String,
}

/// The endpoint, with the payload of the last event that it was sent.
#[derive(Clone, Default)]
pub struct Webhooks(watch::Sender<Value>);

impl WebhookSender for Webhooks {
    fn send(&self, request: http::Request<Vec<u8>>) -> Sending<'_> {
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        self.0.send_replace(body["data"].clone());
        let echo = json!({"challenge": body["challenge"]}).to_string();
        Box::pin(async { Ok(http::Response::new(echo.into())) })
    }
}

pub fn add(server: Server) -> (Server, Webhooks) {
    let note = async |events: Emitter, State(when): When| {
        events.emit(&NOTED, Note { when: when.into() }).await.map(drop)
    };
    let webhooks = Webhooks::default();
    let server = server.event(EventType::new(&NOTED, "").retention(CENTURY));
    (server.tool(Tool::new("note", "", note)).webhook_sender(Arc::new(webhooks.clone())), webhooks)
}

async fn ask(notes: &Notes, method: &str, mut params: Value) -> Value {
    params["name"] = "noted".into();
    notes.client.request_by_name(method, params).await.unwrap()
}

async fn emit_and_receive(notes: &Notes, when: &str) {
    assert!(!notes.client.call_tool("note", ()).await.unwrap().failed());
    let mut posted = notes.webhooks.0.subscribe();
    let received = posted.wait_for(|payload| payload["when"] == when);
    tokio::time::timeout(PATIENCE, received).await.expect("no webhook has come").unwrap();
}

pub async fn begin(notes: &Notes) -> Value {
    let cursor = ask(notes, "events/poll", json!({})).await["cursor"].take();
    let secret = format!("whsec_{}", "0".repeat(32));
    let delivery =
        json!({"mode": "webhook", "url": "https://hooks.example/notes", "secret": secret});
    ask(
        notes,
        "events/subscribe",
        json!({"delivery": delivery, "ttlMs": CENTURY.as_secs() * 1000}),
    )
    .await;
    emit_and_receive(notes, "then").await;
    json!({"cursor": cursor})
}

pub async fn go_on(notes: &Notes, held: &Value) {
    let page = ask(notes, "events/poll", held.clone()).await;
    assert_eq!(
        (&page["events"][0]["data"]["when"], &page["truncated"]),
        (&json!("then"), &json!(false))
    );
    emit_and_receive(notes, "now").await;
}
