//! Listing, searching and summarising.

use mcpbelt_client::Client;
use serde_json::{Value, json};

use crate::folder::*;

const LOG: &str = "2026-07-28 09:00:00 INFO GET /error 200\n\
                   \n\
                   2026-07-28 09:00:01 ERROR Timeout after 30s on café-7\n\
                   2026-07-28 09:00:02 ERROR Timeout after 45s on café-12\n";

fn places(found: &Value) -> Vec<String> {
    let place = |found: &Value| format!("{}:{}", found["file"].as_str().unwrap(), found["line"]);
    found["matches"].as_array().unwrap().iter().map(place).collect()
}

#[tokio::test]
async fn a_log_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", LOG.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (head, rest) = LOG.split_at(50);
    for (name, bytes) in [
        ("a.log", LOG.as_bytes()),
        ("a.log", LOG.trim_end().as_bytes()),
        ("a.log", LOG.replace('\n', "\r").as_bytes()),
        ("a.log", windows.as_bytes()),
        ("a.log", &utf16),
        ("a.log.GZ", &gzip(LOG)),
        ("a.log.gz", &[gzip(head), gzip(rest)].concat()),
    ] {
        let logs = Logs::new(&[(name, bytes)]);
        let found = logs.call("search_logs", json!({"pattern": "CAFÉ-12"})).await.unwrap();
        assert_eq!(
            found["matches"],
            json!([{"file": name, "line": 4, "text": LOG.lines().last()}])
        );
        assert_eq!(
            logs.call("summarize_logs", json!({})).await.unwrap(),
            json!({
                "total": {"lines": 3, "error": 2, "warning": 0, "info": 1, "debug": 0},
                "files": [{
                    "file": name, "lines": 3, "error": 2, "warning": 0, "info": 1, "debug": 0,
                    "times": ["2026-07-28 09:00:00", "2026-07-28 09:00:02"],
                }],
                "frequent_errors": [{"pattern": "ERROR Timeout after # on café-#", "count": 2, "example": format!("{name}:3")}],
            })
        );
    }
}

#[tokio::test]
async fn levels_are_found_in_the_usual_formats() {
    let lines = r#"{"msg":"an error was avoided","level":"info"}
        ts=1 level=warn msg="disk error ahead"
        2026/07/28 09:00:00 [emerg] 1#1: bind() failed
        Jul 28 09:00:00 host app[7]: DEBUG: cache error count is 0
        [Tue Jul 28 09:00:00 2026] [core:error] denied
        127.0.0.1 - - [28/Jul/2026:09:00:00 +0000] "GET /error.html HTTP/1.1" 200
        {"level":50,"msg":"info"}"#;
    let lines = format!("E0728 09:00:00.1 main.go:1] info\n\x1b[33mWARN\x1b[0m slow\n{lines}");
    let summary =
        Logs::new(&[("a.log", lines.as_bytes())]).call("summarize_logs", json!({})).await.unwrap();
    assert_eq!(
        summary["total"],
        json!({"lines": 9, "error": 4, "warning": 2, "info": 1, "debug": 1})
    );
    assert_eq!(
        summary["files"][0]["times"],
        json!(["2026/07/28 09:00:00", "28/Jul/2026:09:00:00 +0000"])
    );
}

#[tokio::test]
async fn a_search_is_narrowed_by_files_level_and_limit() {
    let logs = Logs::new(&[("a.log", LOG.as_bytes()), ("old/b.log", LOG.as_bytes())]);
    let search = async |arguments| logs.call("search_logs", arguments).await;
    let found = search(json!({"pattern": "error", "glob": "*.log"})).await.unwrap();
    assert_eq!(places(&found), ["a.log:1", "a.log:3", "a.log:4"]);
    let found = search(json!({"pattern": "", "level": "warning", "limit": 3})).await.unwrap();
    assert_eq!(
        (places(&found).join(" "), &found["truncated"]),
        ("a.log:3 a.log:4 old/b.log:3".into(), &json!(true))
    );
    let found =
        search(json!({"pattern": r"\d+s on .+-7$", "regex": true, "glob": "old/*"})).await.unwrap();
    assert_eq!((places(&found), &found["truncated"]), (vec!["old/b.log:3".into()], &json!(false)));

    assert!(
        search(json!({"pattern": "(", "regex": true}))
            .await
            .unwrap_err()
            .contains("unclosed group")
    );
    assert!(
        search(json!({"pattern": "a", "glob": "*.txt"}))
            .await
            .unwrap_err()
            .contains("No file matches")
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named_and_the_others_are_searched() {
    let long = format!("{}Timeout{}\nTimeout\n", "é".repeat(5000), "x".repeat(2 << 20));
    let cut = &gzip(LOG)[..20];
    let logs = Logs::new(&[
        ("cut.gz", cut),
        ("long.log", long.as_bytes()),
        ("old.xz", b"Timeout"),
        ("wtmp", b"Timeout\0"),
        ("z.log", b"\xff Timeout"),
    ]);
    let found = logs.call("search_logs", json!({"pattern": "timeout"})).await.unwrap();
    assert_eq!(places(&found), ["long.log:1", "long.log:2", "z.log:1"]);
    let shown = found["matches"][0]["text"].as_str().unwrap();
    assert!(shown.contains("éTimeoutx") && shown.chars().count() < 510);
    let named: Vec<_> =
        found["problems"].as_array().unwrap().iter().map(|problem| &problem["file"]).collect();
    assert_eq!(named, ["cut.gz", "long.log", "old.xz", "wtmp"]);
}

#[tokio::test]
#[cfg(unix)]
async fn nothing_outside_the_folder_is_reached_by_dots_or_by_a_link() {
    let logs = Logs::new(&[("a.log", b"inside\n"), ("../secret.log", b"outside\n")]);
    std::os::unix::fs::symlink(logs.path("../secret.log"), logs.path("link.log")).unwrap();
    std::os::unix::fs::symlink("..", logs.path("up")).unwrap();

    assert_eq!(logs.call("list_logs", json!({})).await.unwrap()["total"], 1);
    assert_eq!(
        places(&logs.call("search_logs", json!({"pattern": "side"})).await.unwrap()),
        ["a.log:1"]
    );
    let (client, absolute) = (logs.client(Client::builder()).await, logs.path("../secret.log"));
    for way in [
        "../secret.log",
        "%2E%2E%2Fsecret.log",
        "link.log",
        "up/secret.log",
        absolute.to_str().unwrap(),
    ] {
        assert!(client.read_resource(&format!("log:///{way}")).await.is_err(), "{way}");
        for tool in ["search_logs", "summarize_logs", "archive_logs"] {
            let refusal =
                logs.call(tool, json!({"pattern": "side", "glob": way})).await.unwrap_err();
            assert!(
                refusal.contains("leaves the log folder") || refusal.contains("No file matches"),
                "{refusal}"
            );
        }
    }
    assert_eq!(
        json!(client.read_resource("log:///a.log").await.unwrap().contents)[0]["text"],
        "inside\n"
    );
}
