//! Long work: followed by the request, or as a task of 2025-11-25.

use mcpbelt_server::protocol::TaskStatus;
use mcpbelt_server::{Context, Tool, ToolError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::cluster::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

fn as_task(name: &str) -> Value {
    message(1, "tools/call", json!({"name": name, "task": {"ttl": 60_000}}))
}

/// The parameters of the `tasks/*` requests about a new task of the tool `t`.
async fn begin(session: &Session, server: &Server) -> Value {
    let created = session.send(server, &as_task("t")).await.result();
    assert_eq!(created["task"]["status"], "working", "{created}");
    json!({"taskId": created["task"]["taskId"]})
}

#[tokio::test(start_paused = true)]
async fn a_client_of_any_revision_finishes_long_work_through_wait_for_task() {
    for revision in REVISIONS {
        let cluster = Cluster::default();
        let [a, b] = ["a", "b"].map(|name| cluster.replica(name, counter(20 * SECOND)).server);
        let session = Session::begin(&a, revision).await;
        let first = session.send(&a, &plain_call()).await.result();
        let wait = json!({"name": "wait_for_task", "arguments": {"taskId": unfinished(&first)}});
        assert_eq!(session.ask(&b, "tools/call", wait).await.text(), "Counted.");
        assert_eq!(cluster.events.all().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_spans_a_requests_questions_and_the_task_stays_attended_meanwhile() {
    let tool = Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        cx.confirm("go", "Go?").await?;
        cx.sleep("nap", 40 * SECOND).await
    });
    let cluster = Cluster::default();
    let a = cluster.replica("a", tool).server;
    let (session, start) = (Session::begin(&a, NEWEST).await, Instant::now());
    let mut stream = session.open(&a, &plain_call()).await;
    let question = heard(&mut stream).await;
    pass(20.0).await;
    let _beside = session.open(&a, &message(2, "tools/call", json!({"name": "t"}))).await;
    assert_eq!(cluster.store.tasks().len(), 2);
    session.answer(&a, &question, yes()).await;
    unfinished(&heard(&mut stream).await["result"]);
    assert_eq!(start.elapsed().as_secs(), 45);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_cancels_the_task_and_a_time_out_leaves_it_for_the_retry() {
    for hangs_up_first in [false, true] {
        for (reason, tasks, steps) in [("The user said stop", 2, 6), ("Request timed out", 1, 4)] {
            let cluster = Cluster::default();
            let [a, b] = ["a", "b"].map(|name| cluster.replica(name, counter(2 * SECOND)).server);
            let session = Session::begin(&a, NEWEST).await;
            let mut stream = session.open(&a, &plain_call()).await;
            let reading = tokio::spawn(async move { heard(&mut stream).await });
            pass(3.0).await;
            if hangs_up_first {
                reading.abort();
                pass(0.5).await;
            }
            session.cancel(&b, reason).await;
            pass(0.2).await;
            let is_cancelled = cluster.store.tasks()[0].status == TaskStatus::Cancelled;
            assert_eq!(is_cancelled, tasks == 2, "{reason}");
            let again = message(2, "tools/call", json!({"name": "t"}));
            assert_eq!(session.send(&b, &again).await.text(), "Counted.");
            assert_eq!((cluster.store.tasks().len(), cluster.events.all().len()), (tasks, steps));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_cancels_and_pauses_nothing() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(100 * SECOND)).server;
    let session = Session::begin(&a, NEWEST).await;
    drop(session.open(&a, &plain_call()).await);
    pass(600.0).await;
    assert_eq!(cluster.events.all().len(), 4);
    assert_eq!(session.send(&a, &plain_call()).await.text(), "Counted.");
    assert_eq!(cluster.store.tasks().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_2025_11_25_is_offered_tasks_and_each_tool_says_whether_it_takes_one() {
    let tools = |server: Server| {
        let must = Tool::new("must", "", async || "Done.").requires_task();
        server.tool(asker()).tool(must).tool(Tool::new("plain", "", async || "Hi."))
    };
    let a = Cluster::default().replica_with("a", tools).server;
    let support = async |session: &Session| {
        let tools = session.ask(&a, "tools/list", json!({})).await.result()["tools"].take();
        json!(Vec::from_iter(
            tools.as_array().unwrap().iter().map(|it| &it["execution"]["taskSupport"])
        ))
    };
    let (new, old) = (Session::begin(&a, NEWEST).await, Session::begin(&a, "2025-06-18").await);
    assert_eq!(
        new.result["capabilities"]["tasks"],
        json!({"cancel": {}, "requests": {"tools": {"call": {}}}})
    );
    assert_eq!(support(&new).await, json!([null, "required", null, "optional", null]));
    new.send(&a, &as_task("plain")).await.refused(200, -32601, "without `task`");
    new.ask(&a, "tools/call", json!({"name": "must"})).await.refused(200, -32601, "with `task`");

    assert!(old.result["capabilities"].get("tasks").is_none());
    assert_eq!(support(&old).await, json!([null, null, null, null, null]));
    assert_eq!(old.send(&a, &as_task("plain")).await.text(), "Hi.");
    old.ask(&a, "tasks/get", json!({"taskId": "0"})).await.refused(200, -32601, "");
    ask(&a, "tasks/result", json!({"taskId": "0"})).await.refused(404, -32601, "");
}

#[tokio::test(start_paused = true)]
async fn a_task_is_polled_on_any_replica_and_its_result_is_waited_for_however_long() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica(name, counter(100 * SECOND)).server);
    let session = Session::begin(&a, NEWEST).await;
    let task = begin(&session, &a).await;
    pass(150.0).await;
    let working = session.ask(&b, "tasks/get", task.clone()).await.result();
    assert_eq!(
        (&working["status"], &working["statusMessage"]),
        (&json!("working"), &json!("Did 0."))
    );
    assert!(
        working["ttl"].is_u64()
            && working["pollInterval"].is_u64()
            && working["createdAt"].is_string()
    );
    let answer = session.ask(&b, "tasks/result", task.clone()).await;
    assert_eq!((answer.text().as_str(), &answer.result()["_meta"][RELATED]), ("Counted.", &task));
    assert_eq!(session.ask(&a, "tasks/get", task.clone()).await.result()["status"], "completed");
    session.ask(&a, "tasks/cancel", task).await.refused(200, -32602, "already ended");
    session.ask(&a, "tasks/result", json!({"taskId": "0"})).await.refused(200, -32602, "not found");
}

#[tokio::test(start_paused = true)]
async fn a_tasks_question_comes_with_its_result_and_is_withdrawn_if_it_is_cancelled() {
    let a = Cluster::default().replica("a", asker()).server;
    let session = Session::begin(&a, NEWEST).await;
    for cancels in [false, true] {
        let task = begin(&session, &a).await;
        pass(1.0).await;
        assert_eq!(
            session.ask(&a, "tasks/get", task.clone()).await.result()["status"],
            "input_required"
        );
        let mut stream = session.open(&a, &message(5, "tasks/result", task.clone())).await;
        let question = heard(&mut stream).await;
        assert_eq!(
            (&question["method"], &question["params"]["_meta"][RELATED]),
            (&json!("elicitation/create"), &task)
        );
        if cancels {
            assert_eq!(session.ask(&a, "tasks/cancel", task).await.result()["status"], "cancelled");
            assert_eq!(heard(&mut stream).await["params"]["requestId"], question["id"]);
            assert_eq!(heard(&mut stream).await["result"]["isError"], true);
        } else {
            session.answer(&a, &question, yes()).await;
            assert_eq!(heard(&mut stream).await["result"]["content"][0]["text"], "Gone.");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_request_for_a_result_leaves_its_task_alone() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(SECOND)).server;
    let session = Session::begin(&a, NEWEST).await;
    let mut stream = session.open(&a, &message(1, "tasks/result", begin(&session, &a).await)).await;
    session.cancel(&a, "Never mind").await;
    assert_eq!(heard(&mut stream).await, Value::Null);
    pass(10.0).await;
    assert_eq!(cluster.store.tasks()[0].status, TaskStatus::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_function_that_returns_without_yielding_still_gives_a_task_and_runs_once() {
    let tool =
        Tool::new("t", "", async |mcpbelt_server::State(here): mcpbelt_server::State<Here>| {
            here.note("ran");
            Err::<(), _>(ToolError::new("No such folder."))
        });
    let cluster = Cluster::default();
    let a = cluster.replica("a", tool).server;
    let session = Session::begin(&a, NEWEST).await;
    let task = begin(&session, &a).await;
    pass(60.0).await;
    assert_eq!(session.ask(&a, "tasks/get", task.clone()).await.result()["status"], "failed");
    assert_eq!(session.ask(&a, "tasks/result", task).await.failure(), "No such folder.");
    assert_eq!(cluster.history(), "a:ran");
}
