//! The server over stdio, against hosts that misbehave.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::process::*;

/// Pipes `lines` in, closes stdin at once, and returns all that comes out.
pub fn pipe(lines: &[String]) -> Vec<Value> {
    let mut server = Process::start(STRESS, &[], &[]);
    let messages = server.messages();
    let reader = std::thread::spawn(|| messages.collect());
    lines.iter().for_each(|line| server.send(line));
    server.close_stdin();
    assert!(server.exit_status().success());
    reader.join().unwrap()
}

fn fill(id: u64) -> String {
    call(id, "fill", json!({"amount": 1})).to_string()
}

#[test]
fn requests_piped_in_are_all_answered_though_stdin_closes_at_once() {
    let slow = (0..3000).map(|id| call(id, "sleep", json!({"amount": 50})).to_string());
    let replies = pipe(&slow.collect::<Vec<_>>());
    assert_eq!(replies.len(), 3000);
    assert!(replies.iter().all(|reply| text(reply) == "Slept."));
}

#[test]
fn lines_that_are_not_requests_get_no_reply() {
    let noise = ["Server got a message", "", "{broken", r#"{"level":"info","id":3}"#, "[1]"];
    let complaint = json!({"jsonrpc": "2.0", "error": {"code": -32700, "message": "What?"}});
    let replies = pipe(&[noise.join("\n"), complaint.to_string(), fill(1)]);
    assert_eq!(replies.len(), 1, "{replies:?}");
    assert_eq!(text(&replies[0]), "x");
}

#[test]
fn a_byte_order_mark_crlf_and_a_missing_last_newline_change_nothing() {
    let mut server = Process::start(STRESS, &[], &[]);
    write!(server.child.stdin.take().unwrap(), "\u{feff}{}\r\n\r\n{}", fill(1), fill(2)).unwrap();
    let ids: Vec<_> = server.messages().map(|reply| reply["id"].clone()).collect();
    assert_eq!(ids, [1, 2]);
}

#[test]
fn bad_requests_are_refused_and_the_next_is_served() {
    let oversized = call(4, "fill", json!({"pad": "x".repeat(5 << 20)}));
    let replies = pipe(&[
        format!("[{}]", fill(1)),
        r#"{"jsonrpc":"2.0","id":null,"method":"tools/list"}"#.into(),
        json!({"jsonrpc": "2.0", "id": 3, "method": "initialize", "params": {}}).to_string(),
        oversized.to_string(),
        call(5, "panic", json!({})).to_string(),
        fill(6),
    ]);
    let errors = replies.iter().map(|reply| json!([reply["id"], reply["error"]["code"]]));
    let expected =
        json!([[null, -32600], [null, -32600], [3, -32602], [4, -32600], [5, -32603], [6, null]]);
    assert_eq!(Value::from_iter(errors), expected);
    assert!(replies[2]["error"]["message"].as_str().unwrap().contains("protocolVersion"));
    assert!(replies[3]["error"]["message"].as_str().unwrap().contains("message_bytes"));
}

#[test]
fn a_cancelled_call_says_no_more_and_its_id_is_free_again() {
    // With a grace this long, the server can only exit if it has dropped the call.
    let mut server = Process::start(STRESS, &["3000"], &[]);
    let mut messages = server.messages();
    server.send(sleep(1, 3_000_000));
    assert_eq!(messages.next().unwrap()["method"], "notifications/progress");
    server.send(fill(1));
    assert_eq!(messages.next().unwrap()["error"]["code"], -32600);

    server.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    server.send(fill(1));
    server.close_stdin();
    assert!(server.exit_status().success());
    assert_eq!(messages.map(|reply| text(&reply).to_owned()).collect::<Vec<_>>(), ["x"]);
}

#[test]
fn a_server_full_of_stuck_calls_refuses_more_and_still_sees_the_end_of_stdin() {
    let mut server = Process::start(STRESS, &["1"], &[]);
    let messages = server.messages();
    (0..1030).for_each(|id| server.send(call(id, "sleep", json!({"amount": 3_000_000}))));
    server.close_stdin();
    assert!(server.exit_status().success());
    let refusals: Vec<_> = messages.map(|reply| reply["error"]["message"].to_string()).collect();
    assert!(
        refusals.len() == 6 && refusals.iter().all(|it| it.contains("stdio_calls")),
        "{refusals:?}"
    );
}

#[test]
fn the_end_of_stdin_ends_a_subscription_and_the_process() {
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let messages = pipe(&[request(9, "subscriptions/listen", filter).to_string()]);
    assert_eq!(messages[0]["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(messages[1]["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 9);
    assert_eq!(messages[2]["params"]["requestId"], 9);
}

#[test]
fn sigterm_lets_a_call_finish_while_stdin_stays_open() {
    let mut server = Process::start(STRESS, &[], &[]);
    let mut messages = server.messages();
    server.send(sleep(1, 500));
    messages.next().unwrap();
    server.terminate();
    assert_eq!(text(&messages.next().unwrap()), "Slept.");
    assert!(server.exit_status().success());
}

#[test]
fn a_host_that_stops_reading_is_stopped_from_writing_and_loses_nothing() {
    const CALLS: usize = 50_000;
    let mut server = Process::start(STRESS, &[], &[]);
    let (mut stdin, written) = (server.child.stdin.take().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = written.clone();
    std::thread::spawn(move || {
        for id in 0..CALLS {
            let line = format!("{}\n", call(id as u64, "fill", json!({"amount": 200})));
            stdin.write_all(line.as_bytes()).unwrap();
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    let stalled_at = eventually(|| {
        let before = written.load(Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(500));
        (written.load(Ordering::Relaxed) == before).then_some(before)
    });
    assert!(stalled_at < CALLS / 5, "{stalled_at} calls were accepted");
    assert_eq!(server.messages().count(), CALLS);
}

#[test]
fn a_host_that_stops_reading_cannot_keep_the_process_alive() {
    let mut server = Process::start(STRESS, &["1"], &[]);
    server.send(call(1, "fill", json!({"amount": 1_000_000})));
    server.close_stdin();
    assert!(server.exit_status().success());
}
