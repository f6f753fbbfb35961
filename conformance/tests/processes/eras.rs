//! The legacy era over stdio: our server with such a host, and our client with such a child.

use std::time::Duration;

use mcpbelt_client::protocol::ElicitResult;
use mcpbelt_client::{Client, Era, Stdio};
use serde_json::{Value, json};

use crate::child_servers::shell;
use crate::process::*;
use crate::stdio::pipe;

fn hello(revision: &str) -> Value {
    let params = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

fn old_call(id: u64, tool: &str, amount: u64) -> Value {
    let params = json!({"name": tool, "arguments": {"amount": amount}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

#[test]
fn one_pipe_takes_both_eras_and_batches_though_stdin_closes_at_once() {
    let batch = json!([old_call(3, "sleep", 50), old_call(4, "fill", 4)]);
    let modern = call(2, "fill", json!({"amount": 2}));
    let replies = pipe(
        &[hello("2025-03-26"), old_call(1, "fill", 1), modern, batch].map(|it| it.to_string()),
    );
    let reply = |id: u64| &replies.iter().find(|reply| reply["id"] == id).unwrap()["result"];
    assert_eq!(reply(0)["protocolVersion"], "2025-03-26");
    assert_eq!(*reply(1), json!({"content": [{"type": "text", "text": "x"}]}));
    assert_eq!(reply(2)["resultType"], "complete");
    assert_eq!([text(&replies[3][0]), text(&replies[3][1])], ["Slept.", "xxxx"]);
}

#[test]
fn a_host_confirms_and_cancels_with_no_store() {
    // With a grace this long, the server can only exit if it has dropped the call.
    let mut server = Process::start(STRESS, &["3000"], &[]);
    let mut messages = server.messages();
    server.send(hello("2025-11-25"));
    messages.next().unwrap();
    server.send(old_call(1, "sleep", 3_000_000));
    server.send(old_call(2, "confirm", 0));
    let question = messages.next().unwrap();
    assert_eq!(question["method"], "elicitation/create");
    server.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}));
    assert_eq!(text(&messages.next().unwrap()), "Gone.");

    let params = json!({"requestId": 1});
    server.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
    server.close_stdin();
    assert!(server.exit_status().success());
    assert_eq!(messages.next(), None);
    assert_eq!(server.home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_setting_turns_the_legacy_era_off() {
    let mut server = Process::start(STRESS, &[], &[("MCPBELT_LEGACY", "off")]);
    server.send(hello("2025-11-25"));
    let refusal = server.messages().next().unwrap();
    assert!(refusal["error"].to_string().contains("2026-07-28"), "{refusal}");
}

/// Connects with a short wait for the probe, and has the server ask and answer.
async fn try_out(server: Stdio) -> Client {
    let builder = Client::builder().on_question(async |_| Ok(ElicitResult::accept()));
    let builder = builder.limits(|limits| limits.probe = Duration::from_millis(100));
    let client = builder.connect(server).await.unwrap();
    assert_eq!(client.call_tool("confirm", ()).await.unwrap().text(), "Gone.");
    client
}

#[tokio::test]
async fn a_child_that_ignores_or_misreads_the_probe_gets_initialize() {
    let unread = r#"echo '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"What?"}}'"#;
    for reaction in ["true", unread] {
        let client = try_out(shell(&format!(r#"read -r probe; {reaction}; exec "$0""#))).await;
        assert_eq!(client.era(), Era::Legacy);
    }
}

#[tokio::test]
async fn a_child_that_the_probe_kills_is_started_again_and_never_probed_again() {
    let folder = tempfile::tempdir().unwrap();
    let touchy = r#"
        read -r first
        case $first in *'"initialize"'*) printf 'greeted ' >> log ;; *) printf 'died ' >> log; exit 1 ;; esac
        mkfifo "in$$"; exec 3<&0
        { printf '%s\n' "$first"; cat <&3; } > "in$$" 2>&- &
        exec "$0" < "in$$"
    "#;
    let client = try_out(shell(touchy).current_dir(&folder)).await;
    let error = client.call_tool("exit", ()).await.unwrap_err().to_string();
    assert!(error.contains("exit status: 7") && error.contains("out of fuel"), "{error}");
    assert_eq!(client.call_tool("confirm", ()).await.unwrap().text(), "Gone.");
    let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
    assert_eq!(log, "died greeted greeted ");
}

#[tokio::test]
async fn a_modern_child_that_is_slow_to_start_is_not_taken_for_a_legacy_one() {
    for legacy in ["on", "off"] {
        let server = shell(r#"sleep 0.5; exec "$0""#).env("MCPBELT_LEGACY", legacy);
        assert_eq!(try_out(server).await.era(), Era::Modern);
    }
}
