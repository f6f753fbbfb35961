//! What happens on one replica, heard on another.

use mcpbelt_server::protocol::TaskStatus;
use mcpbelt_server::store::{StoreErrorKind, TaskStore, Update};
use mcpbelt_server::{Body, Role, Server, Tool};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::wire::*;

async fn listen(replica: &Replica, filter: Value) -> Body {
    let listen = request("subscriptions/listen", json!({"notifications": filter}));
    let mut body = open(&replica.server, replica.http(listen)).await.into_body();
    assert_eq!(next(&mut body).await.unwrap()["params"]["notifications"], filter);
    body
}

/// What arrives until the stream has been silent for five seconds.
async fn heard(body: &mut Body) -> Vec<Value> {
    let mut messages = Vec::new();
    while let Ok(Some(message)) = tokio::time::timeout(5 * SECOND, next(body)).await {
        messages.extend(Some(message).filter(|message| !message.is_null()));
    }
    messages
}

fn methods(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["method"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_change_of_a_task_is_sent_as_tasks_get_would_give_it() {
    let cluster = Cluster::default();
    let front = cluster.replica_with("front", |it| it.tool(counter(SECOND)).role(Role::Serve));
    let (id, _unwatched) = (front.begin(json!({})).await, front.begin(json!({})).await);
    let mut body = listen(&front, json!({"taskIds": [id]})).await;
    let first = next(&mut body).await.unwrap();
    assert_eq!(
        (&first["params"]["taskId"], &first["params"]["status"]),
        (&json!(id), &json!("working"))
    );

    let _worker = cluster.replica("a", counter(SECOND));
    let mut rest = heard(&mut body).await;
    assert_eq!(methods(&rest), ["notifications/tasks"; 4]);
    let messages = rest.iter().map(|message| &message["params"]["statusMessage"]);
    assert_eq!(json!(messages.collect::<Vec<_>>()), json!(["Did 0.", "Did 1.", "Did 2.", null]));
    let (mut sent, mut got) = (rest[3]["params"].take(), front.get(&id).await);
    assert_eq!(sent["_meta"], json!({"io.modelcontextprotocol/subscriptionId": 1}));
    for varying in ["_meta", "resultType", "pollIntervalMs"] {
        (sent[varying], got[varying]) = (Value::Null, Value::Null);
    }
    assert_eq!(sent, got);
}

#[tokio::test(start_paused = true)]
async fn a_question_an_answer_and_a_cancellation_are_heard() {
    let cluster = Cluster::default();
    let (a, b) = (cluster.replica("a", asker()), cluster.replica("b", asker()));
    let (answered, cancelled) = (a.begin(json!({})).await, a.begin(json!({})).await);
    pass(1.0).await;
    let mut ids = [&answered, &cancelled];
    ids.sort();
    let mut body = listen(&b, json!({"taskIds": ids})).await;
    let asking = heard(&mut body).await;
    assert!(
        asking.len() == 2
            && asking.iter().all(|it| it["params"]["inputRequests"]["go"].is_object())
    );
    a.about("tasks/cancel", &cancelled).await.result();
    assert_eq!(heard(&mut body).await[0]["params"]["status"], "cancelled");
    a.answer(&answered, json!({"go": yes()})).await.result();
    assert_eq!(heard(&mut body).await.last().unwrap()["params"]["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_cannot_read_a_task_says_so_and_is_not_silent() {
    let (cluster, secret) = (Cluster::default(), "a secret of thirty-two characters");
    let a = cluster.replica_with("a", |it| it.tool(counter(SECOND)).secret(secret).unwrap());
    let id = a.begin(json!({})).await;
    a.result(&id).await;
    let mut body = listen(&cluster.replica("no key", asker()), json!({"taskIds": [id]})).await;
    assert_eq!(heard(&mut body).await[0]["error"]["data"]["retryable"], true);
}

fn announcing(server: Server) -> Server {
    let _handles = (server.live_tools(), server.resource_updates());
    server
}

#[tokio::test(start_paused = true)]
async fn list_changes_and_resource_updates_cross_replicas_once_and_stay_in_their_deployment() {
    let cluster = Cluster::default();
    let (a, b) = (cluster.replica_with("a", announcing), cluster.replica_with("b", announcing));
    let foreign = cluster.replica_with("c", |it| announcing(it).deployment("other").unwrap());
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["a://with space"]});
    let mut streams = [
        listen(&a, filter.clone()).await,
        listen(&b, filter.clone()).await,
        listen(&foreign, filter).await,
    ];
    a.server.live_tools().insert(Tool::new("new", "", async || ()));
    a.server.resource_updates().notify("a://with space");
    a.server.resource_updates().notify("a://unwatched");
    for stream in &mut streams[..2] {
        let heard = heard(stream).await;
        let expected = ["notifications/tools/list_changed", "notifications/resources/updated"];
        assert_eq!(methods(&heard), expected);
        assert_eq!(heard[1]["params"]["uri"], "a://with space");
    }
    assert_eq!(heard(&mut streams[2]).await, [Value::Null; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_change_during_an_outage_is_heard_after_it() {
    let cluster = Cluster::default();
    let (a, b) = (cluster.replica_with("a", announcing), cluster.replica_with("b", announcing));
    let mut body = listen(&b, json!({"resourceSubscriptions": ["a://b"]})).await;
    pass(1.0).await;
    cluster.store.fail_with(Some(StoreErrorKind::Unavailable));
    a.server.resource_updates().notify("a://b");
    assert_eq!(heard(&mut body).await, [Value::Null; 0]);
    cluster.store.fail_with(None);
    assert_eq!(heard(&mut body).await[0]["params"]["uri"], "a://b");
}

#[tokio::test(start_paused = true)]
async fn without_hints_a_change_crosses_replicas_once() {
    for is_serverless in [false, true] {
        let cluster = Cluster::default();
        cluster.store.spy().gives_no_hints = true;
        let build =
            |it: Server| announcing(if is_serverless { it.serverless().unwrap() } else { it });
        let (a, b) = (cluster.replica_with("a", announcing), cluster.replica_with("b", build));
        let mut body = listen(&b, json!({"resourceSubscriptions": ["a://b"]})).await;
        pass(1.0).await;
        a.server.resource_updates().notify("a://b");
        assert_eq!(methods(&heard(&mut body).await), ["notifications/resources/updated"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_fallen_behind_the_trimmed_log_takes_everything_for_changed() {
    let cluster = Cluster::default();
    let (a, b) = (cluster.replica_with("a", announcing), cluster.replica_with("b", announcing));
    let mut body = listen(&b, json!({"resourceSubscriptions": ["a://b"]})).await;
    pass(1.0).await;
    b.freeze();
    a.server.resource_updates().notify("a://b");
    pass(120.0).await;
    b.thaw();
    assert_eq!(methods(&heard(&mut body).await), ["notifications/resources/updated"]);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_of_sleeping_tasks_reads_few_and_still_finds_a_change_that_nobody_announced()
{
    let sleeper = Tool::new("t", "", async |cx: mcpbelt_server::Context| {
        cx.continue_as_task().await?;
        cx.sleep("nap", HOUR).await
    });
    let (cluster, mut ids) = (Cluster::default(), Vec::new());
    let a = cluster.replica("a", sleeper);
    for _ in 0..200 {
        ids.push(a.begin(json!({})).await);
    }
    pass(1.0).await;
    ids.sort();
    let mut body = listen(&a, json!({"taskIds": ids})).await;
    assert_eq!(heard(&mut body).await.len(), 200);

    let cancelled =
        Update::new(&cluster.record(&ids[77]), None).with_transition(TaskStatus::Cancelled, None);
    assert!(cluster.store.inner.update_task(&cancelled).await.unwrap());
    cluster.store.spy().calls.clear();
    let found = loop {
        if let Some(found) = heard(&mut body).await.pop() {
            break found;
        }
    };
    assert_eq!(
        (&found["params"]["taskId"], &found["params"]["status"]),
        (&json!(ids[77]), &json!("cancelled"))
    );
    assert!(cluster.store.spy().calls["get_task"] <= 100);
}
