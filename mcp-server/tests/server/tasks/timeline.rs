//! What a task shows of its runs and steps.

use serde_json::{Value, json};

use crate::cluster::*;

fn kinds(task: &Value) -> Vec<&str> {
    let entries = task["_meta"]["mcpbelt/timeline"].as_array().unwrap();
    assert!(entries.iter().zip(1..).all(|(entry, number)| entry["number"] == number), "{task}");
    entries.iter().map(|entry| entry["kind"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_timeline_outlives_a_worker_and_shows_the_step_that_was_cut_off() {
    let cluster = Cluster::default();
    let replica =
        |name| cluster.replica_with(name, |server| server.timeline(true).tool(counter(SECOND)));
    let a = replica("a");
    let id = a.begin(json!({})).await;
    pass(2.6).await;
    a.freeze();
    let task = replica("b").settled(&id).await;
    let steps = ["step_began", "step_finished"].repeat(2);
    assert_eq!(kinds(&task), [&["run"], &steps[..], &["step_began", "takeover"], &steps].concat());
}

#[tokio::test(start_paused = true)]
async fn no_step_is_shown_by_a_replica_that_is_not_told_to() {
    let cluster = Cluster::default();
    let a = cluster.replica_with("a", |server| server.timeline(true).tool(counter(SECOND)));
    let id = a.begin(json!({})).await;
    assert!(!kinds(&a.settled(&id).await).is_empty());
    let task = cluster.replica("b", counter(SECOND)).get(&id).await;
    assert_eq!(task["_meta"].get("mcpbelt/timeline"), None);
}
