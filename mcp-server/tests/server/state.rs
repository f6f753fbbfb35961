//! `requestState`: good for one request of one caller, for a while, on any replica.

use std::pin::Pin;
use std::time::{Duration, SystemTime};

use mcpbelt_server::{Context, Principal, Prompt, Runtime, Server, Tokio, Tool, ToolError};
use serde_json::{Value, json};

use crate::questions::launch;
use crate::wire::*;

/// A replica whose clock is this far ahead.
struct Ahead(Duration);

impl Runtime for Ahead {
    fn now(&self) -> SystemTime {
        Tokio.now() + self.0
    }

    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Tokio.sleep(duration)
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        Tokio.spawn(future);
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        Tokio.fill_random(bytes);
    }
}

fn replica(name: &str, minutes_later: u64) -> Server {
    Server::with_runtime(name, "1.0.0", Ahead(Duration::from_secs(60 * minutes_later)))
        .tool(Tool::new("t", "", launch))
        .tool(Tool::new("u", "", launch))
        .prompt(Prompt::new("t", "", launch))
        .secret("a secret of thirty-two characters")
        .unwrap()
}

async fn send_as(caller: Option<&str>, server: &Server, message: &Value) -> Answer {
    let mut request = http(message);
    if let Some(caller) = caller {
        request.extensions_mut().insert(Principal::new(caller));
    }
    post(server, request).await
}

#[tokio::test]
async fn it_is_bound_to_the_server_method_name_arguments_and_caller() {
    let first = call(json!({"n": 1, "m": [2]}));
    let asked = send_as(Some("ada"), &replica("a", 0), &first).await.result();
    let answered = |request: &Value| retry(request, &asked, json!({"go": yes()}));
    let named = |method, name| {
        request(method, json!({"name": name, "arguments": first["params"]["arguments"]}))
    };

    let respelled = answered(&call(json!({"m": [2.0], "n": 1})));
    assert_eq!(send_as(Some("ada"), &replica("a", 0), &respelled).await.text(), "Launched.");
    for (caller, server, request) in [
        (Some("eve"), "a", first.clone()),
        (None, "a", first.clone()),
        (Some("ada"), "b", first.clone()),
        (Some("ada"), "a", call(json!({"n": 1, "m": [3]}))),
        (Some("ada"), "a", named("tools/call", "u")),
        (Some("ada"), "a", named("prompts/get", "t")),
    ] {
        let answer = send_as(caller, &replica(server, 0), &answered(&request)).await;
        answer.refused(200, -32602, "belongs to another");
    }
}

#[tokio::test]
async fn it_expires() {
    let call = call(json!({}));
    let answered =
        retry(&call, &send(&replica("a", 0), &call).await.result(), json!({"go": yes()}));
    assert_eq!(send(&replica("a", 29), &answered).await.text(), "Launched.");
    send(&replica("a", 31), &answered).await.refused(200, -32602, "has expired");
}

#[tokio::test]
async fn a_forged_one_is_refused_even_by_a_tool_that_never_asks() {
    let (server, call) = (replica("a", 0), call(json!({})));
    let real = send(&server, &call).await.result()["requestState"].as_str().unwrap().to_owned();
    for forged in [format!("{real}A"), real.replacen("1.", "2.", 1), String::new()] {
        let forged = retry(&call, &json!({"requestState": forged}), json!({"go": yes()}));
        send(&server, &forged).await.refused(200, -32602, "MCPBELT_SECRET");
        send(&serving(Tool::new("t", "", async || ())), &forged).await.refused(
            200,
            -32602,
            "was changed",
        );
    }
}

#[tokio::test]
async fn a_journal_too_large_to_carry_names_the_limit() {
    async fn hoard(cx: Context) -> Result<&'static str, ToolError> {
        cx.step("load", async || Ok::<_, ToolError>("x".repeat(300_000))).await?;
        launch(cx).await
    }
    let answer = send(&serving(Tool::new("t", "", hoard)), &call(json!({}))).await;
    answer.refused(200, -32603, "limit `state_bytes`");
}
