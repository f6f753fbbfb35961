//! Their clients, with our server.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::{given, javascript, package, python};
use crate::counting::{replica, sqlite_in};
use crate::nginx::Nginx;

const SERVER: &str = env!("CARGO_BIN_EXE_conformance-server");
pub const SIMPLE_TEXT: &str = "This is a simple text response for testing.";

fn run(words: &[&str]) -> Value {
    run_within(60, words)
}

pub fn run_within(seconds: u32, words: &[&str]) -> Value {
    let (home, mut command) = (tempfile::tempdir().unwrap(), Command::new("timeout"));
    command.arg(seconds.to_string()).args(words).env_clear().current_dir(&home);
    let ran = command.env("HOME", home.path()).env("PATH", given("PATH")).output().unwrap();
    assert!(ran.status.success(), "{words:?}: {}", String::from_utf8_lossy(&ran.stderr));
    serde_json::from_slice(&ran.stdout).unwrap()
}

fn uses(client: &[&str], target: &str, era: &str) {
    uses_with(&[client, &[target]].concat(), era);
}

pub fn uses_with(words: &[&str], era: &str) {
    let report = run(words);
    assert_eq!(report["era"], era);
    assert!(report["tools"].as_array().unwrap().contains(&"test_confirm".into()), "{report}");
    assert_eq!(report["called"]["content"][0]["text"], SIMPLE_TEXT);
    assert_eq!(report["confirmed"]["content"][0]["text"], "Confirmed.", "{report}");
}

/// nginx gives the answer to the replica that did not ask, since it comes right after the call.
fn uses_two_replicas(client: &[&str], era: &str) {
    let folder = tempfile::tempdir().unwrap();
    let replicas = [(); 2].map(|()| replica(&[("MCPBELT_STORE", &sqlite_in(&folder))]));
    let nginx = Nginx::before(&replicas);
    uses(client, &nginx.url(), era);

    let log = nginx.log();
    let served = log.lines().filter(|line| line.contains(" POST "));
    let last_two: Vec<_> = served.rev().take(2).collect();
    let ports = replicas.iter().map(|replica| format!(":{} 20", replica.port()));
    let reached: BTreeSet<_> =
        ports.filter(|it| last_two.iter().any(|line| line.contains(it))).collect();
    assert_eq!(reached.len(), 2, "{log}");
}

#[test]
#[ignore = "needs packages from npm, and nginx: use conformance/run"]
fn the_typescript_sdk_lists_calls_and_confirms() {
    for (sdk, era) in [("1", "legacy"), ("legacy", "legacy"), ("auto", "modern")] {
        let client = ["node", &javascript("client.js"), sdk];
        uses(&client, SERVER, era);
        uses_two_replicas(&client, era);
    }
}

#[test]
#[ignore = "needs packages from PyPI, and nginx: use conformance/run"]
fn the_python_sdk_lists_calls_and_confirms() {
    let [python, script] = python("client.py");
    for (mode, era) in [("legacy", "legacy"), ("auto", "modern")] {
        uses(&[&python, &script, mode], SERVER, era);
        uses_two_replicas(&[&python, &script, mode], era);
    }
}

#[test]
#[ignore = "needs a build of rmcp, and nginx: use conformance/run"]
fn rmcp_lists_calls_and_confirms() {
    let program = given("MCPBELT_RMCP_CLIENT").display().to_string();
    for (mode, era) in [("legacy", "legacy"), ("auto", "modern")] {
        uses_two_replicas(&[&program, mode], era);
    }
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn the_inspector_lists_and_calls() {
    let (inspector, server) = (package("inspector/clients/launcher/build/index.js"), replica(&[]));
    for target in [SERVER, &server.url()] {
        let ask = |more: &[&str]| {
            run(&[&["node", &inspector, "--cli", target, "--method"], more].concat())
        };
        let tools = ask(&["tools/list"]);
        assert!(tools["tools"].as_array().unwrap().iter().any(|it| it["name"] == "test_confirm"));
        let called = ask(&["tools/call", "--tool-name", "test_simple_text"]);
        assert_eq!(called["content"][0]["text"], SIMPLE_TEXT);
    }
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn the_typescript_sdk_verifies_our_skills() {
    let files = ["SKILL.md", "references/leaves.md"].map(|it| format!("skill://kitchen/tea/{it}"));
    assert_eq!(
        run(&["node", &javascript("skills.js"), SERVER]),
        serde_json::json!({"verified": files, "children": ["SKILL.md", "references"]})
    );
}
