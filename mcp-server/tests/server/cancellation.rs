//! What becomes of a handler whose caller has left, or whose time is up.

use std::time::Duration;

use mcpbelt_server::{Args, Context, Server, State, Tool, ToolError};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::steps::work;
use crate::wire::*;

struct NoteDrop(Events);

impl Drop for NoteDrop {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Plan {
    wait: u64,
    step: u64,
}

async fn tool(
    cx: Context,
    State(events): State<Events>,
    Args(plan): Args<Plan>,
) -> Result<(), ToolError> {
    let _held = NoteDrop(events.clone());
    sleep(Duration::from_secs(plan.wait)).await;
    work(&cx, &events, "step", plan.step).await?;
    events.note("went on");
    Ok(())
}

fn watched() -> (Server, Events) {
    let events = Events::default();
    (serving(Tool::new("t", "", tool)).state(events.clone()), events)
}

/// What the handler does in all, if its caller leaves after 20 seconds.
async fn abandoned(wait: u64, step: u64) -> Vec<String> {
    let (server, events) = watched();
    let call = call(json!({"wait": wait, "step": step}));
    timeout(Duration::from_secs(20), send(&server, &call)).await.unwrap_err();
    sleep(Duration::from_secs(1000)).await;
    events.all()
}

#[tokio::test(start_paused = true)]
async fn the_handler_is_dropped_when_its_caller_leaves() {
    assert_eq!(abandoned(60, 0).await, ["dropped"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_in_flight_is_let_finish_and_nothing_after_it_runs() {
    assert_eq!(abandoned(18, 5).await, ["step", "dropped"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_is_cut_off_after_its_grace() {
    assert_eq!(abandoned(18, 13).await, ["dropped"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_its_limit_is_stopped_and_told_so() {
    let (server, events) = watched();
    let answer = send(&server, &call(json!({"wait": 4000, "step": 0}))).await;
    answer.refused(200, -32603, "limit `call_timeout`");
    assert_eq!(events.all(), ["dropped"]);
}

#[tokio::test(start_paused = true)]
async fn work_that_dropping_does_not_stop_can_see_the_cancellation() {
    let detached = async |cx: Context, State(events): State<Events>| {
        events.note(cx.is_cancelled());
        let watcher = tokio::spawn(async move {
            cx.cancelled().await;
            events.note(cx.is_cancelled());
        });
        watcher.await
    };
    let events = Events::default();
    let server = serving(Tool::new("t", "", detached)).state(events.clone());
    timeout(Duration::from_secs(1), send(&server, &call(json!({})))).await.unwrap_err();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(events.all(), ["false", "true"]);
}
