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

#[tokio::test(start_paused = true)]
async fn past_the_limit_of_sessions_the_oldest_are_forgotten() {
    let cluster = Cluster::default();
    let a = cluster.replica_with("a", |server| chatty(server).limits(|it| it.sessions = 4)).server;
    let mut sessions = Vec::new();
    for _ in 0..10 {
        let session = Session::begin(&a, NEWEST).await;
        session.ask(&a, "logging/setLevel", json!({"level": "error"})).await.result();
        sessions.push(session);
        pass(1.0).await;
    }
    for (age, session) in sessions.iter().rev().enumerate() {
        let messages = session.send(&a, &plain_call()).await.messages;
        assert_eq!(messages.len(), if age < 4 { 2 } else { 3 }, "{age}");
    }
    assert_eq!(std::collections::BTreeSet::from_iter(cluster.store.values()).len(), 2 * 4);
}

#[tokio::test(start_paused = true)]
async fn subscriptions_that_race_stay_within_their_limit_and_are_delivered() {
    for replicas in [1, 2] {
        let (cluster, mut updates) = (Cluster::default(), Vec::new());
        cluster.store.spy().lag = Some(7);
        let servers = ["a", "b"].map(|name| {
            let build = |server: Server| {
                let server = server.limits(|it| it.subscribed_items = 5);
                updates.push(server.resource_updates());
                server
            };
            cluster.replica_with(name, build).server
        });
        let session = Session::begin(&servers[0], NEWEST).await;
        let mut stream = open(&servers[0], session.without_body(Method::GET)).await.into_body();
        let subscribe = |at: usize| {
            session.ask(
                &servers[at % replicas],
                "resources/subscribe",
                json!({"uri": format!("a:{at}")}),
            )
        };
        let replies = futures_util::future::join_all((0..40).map(subscribe)).await;
        let taken =
            Vec::from_iter((0..40).filter(|at| replies[*at].messages[0].get("result").is_some()));
        assert!((4..=5).contains(&taken.len()), "{taken:?}");

        let reading = tokio::spawn(async move {
            let mut uris = Vec::new();
            while let Ok(change) =
                tokio::time::timeout(crate::cluster::SECOND * 10, heard(&mut stream)).await
            {
                uris.push(change["params"]["uri"].as_str().unwrap().to_owned());
            }
            uris
        });
        pass(3.0).await;
        (0..40).for_each(|at| updates[0].notify(format!("a:{at}")));
        let heard = std::collections::BTreeSet::from_iter(reading.await.unwrap());
        assert_eq!(heard, taken.iter().map(|at| format!("a:{at}")).collect());
    }
}
