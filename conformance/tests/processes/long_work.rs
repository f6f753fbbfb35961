//! Long work and resent answers in real processes, for a modern client without Tasks.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::counting::{Count, SERVER, sqlite_in};
use crate::process::*;

const SECRET: (&str, &str) = ("MCPBELT_SECRET", "a secret that every process here shares");

/// A host's machine: its stdio server has the same home each time that it is started.
struct Machine {
    home: TempDir,
    count: Count,
}

impl Machine {
    fn new(steps: u32) -> Self {
        Self { home: tempfile::tempdir().unwrap(), count: Count::to(steps) }
    }

    fn start(&self, variables: &[(&str, &str)]) -> Process {
        let home = [("HOME", self.home.path().to_str().unwrap())];
        Process::start(SERVER, &[], &[&home, variables].concat())
    }

    fn call(&self, id: u64, tool: &str) -> Value {
        call(id, tool, self.count.arguments())
    }

    /// Starts a server, and returns once it is a few steps into its count.
    fn counting(&self) -> Process {
        let mut server = self.start(&[]);
        server.send(self.call(1, "count_steps"));
        eventually(|| (self.count.lines().len() >= 3).then_some(()));
        server
    }
}

fn exchange(mut server: Process, request: Value) -> Value {
    server.send(request);
    server.messages().next().unwrap()
}

fn with_yes(mut request: Value, asked: &Value) -> Value {
    request["params"]["requestState"] = asked["result"]["requestState"].clone();
    request["params"]["inputResponses"] = json!({"pay": {"action": "accept"}});
    request
}

#[test]
fn short_work_that_is_piped_in_is_finished_though_stdin_closes_at_once() {
    let machine = Machine::new(0);
    let mut server = machine.start(&[]);
    server.send(machine.call(1, "count_steps"));
    server.close_stdin();
    assert_eq!(text(&server.messages().next().unwrap()), "Counted 0 steps.");
}

#[test]
fn a_stdio_server_that_its_host_closes_and_starts_again_goes_on_with_the_same_call() {
    let machine = Machine::new(40);
    let mut server = machine.counting();
    server.close_stdin();
    assert!(text(&server.messages().next().unwrap()).starts_with("Not finished"));
    assert!(server.exit_status().success());
    assert_eq!(
        text(&exchange(machine.start(&[]), machine.call(1, "count_steps"))),
        "Counted 40 steps."
    );
    assert_eq!(machine.count.lines(), Vec::from_iter(0..40));
}

#[test]
fn over_stdio_a_cancellation_ends_the_task_and_a_time_out_does_not() {
    for (reason, starts) in [("The user said stop", 2), ("Request timed out", 1)] {
        let machine = Machine::new(40);
        let mut server = machine.counting();
        let params = json!({"requestId": 1, "reason": reason});
        server
            .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
        assert_eq!(text(&exchange(server, machine.call(2, "count_steps"))), "Counted 40 steps.");
        let written = machine.count.lines();
        let how_often = |step| written.iter().filter(|it| **it == step).count();
        assert_eq!((how_often(0), how_often(39)), (starts, 1), "{reason}: {written:?}");
    }
}

#[test]
fn with_no_home_for_a_store_the_work_runs_inside_the_request() {
    let machine = Machine::new(3);
    let server = Process::start(SERVER, &[], &[("HOME", ""), ("MCPBELT_TASK_WAIT", "0s")]);
    assert_eq!(text(&exchange(server, machine.call(1, "count_steps"))), "Counted 3 steps.");
}

#[test]
fn behind_a_proxy_the_default_store_is_not_used_for_a_client_without_tasks() {
    let settings = [("MCPBELT_TRUST_PROXY", "true"), ("MCPBELT_TASK_WAIT", "0s")];
    let (machine, (_server, address)) = (Machine::new(3), Process::listen(SERVER, &[], &settings));
    assert_eq!(text(&post(&address, &machine.call(1, "count_steps"))), "Counted 3 steps.");
    assert!(
        !post(&address, &request(1, "tools/list", json!({}))).to_string().contains("wait_for_task")
    );
}

#[test]
fn a_yes_that_outlives_its_server_pays_once_through_restarts() {
    let machine = Machine::new(0);
    let pay = machine.call(1, "pay_once");
    let asked = exchange(machine.start(&[SECRET]), pay.clone());
    for _ in 0..3 {
        assert_eq!(text(&exchange(machine.start(&[SECRET]), with_yes(pay.clone(), &asked))), "1");
    }
}

#[test]
fn twenty_copies_of_a_yes_on_two_processes_pay_once() {
    let machine = Machine::new(0);
    let store = sqlite_in(&machine.home);
    let servers = [(); 2].map(|()| Process::listen(SERVER, &[], &[("MCPBELT_STORE", &store)]));
    let pay = machine.call(1, "pay_once");
    let yes = with_yes(pay.clone(), &post(&servers[0].1, &pay));
    let sockets = Vec::from_iter((0..20).map(|copy| send(&servers[copy % 2].1, &yes)));
    assert!(sockets.into_iter().map(read_all).all(|reply| reply.contains(r#""text":"1""#)));
    assert_eq!(machine.count.lines().len(), 1);
}
