//! A server that says what a test tells it to.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use mcpbelt_client::{Builder, Client, InMemory};
use serde_json::{Value, json};

/// The requests that it got, but for `server/discover`.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Vec<(Value, HeaderMap)>>>);

impl Seen {
    pub fn all(&self, method: &str) -> Vec<(Value, HeaderMap)> {
        self.0
            .lock()
            .unwrap()
            .iter()
            .filter(|(body, _)| body["method"] == method)
            .cloned()
            .collect()
    }
}

pub type Reply = Response<Full<Bytes>>;

pub fn reply(status: u16, media_type: &str, body: impl ToString) -> Reply {
    let head = Response::builder().status(status).header("content-type", media_type);
    head.body(body.to_string().into()).unwrap()
}

pub fn result(request: &Value, result: Value) -> Reply {
    reply(200, "application/json", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

/// `script` gets each request, and how many of its method came before it.
pub async fn connect(
    builder: Builder,
    script: impl Fn(&Value, usize) -> Reply + Send + Sync + 'static,
) -> (Client, Seen) {
    let (script, seen) = (Arc::new(script), Seen::default());
    let log = seen.clone();
    let service = tower::service_fn(move |request: Request<Full<Bytes>>| {
        let (script, log) = (script.clone(), log.clone());
        async move {
            let (head, body) = request.into_parts();
            let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap();
            let method = body["method"].as_str().unwrap();
            if method == "server/discover" {
                return Ok(result(
                    &body,
                    json!({"supportedVersions": ["2026-07-28"], "capabilities": {}}),
                ));
            }
            let earlier = log.all(method).len();
            log.0.lock().unwrap().push((body.clone(), head.headers));
            Ok::<_, Infallible>(script(&body, earlier))
        }
    });
    (builder.connect(InMemory::new(service)).await.unwrap(), seen)
}
