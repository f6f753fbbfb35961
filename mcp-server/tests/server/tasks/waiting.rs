//! Sleeps, retries and time-outs.

use std::time::Duration;

use mcpbelt_server::{Args, Attempt, Attempts, Context, State, Tool, ToolError};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::*;
use crate::wire::*;

async fn nap(cx: Context, State(here): State<Here>) -> Result<&'static str, ToolError> {
    cx.continue_as_task().await?;
    for turn in 0..2 {
        cx.sleep("nap", 100 * SECOND).await?;
        cx.step(turn, || here.does(turn)).await?;
    }
    Ok("Rested.")
}

#[tokio::test(start_paused = true)]
async fn a_sleep_holds_no_worker_and_ends_on_time_on_another_replica() {
    let (cluster, start) = (Cluster::default(), Instant::now());
    let napper = || Tool::new("t", "", nap).task_ttl(20 * SECOND);
    let a = cluster.replica_with("a", |it| it.tool(napper()).limits(|it| it.running_tasks = 1));
    let ids = [a.begin(json!({})).await, a.begin(json!({})).await];
    pass(150.0).await;
    a.freeze();
    let b = cluster.replica("b", napper());
    for id in ids {
        assert_eq!(b.result(&id).await, "Rested.");
    }
    assert_eq!(cluster.history(), "a:0 a:0 b:1 b:1");
    assert!((200..=202).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn without_a_task_a_sleep_is_a_timer() {
    let nap = async |cx: Context| cx.sleep("nap", 200 * SECOND).await.map(|()| "Rested.");
    let (server, start) = (serving(Tool::new("t", "", nap)), Instant::now());
    assert_eq!(send(&server, &call(json!({}))).await.text(), "Rested.");
    assert_eq!(start.elapsed().as_secs(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_sleep_can_be_the_time_limit_of_a_step() {
    let race = async |cx: Context, Args(args): Args<Value>| {
        cx.continue_as_task().await?;
        let work = || toil(args["work"].as_f64().unwrap());
        tokio::select! {
            done = cx.step("work", work) => done.map(|()| "Done."),
            late = cx.sleep("limit", 30 * SECOND) => late.map(|()| "Too late."),
        }
    };
    let a = Cluster::default().replica("a", Tool::new("t", "", race));
    assert_eq!(a.result(&a.begin(json!({"work": 20})).await).await, "Done.");
    assert_eq!(a.result(&a.begin(json!({"work": 40})).await).await, "Too late.");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_beat_a_sleep_beats_it_in_every_replay() {
    let race = async |cx: Context| {
        cx.continue_as_task().await?;
        let winner = tokio::select! {
            biased;
            _ = cx.sleep("limit", 30 * SECOND) => "The sleep.",
            _ = cx.step("work", || toil(20.0)) => "The step.",
        };
        cx.sleep("later", 60 * SECOND).await.map(|()| winner)
    };
    let a = Cluster::default().replica("a", Tool::new("t", "", race));
    assert_eq!(a.result(&a.begin(json!({})).await).await, "The step.");
}

#[tokio::test(start_paused = true)]
async fn a_short_sleep_does_not_wait_for_a_long_one_beside_it() {
    let both = async |cx: Context, State(here): State<Here>| {
        cx.continue_as_task().await?;
        let short = async {
            cx.sleep("short", SECOND / 2).await?;
            cx.step("then", || here.does("woke")).await
        };
        tokio::try_join!(short, cx.sleep("long", HOUR)).map(drop)
    };
    let cluster = Cluster::default();
    let id = cluster.replica("a", Tool::new("t", "", both)).begin(json!({})).await;
    pass(1.0).await;
    assert_eq!(cluster.history(), "a:woke");
    assert_eq!(cluster.record(&id).attempts, 0, "no worker holds it now");
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_resumes_from_a_checkpoint_sleeps_once_in_each_turn() {
    let poll = async |cx: Context, Args(args): Args<Value>| {
        cx.continue_as_task().await?;
        for turn in cx.last_checkpoint("next").await?.unwrap_or(0)..5 {
            if args["saves first"] == true {
                cx.checkpoint("next", turn + 1).await?;
            }
            cx.sleep("pause", 100 * SECOND).await?;
            cx.checkpoint("next", turn + 1).await?;
        }
        Ok::<_, ToolError>("Polled.")
    };
    let a = Cluster::default().replica("a", Tool::new("t", "", poll));
    for saves_first in [false, true] {
        let (start, id) = (Instant::now(), a.begin(json!({"saves first": saves_first})).await);
        assert_eq!(a.result(&id).await, "Polled.");
        assert!((500..=506).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_is_tried_again_under_one_key_until_its_attempts_are_used_up() {
    let flaky = async |cx: Context, State(here): State<Here>, Args(args): Args<Value>| {
        cx.continue_as_task().await?;
        let attempts = Attempts::new(args["most"].as_u64().unwrap() as u32).timeout(5 * SECOND);
        let work = |Attempt { number, key, .. }| {
            here.note(key);
            async move {
                match number {
                    1 => Err(ToolError::new("Busy.")),
                    2 => std::future::pending().await,
                    _ => Ok(format!("Attempt {number}.")),
                }
            }
        };
        cx.step_with_retries("pay", attempts, work).await
    };
    let (cluster, start) = (Cluster::default(), Instant::now());
    let a = cluster.replica("a", Tool::new("t", "", flaky));
    assert_eq!(a.result(&a.begin(json!({"most": 9})).await).await, "Attempt 3.");
    // The time-out, and pauses of half a second and a second less up to a quarter.
    let expected = Duration::from_millis(6125)..Duration::from_millis(6700);
    assert!(expected.contains(&start.elapsed()), "{:?}", start.elapsed());
    let keys = cluster.events.all();
    assert_eq!(keys, [keys[0].as_str(); 3]);

    assert_eq!(a.result(&a.begin(json!({"most": 1})).await).await, "Busy.");
    assert_eq!(a.result(&a.begin(json!({"most": 2})).await).await, "The step `pay` took over 5s.");
}
