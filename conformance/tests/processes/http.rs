//! The server's own listener, against clients that stall, flood and vanish.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::process::*;

fn still_serves(address: &str) {
    assert_eq!(text(&post(address, &call(1, "fill", json!({"amount": 3})))), "xxx");
}

/// Reads a streamed reply as far as its first event, which shows that the request is in flight.
fn in_flight(socket: TcpStream) -> BufReader<TcpStream> {
    let mut reply = BufReader::new(socket);
    assert!((&mut reply).lines().any(|line| line.unwrap().starts_with("data:")));
    reply
}

#[test]
fn healthz_and_both_spellings_of_the_endpoint_are_served_without_a_redirect() {
    let (_server, address) = Process::listen(STRESS, &[], &[]);
    let ask = |request: String| {
        let mut socket = connect(&address);
        socket.write_all(request.as_bytes()).unwrap();
        read_all(socket)
    };
    let get =
        |path| ask(format!("GET {path} HTTP/1.1\r\nHost: pod-7\r\nConnection: close\r\n\r\n"));
    assert!(get("/healthz").starts_with("HTTP/1.1 200"));
    assert!(get("/sse").starts_with("HTTP/1.1 404") && get("/sse").contains("is at /mcp"));

    let body = call(1, "fill", json!({"amount": 1})).to_string();
    let with_slash = head("tools/call", "fill", body.len()).replace("/mcp", "/mcp/");
    assert!(ask(with_slash + &body).starts_with("HTTP/1.1 200"));
}

#[test]
fn stalled_headers_and_a_stalled_body_are_closed_after_the_deadline() {
    let (_server, address) = Process::listen(STRESS, &["1"], &[]);
    let (silent, mut in_headers, mut in_body) =
        (connect(&address), connect(&address), connect(&address));
    in_headers.write_all(b"POST /mcp HTTP/1.1\r\nHost: local").unwrap();
    in_body.write_all((head("tools/call", "fill", 100) + "{").as_bytes()).unwrap();

    assert_eq!(read_all(silent), "");
    assert!(!read_all(in_headers).starts_with("HTTP/1.1 2"));
    let refusal = read_all(in_body);
    assert!(refusal.starts_with("HTTP/1.1 408") && refusal.contains("io_timeout"), "{refusal}");
    still_serves(&address);
}

#[test]
fn a_time_out_may_be_endless() {
    let (_server, address) = Process::listen(STRESS, &[&u64::MAX.to_string()], &[]);
    still_serves(&address);
}

#[test]
fn a_client_that_never_reads_its_reply_is_dropped() {
    let (mut server, address) = Process::listen(STRESS, &["1"], &[]);
    let size = 40_000_000;
    let deaf = send(&address, &call(1, "fill", json!({"amount": size})));
    deaf.peek(&mut [0]).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(read_all(deaf).len() < size);
    assert!(server.child.try_wait().unwrap().is_none());
}

#[test]
fn a_client_that_sends_too_much_gets_to_read_the_refusal() {
    let (_server, address) = Process::listen(STRESS, &[], &[]);
    let response = read_all(send(&address, &call(1, "fill", json!({"pad": "x".repeat(20 << 20)}))));
    assert!(
        response.starts_with("HTTP/1.1 413") && response.contains("message_bytes"),
        "{response}"
    );
    still_serves(&address);
}

#[test]
#[cfg(target_os = "linux")]
fn two_million_zeros_take_under_100_mib_whether_valid_or_not() {
    let (server, address) = Process::listen(STRESS, &[], &[]);
    let zeros = call(1, "count", json!({"numbers": vec![0; 2_000_000]}));
    assert_eq!(text(&post(&address, &zeros)), "2000000");
    assert!(server.peak_mib() < 100, "{} MiB", server.peak_mib());

    let (server, address) = Process::listen(STRESS, &[], &[]);
    let wrong = call(1, "count", json!({"numbers": vec![""; 1_300_000]}));
    assert!(text(&post(&address, &wrong)).contains("`numbers/0`"));
    assert!(server.peak_mib() < 100, "{} MiB", server.peak_mib());
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_stalled_bodies_stay_within_the_budget_and_small_calls_get_through() {
    let (server, address) = Process::listen(STRESS, &[], &[]);
    let most = head("tools/call", "count", 4_000_000) + &" ".repeat(3_900_000);
    let stalled: Vec<_> = (0..100)
        .map(|_| {
            let mut socket = connect(&address);
            socket.write_all(most.as_bytes()).unwrap();
            socket
        })
        .collect();
    still_serves(&address);
    assert!(server.peak_mib() < 128, "{} MiB", server.peak_mib());

    let refusal = read_all(&stalled[99]);
    assert!(
        refusal.starts_with("HTTP/1.1 503") && refusal.contains("bytes_in_flight"),
        "{refusal}"
    );
    drop(stalled);
    let large = call(1, "count", json!({"numbers": vec![1000; 700_000]}));
    eventually(|| post(&address, &large).get("result").cloned());
}

#[test]
fn sigterm_lets_calls_finish_and_ends_subscriptions_gracefully() {
    let (mut server, address) = Process::listen(STRESS, &[], &[]);
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let subscription = in_flight(send(&address, &request(1, "subscriptions/listen", filter)));
    let call = in_flight(send(&address, &sleep(2, 1000)));
    let _idle = connect(&address);
    server.terminate();

    assert!(read_all(subscription).contains(r#""resultType":"complete""#));
    assert!(read_all(call).contains("Slept."));
    assert!(server.exit_status().success());
}

#[test]
fn sigterm_waits_no_longer_than_its_deadline() {
    let (mut server, address) = Process::listen(STRESS, &["1"], &[]);
    let _endless = in_flight(send(&address, &sleep(1, 3_000_000)));
    server.terminate();
    assert!(server.exit_status().success());
}

#[test]
fn a_caller_that_disconnects_leaves_nothing_in_flight() {
    // With a grace this long, the server can only exit if it has dropped both calls.
    let (mut server, address) = Process::listen(STRESS, &["3000"], &[]);
    let silent = send(&address, &call(1, "sleep", json!({"amount": 3_000_000})));
    let streaming = in_flight(send(&address, &sleep(2, 3_000_000)));
    drop((silent, streaming));
    server.terminate();
    assert!(server.exit_status().success());
}

#[test]
fn half_a_request_line_does_not_hold_up_the_exit() {
    // Were it waited for, the grace would outlast this test's patience.
    let (mut server, address) = Process::listen(STRESS, &["3600"], &[]);
    let (mut fresh, mut used) = (connect(&address), connect(&address));
    used.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
    assert!(BufReader::new(&used).lines().any(|line| line.unwrap() == "ok"));
    for socket in [&mut fresh, &mut used] {
        socket.write_all(b"POST /m").unwrap();
    }
    still_serves(&address);
    server.terminate();
    assert!(server.exit_status().success());
}
