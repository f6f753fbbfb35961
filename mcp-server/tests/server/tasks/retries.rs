//! The same call picks up a task that has lost its request, and no other.

use futures_util::future::join_all;
use mcpbelt_server::protocol::TaskStatus;
use mcpbelt_server::{Context, State, Tool, ToolError};
use serde_json::json;

use crate::cluster::*;
use crate::wire::*;

fn pair(cluster: &Cluster, seconds: u32) -> [Replica; 2] {
    ["a", "b"].map(|name| cluster.replica(name, counter(seconds * SECOND)))
}

fn steps_and_tasks(cluster: &Cluster) -> (usize, usize) {
    (cluster.events.all().len(), cluster.store.tasks().len())
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_connection_the_same_call_goes_on_at_once_or_later() {
    for (lost_after, pause) in [(0.1, 0.0), (3.0, 0.0), (3.0, 2.0), (3.0, 600.0)] {
        let cluster = Cluster::default();
        let [a, b] = pair(&cluster, 2);
        a.hang_up_after(lost_after, &call(json!({}))).await;
        pass(pause).await;
        assert_eq!(b.follow(&call(json!({}))).await.text(), "Counted.");
        assert_eq!(steps_and_tasks(&cluster), (4, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_overtakes_the_news_of_its_first_try_still_goes_on() {
    let cluster = Cluster::default();
    let ([a, b], call) = (pair(&cluster, 2), call(json!({})));
    let retry = async {
        pass(2.9).await;
        b.follow(&call).await
    };
    assert_eq!(tokio::join!(a.hang_up_after(3.05, &call), retry).1.text(), "Counted.");
    assert_eq!(steps_and_tasks(&cluster), (4, 1));
}

#[tokio::test(start_paused = true)]
async fn a_moment_after_its_replica_has_died_the_same_call_goes_on() {
    for dies_after in [0.5, 3.0] {
        let cluster = Cluster::default();
        let (a, call) = (cluster.replica("a", counter(2 * SECOND)), call(json!({})));
        let killed = async {
            pass(dies_after).await;
            a.freeze();
        };
        assert!(tokio::join!(a.plain(&call), killed).0.is_none());
        assert_eq!(
            cluster.replica("b", counter(2 * SECOND)).follow(&call).await.text(),
            "Counted."
        );
        assert_eq!(steps_and_tasks(&cluster), (4, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn calls_side_by_side_and_one_after_a_result_are_tasks_of_their_own() {
    let cluster = Cluster::default();
    let ([a, b], call) = (pair(&cluster, 2).map(|it| it.signed_in("ada")), call(json!({})));
    let later = async |seconds| {
        pass(seconds).await;
        b.follow(&call).await
    };
    tokio::join!(a.follow(&call), later(0.0), later(0.1), later(6.0));
    assert_eq!(steps_and_tasks(&cluster), (16, 4));
    a.follow(&call).await.text();
    assert_eq!(steps_and_tasks(&cluster), (20, 5));
}

#[tokio::test(start_paused = true)]
async fn of_two_retries_side_by_side_only_one_picks_the_task_up() {
    let cluster = Cluster::default();
    cluster.store.spy().lag = Some(1);
    let (both, call) = (pair(&cluster, 2), call(json!({})));
    both[0].hang_up_after(3.0, &call).await;
    pass(1.0).await;
    join_all(both.iter().map(|replica| replica.follow(&call))).await;
    assert_eq!(steps_and_tasks(&cluster), (8, 2));
}

#[tokio::test(start_paused = true)]
async fn another_caller_other_arguments_or_another_journal_is_another_task() {
    let tool = Tool::new("t", "", async |cx: Context| {
        let day =
            cx.step("day", async || Ok::<_, ToolError>(cx.headers().contains_key("day"))).await?;
        cx.continue_as_task().await?;
        cx.sleep("nap", 10 * SECOND).await.map(|()| day.to_string())
    });
    let cluster = Cluster::default();
    let a = cluster.replica("a", tool);
    a.hang_up_after(1.0, &call(json!({}))).await;
    a.signed_in("ada").follow(&call(json!({}))).await.text();
    a.follow(&call(json!({"more": 1}))).await.text();
    assert_eq!(
        post(&a.server, with_header(http(&call(json!({}))), "day", "1")).await.text(),
        "true"
    );
    assert_eq!(cluster.store.tasks().len(), 4);
    assert_eq!(a.follow(&call(json!({}))).await.text(), "false");
    assert_eq!(cluster.store.tasks().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_id_was_handed_out_is_picked_up_by_its_owner_and_by_no_stranger() {
    let cluster = Cluster::default();
    let ([a, _], call) = (pair(&cluster, 30), call(json!({})));
    let id_for = async |caller: &Replica| unfinished(&caller.follow(&call).await.result());
    assert_ne!(id_for(&a).await, id_for(&a).await);
    let ada = a.signed_in("ada");
    let id = id_for(&ada).await;
    assert_eq!(id_for(&ada).await, id);
    assert_eq!(ada.follow(&about_task("wait_for_task", &id)).await.text(), "Counted.");
    assert_ne!(id_for(&ada).await, id);
}

#[tokio::test(start_paused = true)]
async fn a_stranger_is_not_given_a_question_that_is_out_but_a_lost_later_round_is_picked_up() {
    let tool = Tool::new("t", "", async |cx: Context, State(here): State<Here>| {
        cx.continue_as_task().await?;
        cx.confirm("go", "Go?").await?;
        cx.step("pay", async || toil(5.0).await.map(|()| here.note("paid"))).await.map(|()| "Paid.")
    });
    let cluster = Cluster::default();
    let (a, call) = (cluster.replica("a", tool), call(json!({})));
    let asked = a.follow(&call).await.result();
    a.follow(&call).await.result();
    assert_eq!(cluster.store.tasks().len(), 2);
    a.hang_up_after(1.0, &retry(&call, &asked, json!({"go": yes()}))).await;
    assert_eq!(a.follow(&call).await.text(), "Paid.");
    assert_eq!(steps_and_tasks(&cluster), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_was_hung_up_on_pauses_after_a_minute_until_the_call_comes_again() {
    let sleeper = Tool::new("t", "", async |cx: Context, State(here): State<Here>| {
        cx.continue_as_task().await?;
        for number in 0..4 {
            cx.sleep("nap", 25 * SECOND).await?;
            cx.step(number, || here.does(number)).await?;
        }
        Ok::<_, ToolError>("Counted.")
    });
    // A step in flight is finished and stored.
    for (tool, before_the_pause) in [(counter(25 * SECOND), 3), (sleeper, 2)] {
        let cluster = Cluster::default();
        let a = cluster.replica("a", tool);
        a.hang_up_after(1.0, &call(json!({}))).await;
        pass(600.0).await;
        assert_eq!(steps_and_tasks(&cluster), (before_the_pause, 1));
        assert_eq!(a.follow(&call(json!({}))).await.text(), "Counted.");
        assert_eq!(steps_and_tasks(&cluster), (4, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_goes_on_when_wait_for_task_is_hung_up_on() {
    let cluster = Cluster::default();
    let [a, _] = pair(&cluster, 100);
    let id = unfinished(&a.follow(&call(json!({}))).await.result());
    a.hang_up_after(1.0, &about_task("wait_for_task", &id)).await;
    pass(600.0).await;
    assert_eq!(steps_and_tasks(&cluster), (4, 1));
}

#[tokio::test(start_paused = true)]
async fn an_old_result_that_nobody_fetched_is_not_given_for_a_new_call() {
    let cluster = Cluster::default();
    let [a, _] = pair(&cluster, 1);
    a.hang_up_after(0.5, &call(json!({}))).await;
    pass(31.0 * 60.0).await;
    assert_eq!(a.follow(&call(json!({}))).await.text(), "Counted.");
    assert_eq!(steps_and_tasks(&cluster), (8, 2));
}

#[tokio::test(start_paused = true)]
async fn a_paused_task_that_nobody_comes_back_for_is_cancelled() {
    let cluster = Cluster::default();
    let [a, _] = pair(&cluster, 100);
    a.hang_up_after(1.0, &call(json!({}))).await;
    pass(45.0 * 60.0).await;
    assert_eq!(
        (cluster.store.tasks()[0].status, cluster.events.all().len()),
        (TaskStatus::Cancelled, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_beside_one_that_then_asks_is_a_task_of_its_own_and_a_later_one_is_a_retry() {
    let tool = Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        cx.step("look", || toil(0.5)).await?;
        Ok::<_, ToolError>(cx.confirm("go", "Go?").await?)
    });
    let cluster = Cluster::default();
    let (ada, call) = (cluster.replica("a", tool).signed_in("ada"), call(json!({})));
    let beside = async {
        pass(0.05).await;
        ada.follow(&call).await
    };
    tokio::join!(ada.follow(&call), beside);
    assert_eq!(cluster.store.tasks().len(), 2);
    assert_eq!(ada.follow(&call).await.result()["resultType"], "input_required");
    assert_eq!(cluster.store.tasks().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn what_an_anonymous_caller_has_filled_in_reaches_no_stranger() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Address {
        street: String,
    }
    let tool = Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        let Address { street } = cx.form("where", "Where to?").await?;
        cx.sleep("nap", 5 * SECOND).await.map(|()| street)
    });
    let (a, call) = (Cluster::default().replica("a", tool), call(json!({})));
    let filled_in =
        json!({"where": {"action": "accept", "content": {"street": "1 Example Street"}}});
    let answer = retry(&call, &a.follow(&call).await.result(), filled_in);
    a.hang_up_after(1.0, &answer).await;
    assert_eq!(a.follow(&call).await.result()["resultType"], "input_required");
    assert_eq!(a.follow(&answer).await.text(), "1 Example Street");
}
