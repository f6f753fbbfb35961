//! What goes over the wire in both eras, held against the `.txt` files here.
//!
//! After a change that is meant, run with `MCPBELT_RECORD_TRANSCRIPTS=1` and read the diff.

use std::fmt::Write;
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use mcpbelt_server::protocol::{CacheScope, RpcError};
use mcpbelt_server::{
    Args, Body, Content, Context, Json, Partial, Principal, Prompt, Resource, ResourceTemplate,
    Server, Skills, Tool, ToolError, View,
};
use regex::Regex;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::legacy::message;
use crate::wire::*;

const KEY: &str = "the-api-key-of-ada-which-is-long-enough";

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Order {
    /// How many.
    #[schemars(range(min = 1))]
    count: u32,
}

async fn refund(cx: Context) -> Result<String, ToolError> {
    let cents = cx.step("look up", async || Ok::<_, ToolError>(250)).await?;
    let order: Order = cx.form("order", format!("How many at {cents}?")).await?;
    Ok(format!("Refunded {}.", order.count))
}

async fn export(cx: Context) -> Result<&'static str, ToolError> {
    cx.continue_as_task().await?;
    cx.progress_with(1, 2, "Half way.");
    cx.confirm("go", "Go on?").await?;
    Ok("Exported.")
}

fn shop(server: Server) -> Server {
    let link = mcpbelt_server::protocol::Resource::new("shop://terms", "terms");
    let link = move || std::future::ready(Content::ResourceLink(link.clone()));
    let quote = Tool::new("quote", "Price it", async |Args(it): Args<Order>| Json(it));
    let fails = async || Err::<(), _>(std::io::Error::other("no such table"));
    let order = async |Args(it): Args<Order>| (it.count == 7).then_some("Two teas.");
    let typed = async |Args(it): Args<Partial>| vec![it.value + "7"];
    let terms = Resource::new("shop://terms", "terms", async || "No refunds.");
    let skill = "---\nname: tea\ndescription: Brew it.\n---\n";
    (server.instructions("Quote first.").api_key(KEY, Principal::new("ada")).unwrap())
        .limits(|limits| limits.page_size = 5)
        .tool(quote.read_only().view(View::new("ui://quote", "<p>")))
        .tool(Tool::new("refund", "", refund).destructive())
        .tool(Tool::new("export", "", export).may_become_task())
        .tool(Tool::new("link", "", link))
        .tool(Tool::new("fails", "", fails))
        .tool(Tool::new("refuses", "", async || Err::<(), _>(RpcError::invalid_params("No."))))
        .tool(Tool::new("scoped", "", async || ()).scopes(["write"]))
        .tool(Tool::new("hidden", "", async || ()).roles(["admin"]))
        .resource(terms.cache(Duration::from_secs(9), CacheScope::Public))
        .resource_template(
            ResourceTemplate::new("shop://orders/{count}", "order", order).complete("count", typed),
        )
        .prompt(Prompt::new("chase", "", async |Args(it): Args<Order>| it.count.to_string()))
        .skills(Skills::from_files([("tea/SKILL.md", skill)]))
        .method("acme/echo", async |Args(it): Args<Order>| Json(it))
}

/// The requests that both eras have.
fn in_both_eras() -> Vec<(&'static str, Value)> {
    let call = |name, arguments| ("tools/call", json!({"name": name, "arguments": arguments}));
    let read = |uri| ("resources/read", json!({"uri": uri}));
    let template = json!({"type": "ref/resource", "uri": "shop://orders/{count}"});
    let mut all = vec![
        ("tools/list", json!({})),
        ("tools/list", json!({"cursor": "dG9vbHM6cmVmdW5k"})),
        ("tools/list", json!({"cursor": "wrong"})),
        call("quote", json!({"count": 2})),
        call("quote", json!({"count": 0})),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("prompts/list", json!({})),
        ("prompts/get", json!({"name": "chase", "arguments": {"count": "3"}})),
        ("prompts/get", json!({"name": "absent"})),
        (
            "completion/complete",
            json!({"ref": template, "argument": {"name": "count", "value": "1"}}),
        ),
        ("skills/list", json!({})),
        ("skills/get", json!({"uri": "skill://tea/SKILL.md"})),
        ("resources/directory/read", json!({"uri": "skill://tea"})),
        ("acme/echo", json!({"count": 1})),
        ("acme/absent", json!({})),
        ("server/discover", json!({})),
        ("ping", json!({})),
    ];
    let tools = ["link", "fails", "refuses", "scoped", "hidden", "absent"];
    all.extend(tools.map(|name| call(name, json!({}))));
    let uris = ["shop://terms", "shop://orders/7", "shop://orders/8", "ui://quote"];
    all.extend(uris.into_iter().chain(["skill://tea/SKILL.md"]).map(read));
    all
}

struct Transcript {
    server: Server,
    text: String,
    session: Option<String>,
}

impl Transcript {
    fn new() -> Self {
        let server = Cluster::default().replica_with("a", shop).server;
        Self { server, text: String::new(), session: None }
    }

    /// Keys are sorted, since their order depends on a feature of serde_json's.
    fn note(&mut self, mark: char, mut message: Value) {
        message.sort_all_objects();
        writeln!(self.text, "{mark} {message}").unwrap();
    }

    async fn open(&mut self, mut request: Request<String>) -> Body {
        writeln!(self.text, "\n> {} {}", request.method(), request.uri()).unwrap();
        if let Ok(message) = serde_json::from_str(request.body()) {
            self.note('>', message);
        }
        let headers = request.headers_mut();
        headers.entry("authorization").or_insert(format!("Bearer {KEY}").parse().unwrap());
        if let Some(id) = &self.session {
            headers.insert("mcp-session-id", id.parse().unwrap());
        }
        let (head, body) = open(&self.server, request).await.into_parts();
        let header = |(name, value): (_, &http::HeaderValue)| format!("{name}: {value:?}");
        let mut headers = Vec::from_iter(head.headers.iter().map(header));
        headers.sort();
        writeln!(self.text, "< {} {}", head.status.as_u16(), headers.join(", ")).unwrap();
        if let Some(id) = head.headers.get("mcp-session-id") {
            self.session = Some(id.to_str().unwrap().into());
        }
        body
    }

    async fn hear(&mut self, stream: &mut Body) -> Value {
        loop {
            let message = next(stream).await.unwrap();
            if !message.is_null() {
                self.note('<', message.clone());
                return message;
            }
        }
    }

    /// Returns the last message's result.
    async fn exchange(&mut self, request: Request<String>) -> Value {
        let body = self.open(request).await.collect().await.unwrap().to_bytes();
        let mut last = Value::Null;
        for line in std::str::from_utf8(&body).unwrap().lines().filter(|line| line.len() > 1) {
            if line.starts_with("id: ") || line == "data: " {
                continue;
            }
            last = serde_json::from_str(line.trim_start_matches("data: ")).unwrap();
            self.note('<', last.clone());
        }
        last.get("result").cloned().unwrap_or_default()
    }

    fn check(self, name: &str) {
        let mut text = self.text;
        for (random, mask) in [
            (r#""(id|requestId)":"[\w-]{43}\.[\w-]{24}""#, r#""$1":"NOTE.RANDOM""#),
            (r"1\.[\w-]{40,}", "SEALED"),
            (r"\b[0-9a-f]{40}\b", "TASK"),
            (r"reference [0-9a-f]{16}", "reference REFERENCE"),
            (r#""(id|requestId)":"[\w-]{24}""#, r#""$1":"RANDOM""#),
        ] {
            text = Regex::new(random).unwrap().replace_all(&text, mask).into();
        }
        let file = format!("{}/tests/server/transcripts/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("MCPBELT_RECORD_TRANSCRIPTS").is_some() {
            std::fs::write(&file, &text).unwrap();
        }
        let golden = std::fs::read_to_string(&file).unwrap();
        for (number, (line, expected)) in (1..).zip(text.lines().zip(golden.lines())) {
            assert_eq!(line, expected, "{name}.txt, line {number}");
        }
        assert_eq!(text.lines().count(), golden.lines().count());
    }
}

#[tokio::test(start_paused = true)]
async fn the_modern_era_is_as_recorded() {
    let mut wire = Transcript::new();
    let live = wire.server.live_prompts();
    for (method, params) in in_both_eras() {
        wire.exchange(http(&request(method, params))).await;
    }

    let refund = request("tools/call", json!({"name": "refund"}));
    let asked = wire.exchange(http(&refund)).await;
    let answers =
        [json!({"action": "accept", "content": {"count": 2}}), json!({"action": "decline"})];
    for answer in answers {
        wire.exchange(http(&retry(&refund, &asked, json!({"order": answer})))).await;
    }
    let export = request("tools/call", json!({"name": "export", "_meta": {"progressToken": 5}}));
    wire.exchange(http(&export)).await;

    let task = wire.exchange(http(&with_tasks(export))).await["taskId"].take();
    let filter = json!({"notifications": {"promptsListChanged": true, "toolsListChanged": true}});
    let mut changes = wire.open(http(&request("subscriptions/listen", filter))).await;
    wire.hear(&mut changes).await;
    live.remove("chase");
    wire.hear(&mut changes).await;
    for method in ["tasks/get", "tasks/update", "tasks/get", "tasks/cancel", "tasks/list"] {
        pass(1.0).await;
        let about = request(method, json!({"taskId": task, "inputResponses": {"go": yes()}}));
        wire.exchange(http(&with_tasks(about))).await;
    }

    let list = || http(&request("tools/list", json!({})));
    for refused in [
        with_header(list(), "authorization", "Bearer wrong"),
        with_header(list(), "mcp-method", "prompts/list"),
        with_header(list(), "origin", "https://elsewhere.example"),
        Request::post("/mcp").body("{".into()).unwrap(),
        Request::delete("/mcp").body(String::new()).unwrap(),
    ] {
        wire.exchange(refused).await;
    }
    wire.exchange(Request::get("/mcp/server-card").body(String::new()).unwrap()).await;
    wire.check("2026-07-28");
}

#[tokio::test(start_paused = true)]
async fn the_legacy_era_is_as_recorded() {
    for revision in ["2025-03-26", "2025-11-25"] {
        let mut wire = Transcript::new();
        let updates = wire.server.resource_updates();
        let post = |message: Value| {
            let post =
                Request::post("/mcp").header("accept", "application/json, text/event-stream");
            post.header("mcp-protocol-version", revision).body(message.to_string()).unwrap()
        };
        let hello = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}});
        wire.exchange(post(message(0, "initialize", hello))).await;
        wire.exchange(post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))).await;
        for (method, params) in in_both_eras() {
            wire.exchange(post(message(1, method, params))).await;
        }
        wire.exchange(post(json!([message(1, "ping", json!({})), message(2, "ping", json!({}))])))
            .await;

        let mut call = wire.open(post(message(2, "tools/call", json!({"name": "export"})))).await;
        let question = wire.hear(&mut call).await;
        wire.exchange(post(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()}))).await;
        wire.hear(&mut call).await;

        wire.exchange(post(message(3, "resources/subscribe", json!({"uri": "shop://terms"}))))
            .await;
        let mut changes = wire.open(Request::get("/mcp").body(String::new()).unwrap()).await;
        updates.notify("shop://terms");
        wire.hear(&mut changes).await;
        wire.check(revision);
    }
}
