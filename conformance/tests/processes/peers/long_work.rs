//! Long work for their clients, which lack the Tasks extension.

use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use mcpbelt_conformance::{Postgres, Replica};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::clients::run_within;
use super::{javascript, python};
use crate::counting::{Count, SERVER, replica};
use crate::nginx::Nginx;

fn call(tool: &str, arguments: Value) -> String {
    json!({"name": tool, "arguments": arguments}).to_string()
}

fn typescript(scenario: &str, target: &str, tool: &str, count: &Count) -> Value {
    let call = call(tool, count.arguments());
    run_within(60, &["node", &javascript("long.js"), scenario, target, &call])
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn the_typescript_sdk_follows_a_task_of_2025_11_25_and_answers_it() {
    let (server, count) = (replica(&[]), Count::to(10));
    let report = typescript("tasks", &server.url(), "count_and_confirm", &count);
    assert_eq!(report["text"], "Counted 10 steps.", "{report}");
    assert_eq!((&report["questions"], &report["errors"]), (&json!(1), &json!([])), "{report}");
    assert!(report["statuses"].as_array().unwrap().contains(&"input_required".into()), "{report}");
    count.is_complete(0);
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn after_a_timeout_of_the_typescript_sdk_the_same_call_goes_on() {
    let (server, count) = (replica(&[]), Count::to(30));
    let report = typescript("timeout", &server.url(), "count_steps", &count);
    assert_eq!(report["text"], "Counted 30 steps.", "{report}");
    assert!(report["errors"].to_string().contains("Request timed out"), "{report}");
    count.is_complete(0);
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn after_its_host_restarts_a_killed_stdio_server_the_same_call_goes_on() {
    let count = Count::to(30);
    let report = typescript("restart", SERVER, "count_steps", &count);
    assert_eq!(report["text"], "Counted 30 steps.", "{report}");
    assert!(report["errors"].to_string().contains("Connection closed"), "{report}");
    count.is_complete(1);
}

/// A second each.
const STEPS: u32 = 180;

/// How long the calls may take in all: each kill of a worker costs its lease.
const TIME_LIMIT: u32 = 420;

/// The name of each client's file of steps.
const CLIENTS: [&str; 2] = ["typescript", "python"];

/// Three replicas, each in a folder of its own, so that a relative path shows which one ran a step.
struct Cluster {
    replicas: [Replica; 3],
    folders: [TempDir; 3],
    /// The steps that a killed replica had written last, and may not have stored yet.
    in_flight: Vec<(&'static str, u32)>,
    began: Instant,
}

impl Cluster {
    fn on(store: &str) -> Self {
        let settings =
            [("MCPBELT_STORE", store), ("MCPBELT_SECRET", "a secret that the replicas share.")];
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let replicas = folders.each_ref().map(|folder| {
            let mut command = Command::new(SERVER);
            command.current_dir(folder);
            Replica::start(command, &settings).unwrap()
        });
        Self { replicas, folders, in_flight: Vec::new(), began: Instant::now() }
    }

    /// Each run of a step of this client's call, in the order of the steps, and its replica.
    fn runs(&self, client: &str) -> Vec<(u32, usize)> {
        let mut runs = Vec::new();
        for (replica, folder) in self.folders.iter().enumerate() {
            let text = std::fs::read_to_string(folder.path().join(client)).unwrap_or_default();
            runs.extend(text.lines().map(|line| (line.parse().unwrap(), replica)));
        }
        runs.sort_unstable();
        runs
    }

    /// Waits for the call to finish a step, this one or a later one, and returns the replica that ran it.
    fn worker_at(&self, client: &str, step: u32) -> usize {
        let before = self.runs(client).pop();
        loop {
            let last = self.runs(client).pop();
            if let Some((_, replica)) = last.filter(|it| last != before && it.0 >= step) {
                return replica;
            }
            assert!(
                self.began.elapsed().as_secs() < TIME_LIMIT.into(),
                "{client} stopped at {last:?}"
            );
            sleep(Duration::from_millis(50));
        }
    }

    fn kill(&mut self, replica: usize) {
        self.replicas[replica].kill().unwrap();
        for client in CLIENTS {
            let last = self.runs(client).pop().filter(|run| run.1 == replica);
            self.in_flight.extend(last.map(|(step, _)| (client, step)));
        }
        self.replicas[replica].restart().unwrap();
    }

    /// Nothing tells which replica has a request open, so each is killed in its turn.
    fn kill_whichever_serves(&mut self, step: u32) {
        CLIENTS.iter().for_each(|client| _ = self.worker_at(client, step));
        (0..3).for_each(|replica| self.kill(replica));
    }
}

#[test]
#[ignore = "takes four minutes, and needs packages from npm and PyPI, nginx and PostgreSQL: use conformance/run"]
fn three_minutes_of_work_with_a_question_end_right_for_both_sdks_through_kills() {
    let postgres = Postgres::new().unwrap();
    let mut cluster = Cluster::on(&postgres.database().unwrap());
    let nginx = Nginx::before(&cluster.replicas);
    let (url, script, [python, python_script]) =
        (nginx.url(), javascript("long.js"), python("long.py"));
    let [first, second] = CLIENTS.map(|file| {
        call("count_and_confirm", json!({"steps": STEPS, "millis": 1000, "file": file}))
    });
    let commands: [&[&str]; 2] =
        [&["node", &script, "defaults", &url, &first], &[&python, &python_script, &url, &second]];

    let reports = scope(|threads| {
        let clients = commands.map(|words| threads.spawn(|| run_within(TIME_LIMIT, words)));
        // No client has its task's id yet, so only the same call, or its stream, finds the work again.
        cluster.kill_whichever_serves(10);
        for client in CLIENTS {
            let worker = cluster.worker_at(client, 50);
            cluster.kill(worker);
        }
        // After the question, during a `wait_for_task`.
        cluster.kill_whichever_serves(120);
        clients.map(|client| client.join().unwrap())
    });

    for (client, report) in CLIENTS.into_iter().zip(reports) {
        let mut steps = Vec::from_iter(cluster.runs(client).into_iter().map(|run| run.0));
        println!(
            "{client}: {} runs of {STEPS} steps in {:?}, {report}",
            steps.len(),
            cluster.began.elapsed()
        );
        assert_eq!(report["text"], format!("Counted {STEPS} steps."));
        assert_eq!(report["questions"], 1);
        assert!(report["calls"].as_array().unwrap().contains(&"wait_for_task".into()));
        assert_ne!(report["errors"], json!([]), "no kill broke a connection of its own");
        for runs in steps.chunk_by(u32::eq) {
            let kills = cluster.in_flight.iter().filter(|it| **it == (client, runs[0])).count();
            assert!(runs.len() <= 1 + kills, "the finished step {} ran again", runs[0]);
        }
        steps.dedup();
        assert_eq!(steps, Vec::from_iter(0..STEPS));
    }
}
