//! Replies that are streams: progress, logs, keep-alives and subscriptions.

use std::time::Duration;

use mcpbelt_server::protocol::LogLevel;
use mcpbelt_server::{Context, Tool};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::wire::*;

const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

fn call_with(key: &str, value: Value) -> Value {
    request("tools/call", json!({"name": "t", "_meta": {key: value}}))
}

fn all(answer: &Answer, field: &str) -> Vec<Value> {
    answer.messages.iter().filter_map(|message| message["params"].get(field).cloned()).collect()
}

#[tokio::test]
async fn progress_goes_only_to_a_client_that_asked_and_only_grows() {
    let server = serving(Tool::new("t", "", async |cx: Context| {
        [1, 1, 3, 2].into_iter().for_each(|done| cx.progress_with(done, 4, "Working"));
    }));
    assert_eq!(send(&server, &call(json!({}))).await.messages.len(), 1);
    let answer = send(&server, &call_with("progressToken", json!("p"))).await;
    assert_eq!(all(&answer, "progress"), [1.0, 3.0]);
    assert_eq!(
        answer.messages[0]["params"],
        json!({"progressToken": "p", "progress": 1.0, "total": 4.0, "message": "Working"})
    );
    assert_eq!(answer.headers["x-accel-buffering"], "no");
    assert_eq!(answer.result()["content"], json!([]));
}

#[tokio::test]
async fn a_flood_of_progress_is_thinned_and_keeps_its_last_report() {
    let flood = async |cx: Context| (1..=100_000).for_each(|done| cx.progress(done, None));
    let answer =
        send(&serving(Tool::new("t", "", flood)), &call_with("progressToken", json!(1))).await;
    let reports = all(&answer, "progress");
    assert!(reports.len() <= 256 && reports.last() == Some(&json!(100_000.0)), "{reports:?}");
}

#[tokio::test]
#[expect(deprecated)]
async fn logs_go_only_to_a_client_that_asked_and_only_from_its_level_up() {
    let server = serving(Tool::new("t", "", async |cx: Context| {
        cx.log(LogLevel::Debug, "detail");
        cx.log(LogLevel::Error, "trouble");
    }))
    .logging();
    assert_eq!(all(&send(&server, &call_with("progressToken", json!(1))).await, "data"), [""; 0]);
    let answer =
        send(&server, &call_with("io.modelcontextprotocol/logLevel", json!("warning"))).await;
    assert_eq!(all(&answer, "data"), ["trouble"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_silence_is_filled_with_comments() {
    let server = serving(Tool::new("t", "", || tokio::time::sleep(Duration::from_secs(50))));
    let answer = send(&server, &call(json!({}))).await;
    assert_eq!(
        answer.messages.iter().map(Value::is_null).collect::<Vec<_>>(),
        [true, true, true, false]
    );
}

fn listen(filter: Value) -> http::Request<String> {
    http(&request("subscriptions/listen", json!({"notifications": filter})))
}

#[tokio::test]
async fn a_subscription_gets_what_it_asked_for_and_a_slow_one_gets_each_change_once() {
    let server = server();
    let (tools, prompts, updates) =
        (server.live_tools(), server.live_prompts(), server.resource_updates());
    let filter = json!({"toolsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": ["a:1"]});
    let mut body = open(&server, listen(filter)).await.into_body();
    let agreed = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:1"]});
    assert_eq!(
        next(&mut body).await.unwrap()["params"],
        json!({"notifications": agreed, "_meta": {SUBSCRIPTION_ID: 1}})
    );

    prompts.insert(mcpbelt_server::Prompt::new("p", "", async || ""));
    updates.notify("a:2");
    for _ in 0..10_000 {
        tools.insert(Tool::new("t", "", async || "New."));
        updates.notify("a:1");
    }
    assert_eq!(next(&mut body).await.unwrap()["method"], "notifications/tools/list_changed");
    assert_eq!(
        next(&mut body).await.unwrap()["params"],
        json!({"uri": "a:1", "_meta": {SUBSCRIPTION_ID: 1}})
    );
    assert_eq!(send(&server, &call(json!({}))).await.text(), "New.");

    assert!(tools.remove("t") && !tools.remove("t"));
    assert_eq!(next(&mut body).await.unwrap()["method"], "notifications/tools/list_changed");
    send(&server, &call(json!({}))).await.refused(200, -32602, "Unknown tool");

    server.shutdown();
    assert_eq!(next(&mut body).await.unwrap()["result"]["_meta"][SUBSCRIPTION_ID], 1);
    assert_eq!(next(&mut body).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_static_server_advertises_no_changes_and_holds_no_stream_open() {
    let (server, start) = (serving(Tool::new("t", "", async || ())), Instant::now());
    assert_eq!(
        ask(&server, "server/discover", json!({})).await.result()["capabilities"],
        json!({"tools": {}})
    );
    let answer = post(&server, listen(json!({"toolsListChanged": true}))).await;
    assert_eq!(all(&answer, "notifications"), [json!({})]);
    assert_eq!(start.elapsed(), Duration::ZERO);

    let _tools = server.live_tools();
    let capabilities =
        ask(&server, "server/discover", json!({})).await.result()["capabilities"].clone();
    assert_eq!(capabilities, json!({"tools": {"listChanged": true}}));
    let answer = post(&server, listen(json!({"toolsListChanged": true}))).await;
    assert_eq!(
        (start.elapsed().as_secs(), &answer.result()["resultType"]),
        (15 * 60, &json!("complete"))
    );
}

#[tokio::test]
async fn a_subscription_that_cannot_be_served_says_why() {
    let json_only = with_header(listen(json!({})), "accept", "application/json");
    post(&server(), json_only).await.refused(400, -32600, "text/event-stream");
    let too_many = listen(json!({"resourceSubscriptions": vec!["a:1"; 1001]}));
    post(&server(), too_many).await.refused(200, -32602, "`subscribed_items`");
}
