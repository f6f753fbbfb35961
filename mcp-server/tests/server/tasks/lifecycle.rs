//! From a call to a task, and from that to its end.

use mcpbelt_server::protocol::RpcError;
use mcpbelt_server::{Args, Context, Json, State, Tool, ToolError};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::wire::*;

async fn archive(cx: Context, State(here): State<Here>) -> Result<String, ToolError> {
    let note = |what| here.does(what);
    cx.step("list", || note("list")).await?;
    cx.confirm("go", "Archive?").await?;
    cx.continue_as_task().await?;
    cx.step("pack", || note("pack")).await?;
    Ok(format!("In a task: {}.", cx.task_id().is_some()))
}

#[tokio::test(start_paused = true)]
async fn one_function_goes_on_as_a_task_with_its_answers_and_steps_for_either_client() {
    let cluster = Cluster::default();
    let (a, first) = (cluster.replica("a", Tool::new("t", "", archive)), call(json!({})));
    let asked = a.send(first.clone()).await.result();
    let id = task_id(&a.send(retry(&first, &asked, json!({"go": yes()}))).await);
    assert_eq!(cluster.record(&id).tool, "t", "it is stored before its id is given out");
    assert_eq!(a.result(&id).await, "In a task: true.");
    assert_eq!(cluster.history(), "a:list a:pack");

    let asked = send(&a.server, &first).await.result();
    let followed = send(&a.server, &retry(&first, &asked, json!({"go": yes()}))).await;
    assert_eq!(followed.text(), "In a task: true.");
    assert_eq!(cluster.history(), "a:list a:pack a:list a:pack");
}

#[tokio::test(start_paused = true)]
async fn a_client_without_the_extension_is_told_what_it_lacks() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", Tool::new("t", "", archive).requires_task());
    let id = json!({"taskId": "0".repeat(40), "inputResponses": {}});
    for request in [
        call(json!({})),
        request("tasks/get", id.clone()),
        request("tasks/update", id.clone()),
        request("tasks/cancel", id),
        request("subscriptions/listen", json!({"notifications": {"taskIds": ["x"]}})),
    ] {
        let refusal = send(&a.server, &request).await.refused(400, -32021, "");
        let needed = &refusal["data"]["requiredCapabilities"];
        assert_eq!(*needed, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
    }
    assert_eq!(cluster.history(), "");
}

#[tokio::test(start_paused = true)]
async fn a_server_without_such_a_tool_declares_nothing_and_never_calls_its_store() {
    let cluster = Cluster::default();
    let unmarked = async |cx: Context| cx.continue_as_task().await;
    let plain = cluster.replica_with("a", |server| server.tool(Tool::new("t", "", unmarked)));
    let discovered =
        async |it: &Replica| it.send(request("server/discover", json!({}))).await.result();
    assert_eq!(discovered(&plain).await["capabilities"].get("extensions"), None);
    plain.about("tasks/get", "x").await.refused(404, -32601, "");
    plain.send(call(json!({}))).await.refused(200, -32603, ".may_become_task()");
    pass(120.0).await;
    assert!(cluster.store.spy().calls.is_empty());

    let extensions =
        &discovered(&cluster.replica("b", asker())).await["capabilities"]["extensions"];
    assert_eq!(*extensions, json!({"io.modelcontextprotocol/tasks": {}}));
}

#[tokio::test(start_paused = true)]
async fn a_task_ends_with_what_its_call_would_have_been_answered() {
    let ending = async |cx: Context, Args(args): Args<Value>| {
        cx.continue_as_task().await?;
        match args["how"].as_str() {
            Some("well") => Ok(Json(json!({"big": 9_007_199_254_740_993_u64}))),
            Some("badly") => Err(ToolError::new("Out of ink.")),
            Some("refusing") => Err(RpcError::invalid_params("No.").into()),
            _ => panic!("a secret"),
        }
    };
    let a = Cluster::default().replica("a", Tool::new("t", "", ending));
    for (how, status, part) in [
        ("well", "completed", "result"),
        ("badly", "completed", "result"),
        ("refusing", "failed", "error"),
    ] {
        let task = a.settled(&a.begin(json!({"how": how})).await).await;
        let mut inline = send(&a.server, &call(json!({"how": how}))).await.messages[0][part].take();
        inline.as_object_mut().unwrap().remove("_meta");
        assert_eq!((&task["status"], &task[part]), (&json!(status), &inline));
    }
    let id = a.begin(json!({})).await;
    a.fails(&id, "under reference").await;
    assert!(!a.get(&id).await.to_string().contains("a secret"));
}

#[tokio::test(start_paused = true)]
async fn a_task_shows_its_progress_and_is_polled_less_as_it_ages() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(4 * SECOND));
    let created = a.send(call(json!({}))).await;
    assert_eq!(created.result()["pollIntervalMs"], 100);
    assert_eq!(created.result()["ttlMs"], 24 * 3_600_000);
    pass(9.0).await;
    let task = a.get(&task_id(&created)).await;
    assert_eq!(task["statusMessage"], "Did 1.");
    assert_eq!(task["_meta"]["mcpbelt/progress"], json!({"progress": 2, "total": 4}));
    assert_eq!(task["pollIntervalMs"], 2000);
    assert!(task["lastUpdatedAt"].as_str() > task["createdAt"].as_str());

    let steady = cluster.replica("b", counter(SECOND).poll_interval(7 * SECOND).task_ttl(HOUR));
    let created = steady.send(call(json!({}))).await.result();
    assert_eq!((&created["pollIntervalMs"], &created["ttlMs"]), (&json!(7000), &json!(3_600_000)));
}

#[tokio::test(start_paused = true)]
async fn any_replica_cancels_it_and_only_the_step_in_flight_still_finishes() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(SECOND));
    let id = a.begin(json!({})).await;
    pass(1.5).await;
    let b = cluster.replica("b", counter(SECOND));
    assert_eq!(b.about("tasks/cancel", &id).await.result()["resultType"], "complete");
    assert_eq!(b.get(&id).await["status"], "cancelled");
    pass(60.0).await;
    assert_eq!(a.get(&id).await["status"], "cancelled");
    assert_eq!(cluster.history(), "a:0 a:1");

    let done = a.begin(json!({})).await;
    let ended = a.settled(&done).await;
    a.about("tasks/cancel", &done).await.result();
    assert_eq!(a.get(&done).await["result"], ended["result"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_keeps_its_callers_identity_meta_and_idempotency_keys() {
    let who = async |cx: Context, State(here): State<Here>, caller: mcpbelt_server::Principal| {
        cx.continue_as_task().await?;
        let pay = async |key| {
            here.note(key);
            tokio::time::sleep(SECOND).await;
            Ok::<_, ToolError>(())
        };
        cx.step_with_key("pay", pay).await?;
        Ok::<_, ToolError>(format!("{} {}", caller.subject(), json!(cx.meta())["traceparent"]))
    };
    let (cluster, mut request) = (Cluster::default(), call(json!({})));
    request["params"]["_meta"]["traceparent"] = json!("00-ab-cd-01");
    let a = cluster.replica("a", Tool::new("t", "", who)).signed_in("ada");
    let id = task_id(&a.send(request).await);
    pass(0.5).await;
    a.freeze();
    let b = cluster.replica("b", Tool::new("t", "", who)).signed_in("ada");
    assert_eq!(b.result(&id).await, r#"ada "00-ab-cd-01""#);
    let [first, second] = &cluster.events.all()[..] else { panic!("{}", cluster.history()) };
    assert_eq!(first.strip_prefix("a:").unwrap(), second.strip_prefix("b:").unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_task_outlives_its_ttl_while_it_runs_and_is_swept_that_long_after_its_end() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(60 * SECOND).task_ttl(30 * SECOND));
    let id = a.begin(json!({})).await;
    assert_eq!(a.result(&id).await, "Counted.");
    assert!(a.get(&id).await["ttlMs"].as_u64() >= Some(270_000));
    pass(29.0).await;
    assert_eq!(a.get(&id).await["status"], "completed");
    pass(12.0).await;
    a.about("tasks/get", &id).await.refused(200, -32602, "may have expired");
    pass(60.0).await;
    assert_eq!(cluster.store.spy().swept, 1);
}

#[tokio::test(start_paused = true)]
#[ignore = "reads the extension's schema from MCPBELT_TEST_DATA"]
async fn what_the_server_writes_fits_the_extensions_schema() {
    let (mut check, cluster) = (crate::emitted::checker("tasks"), Cluster::default());
    let a = cluster.replica("a", asker());
    let created = a.send(call(json!({}))).await;
    check("CreateTaskResult", &created.result());
    let id = task_id(&created);
    let listen = request("subscriptions/listen", json!({"notifications": {"taskIds": [id]}}));
    check("InputRequiredTask", &a.settled(&id).await);
    let mut stream = open(&a.server, a.http(listen)).await.into_body();
    let acknowledged = next(&mut stream).await.unwrap();
    check("TaskSubscriptionAcknowledgedNotifications", &acknowledged["params"]["notifications"]);
    check("TaskStatusNotification", &next(&mut stream).await.unwrap());
    check("UpdateTaskResult", &a.answer(&id, json!({"go": yes()})).await.result());
    check("CompletedTask", &a.settled(&id).await);
    check("GetTaskResult", &a.get(&id).await);

    let b = Cluster::default().replica("b", counter(SECOND));
    let id = b.begin(json!({})).await;
    pass(1.5).await;
    check("WorkingTask", &b.get(&id).await);
    check("CancelTaskResult", &b.about("tasks/cancel", &id).await.result());
    check("CancelledTask", &b.get(&id).await);
    let c = cluster.replica_with("c", |server| {
        server.tool(counter(SECOND)).deployment("c").unwrap().limits(|it| it.task_result_bytes = 1)
    });
    check("FailedTask", &c.settled(&c.begin(json!({})).await).await);
}
