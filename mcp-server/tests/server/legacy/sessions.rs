//! The handshake, the session id, batches, and calls that end or go on.

use std::time::Duration;

use mcpbelt_server::{Context, Principal, State, Tool};
use tokio::time::{Instant, timeout};

use super::*;
use crate::cluster::{Cluster, Here, SECOND, counter, pass};

const SECRET: &str = "a secret that is long enough for this test";

fn who() -> Tool {
    Tool::new("t", "", async |cx: Context| cx.meta().client_info.clone().unwrap().name)
}

#[tokio::test]
async fn each_revision_is_agreed_to_and_an_unknown_one_gets_the_newest() {
    let server = serving(who()).instructions("Be kind.");
    for (asked, agreed) in REVISIONS.map(|it| (it, it)).into_iter().chain([("2024-01-01", NEWEST)])
    {
        let expected = json!({
            "protocolVersion": agreed,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1.0.0"},
            "instructions": "Be kind.",
        });
        assert_eq!(Session::begin(&server, asked).await.result, expected);
    }
}

#[tokio::test]
async fn a_replica_that_shares_no_secret_and_no_store_knows_the_session() {
    let (session, other) = (Session::begin(&serving(who()), NEWEST).await, serving(who()));
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    assert_eq!(session.send(&other, &initialized).await.status, 202);
    assert_eq!(
        session.send(&other, &plain_call()).await.result(),
        json!({"content": [{"type": "text", "text": "old"}]})
    );
    assert_eq!(session.ask(&other, "ping", json!({})).await.result(), json!({}));
}

#[tokio::test(start_paused = true)]
#[expect(deprecated)]
async fn a_plain_call_does_not_touch_the_store() {
    let cluster = Cluster::default();
    let server = cluster.replica_with("a", |server| server.tool(who()).logging()).server;
    let session = Session::begin(&server, NEWEST).await;
    pass(1.0).await;
    let before = cluster.store.spy().calls.clone();
    for _ in 0..100 {
        assert_eq!(session.send(&server, &plain_call()).await.text(), "old");
    }
    assert_eq!(cluster.store.spy().calls, before);
}

#[tokio::test]
async fn a_session_id_opens_only_unchanged_for_its_caller_and_its_secret() {
    let server = serving(who()).secret(SECRET).unwrap();
    let by = |caller, mut post: Request<String>| {
        post.extensions_mut().insert(Principal::new(caller));
        post
    };
    let session = Session::from(post(&server, by("ann", hello(NEWEST, json!({})))).await);
    let call = || session.http(&plain_call());
    assert_eq!(post(&server, by("ann", call())).await.text(), "old");

    let changed = format!("{}A", session.id.to_str().unwrap());
    let rekeyed = serving(who()).secret(&SECRET.to_uppercase()).unwrap();
    for (server, request) in [
        (&server, by("bob", call())),
        (&server, call()),
        (&server, by("ann", with_header(call(), "mcp-session-id", &changed))),
        (&rekeyed, by("ann", call())),
    ] {
        post(server, request).await.refused(404, -32600, "Send `initialize` again");
    }
}

#[tokio::test]
async fn a_client_that_says_much_of_itself_still_gets_a_short_id() {
    let huge = json!({"elicitation": {}, "experimental": {"big": {"text": "x".repeat(100_000)}}});
    let session = Session::from(post(&serving(who()), hello(NEWEST, huge)).await);
    assert!(session.id.len() < 500, "{:?}", session.id);
}

#[tokio::test]
async fn a_client_that_drops_the_session_id_is_served_by_its_version_header() {
    let server = serving(Tool::new("t", "", async || "Done."));
    let under = |revision| with_header(bare(&plain_call()), "mcp-protocol-version", revision);
    assert_eq!(post(&server, under("2025-06-18")).await.text(), "Done.");

    let session = Session::begin(&server, NEWEST).await;
    let unknown = with_header(session.http(&plain_call()), "mcp-protocol-version", "1999-01-01");
    post(&server, unknown).await.refused(400, -32600, "`1999-01-01` is unknown");
    let mislabelled = with_header(session.http(&plain_call()), "mcp-method", "tools/list");
    assert_eq!(post(&server, mislabelled).await.status, 400);
}

#[tokio::test]
async fn errors_come_with_status_200_as_these_clients_expect() {
    let server = serving(who());
    let session = Session::begin(&server, NEWEST).await;
    for method in ["no/such", "server/discover", "subscriptions/listen", "tasks/get"] {
        let error = session.ask(&server, method, json!({})).await.refused(200, -32601, method);
        assert!(!error.to_string().contains("2026"), "{error}");
    }
    assert_eq!(post(&server, session.without_body(http::Method::DELETE)).await.status, 405);
}

#[tokio::test]
async fn with_the_era_turned_off_initialize_learns_the_version_to_use() {
    let session = Session::begin(&serving(who()), NEWEST).await;
    let server = serving(who()).legacy(false);
    for refused in [hello(NEWEST, json!({})), session.http(&plain_call())] {
        let answer = post(&server, refused).await;
        assert_eq!(answer.status, 400);
        assert!(answer.messages[0].to_string().contains("2026-07-28"), "{answer:?}");
    }
}

#[tokio::test]
async fn batches_are_answered_until_2025_03_26_and_refused_after() {
    let server = serving(who());
    let batch = json!([
        plain_call(),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        message(2, "initialize", json!({})),
        7,
        message(3, "ping", json!({})),
    ]);
    let march = Session::begin(&server, "2025-03-26").await;
    let answer = march.send(&server, &batch).await;
    let outcomes = answer.messages[0].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(outcomes.map(|it| json!([it["id"], it["error"]["code"]]))),
        json!([[1, null], [2, -32600], [null, -32600], [3, null]])
    );
    assert_eq!(march.send(&server, &json!([batch[1]])).await.status, 202);
    for wrong in [json!([]), json!(vec![&batch[4]; 101])] {
        march.send(&server, &wrong).await.refused(400, -32600, "`batch_messages`");
    }
    let june = Session::begin(&server, "2025-06-18").await;
    june.send(&server, &batch).await.refused(400, -32600, "atch");
}

#[tokio::test(start_paused = true)]
async fn long_work_is_followed_with_progress() {
    let cluster = Cluster::default();
    let server = cluster.replica("a", counter(SECOND)).server;
    let session = Session::begin(&server, NEWEST).await;
    assert!(session.result["capabilities"].get("extensions").is_none());
    let params = json!({"name": "t", "_meta": {"progressToken": "p"}});
    let answer = session.ask(&server, "tools/call", params).await;
    let reports = answer.messages.iter().filter_map(|it| it["params"]["progress"].as_f64());
    assert_eq!((Vec::from_iter(reports), answer.text()), (vec![1., 2., 3., 4.], "Counted.".into()));
    assert_eq!(cluster.store.tasks().len(), 1);
}

fn slow() -> Tool {
    Tool::new("t", "", async |State(here): State<Here>| {
        pass(60.0).await;
        here.note("finished");
    })
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_ends_its_own_call_from_any_replica() {
    for (to, is_own, history) in [(0, true, ""), (1, true, ""), (1, false, "a:finished")] {
        let cluster = Cluster::default();
        let replicas =
            ["a", "b"].map(|name| cluster.replica_with(name, |it| it.tool(slow())).server);
        let session = Session::begin(&replicas[0], NEWEST).await;
        let other = Session::begin(&replicas[0], NEWEST).await;
        let (call, start) = (plain_call(), Instant::now());
        let cancel = async {
            pass(1.0).await;
            let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
            if is_own { &session } else { &other }.send(&replicas[to], &cancel).await
        };
        let (answer, _) = tokio::join!(session.send(&replicas[0], &call), cancel);
        assert_eq!((answer.messages.is_empty(), start.elapsed() < 2 * SECOND), (is_own, is_own));
        pass(100.0).await;
        assert_eq!(cluster.history(), history);
    }
}

#[tokio::test(start_paused = true)]
async fn hanging_up_is_no_cancellation_up_to_a_limit() {
    let cluster = Cluster::default();
    let few = |server: Server| server.tool(slow()).limits(|limits| limits.abandoned_calls = 2);
    let server = cluster.replica_with("a", few).server;
    let session = Session::begin(&server, NEWEST).await;
    for id in 0..3 {
        let call = message(id, "tools/call", json!({"name": "t"}));
        timeout(Duration::from_secs(1), session.send(&server, &call)).await.unwrap_err();
    }
    pass(100.0).await;
    assert_eq!(cluster.history(), "a:finished a:finished");
}
