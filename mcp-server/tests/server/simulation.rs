//! One call of a client without Tasks, with a replica killed at each of its awaits in turn.
//!
//! Every call to the store takes a few seeded milliseconds each way, so a kill can fall before any
//! write, and between a write and its acknowledgement.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use mcpbelt_server::{Context, Server, State, Tool, ToolError};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::spy::roll;
use crate::wire::*;

const SEEDS: [u64; 2] = [20_260_728, 20_251_125];
const STEPS: [&str; 5] = ["pay", "book", "pack", "ship", "tell"];

/// A yes and two steps in the request; then, as a task, a step, a yes and two that outlast the wait.
async fn order(cx: Context, State(here): State<Here>) -> Result<&'static str, ToolError> {
    let step =
        async |name| cx.step(name, || async { toil(0.3).await.map(|()| here.note(name)) }).await;
    cx.confirm("go", "Order?").await?;
    step("pay").await?;
    step("book").await?;
    cx.continue_as_task().await?;
    step("pack").await?;
    cx.confirm("more", "Ship?").await?;
    step("ship").await?;
    step("tell").await?;
    Ok("Ordered.")
}

struct Simulation {
    cluster: Cluster,
    /// The first is the one that dies.
    replicas: [Replica; 2],
    seed: u64,
}

impl Simulation {
    fn new(seed: u64, dies_after: usize) -> Self {
        let cluster = Cluster::default();
        cluster.store.spy().lag = Some(seed);
        let build = |server: Server| {
            let tool = Tool::new("t", "", order).may_become_task();
            server.tool(tool).task_wait(Duration::from_millis(500))
        };
        let replicas = ["a", "b"].map(|name| cluster.replica_with(name, build));
        replicas[0].freeze_after(dies_after);
        Self { cluster, replicas, seed }
    }

    /// As a proxy does, it sends a request again if its replica dies.
    async fn send(&self, to: usize, delay: u64, request: &Value) -> Value {
        tokio::time::sleep(Duration::from_millis(delay)).await;
        match self.replicas[to].plain(request).await {
            Some(answer) => answer.result(),
            None => self.replicas[1].plain(request).await.unwrap().result(),
        }
    }

    /// Plays the host and its model. Each answer also goes out twice more, to either replica.
    async fn call(&mut self) -> Value {
        let mut request = call(json!({}));
        loop {
            let copies = if request["params"]["inputResponses"].is_null() { 0 } else { 2 };
            let mut copy = |_| (roll(&mut self.seed) as usize % 2, 20 + roll(&mut self.seed) % 900);
            let routes = Vec::from_iter([(0, 0)].into_iter().chain((0..copies).map(&mut copy)));
            let sent = routes.iter().map(|&(to, delay)| self.send(to, delay, &request));
            let result = join_all(sent).await.swap_remove(0);
            request = match result["inputRequests"].as_object() {
                Some(open) => {
                    retry(&request, &result, Value::from_iter(open.keys().map(|key| (key, yes()))))
                }
                None if result["isError"] == true => {
                    about_task("wait_for_task", &unfinished(&result))
                }
                None => return result,
            };
        }
    }

    /// Each step has run once, but for the last that the dead replica did.
    fn check(&self, case: &str) {
        let events = self.cluster.events.all();
        let in_flight =
            events.iter().rfind(|it| it.starts_with("a:")).filter(|_| self.replicas[0].is_frozen());
        let mut runs = BTreeMap::<_, usize>::new();
        events.iter().for_each(|event| *runs.entry(&event[2..]).or_default() += 1);
        for step in STEPS {
            let most = if in_flight.is_some_and(|it| it.ends_with(step)) { 2 } else { 1 };
            assert!(
                (1..=most).contains(&runs.get(step).copied().unwrap_or(0)),
                "{case}: {events:?}"
            );
        }
        assert_eq!(self.cluster.store.tasks().len(), 1, "{case}");
    }
}

#[test]
fn wherever_its_replica_is_killed_a_call_ends_right_and_no_finished_step_runs_again() {
    for seed in SEEDS {
        let mut kills = 0;
        loop {
            let case = format!("seed {seed}, killed after {} polls", kills + 1);
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let was_killed =
                runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
                    let mut simulation = Simulation::new(seed, kills + 1);
                    let result =
                        tokio::time::timeout(60 * SECOND, simulation.call()).await.expect(&case);
                    assert_eq!(result["content"][0]["text"], "Ordered.", "{case}");
                    simulation.check(&case);
                    simulation.replicas[0].is_frozen()
                });
            if !was_killed {
                break;
            }
            kills += 1;
        }
        assert!(kills > 100, "only {kills} awaits were tried");
    }
}
