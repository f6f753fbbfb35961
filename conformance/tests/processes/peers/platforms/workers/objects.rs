//! The store on Durable Objects, and their alarms.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mcpbelt_client::Detached;
use mcpbelt_client::protocol::TaskStatus;
use mcpbelt_conformance::{Worker, objects_at, ticks};
use mcpbelt_durable_objects::OBJECTS;
use mcpbelt_server::store::{
    Created, KeyValueStore, NewTask, Put, Row, TaskStore, Update, contract, shard_of,
};
use serde_json::json;
use tokio::time::sleep;

use super::{calls, client, opened};
use crate::counting::Count;
use crate::events::reach_everyone_through_a_kill;
use crate::process::PATIENCE;

const HOUR: Duration = Duration::from_hours(1);

fn new_task(id: impl ToString) -> NewTask {
    NewTask {
        id: id.to_string(),
        deployment: "another program".into(),
        tool: "tool".into(),
        owner: None,
        ttl: HOUR,
        rows: Vec::new(),
        deployment_quota: usize::MAX,
        owner_quota: usize::MAX,
    }
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn the_contract_holds_through_a_kill() {
    let mut workerd = opened(1);
    let store = objects_at(workerd.ports()[0]);
    contract::check(&store).await;
    let receipt = contract::write_before_restart(&store).await;
    workerd.restart().unwrap();
    contract::check_after_restart(&store, &receipt).await;
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn a_text_may_be_longer_than_a_row_and_be_replaced_by_a_short_one() {
    let workerd = opened(1);
    let (store, long) = (objects_at(workerd.ports()[0]), format!("\0.{}", "🦀".repeat(1_200_000)));
    store.create_task(&new_task("task")).await.unwrap();
    for text in [&*long, "short"] {
        let (task, row) = (store.get_task("task").await.unwrap().unwrap(), text.to_owned());
        let rows = vec![Row { key: "step".into(), value: row }];
        let update = Update { rows: rows.clone(), ..Update::new(&task, None) };
        let update = update.with_transition(TaskStatus::Working, Some(text.into()));
        assert!(store.update_task(&update).await.unwrap());
        assert!(store.read_journal("task").await.unwrap() == rows);
        assert!(store.get_task("task").await.unwrap().unwrap().detail.as_deref() == Some(text));

        let put = Put { namespace: "n".into(), key: "k".into(), value: text.into(), ttl: HOUR };
        store.put(&put).await.unwrap();
        assert!(store.get_value("n", "k").await.unwrap().as_deref() == Some(text));
    }
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn a_quota_holds_across_the_objects() {
    let workerd = opened(1);
    let (store, mut created) = (objects_at(workerd.ports()[0]), 0);
    for id in 0..160 {
        let outcome = store.create_task(&NewTask { deployment_quota: 130, ..new_task(id) }).await;
        created += usize::from(outcome.unwrap() != Created::DeploymentFull);
    }
    assert_eq!(created, 130);
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn tasks_that_a_cold_isolate_gets_at_once_run_in_many_objects() {
    let workerd = opened(1);
    let (client, counts) = (client(workerd.url()).await, [(); 40].map(|()| Count::to(5)));
    let tasks = join_all(counts.iter().map(|count| count.begin(&client))).await;
    join_all(counts.iter().zip(&tasks).map(|(count, task)| count.finishes(task, 0))).await;
    let objects = BTreeSet::from_iter(tasks.iter().map(|task| shard_of(task.id(), OBJECTS)));
    assert!(objects.len() > OBJECTS / 2, "{objects:?}");
    assert!(!workerd.log().contains("ERROR"), "{}", workerd.log());
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn alarms_alone_take_a_task_through_a_kill() {
    let mut workerd = opened(1);
    let count = Count::to(20);
    count.begin(&client(workerd.url()).await).await;
    count.reaches(5).await;
    workerd.restart().unwrap();
    count.reaches(19).await;
    count.is_complete(1);
}

#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn an_alarm_ends_a_sleep_that_nobody_asks_after() {
    let workerd = opened(1);
    let call =
        client(workerd.url()).await.call_tool("slow_compute", json!({"seconds": 3})).detach().await;
    let Detached::Task(task) = call.unwrap() else { panic!("no task was made") };
    // A list, unlike a read of the task, sets no alarm.
    let (store, all) = (objects_at(workerd.ports()[0]), Default::default());
    let ended = loop {
        sleep(Duration::from_millis(200)).await;
        let listed = store.list_tasks(&all).await.unwrap().remove(0);
        let age = listed.created.elapsed().unwrap_or_default();
        assert!(listed.id == task.id() && age < PATIENCE, "{listed:?}");
        if listed.status == TaskStatus::Completed {
            break listed;
        }
    };
    let took = ended.updated.duration_since(ended.created).unwrap();
    println!("a task that sleeps for 3 s took {took:?}");
    assert!(took >= Duration::from_secs(3));
}

#[tokio::test]
#[ignore = "takes a minute, and needs workerd and a build for wasm: use conformance/run"]
async fn a_task_that_panics_fails_in_the_end_and_those_beside_it_finish() {
    let workerd = opened(2);
    let (client, counts) = (client(workerd.url_of(1)).await, [(); 4].map(|()| Count::to(10)));
    let tasks = join_all(counts.iter().map(|count| count.begin(&client))).await;
    let failure = client.call_tool("panicking_job", ()).timeout(4 * PATIENCE).await.unwrap_err();
    assert!(failure.to_string().contains("`task_attempts`"), "{failure}");
    join_all(counts.iter().zip(&tasks).map(|(count, task)| count.finishes(task, 5))).await;
}

/// These are the figures of `mcp-server/reference/workers.md`.
#[tokio::test]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn each_kind_of_call_sends_what_the_manual_says() {
    let workerd = opened(2);
    // The objects are in the first isolate, so the second's calls are the Worker's alone.
    let (client, sent) = (client(workerd.url_of(1)).await, async || calls(&workerd, 1).await);
    client.tools().all().await.unwrap();
    client.call_tool("test_simple_text", ()).await.unwrap();
    assert_eq!(sent().await, [""; 0]);
    client.call_tool("test_confirm", ()).await.unwrap();
    assert_eq!(sent().await, ["read_log", "put_if_absent", "put_if_absent"]);
    client.call_tool("test_confirm", ()).await.unwrap();
    assert_eq!(sent().await, ["put_if_absent", "put_if_absent"]);
    client.call_tool("test_simple_text", ()).await.unwrap();
    assert_eq!(sent().await, [""; 0]);

    let (count, start) = (Count::to(10), Instant::now());
    let task = count.begin(&client).await;
    count.reaches(0).await;
    println!("the first step, of 100 ms, had ended {:?} after the call", start.elapsed());
    count.reaches(9).await;
    assert_eq!(sent().await, ["create_task"]);
    task.get().await.unwrap();
    assert_eq!(sent().await, ["get_task"]);
    // Steps are written where they run.
    let between_objects = BTreeSet::from_iter(calls(&workerd, 0).await);
    assert!(
        between_objects.iter().all(|it| it == "append" || it == "read_log"),
        "{between_objects:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs workerd and a build for wasm: use conformance/run"]
async fn events_reach_everyone_although_the_runtime_is_killed() {
    let mut workerd =
        Worker { isolates: 2, ..Worker::new("fixtures", &ticks::SETTINGS) }.start().unwrap();
    let urls = vec![workerd.url_of(0), workerd.url_of(1)];
    reach_everyone_through_a_kill(urls, || workerd.restart().unwrap()).await;
}
