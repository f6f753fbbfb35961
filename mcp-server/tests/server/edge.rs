//! The HTTP edge: what it refuses, with which status, and what it tells the client to change.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Request};
use http_body::Frame;
use http_body_util::StreamBody;
use mcpbelt_server::{Args, Context, Server, Tool};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::wire::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
}

fn greeter() -> Server {
    serving(Tool::new("t", "", async |cx: Context, Args(place): Args<Place>| {
        cx.progress(1, 1);
        place.region.unwrap_or("hello".into())
    }))
}

fn good() -> Request<String> {
    http(&call(json!({})))
}

fn edited(change: impl FnOnce(&mut Value)) -> Request<String> {
    let mut message = call(json!({}));
    change(&mut message);
    good().map(|_| message.to_string())
}

fn without(name: &str) -> Request<String> {
    let mut post = good();
    post.headers_mut().remove(name);
    post
}

#[tokio::test]
async fn bad_requests_get_the_specified_error_and_the_next_is_served() {
    let (server, version) = (greeter(), "io.modelcontextprotocol/protocolVersion");
    let future = || edited(|it| it["params"]["_meta"][version] = json!("2099-01-01"));
    let deep = (0..70).fold(json!(1), |inner, _| json!([inner]));
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
    #[rustfmt::skip]
    let cases = [
        (good().map(|_| "{\"jsonrpc\":".into()), 400, -32700, "not valid JSON"),
        (good().map(|_| String::new()), 400, -32700, "not valid JSON"),
        (good().map(|body| format!("[{body}]")), 400, -32600, "Batches"),
        (edited(|it| it["id"] = json!(null)), 400, -32600, "`id`"),
        (edited(|it| it["id"] = json!(1.5)), 400, -32600, "`id`"),
        (http(&json!({"jsonrpc": "2.0", "id": 1, "result": {}})), 400, -32600, "inputResponses"),
        (http(&initialize), 400, -32602, "`protocolVersion`"),
        (edited(|it| it["params"]["_meta"] = json!({version: "2026-07-28"})), 400, -32602, "clientCapabilities"),
        (future(), 400, -32020, "MCP-Protocol-Version is `2026-07-28`"),
        (with_header(future(), "mcp-protocol-version", "2099-01-01"), 400, -32022, "Use 2026-07-28"),
        (without("mcp-protocol-version"), 400, -32020, "is missing"),
        (without("mcp-method"), 400, -32020, "Mcp-Method is missing"),
        (without("mcp-name"), 400, -32020, "Mcp-Name is missing"),
        (with_header(good(), "mcp-method", "tools/list"), 400, -32020, "the body has `tools/call`"),
        (with_header(good(), "mcp-name", "other"), 400, -32020, "the body has `t`"),
        (http(&call(json!({"region": "eu"}))), 400, -32020, "Mcp-Param-Region is missing"),
        (with_header(good(), "mcp-param-region", "eu"), 400, -32020, "no such argument"),
        (http(&request("ping", json!({}))), 404, -32601, "`ping`"),
        (http(&request("prompts/list", json!({}))), 404, -32601, "server/discover"),
        (http(&request("tools/call", json!({"name": "u"}))), 200, -32602, "Unknown tool: u"),
        (http(&request("tools/call", json!({}))), 200, -32602, "`name`"),
        (http(&call(json!([1]))), 200, -32602, "`arguments`"),
        (http(&call(json!({"a": deep}))), 200, -32602, "limit `depth`"),
        (http(&call(json!({"a": "x".repeat(4 << 20)}))), 413, -32600, "limit `message_bytes`"),
        (with_header(good(), "content-type", "text/plain"), 415, -32600, "application/json"),
        (with_header(good(), "accept", "text/html"), 406, -32600, "text/event-stream"),
        (with_header(good(), "origin", "https://evil.example"), 403, -32600, "MCPBELT_ALLOWED_ORIGINS"),
        (with_header(good(), "origin", "null"), 403, -32600, "`null`"),
        (with_header(good(), "host", "localhost.evil.example"), 403, -32600, "localhost.evil.example"),
    ];
    for (bad, status, code, advice) in cases {
        post(&server, bad).await.refused(status, code, advice);
        assert_eq!(post(&server, good()).await.text(), "hello");
    }
}

#[tokio::test]
async fn an_error_carries_its_requests_id_with_every_digit() {
    let mut message = request("nothing", json!({}));
    message["id"] = json!(9_007_199_254_740_993_u64);
    assert_eq!(send(&greeter(), &message).await.messages[0]["id"], message["id"]);
}

#[tokio::test]
async fn a_body_of_unknown_length_is_cut_off_at_the_limit() {
    let endless =
        stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::from(vec![b' '; 4096]))));
    let response = greeter().into_service().oneshot(good().map(|_| StreamBody::new(endless))).await;
    assert_eq!(response.unwrap().status(), 413);
}

#[tokio::test]
async fn a_notification_is_accepted_and_other_http_methods_are_not() {
    let cancelled =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    let accepted = send(&greeter(), &cancelled).await;
    assert_eq!((accepted.status, accepted.messages.len()), (202, 0));
    for method in [Method::GET, Method::DELETE] {
        let mut request = good();
        *request.method_mut() = method;
        let answer = post(&greeter(), request).await;
        answer.refused(405, -32600, "POST");
        assert_eq!(answer.headers["allow"], "POST, OPTIONS");
    }
}

#[tokio::test]
async fn accept_is_read_with_its_wildcards() {
    let with_progress = || edited(|it| it["params"]["_meta"]["progressToken"] = json!("p"));
    for (accept, request, expected) in [
        ("*/*", good(), "application/json"),
        ("*/*", with_progress(), "text/event-stream"),
        ("Application/JSON; charset=utf-8", with_progress(), "application/json"),
        ("*/*, text/event-stream;q=0", with_progress(), "application/json"),
        ("text/*", good(), "text/event-stream"),
    ] {
        let answer = post(&greeter(), with_header(request, "accept", accept)).await;
        assert_eq!(
            (answer.text().as_str(), &answer.headers["content-type"]),
            ("hello", &expected.parse().unwrap())
        );
    }
}

#[tokio::test]
async fn a_host_behind_a_proxy_is_refused_by_name_until_a_setting_allows_it() {
    let from = |host| with_header(good(), "host", host);
    let refusal = post(&greeter(), from("mcp.internal:8080")).await;
    refusal.refused(403, -32600, "`mcp.internal:8080`");
    refusal.refused(403, -32600, "MCPBELT_TRUST_PROXY");
    assert_eq!(post(&greeter().trust_proxy(true), from("mcp.internal:8080")).await.status, 200);

    let public = greeter().public_url("https://Tools.Example.com/mcp").unwrap();
    for host in [
        "tools.example.com",
        "TOOLS.example.com:443",
        "localhost:1",
        "[::1]",
        "[::1]:80",
        "127.0.0.1:9",
    ] {
        assert_eq!(post(&public, from(host)).await.status, 200, "{host}");
    }
}

#[tokio::test]
async fn an_allowed_page_passes_preflight_and_may_read_the_reply() {
    let server = greeter().allow_origin("https://app.example.com/").unwrap();
    let mut preflight =
        with_header(good(), "access-control-request-headers", "mcp-name, mcp-param-region");
    *preflight.method_mut() = Method::OPTIONS;
    let answer = post(&server, with_header(preflight, "origin", "https://app.example.com")).await;
    assert_eq!(answer.status, 204);
    assert_eq!(answer.headers["access-control-allow-headers"], "mcp-name, mcp-param-region");
    assert_eq!(answer.headers["access-control-allow-origin"], "https://app.example.com");

    for (origin, status) in [
        ("https://app.example.com", 200),
        ("http://localhost:5173", 200),
        ("http://app.example.com", 403),
        ("https://app.example.com:8443", 403),
    ] {
        let answer = post(&server, with_header(good(), "origin", origin)).await;
        assert_eq!(answer.status, status, "{origin}");
        assert_eq!(answer.headers.contains_key("access-control-allow-origin"), status == 200);
    }
}
