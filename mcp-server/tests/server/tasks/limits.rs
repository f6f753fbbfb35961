//! What a task may cost. Each refusal names its limit.

use mcpbelt_server::{Args, Context, Json, Limits, Tool, ToolError};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::wire::*;

fn limited(tool: Tool, change: impl FnOnce(&mut Limits)) -> Replica {
    Cluster::default().replica_with("a", |it| it.tool(tool.may_become_task()).limits(change))
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_or_a_callers_full_share_refuses_until_a_task_ends() {
    let a = limited(asker(), |it| (it.unfinished_tasks, it.tasks_per_caller) = (2, 1));
    let (ada, bob) = (a.signed_in("ada"), a.signed_in("bob"));
    let first = ada.begin(json!({})).await;
    ada.send(call(json!({}))).await.refused(200, -32603, "`tasks_per_caller`");
    a.begin(json!({})).await;
    bob.send(call(json!({}))).await.refused(200, -32603, "`unfinished_tasks`");
    ada.about("tasks/cancel", &first).await.result();
    bob.begin(json!({})).await;
}

#[tokio::test(start_paused = true)]
async fn no_more_tasks_run_at_once_than_the_limit() {
    let cluster = Cluster::default();
    let a =
        cluster.replica_with("a", |it| it.tool(counter(SECOND)).limits(|it| it.running_tasks = 2));
    let ids = [a.begin(json!({})).await, a.begin(json!({})).await, a.begin(json!({})).await];
    for id in ids {
        assert_eq!(a.result(&id).await, "Counted.");
    }
    assert_eq!(cluster.history(), "a:0 a:0 a:1 a:1 a:2 a:2 a:3 a:3 a:0 a:1 a:2 a:3");
}

#[tokio::test(start_paused = true)]
async fn a_journal_or_a_result_that_is_too_large_fails_the_task() {
    let fill = async |cx: Context, Args(args): Args<Value>| {
        let filler = |name: &str| "x".repeat(args[name].as_u64().unwrap_or(0) as usize);
        cx.continue_as_task().await?;
        for turn in 0..10 {
            cx.step(turn, async || Ok::<_, ToolError>(filler("step"))).await?;
            cx.checkpoint("at", (turn, filler("checkpoint"))).await?;
        }
        Ok::<_, ToolError>(filler("result"))
    };
    let small = |it: &mut Limits| (it.task_journal_bytes, it.task_result_bytes) = (5000, 1000);
    let a = limited(Tool::new("t", "", fill), small);
    assert_eq!(a.result(&a.begin(json!({"checkpoint": 3000, "result": 1})).await).await, "x");
    a.fails(&a.begin(json!({"step": 600})).await, "`task_journal_bytes`").await;
    a.fails(&a.begin(json!({"result": 1000})).await, "`task_result_bytes`").await;
    let large = call(json!({"unused": "x".repeat(5000)}));
    a.send(large).await.refused(200, -32603, "`task_journal_bytes`");
}

#[tokio::test(start_paused = true)]
async fn a_result_that_could_not_be_read_back_fails_the_task() {
    let deep = async |cx: Context| {
        cx.continue_as_task().await?;
        Ok::<_, ToolError>(Json((0..130).fold(json!(0), |inner, _| json!({"in": inner}))))
    };
    let a = limited(Tool::new("t", "", deep), |_| {});
    a.fails(&a.begin(json!({})).await, "nested more than 120 deep").await;
}

#[tokio::test(start_paused = true)]
async fn a_task_that_gets_no_further_is_stopped() {
    let a = limited(counter(50 * SECOND), |it| it.task_stall = 60 * SECOND);
    assert_eq!(a.result(&a.begin(json!({})).await).await, "Counted.");
    let b = limited(counter(70 * SECOND), |it| it.task_stall = 60 * SECOND);
    b.fails(&b.begin(json!({})).await, "`task_stall`").await;
}
