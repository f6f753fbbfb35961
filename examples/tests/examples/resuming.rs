//! An analysis that loses its server half way.

use std::time::Duration;

use mcpbelt_client::{Client, Detached, InMemory};
use mcpbelt_server::Server;
use mcpbelt_server::store::{self, Operator};
use serde_json::{Value, json};

use crate::folder::{Logs, gzip};

fn lines(count: usize) -> String {
    let level = |line| ["INFO", "ERROR", "WARN"][line % 3];
    (0..count).map(|line| format!("2026-07-28 09:00:00 {} café {line}\n", level(line))).collect()
}

async fn connect(server: &Server) -> Client {
    Client::connect(InMemory::new(server.clone().into_service())).await.unwrap()
}

/// Analyses `b`, after a small file, on a server that stops at its first checkpoint. Then calls
/// `meanwhile`, and lets another finish. Returns the summary, and how many lines `b` has.
async fn interrupted(
    name: &str,
    save: impl Fn(&str) -> Vec<u8>,
    meanwhile: impl Fn(&Logs),
) -> (Value, usize) {
    // A faster machine needs a longer file for a checkpoint to fall into it.
    for count in std::iter::successors(Some(60_000), |count| Some(count * 4)) {
        let logs = Logs::new(&[("a.log", lines(3).as_bytes()), (name, &save(&lines(count)))]);
        let store = store::open("sqlite::memory:").await.unwrap();
        let replica =
            || mcpbelt_examples::logs::server(logs.path("")).unwrap().store(store.clone());
        let (first, operator) = (replica(), Operator::new(store.clone()));
        let call = connect(&first).await.call_tool("summarize_logs", ());
        let Detached::Task(task) = call.detach().await.unwrap() else { panic!("not a task") };
        let read = async || operator.find(task.id()).await.unwrap().unwrap();
        while !read().await.status.is_terminal()
            && operator.inspect(&read().await).await.unwrap().checkpoints.is_empty()
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        first.stop().await;
        if !read().await.status.is_terminal() {
            meanwhile(&logs);
            let second = connect(&replica()).await;
            return (second.task(task.id()).wait().structured().await.unwrap(), count);
        }
    }
    unreachable!()
}

#[tokio::test]
async fn every_line_is_counted_once_however_the_file_was_saved() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    type Save<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 3] =
        [("b.log", &|text| text.into()), ("b.log.gz", &|text| gzip(text)), ("b.log", &utf16)];
    for (name, save) in ways {
        let (summary, count) = interrupted(name, save, |_| {}).await;
        let third = count / 3 + 1;
        let all = json!({"lines": count + 3, "error": third, "warning": third, "info": third, "debug": 0});
        assert_eq!((&summary["total"], &summary["problems"]), (&all, &Value::Null));
        assert_eq!(summary["frequent_errors"][0]["count"], third);
    }
}

#[tokio::test]
async fn what_is_before_the_checkpoint_is_not_read_again() {
    let spoil = |logs: &Logs| std::fs::write(logs.path("a.log"), "\0").unwrap();
    let (summary, count) = interrupted("b.log", |text| text.into(), spoil).await;
    assert_eq!(
        (&summary["total"]["lines"], &summary["problems"]),
        (&json!(count + 3), &Value::Null)
    );
}

#[tokio::test]
async fn a_file_that_was_rotated_meanwhile_is_reported_and_not_read_from_its_middle() {
    let rotate = |logs: &Logs| std::fs::write(logs.path("b.log"), "new\n".repeat(1 << 20)).unwrap();
    let (summary, _) = interrupted("b.log", |text| text.into(), rotate).await;
    let counted = summary["total"]["lines"].as_u64().unwrap() - 3;
    let reason = format!("it was replaced after line {counted}");
    assert_eq!(summary["problems"], json!([{"file": "b.log", "reason": reason}]));
}
