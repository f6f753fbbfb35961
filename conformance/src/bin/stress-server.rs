//! `stress-server [SECONDS | heavy]`: tools that are slow, greedy or broken, for the tests that need a real
//! process. `SECONDS` shortens the time-outs that those tests would otherwise sit through. `heavy` adds
//! what costs much memory or time: subscriptions to resources, a task that lasts, large results and a large union.

use std::time::Duration;

use mcpbelt_server::protocol::{self, JsonObject, Outcome};
use mcpbelt_server::{Args, CallToolResult, Context, Error, Server, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let patience = argument.parse().ok();
    let mut server = Server::new("stress", "1.0.0").limits(|limits| {
        if let Some(patience) = patience.map(Duration::from_secs) {
            (limits.io_timeout, limits.shutdown_grace) = (patience, patience);
        }
    });
    if argument == "heavy" {
        server = server
            .tool(Tool::new("nap", "Sleeps in a task's step", nap).additive().may_become_task())
            .tool(Tool::new("objects", "Returns so many tiny objects", objects).additive())
            .tool(choose()?);
        let _announces_updates = server.resource_updates();
    }
    let _announces_changes = server.live_tools();
    server
        .tool(Tool::new("sleep", "Reports progress, then sleeps", sleep).additive())
        .tool(Tool::new("count", "Counts numbers", count).additive())
        .tool(Tool::new("fill", "Returns so many bytes", fill).additive())
        .tool(Tool::new("confirm", "Asks for a yes", confirm).additive())
        .tool(
            Tool::new("steps", "Adds up numbers as a task, one a step", steps)
                .additive()
                .may_become_task(),
        )
        .tool(Tool::new("panic", "Panics", panic).additive())
        .tool(Tool::new("exit", "Ends the process", exit).destructive())
        .run()
        .await
}

#[derive(Deserialize, JsonSchema)]
struct Amount {
    amount: u64,
}

async fn sleep(cx: Context, Args(Amount { amount }): Args<Amount>) -> &'static str {
    cx.progress(0, 1);
    tokio::time::sleep(Duration::from_millis(amount)).await;
    "Slept."
}

async fn nap(
    cx: Context,
    Args(Amount { amount }): Args<Amount>,
) -> Result<&'static str, ToolError> {
    cx.continue_as_task().await?;
    let nap = async || {
        tokio::time::sleep(Duration::from_millis(amount)).await;
        Ok::<_, ToolError>(())
    };
    cx.step("nap", nap).await?;
    Ok("Napped.")
}

async fn objects(Args(Amount { amount }): Args<Amount>) -> CallToolResult {
    let mut result = CallToolResult::new(["Here they are.".into()]);
    result.structured_content = Some(vec![json!({"": 0}); amount as usize].into());
    result
}

/// Counts `choices`, each of which is checked against 500 constants.
fn choose() -> Result<Tool, Error> {
    let constants = Vec::from_iter((0..500).map(|choice| json!({ "const": choice })));
    let choices = json!({"choices": {"type": "array", "items": {"oneOf": constants}}});
    let schema =
        JsonObject::from_iter([("type".into(), "object".into()), ("properties".into(), choices)]);
    Tool::raw(protocol::Tool::new("choose", schema), async |_, call| {
        let arguments = call.arguments.unwrap_or_default();
        let count = arguments.get("choices").and_then(|all| all.as_array()).map_or(0, Vec::len);
        Ok(Outcome::Complete(CallToolResult::new([count.to_string().into()])))
    })
    .map(Tool::read_only)
}

#[derive(Deserialize, JsonSchema)]
struct Numbers {
    numbers: Vec<i64>,
}

async fn count(_: Context, Args(Numbers { numbers }): Args<Numbers>) -> String {
    numbers.len().to_string()
}

async fn fill(Args(Amount { amount }): Args<Amount>) -> String {
    "x".repeat(amount as usize)
}

async fn confirm(cx: Context) -> Result<&'static str, ToolError> {
    cx.confirm("go", "Go?").await?;
    Ok("Gone.")
}

async fn steps(cx: Context, Args(Numbers { numbers }): Args<Numbers>) -> Result<String, ToolError> {
    cx.continue_as_task().await?;
    let mut sum = 0;
    for (at, number) in numbers.into_iter().enumerate() {
        sum = cx.step(at, async || Ok::<_, ToolError>(sum + number)).await?;
    }
    Ok(sum.to_string())
}

async fn panic() -> String {
    panic!("the password is hunter2")
}

async fn exit() -> String {
    eprintln!("out of fuel");
    std::process::exit(7)
}
