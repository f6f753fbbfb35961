//! What a client sets on one replica, and hears from another.

use http::Method;
use mcpbelt_server::protocol::LogLevel;
use mcpbelt_server::{Context, Tool};

use super::*;
use crate::cluster::{Cluster, pass};

#[expect(deprecated)]
fn chatty(server: Server) -> Server {
    server.logging().tool(Tool::new("t", "", async |cx: Context| {
        cx.log(LogLevel::Debug, "detail");
        cx.log(LogLevel::Info, "news");
        cx.log(LogLevel::Error, "trouble");
    }))
}

#[tokio::test(start_paused = true)]
async fn a_log_level_holds_on_every_replica_for_its_session_alone() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica_with(name, chatty).server);
    let (session, other) = (Session::begin(&a, NEWEST).await, Session::begin(&a, NEWEST).await);
    let logged = async |session: &Session| {
        let messages = session.send(&b, &plain_call()).await.messages;
        Value::from_iter(messages.iter().filter_map(|it| it["params"].get("data").cloned()))
    };
    for (level, expected) in
        [("error", json!(["trouble"])), ("debug", json!(["detail", "news", "trouble"]))]
    {
        session.ask(&a, "logging/setLevel", json!({"level": level})).await.result();
        assert_eq!(logged(&session).await, expected);
        assert_eq!(logged(&other).await, json!(["news", "trouble"]));
    }
    session.ask(&a, "logging/setLevel", json!({"level": "loud"})).await.refused(200, -32602, "");
}

#[tokio::test]
async fn what_would_need_a_missing_store_is_not_offered() {
    let server = chatty(server()).trust_proxy(true);
    let _updates = server.resource_updates();
    let session = Session::begin(&server, NEWEST).await;
    assert_eq!(session.result["capabilities"], json!({"tools": {}, "resources": {}}));
    assert_eq!(session.send(&server, &plain_call()).await.messages.len(), 1);
    post(&server, session.without_body(Method::GET)).await.refused(405, -32600, "no changes");
}

#[tokio::test(start_paused = true)]
async fn the_stream_on_one_replica_follows_subscriptions_and_changes_on_another() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica_with(name, |server| server).server);
    let [_, (tools, updates)] = [&a, &b].map(|it| (it.live_tools(), it.resource_updates()));
    let session = Session::begin(&a, NEWEST).await;
    let mut stream = open(&a, session.without_body(Method::GET)).await.into_body();
    let client = async {
        session.ask(&b, "resources/subscribe", json!({"uri": "a:1"})).await.result();
        ["a:2", "a:1"].into_iter().for_each(|uri| updates.notify(uri));
        pass(1.0).await;
        session.ask(&b, "resources/unsubscribe", json!({"uri": "a:1"})).await.result();
        updates.notify("a:1");
        pass(1.0).await;
        tools.insert(Tool::new("t", "", async || ()));
    };
    let two = async { [heard(&mut stream).await, heard(&mut stream).await] };
    let ([updated, changed], ()) = tokio::join!(two, client);
    assert_eq!(updated["params"], json!({"uri": "a:1"}));
    assert_eq!(changed["method"], "notifications/tools/list_changed");
    assert!(!changed.to_string().contains("subscriptionId"), "{changed}");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_replaces_another_ends_it_and_says_that_all_may_have_changed() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica_with(name, |server| server).server);
    let _tools = [a.live_tools(), b.live_tools()];
    let (session, start) = (Session::begin(&a, NEWEST).await, tokio::time::Instant::now());
    let mut first = open(&a, session.without_body(Method::GET)).await.into_body();
    let second = async {
        pass(60.0).await;
        heard(&mut open(&b, session.without_body(Method::GET)).await.into_body()).await
    };
    let (end, change) = tokio::join!(heard(&mut first), second);
    assert_eq!((end, start.elapsed().as_secs()), (Value::Null, 60));
    assert_eq!(change["method"], "notifications/tools/list_changed");
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_limited_in_number_and_length() {
    let few = |server: Server| server.limits(|limits| limits.subscribed_items = 1);
    let server = Cluster::default().replica_with("a", few).server;
    let _updates = server.resource_updates();
    let session = Session::begin(&server, NEWEST).await;
    let subscribe =
        async |uri: &str| session.ask(&server, "resources/subscribe", json!({"uri": uri})).await;
    subscribe(&"a:".repeat(3000)).await.refused(200, -32602, "4096 bytes");
    for uri in ["a:1", "a:1"] {
        assert_eq!(subscribe(uri).await.result(), json!({}));
    }
    subscribe("a:2").await.refused(200, -32602, "`subscribed_items`");
}
