//! Running tasks share the server's memory, and loading them costs no lease.

use std::collections::BTreeSet;

use mcpbelt_server::store::StoreErrorKind;
use mcpbelt_server::{Context, Role, Server, State, Tool, ToolError};
use serde_json::json;

use crate::cluster::*;
use crate::wire::*;

/// Each of its steps takes a second, and adds 100 kB to its journal.
fn hoarder(steps: u32) -> Tool {
    Tool::new("t", "", move |cx: Context, State(here): State<Here>| async move {
        cx.continue_as_task().await?;
        for step in 0..steps {
            let work = async || {
                toil(1.0).await?;
                here.note(format_args!("{}.{step}", cx.task_id().unwrap_or_default()));
                Ok::<_, ToolError>("x".repeat(100_000))
            };
            cx.step(step, work).await?;
        }
        Ok::<_, ToolError>("Hoarded.")
    })
    .may_become_task()
}

fn with_1600_kb(server: Server) -> Server {
    server.limits(|it| (it.message_bytes, it.bytes_in_flight) = (10_000, 1_600_000))
}

#[tokio::test(start_paused = true)]
async fn tasks_that_outgrow_the_budget_together_take_turns_and_repeat_nothing() {
    let (cluster, log, mut ids) = (Cluster::default(), Events::from_log(), Vec::new());
    let front = cluster.replica_with("front", |server| server.tool(hoarder(8)).role(Role::Serve));
    for _ in 0..6 {
        ids.push(front.begin(json!({})).await);
    }
    let _worker = cluster.replica_with("a", |server| with_1600_kb(server.tool(hoarder(8))));
    for id in &ids {
        assert_eq!(front.result(id).await, "Hoarded.");
    }
    let steps = cluster.events.all();
    assert_eq!((steps.len(), BTreeSet::from_iter(&steps).len()), (48, 48));
    assert!(log.all().concat().contains("tasks wait for memory, at the limit `bytes_in_flight`"));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_could_never_fit_fails_by_the_limits_name() {
    let cluster = Cluster::default();
    let front = cluster.replica_with("front", |server| server.tool(hoarder(20)).role(Role::Serve));
    let _worker = cluster.replica_with("a", |server| with_1600_kb(server.tool(hoarder(20))));
    front.fails(&front.begin(json!({})).await, "`bytes_in_flight`").await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_slow_to_read_many_journals_loses_no_lease() {
    let (cluster, mut ids) = (Cluster::default(), Vec::new());
    let first = cluster.replica("a", counter(SECOND));
    for _ in 0..30 {
        ids.push(first.begin(json!({})).await);
    }
    pass(1.5).await;
    first.freeze();
    cluster.store.spy().journal_delay = 4 * SECOND;
    let [b, _c] = ["b", "c"].map(|name| cluster.replica(name, counter(SECOND)));
    for id in &ids {
        assert_eq!(b.result(id).await, "Counted.");
        // The first claim, the takeover and the ending.
        assert_eq!(cluster.record(id).epoch, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_fails_is_logged() {
    let (cluster, log) = (Cluster::default(), Events::from_log());
    let _a = cluster.replica("a", counter(SECOND));
    pass(1.0).await;
    cluster.store.fail_with(Some(StoreErrorKind::Full));
    pass(61.0).await;
    assert!(log.all().concat().contains("cannot delete what has expired: the plug is out"));
}
