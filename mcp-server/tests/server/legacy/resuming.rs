//! A call's stream that breaks is resumed with `Last-Event-ID`, on any replica.

use std::collections::BTreeSet;

use mcpbelt_server::{Context, State, Tool};
use serde_json::{Value, json};

use super::*;
use crate::cluster::*;

fn with_progress() -> Value {
    message(1, "tools/call", json!({"name": "t", "_meta": {"progressToken": "p"}}))
}

/// No task: it reports, asks, and reports again, each a few seconds apart.
fn slow() -> Tool {
    Tool::new("t", "", async |cx: Context, State(here): State<Here>| {
        cx.progress(1, 3);
        cx.step("first", || toil(3.0)).await?;
        cx.confirm("go", "Go?").await?;
        cx.progress(2, 3);
        cx.step("second", async || toil(20.0).await.map(|()| here.note("done")))
            .await
            .map(|()| "Done.")
    })
}

fn two(cluster: &Cluster, tool: fn() -> Tool) -> [Replica; 2] {
    ["a", "b"].map(|name| cluster.replica_with(name, |server| server.tool(tool())))
}

/// The next message with its id.
async fn event(body: &mut Body) -> (String, Value) {
    loop {
        let (id, message) = next_event(body).await.unwrap();
        if !message.is_null() {
            return (id.unwrap(), message);
        }
    }
}

async fn resume(session: &Session, replica: &Replica, id: &str) -> Body {
    open(&replica.server, session.resumption(id)).await.into_body()
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_follows_a_task_goes_on_elsewhere_when_its_replica_dies() {
    for revision in ["2025-03-26", NEWEST] {
        let cluster = Cluster::default();
        let a = cluster.replica("a", counter(2 * SECOND));
        let session = Session::begin(&a.server, revision).await;
        let mut stream = session.open(&a.server, &with_progress()).await;
        let (last, first) = event(&mut stream).await;
        assert_eq!(first["params"]["progress"], 1.0);
        a.freeze();
        std::mem::forget(stream);

        let b = cluster.replica("b", counter(2 * SECOND));
        let (mut stream, mut ids, mut messages) =
            (resume(&session, &b, &last).await, vec![last], Vec::new());
        while let Some((id, message)) = next_event(&mut stream).await {
            assert!(revision == NEWEST || id.is_none() || !message.is_null(), "an empty event");
            ids.extend(id);
            messages.extend(Some(message).filter(|it| !it.is_null()));
        }
        let reply = messages.pop().unwrap();
        assert_eq!(
            (&reply["id"], &reply["result"]["content"][0]["text"]),
            (&json!(1), &json!("Counted."))
        );
        assert_eq!(
            Vec::from_iter(messages.iter().map(|it| &it["params"]["progress"])),
            [2.0, 3.0, 4.0]
        );
        assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
        assert_eq!(cluster.history(), "a:0 b:1 b:2 b:3");
        assert_eq!(open(&b.server, session.resumption(ids.last().unwrap())).await.status(), 405);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_task_is_primed_at_once_and_its_wait_counts_from_the_first_request() {
    let cluster = Cluster::default();
    let [a, b] = two(&cluster, || counter(HOUR));
    let (session, start) = (Session::begin(&a.server, NEWEST).await, tokio::time::Instant::now());
    let (id, message) =
        next_event(&mut session.open(&a.server, &plain_call()).await).await.unwrap();
    assert!(message.is_null() && start.elapsed() < SECOND);
    pass(20.0).await;
    unfinished(&heard(&mut resume(&session, &b, &id.unwrap()).await).await["result"]);
    assert_eq!(start.elapsed().as_secs(), 45);
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_a_question_on_the_broken_stream_still_counts() {
    for answers_before_resuming in [true, false] {
        let cluster = Cluster::default();
        let [a, b] = two(&cluster, asker);
        let session = Session::begin(&a.server, NEWEST).await;
        let (id, question) = event(&mut session.open(&a.server, &plain_call()).await).await;
        pass(1.0).await;
        let mut stream = None;
        if !answers_before_resuming {
            let again = heard(stream.insert(resume(&session, &b, &id).await)).await;
            assert!(again["params"] == question["params"] && again["id"] != question["id"]);
        }
        assert_eq!(session.answer(&a.server, &question, yes()).await.status, 202);
        if answers_before_resuming {
            stream = Some(resume(&session, &b, &id).await);
        }
        let mut stream = stream.unwrap();
        if !answers_before_resuming {
            assert_eq!(heard(&mut stream).await["method"], "notifications/cancelled");
        }
        assert_eq!(heard(&mut stream).await["result"]["content"][0]["text"], "Gone.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_no_task_sends_its_question_progress_and_result_through_another_replica() {
    for is_noticed in [true, false] {
        let cluster = Cluster::default();
        let [a, b] = two(&cluster, slow);
        let session = Session::begin(&a.server, NEWEST).await;
        let mut stream = session.open(&a.server, &with_progress()).await;
        let (id, _) = event(&mut stream).await;
        if is_noticed {
            drop(stream);
        } else {
            // What it sends from here on is lost.
            tokio::spawn(async move { while next(&mut stream).await.is_some() {} });
        }
        pass(10.0).await;
        let mut stream = resume(&session, &b, &id).await;
        let (id, question) = event(&mut stream).await;
        assert_eq!(question["params"]["message"], "Go?");
        session.answer(&b.server, &question, yes()).await;

        let mut stream = resume(&session, &b, &id).await;
        assert_eq!(heard(&mut stream).await["params"]["progress"], 2.0);
        assert_eq!(heard(&mut stream).await["result"]["content"][0]["text"], "Done.");
        assert_eq!((heard(&mut stream).await, cluster.history()), (Value::Null, "a:done".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_becomes_a_task_after_its_stream_broke_is_found() {
    let tool = || {
        Tool::new("t", "", async |cx: Context| {
            cx.progress(1, 2);
            cx.step("look", || toil(2.0)).await?;
            cx.continue_as_task().await?;
            cx.sleep("nap", 10 * SECOND).await.map(|()| "Done.")
        })
        .may_become_task()
    };
    let [a, b] = two(&Cluster::default(), tool);
    let session = Session::begin(&a.server, NEWEST).await;
    let (id, _) = event(&mut session.open(&a.server, &with_progress()).await).await;
    let reply = heard(&mut resume(&session, &b, &id).await).await;
    assert_eq!(reply["result"]["content"][0]["text"], "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_died_with_its_replica_or_is_another_sessions_is_said_to_be_lost() {
    let cluster = Cluster::default();
    let [a, b] = two(&cluster, slow);
    let (session, stranger) =
        (Session::begin(&a.server, NEWEST).await, Session::begin(&a.server, NEWEST).await);
    let (id, _) = event(&mut session.open(&a.server, &with_progress()).await).await;
    says(&heard(&mut resume(&stranger, &b, &id).await).await, "was lost");

    let mut stream = session.open(&a.server, &with_progress()).await;
    let (id, _) = event(&mut stream).await;
    a.freeze();
    std::mem::forget(stream);
    let reply = heard(&mut resume(&session, &b, &id).await).await;
    says(&reply, "may have done part or all");
    assert_eq!(reply["id"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_that_comes_while_the_stream_is_broken_counts() {
    let cluster = Cluster::default();
    let [a, b] = two(&cluster, || counter(HOUR));
    let session = Session::begin(&a.server, NEWEST).await;
    let mut stream = session.open(&a.server, &plain_call()).await;
    let (id, _) = next_event(&mut stream).await.unwrap();
    a.freeze();
    std::mem::forget(stream);
    session.cancel(&b.server, "The user said stop").await;
    assert_eq!(heard(&mut resume(&session, &b, &id.unwrap()).await).await, Value::Null);
    assert_eq!(cluster.store.tasks()[0].status, mcpbelt_server::protocol::TaskStatus::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_request_for_a_tasks_result_outlasts_a_replica_that_stops() {
    let cluster = Cluster::default();
    let [a, b] = two(&cluster, || counter(10 * SECOND));
    let session = Session::begin(&a.server, NEWEST).await;
    let created =
        session.ask(&a.server, "tools/call", json!({"name": "t", "task": {}})).await.result();
    let result = message(2, "tasks/result", json!({"taskId": created["task"]["taskId"]}));
    let mut stream = session.open(&a.server, &result).await;
    let (id, _) = next_event(&mut stream).await.unwrap();
    a.server.shutdown();
    assert_eq!(heard(&mut stream).await, Value::Null);
    let reply = heard(&mut resume(&session, &b, &id.unwrap()).await).await;
    assert_eq!(
        (&reply["id"], &reply["result"]["content"][0]["text"]),
        (&json!(2), &json!("Counted."))
    );
}
