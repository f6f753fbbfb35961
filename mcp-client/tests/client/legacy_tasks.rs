//! Tools that require the tasks of 2025-11-25. A real server that has one is in `conformance/`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpbelt_client::protocol::{ElicitResult, ErrorCode, TaskStatus};
use mcpbelt_client::{Client, Duplex, Era, Error};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout};

use crate::scripted::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

fn task(id: &Value, status: &str) -> Value {
    let time = "2025-11-25T00:00:00Z";
    json!({"taskId": id, "status": status, "statusMessage": "Out of ink.", "createdAt": time,
        "lastUpdatedAt": time, "ttl": 60000, "pollInterval": 100_000})
}

fn text(text: impl Into<Value>) -> Value {
    json!({"content": [{"type": "text", "text": text.into()}], "_meta": {RELATED: {"taskId": "t"}}})
}

/// The result of all but `tasks/result`. A task's id is its call's argument.
fn usual(request: &Value, status: &str) -> Value {
    let params = &request["params"];
    match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({"protocolVersion": "2025-11-25",
            "capabilities": {"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}}),
        "tools/list" => {
            let tools = ["required", "optional"].map(|support| {
                let mut tool = tool(support);
                tool["execution"] = json!({"taskSupport": support});
                tool
            });
            json!({ "tools": tools })
        }
        "tools/call" if params["task"].is_null() => text("Not a task."),
        "tools/call" => json!({"task": task(&params["arguments"]["id"], "working")}),
        _ => task(&params["taskId"], status),
    }
}

/// Over HTTP. Its tasks have this `status`, and `outcome` gets each `tasks/result`.
async fn over_http(
    status: &'static str,
    outcome: impl Fn(&Value, usize) -> Reply + Send + Sync + 'static,
) -> (Client, Seen) {
    let (server, seen) = scripted(move |request, earlier| match request["method"].as_str() {
        Some("tasks/result") => outcome(request, earlier),
        _ if request["id"].is_null() => reply(202, "text/plain", ""),
        _ => result(request, usual(request, status)),
    });
    (Client::builder().era(Era::Legacy).connect(server).await.unwrap(), seen)
}

#[tokio::test(start_paused = true)]
async fn only_a_tool_that_requires_a_task_gets_one_and_its_result_is_fetched_through_an_outage() {
    let (client, seen) = over_http("completed", |request, earlier| match earlier {
        0 => reply(504, "text/html", "Gateway Time-out"),
        _ => result(request, text("Done.")),
    })
    .await;
    let result = client.call_tool("required", json!({"id": "t"})).await.unwrap();
    assert_eq!((result.text().as_str(), &result.meta), ("Done.", &None));
    assert_eq!(client.call_tool("optional", ()).await.unwrap().text(), "Not a task.");
    assert_eq!((seen.all("tools/call").len(), seen.all("tools/list").len()), (2, 1));

    let listed: Value = client.request_by_name("tools/list", ()).await.unwrap();
    assert_eq!(listed["tools"][0], tool("required"), "a proxy's host is not to ask for a task");
    let task = client.task("t").get().await.unwrap();
    assert_eq!((task.status, task.result.is_some()), (TaskStatus::Completed, true));
    client.close().await;
    assert!(seen.all("tasks/cancel").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_or_is_cancelled_says_why() {
    let no_result = |request: &Value, _| error(request, 200, -32603, "No result", Value::Null);
    let outcome = async |status| {
        let (client, _) = over_http(status, no_result).await;
        client.call_tool("required", json!({"id": "t"})).await.unwrap_err()
    };
    let failed = outcome("failed").await;
    assert_eq!(failed.code(), Some(ErrorCode::INTERNAL_ERROR));
    assert!(failed.to_string().contains("Out of ink."), "{failed}");
    let cancelled = outcome("cancelled").await;
    assert!(matches!(&cancelled, Error::Cancelled { task, .. } if task == "t"), "{cancelled}");
}

/// On one connection. A task asks for its own id after ten minutes, and its result is the answer.
async fn on_one_line() -> (Client, Arc<Mutex<Vec<Value>>>) {
    let ((ours, theirs), seen) = (tokio::io::duplex(1 << 16), Arc::<Mutex<Vec<Value>>>::default());
    let log = seen.clone();
    tokio::spawn(async move {
        let (reader, mut writer) = tokio::io::split(theirs);
        let (mut lines, start, mut waiting) =
            (BufReader::new(reader).lines(), Instant::now(), vec![]);
        while let Ok(Some(line)) = lines.next_line().await {
            let message: Value = serde_json::from_str(&line).unwrap();
            log.lock().unwrap().push(message.clone());
            let (id, mut replies) = (&message["id"], vec![]);
            match message["method"].as_str() {
                Some("tasks/result") => waiting.push(message.clone()),
                None => {
                    replies.push(json!({"id": id, "result": text(message["result"].to_string())}))
                }
                Some(_) if id.is_null() => {}
                Some(_) => replies.push(json!({"id": id, "result": usual(&message, "working")})),
            }
            while start.elapsed().as_secs() >= 600
                && let Some(request) = waiting.pop()
            {
                let task = &request["params"]["taskId"];
                let params = json!({"message": task, "_meta": {RELATED: {"taskId": task}},
                    "requestedSchema": {"type": "object", "properties": {}}});
                replies.push(
                    json!({"id": request["id"], "method": "elicitation/create", "params": params}),
                );
            }
            for mut reply in replies {
                reply["jsonrpc"] = "2.0".into();
                writer.write_all(format!("{reply}\n").as_bytes()).await.unwrap();
            }
        }
    });
    let (reader, writer) = tokio::io::split(ours);
    let builder = Client::builder().era(Era::Legacy).on_question(async |question| {
        Ok(ElicitResult::submit(json!({"asked": question.params.message()}))?)
    });
    (builder.connect(Duplex::new(reader, writer)).await.unwrap(), seen)
}

#[tokio::test(start_paused = true)]
async fn silent_tasks_do_not_time_out_and_each_question_reaches_the_call_of_its_task() {
    let (client, _) = on_one_line().await;
    let call = async |id: &str| {
        let result = client.call_tool("required", json!({ "id": id })).await.unwrap();
        let answer: Value = serde_json::from_str(&result.text()).unwrap();
        assert_eq!([&answer["content"]["asked"], &answer["_meta"][RELATED]["taskId"]], [id, id]);
    };
    tokio::join!(call("a"), call("b"));
}

#[tokio::test(start_paused = true)]
async fn dropping_the_call_cancels_its_task() {
    let (client, seen) = on_one_line().await;
    let call = client.call_tool("required", json!({"id": "a"}));
    timeout(Duration::from_secs(5), call).await.unwrap_err();
    client.close().await;
    let cancels = |it: &Value| it["method"] == "tasks/cancel" && it["params"]["taskId"] == "a";
    assert!(seen.lock().unwrap().iter().any(cancels));
}
