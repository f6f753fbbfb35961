//! Errors over time, and the lines behind a bar.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::folder::*;

async fn chart(log: &str) -> Value {
    Logs::new(&[("a.log", log.as_bytes())]).call("chart_errors", json!({})).await.unwrap()
}

#[tokio::test]
async fn every_format_of_time_falls_on_the_same_moment() {
    for written in [
        "2026-07-28T09:00:00Z",
        "2026-07-28 09:00:00,123",
        "2026/07/28 09:00:00",
        "2026-07-28T14:30:00.5+05:30",
        "2026-07-27T23:00:00-1000",
        "[28/Jul/2026:11:00:00 +0200]",
    ] {
        let bars = chart(&format!("{written} ERROR x")).await["bars"].take();
        assert_eq!(bars, json!([{"from": "2026-07-28T09:00:00Z", "errors": 1}]), "{written}");
    }
}

#[tokio::test]
async fn syslog_takes_its_year_from_the_file() {
    let logs = Logs::new(&[("a.log", b"Dec 31 23:59:59 h error: a\nJan  1 00:00:00 h error: b\n")]);
    let new_year = UNIX_EPOCH + Duration::from_secs(1_767_225_600);
    std::fs::File::open(logs.path("a.log")).unwrap().set_modified(new_year).unwrap();
    assert_eq!(
        logs.call("chart_errors", json!({})).await.unwrap()["bars"],
        json!([
            {"from": "2025-12-31T23:59:59Z", "errors": 1},
            {"from": "2026-01-01T00:00:00Z", "errors": 1},
        ])
    );
}

#[tokio::test]
async fn errors_without_a_real_time_are_counted_apart() {
    assert_eq!(
        chart("ERROR a\n2026-02-30 09:00:00 ERROR b\nINFO c\n").await,
        json!({"errors": 0, "undated": 2, "bar_seconds": 1, "bars": []})
    );
}

#[tokio::test]
async fn a_long_period_widens_the_bars_and_loses_no_error() {
    let log: String =
        (0..2000).rev().map(|year| format!("{year:04}-01-01 00:00:00 ERROR\n")).collect();
    let chart = chart(&log).await;
    assert_eq!(chart["errors"], 2000);
    assert!((40..=80).contains(&chart["bars"].as_array().unwrap().len()), "{chart}");
}

#[tokio::test]
async fn the_lines_of_a_bar_are_the_errors_that_it_counted() {
    let log = "2026-07-28 08:00:00 INFO quiet\n\
               2026-07-28 08:59:59 ERROR before\n\
               2026-07-28 09:00:00 ERROR first\n\
               2026-07-28 09:00:30 WARN slow\n\
               ERROR whenever\n\
               2026-07-28 09:00:59 ERROR last\n\
               2026-07-28 09:01:00 ERROR after\n";
    let chart = chart(log).await;
    assert_eq!(chart["bar_seconds"], 60);
    assert_eq!(chart["bars"][0], json!({"from": "2026-07-28T08:00:00Z", "errors": 0}));
    assert_eq!(chart["bars"][2], json!({"from": "2026-07-28T09:00:00Z", "errors": 2}));

    let bar = json!({"from": "2026-07-28T09:00:00Z", "to": "2026-07-28T09:01:00Z"});
    let found = Logs::new(&[("a.log", log.as_bytes())]).call("error_lines", bar).await.unwrap();
    let lines: Vec<_> = found["matches"].as_array().unwrap().iter().map(|it| &it["line"]).collect();
    assert_eq!(lines, [3, 6]);
}

#[tokio::test]
async fn too_many_lines_are_cut_short_and_a_bad_time_is_refused() {
    let logs = Logs::new(&[("a.log", "2026-07-28 09:00:00 ERROR\n".repeat(201).as_bytes())]);
    let found = logs.call("error_lines", json!({})).await.unwrap();
    assert_eq!(
        (found["matches"].as_array().unwrap().len(), &found["truncated"]),
        (200, &json!(true))
    );
    let refusal = logs.call("chart_errors", json!({"from": "noon"})).await.unwrap_err();
    assert!(refusal.contains("`noon` is not a time"), "{refusal}");
}

#[tokio::test]
async fn a_line_from_a_clock_that_was_not_set_does_not_stretch_the_period() {
    let recent = "2026-07-28 09:00:00 ERROR a\n2026-07-28 09:10:00 ERROR b\n";
    let mut expected = chart(recent).await;
    for quiet in ["1970-01-01 00:00:00 INFO", "9999-01-01 00:00:00 INFO"] {
        assert_eq!(chart(&format!("{quiet}\n{recent}")).await, expected);
    }
    expected["strays"] = 1.into();
    for stray in ["1970-01-01 00:00:00 ERROR", "0001-01-01 00:00:00 ERROR"] {
        assert_eq!(chart(&format!("{stray}\n{recent}")).await, expected);
    }
}

#[tokio::test]
async fn a_period_that_ends_before_it_begins_is_refused() {
    let period = json!({"from": "2026-07-28T10:00:00Z", "to": "2026-07-28T09:00:00Z"});
    let refusal = Logs::new(&[("a.log", b"")]).call("chart_errors", period).await.unwrap_err();
    assert!(refusal.contains("`from` is after `to`"), "{refusal}");
}
