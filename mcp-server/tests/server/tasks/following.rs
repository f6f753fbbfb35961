//! Long work for a client without the extension: its request follows the task.

use mcpbelt_server::protocol::TaskStatus;
use mcpbelt_server::store::StoreErrorKind;
use mcpbelt_server::{Context, Json, Policy, Principal, Role, Server, State, Tool, ToolError};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::*;
use crate::wire::*;

async fn names(server: &Server) -> Vec<String> {
    let tools = ask(server, "tools/list", json!({})).await.result()["tools"].take();
    tools.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[tokio::test(start_paused = true)]
async fn work_that_ends_within_the_wait_gives_its_own_result_with_progress() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(SECOND));
    let mut call = call(json!({}));
    call["params"]["_meta"]["progressToken"] = json!("p");
    let answer = a.follow(&call).await;
    assert_eq!(
        (answer.text().as_str(), &answer.result()["resultType"]),
        ("Counted.", &json!("complete"))
    );
    let progress = Vec::from_iter(answer.messages.iter().filter_map(|it| it.get("params")));
    let done = Vec::from_iter(progress.iter().map(|it| it["progress"].as_f64().unwrap()));
    assert_eq!(done, [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        (&progress[0]["progressToken"], &progress[0]["message"]),
        (&json!("p"), &json!("Did 0."))
    );
    assert_eq!(cluster.store.tasks()[0].status, TaskStatus::Completed);
}

#[tokio::test(start_paused = true)]
async fn past_the_wait_it_is_not_finished_and_any_replica_waits_again() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica(name, counter(25 * SECOND)));
    let start = Instant::now();
    let first = a.follow(&call(json!({}))).await;
    assert_eq!(start.elapsed().as_secs(), 45);
    let (id, words) = (unfinished(&first.result()), first.text());
    for needed in ["1 of 4", "Did 0.", "`wait_for_task`", "`cancel_task`", &id] {
        assert!(words.contains(needed), "{words}");
    }
    let wait = about_task("wait_for_task", &id);
    assert_eq!(unfinished(&b.follow(&wait).await.result()), id);
    for replica in [&b, &a] {
        assert_eq!(replica.follow(&wait).await.text(), "Counted.");
    }
    assert_eq!(cluster.events.all().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_a_setting_and_may_be_for_ever() {
    let (cluster, with) = (Cluster::default(), |wait: &'static str| {
        move |server: Server| {
            let server = server.tool(counter(HOUR));
            server.with_vars(|name| (name == "MCPBELT_TASK_WAIT").then(|| wait.into())).unwrap()
        }
    });
    let start = Instant::now();
    unfinished(&cluster.replica_with("a", with(" 2M ")).follow(&call(json!({}))).await.result());
    assert_eq!(start.elapsed().as_secs(), 120);
    let patient = cluster.replica_with("b", with("Forever"));
    assert_eq!(patient.follow(&call(json!({}))).await.text(), "Counted.");
    let error = server().with_vars(|name| (name == "MCPBELT_TASK_WAIT").then(|| "45".into()));
    assert!(error.unwrap_err().to_string().contains("such as `45s`"));
}

#[tokio::test(start_paused = true)]
async fn not_finished_is_not_held_to_the_output_schema_and_the_result_is_whole() {
    let tool = Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        cx.sleep("nap", 60 * SECOND).await?;
        Ok::<_, ToolError>(Json(std::collections::BTreeMap::from([("rows", 3)])))
    });
    let a = Cluster::default().replica("a", tool);
    let id = unfinished(&a.follow(&call(json!({}))).await.result());
    let result = a.follow(&about_task("wait_for_task", &id)).await.result();
    assert_eq!(result["structuredContent"], json!({"rows": 3}));
}

#[tokio::test(start_paused = true)]
async fn a_tasks_question_is_a_round_whose_answer_counts_once() {
    let cluster = Cluster::default();
    let ([a, b], first) = (["a", "b"].map(|name| cluster.replica(name, asker())), call(json!({})));
    let asked = a.follow(&first).await.result();
    assert_eq!(asked["inputRequests"]["go"]["params"]["message"], "Go?");
    let answer = |answer| retry(&first, &asked, json!({ "go": answer }));
    b.follow(&answer(json!({"action": 7}))).await.refused(200, -32602, "is invalid");
    for replica in [&b, &a] {
        assert_eq!(replica.follow(&answer(yes())).await.text(), "Gone.");
    }
    a.follow(&answer(no())).await.refused(200, -32602, "different answer");
    let other = retry(&call(json!({"more": 1})), &asked, json!({"go": yes()}));
    a.follow(&other).await.refused(200, -32602, "other arguments");
    assert_eq!(cluster.store.tasks().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_comes_later_is_asked_by_wait_for_task() {
    let tool = Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        cx.sleep("nap", 60 * SECOND).await?;
        cx.confirm("go", "Go?").await?;
        Ok::<_, ToolError>("Gone.")
    });
    let a = Cluster::default().replica("a", tool);
    let mut wait =
        about_task("wait_for_task", &unfinished(&a.follow(&call(json!({}))).await.result()));
    assert_eq!(a.follow(&wait).await.result()["resultType"], "input_required");
    let mut unable = wait.clone();
    unable["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    a.follow(&unable).await.refused(400, -32021, "elicitation");
    wait["params"]["inputResponses"] = json!({"go": yes()});
    assert_eq!(a.follow(&wait).await.text(), "Gone.");
}

#[tokio::test(start_paused = true)]
async fn cancel_task_stops_the_work_and_tells_whoever_waits() {
    let cluster = Cluster::default();
    let [a, b] = ["a", "b"].map(|name| cluster.replica(name, counter(40 * SECOND)));
    let id = unfinished(&a.follow(&call(json!({}))).await.result());
    let (wait, cancel) = (about_task("wait_for_task", &id), about_task("cancel_task", &id));
    let (waited, cancelled) = tokio::join!(a.follow(&wait), b.follow(&cancel));
    assert!(
        cancelled.text().contains("is cancelled") && waited.failure().contains("was cancelled")
    );
    assert!(b.follow(&cancel).await.text().contains("already ended, as cancelled"));
    pass(600.0).await;
    assert_eq!(cluster.events.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_foreign_or_expired_id_gets_a_result_that_says_so() {
    let cluster = Cluster::default();
    let a = cluster.replica("a", counter(20 * SECOND).task_ttl(HOUR));
    let (ada, bob) = (a.signed_in("ada"), a.signed_in("bob"));
    let id = unfinished(&ada.follow(&call(json!({}))).await.result());
    for tool in ["wait_for_task", "cancel_task"] {
        for (caller, id) in
            [(&bob, id.as_str()), (&a, &id), (&ada, &id[1..]), (&ada, "é"), (&ada, "")]
        {
            assert!(
                caller.follow(&about_task(tool, id)).await.failure().contains("Task not found")
            );
        }
        let bare = request("tools/call", json!({"name": tool, "arguments": {"taskId": 7}}));
        assert!(ada.follow(&bare).await.failure().contains("`taskId`"));
    }
    assert_eq!(ada.follow(&about_task("wait_for_task", &id)).await.text(), "Counted.");
    pass(2.0 * 3600.0).await;
    assert!(ada.follow(&about_task("wait_for_task", &id)).await.failure().contains("expired"));
}

#[tokio::test(start_paused = true)]
async fn the_two_tools_need_what_the_tasks_own_tool_needs_and_nothing_else() {
    let policy = "version = 1\ndefault = \"deny\"\n[[rule]]\ntool = \"t\"\naction = \"allow\"";
    let policy = Policy::parse(policy).unwrap();
    let tool = counter(20 * SECOND).scopes(["export"]);
    let a = Cluster::default().replica_with("a", |server| server.tool(tool).policy(policy));
    let with_scopes = async |scopes: &[&str], message: Value| {
        let mut request = http(&message);
        request.extensions_mut().insert(Principal::new("ada").with_scopes(scopes.iter().copied()));
        post(&a.server, request).await
    };
    assert_eq!(names(&a.server).await, ["cancel_task", "t", "wait_for_task"]);
    let id = unfinished(&with_scopes(&["export"], call(json!({}))).await.result());
    for tool in ["wait_for_task", "cancel_task"] {
        with_scopes(&[], about_task(tool, &id)).await.refused(403, -32600, "`export`");
    }
    assert_eq!(with_scopes(&["export"], about_task("wait_for_task", &id)).await.text(), "Counted.");
}

#[tokio::test(start_paused = true)]
async fn the_two_tools_exist_only_while_there_is_such_work() {
    let plain = serving(Tool::new("t", "", async || "Hi."));
    assert_eq!(names(&plain).await, ["t"]);
    assert_eq!(names(&serving(asker().requires_task())).await, ["t"]);
    send(&plain, &about_task("wait_for_task", "0")).await.refused(200, -32602, "Unknown tool");

    let mut live = None;
    let a = Cluster::default().replica_with("a", |server| {
        live = Some(server.live_tools());
        server
    });
    let live = live.unwrap();
    live.insert(counter(20 * SECOND));
    assert_eq!(names(&a.server).await, ["cancel_task", "t", "wait_for_task"]);
    let id = unfinished(&a.follow(&call(json!({}))).await.result());
    assert_eq!(a.follow(&about_task("wait_for_task", &id)).await.text(), "Counted.");
    live.remove("t");
    assert!(names(&a.server).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_authors_own_tool_keeps_its_name() {
    let own = Tool::new("wait_for_task", "", async || "My own.");
    let a =
        Cluster::default().replica_with("a", |server| server.tool(counter(20 * SECOND)).tool(own));
    assert_eq!(
        names(&a.server).await,
        ["cancel_task", "mcpbelt_wait_for_task", "t", "wait_for_task"]
    );
    let first = a.follow(&call(json!({}))).await;
    assert!(first.text().contains("`mcpbelt_wait_for_task`"), "{first:?}");
    let result: mcpbelt_server::CallToolResult = serde_json::from_value(first.result()).unwrap();
    let told = result.unfinished().unwrap();
    assert_eq!(a.follow(&about_task("wait_for_task", &told.task_id)).await.text(), "My own.");
    assert_eq!(a.follow(&about_task(&told.tools.wait, &told.task_id)).await.text(), "Counted.");
}

#[tokio::test(start_paused = true)]
async fn without_a_store_the_function_runs_in_the_request_for_every_client() {
    let events = Events::default();
    let tool = || {
        Tool::new("t", "", async |cx: Context, State(events): State<Events>| {
            cx.continue_as_task().await?;
            cx.sleep("nap", 60 * SECOND).await?;
            events.note(cx.task_id().is_some());
            Ok::<_, ToolError>("Done.")
        })
    };
    let serverless = |tool| serving(tool).state(events.clone()).serverless().unwrap();
    let server = serverless(tool().may_become_task());
    for request in [call(json!({})), with_tasks(call(json!({})))] {
        assert_eq!(send(&server, &request).await.text(), "Done.");
    }
    assert_eq!((names(&server).await, events.all()), (vec!["t".into()], vec!["false".into(); 2]));
    let required = send(&serverless(tool().requires_task()), &with_tasks(call(json!({})))).await;
    required.refused(200, -32603, "MCPBELT_STORE");
}

#[tokio::test(start_paused = true)]
async fn on_a_serverless_platform_the_request_runs_its_own_task_and_cuts_no_step() {
    let cluster = Cluster::default();
    let function = |server: Server| server.tool(counter(50 * SECOND)).serverless().unwrap();
    let [a, b] = ["a", "b"].map(|name| cluster.replica_with(name, function));
    let wait = about_task("wait_for_task", &unfinished(&a.follow(&call(json!({}))).await.result()));
    pass(600.0).await;
    assert_eq!(cluster.history(), "a:0");
    for replica in [&b, &a] {
        unfinished(&replica.follow(&wait).await.result());
    }
    assert_eq!(b.follow(&wait).await.text(), "Counted.");
    assert_eq!(cluster.history(), "a:0 b:1 a:2 b:3");
}

#[tokio::test(start_paused = true)]
async fn a_request_outlasts_the_death_of_the_worker_and_of_the_store() {
    let cluster = Cluster::default();
    let a = cluster.replica_with("a", |server| server.tool(counter(2 * SECOND)).role(Role::Serve));
    let b = cluster.replica("b", counter(2 * SECOND));
    let faults = async {
        pass(3.0).await;
        b.freeze();
        cluster.store.fail_with(Some(StoreErrorKind::Unavailable));
        pass(5.0).await;
        cluster.store.fail_with(None);
        cluster.replica("c", counter(2 * SECOND))
    };
    let call = call(json!({}));
    assert_eq!(tokio::join!(a.follow(&call), faults).0.text(), "Counted.");
    assert_eq!(cluster.history(), "b:0 c:1 c:2 c:3");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stops_says_not_finished() {
    let cluster = Cluster::default();
    let (a, call) = (cluster.replica("a", counter(10 * SECOND)), call(json!({})));
    let stopped = async {
        pass(15.0).await;
        a.server.stop().await;
    };
    let start = Instant::now();
    let id = unfinished(&tokio::join!(a.follow(&call), stopped).0.result());
    assert_eq!(start.elapsed().as_secs(), 16);
    let b = cluster.replica("b", counter(10 * SECOND));
    assert_eq!(b.follow(&about_task("wait_for_task", &id)).await.text(), "Counted.");
    assert_eq!(cluster.history(), "a:0 b:1 b:2 b:3");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_does_not_keep_the_id_from_the_client() {
    let cluster = Cluster::default();
    let (a, start) = (cluster.replica("a", counter(HOUR)), Instant::now());
    cluster.store.spy().read_delay = HOUR;
    unfinished(&a.follow(&call(json!({}))).await.result());
    assert!(start.elapsed() <= 47 * SECOND, "{:?}", start.elapsed());
}
