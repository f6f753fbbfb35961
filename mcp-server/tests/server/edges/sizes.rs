//! Bytes and counts of a request.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream;
use http::Request;
use http_body::Frame;
use http_body_util::StreamBody;
use mcpbelt_server::protocol::{self, LogLevel, Outcome};
use mcpbelt_server::{CallToolResult, Context, ToolError};

use super::*;
use crate::questions::launch;

fn padded(message: &Value, bytes: usize) -> Request<String> {
    http(message).map(|body| " ".repeat(bytes - body.len()) + &body)
}

fn listen(filter: Value) -> Value {
    request("subscriptions/listen", json!({"notifications": filter}))
}

#[tokio::test]
async fn a_request_may_have_message_bytes_whether_or_not_it_says_its_length() {
    let (server, call) = (limited(idle(), |it| it.message_bytes = 1000), call(json!({})));
    assert_eq!(post(&server, padded(&call, 1000)).await.text(), "Done.");
    post(&server, padded(&call, 1001)).await.refused(413, -32600, "`message_bytes`");

    let trickled = |body: String| {
        let frame = |byte| Ok::<_, Infallible>(Frame::data(Bytes::from(vec![byte])));
        StreamBody::new(stream::iter(body.into_bytes().into_iter().map(frame)))
    };
    for (bytes, status) in [(1000, 200), (1001, 413)] {
        assert_eq!(
            server
                .clone()
                .into_service()
                .respond(padded(&call, bytes).map(trickled))
                .await
                .status(),
            status
        );
    }
}

#[tokio::test]
async fn subscriptions_and_large_requests_leave_an_eighth_of_bytes_in_flight_to_small_calls() {
    let server =
        limited(idle(), |it| (it.message_bytes, it.bytes_in_flight) = (200_000, 1_600_000));
    let _tools = server.live_tools();
    let (call, listen) = (call(json!({})), listen(json!({"toolsListChanged": true})));
    let mut held = Vec::new();
    let refusal = loop {
        match open(&server, padded(&listen, 10_000)).await {
            stream if stream.headers()["content-type"] == "text/event-stream" => held.push(stream),
            _ => break post(&server, padded(&listen, 10_000)).await,
        }
    };
    refusal.refused(200, -32603, "`bytes_in_flight`");
    assert!((60..140).contains(&held.len()), "{}", held.len());
    let large = post(&server, padded(&call, 100_000)).await;
    assert_eq!(large.refused(503, -32603, "`bytes_in_flight`")["data"]["retryable"], true);
    assert!(large.headers.contains_key("retry-after") && large.messages[0]["id"] == 1);
    assert_eq!(post(&server, padded(&call, 20_000)).await.text(), "Done.");
    drop(held);
    assert_eq!(post(&server, padded(&call, 200_000)).await.text(), "Done.");
}

#[tokio::test]
async fn a_request_is_charged_for_what_it_takes_once_parsed_wherever_that_hides() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Items {
        items: Vec<Value>,
    }
    let count = Tool::new("t", "", async |Args(Items { items })| items.len().to_string());
    let server = limited(count, |it| (it.message_bytes, it.bytes_in_flight) = (200_000, 1_600_000));
    let tiny = |count| json!(vec![json!({"": 0}); count]);
    assert_eq!(send(&server, &call(json!({"items": tiny(1500)}))).await.text(), "1500");
    send(&server, &call(json!({"items": tiny(2500)}))).await.refused(
        413,
        -32600,
        "`bytes_in_flight`",
    );

    // As text it is small, and once it is mended it is not.
    let as_text = |count| call(json!({"items": tiny(count).to_string()}));
    assert_eq!(send(&server, &as_text(1500)).await.text(), "1500");
    send(&server, &as_text(2500)).await.refused(400, -32600, "`bytes_in_flight`");
    assert_eq!(send(&server, &call(json!({"items": [tiny(2500).to_string()]}))).await.text(), "1");
}

#[tokio::test]
async fn replies_that_are_not_read_count_towards_bytes_in_flight() {
    let fill = Tool::new("t", "", async || "x".repeat(1_000_000));
    let server = limited(fill, |it| (it.message_bytes, it.bytes_in_flight) = (200_000, 1_600_000));
    let unread =
        [open(&server, http(&call(json!({})))).await, open(&server, http(&call(json!({})))).await];
    send(&server, &call(json!({}))).await.refused(503, -32603, "`bytes_in_flight`");
    drop(unread);
    assert_eq!(send(&server, &call(json!({}))).await.text().len(), 1_000_000);
}

#[tokio::test]
async fn on_lambda_the_budget_follows_the_functions_memory_unless_it_is_set() {
    let in_function = |server: Server, mib: &'static str| {
        server
            .with_vars(|name| (name == "AWS_LAMBDA_FUNCTION_MEMORY_SIZE").then(|| mib.into()))
            .unwrap()
    };
    let heavy = call(json!({"items": vec![json!({"": 0}); 100_000]}));
    send(&in_function(serving(idle()), "128"), &heavy).await.refused(413, -32600, "of 67108864");
    assert_eq!(send(&in_function(serving(idle()), "256"), &heavy).await.text(), "Done.");
    let set = limited(idle(), |it| it.bytes_in_flight = 100 << 20);
    assert_eq!(send(&in_function(set, "128"), &heavy).await.text(), "Done.");
}

#[tokio::test]
async fn a_parameter_may_nest_to_depth_and_a_message_to_127() {
    // The object of arguments is the first level of its parameter, and the third of the message.
    let nested = |levels| call(json!({"a": (1..levels).fold(json!(0), |inner, _| json!([inner]))}));
    let server = limited(idle(), |it| it.depth = 5);
    assert_eq!(send(&server, &nested(5)).await.text(), "Done.");
    send(&server, &nested(6)).await.refused(200, -32602, "`depth`");

    let server = limited(idle(), |it| it.depth = 1000);
    assert_eq!(send(&server, &nested(125)).await.text(), "Done.");
    send(&server, &nested(126)).await.refused(400, -32700, "");
}

#[tokio::test]
#[expect(deprecated)]
async fn past_queued_notifications_logs_are_dropped_and_the_latest_progress_is_kept() {
    let chatter = async |cx: Context, Args(args): Args<Value>| {
        for number in 1..=args["count"].as_u64().unwrap() {
            cx.progress(number, None);
            cx.log(LogLevel::Info, number.to_string());
        }
    };
    let server = limited(Tool::new("t", "", chatter), |it| it.queued_notifications = 3).logging();
    let (progress, logs) = ("progressToken", "io.modelcontextprotocol/logLevel");
    for (wanted, field, count, expected) in [
        (progress, "progress", 3, json!([1.0, 2.0, 3.0])),
        (progress, "progress", 4, json!([4.0])),
        (logs, "data", 3, json!(["1", "2", "3"])),
        (logs, "data", 4, json!(["1", "2", "3"])),
    ] {
        let mut call = call(json!({"count": count}));
        call["params"]["_meta"][wanted] = json!("info");
        let messages = send(&server, &call).await.messages;
        let heard = messages.iter().filter_map(|it| it["params"].get(field).cloned());
        assert_eq!(Value::from_iter(heard), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn uris_and_task_ids_count_together_towards_subscribed_items() {
    let server = limited(idle(), |it| it.subscribed_items = 3);
    let naming =
        |ids: &[&str]| listen(json!({"resourceSubscriptions": ["a:1", "a:2"], "taskIds": ids}));
    send(&server, &with_tasks(naming(&["x"]))).await.result();
    let refusal = send(&server, &with_tasks(naming(&["x", "y"]))).await;
    refusal.refused(200, -32602, "`subscribed_items`");
}

#[tokio::test(start_paused = true)]
async fn a_request_state_may_have_state_bytes() {
    let ask = async |bytes| {
        let server = limited(Tool::new("t", "", launch), |it| it.state_bytes = bytes);
        send(&server, &call(json!({}))).await
    };
    let size = |asked: Answer| asked.result()["requestState"].as_str().unwrap().len();
    let needed = size(ask(usize::MAX).await);
    assert_eq!(size(ask(needed).await), needed);
    ask(needed - 1).await.refused(200, -32603, "`state_bytes`");
}

#[test]
fn a_tool_may_mirror_256_arguments() {
    let mirroring = |count| {
        let property =
            |n| (format!("p{n}"), json!({"type": "string", "x-mcp-header": format!("P{n}")}));
        let schema =
            json!({"type": "object", "properties": Value::from_iter((0..count).map(property))});
        let definition = protocol::Tool::new("t", protocol::to_object(schema).unwrap());
        Tool::raw(definition, async |_, _| Ok(Outcome::Complete(CallToolResult::new([]))))
    };
    assert!(mirroring(256).is_ok());
    assert!(mirroring(257).is_err_and(|error| error.to_string().contains("limit of 256")));
}

#[tokio::test(start_paused = true)]
async fn a_status_message_is_cut_at_1000_characters() {
    let report = async |cx: Context, Args(args): Args<Value>| {
        cx.continue_as_task().await?;
        cx.progress_with(1, 2, args["say"].as_str().unwrap());
        pass(60.0).await;
        Ok::<_, ToolError>(())
    };
    let (a, most) = (Cluster::default().replica("a", Tool::new("t", "", report)), "é".repeat(1000));
    for say in [most.clone(), format!("{most}x")] {
        let id = a.begin(json!({"say": say})).await;
        pass(5.0).await;
        let task = a.get(&id).await;
        assert_eq!(task["statusMessage"].as_str().unwrap().trim_end_matches('…'), most);
    }
}
