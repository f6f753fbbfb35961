//! Our client in the legacy era, with long work on our server.

use mcpbelt_client::protocol::{ElicitResult, Outcome};
use mcpbelt_client::{Client, Era, Http};
use mcpbelt_conformance::Replica;
use serde_json::json;

use crate::counting::{Count, replica, sqlite_in};

async fn connect(server: &Replica) -> Client {
    let builder = Client::builder().era(Era::Legacy).on_question(async |question| {
        let is_name = question.params.message().contains("name");
        Ok(if is_name {
            ElicitResult::submit(json!({"name": "Ada"}))?
        } else {
            ElicitResult::accept()
        })
    });
    builder.connect(Http::new(server.url())).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_is_resumed_on_the_process_that_replaces_a_killed_one() {
    let (folder, count) = (tempfile::tempdir().unwrap(), Count::to(10));
    let mut server = replica(&[("MCPBELT_STORE", &sqlite_in(&folder))]);
    // One round, so that neither a second call nor a wait can be what finds the work.
    let call =
        tokio::spawn(connect(&server).await.call_tool("count_steps", count.arguments()).round());
    count.reaches(4).await;
    server.restart().unwrap();
    let Outcome::Complete(result) = call.await.unwrap().unwrap() else { panic!() };
    assert_eq!(result.text(), "Counted 10 steps.");
    count.is_complete(1);
}

#[tokio::test]
async fn a_call_is_followed_past_the_wait_with_its_question_and_its_progress() {
    let (server, count) = (replica(&[("MCPBELT_TASK_WAIT", "200ms")]), Count::to(20));
    let (report, reports) = std::sync::mpsc::channel();
    let call = connect(&server).await.call_tool("count_and_confirm", count.arguments());
    let result = call.on_progress(move |it| report.send(it.progress).unwrap()).await.unwrap();
    assert_eq!(result.text(), "Counted 20 steps.");
    let reports = Vec::from_iter(reports);
    assert!(reports.len() > 1 && reports.is_sorted_by(|a, b| a < b), "{reports:?}");
    count.is_complete(0);
}

#[tokio::test]
async fn a_tool_that_requires_a_task_asks_and_fails_as_any_other() {
    let server = replica(&[]);
    let client = connect(&server).await;
    assert_eq!(client.call_tool("test_tool_with_task", ()).await.unwrap().text(), "Hello, Ada!");
    let failed = client.call_tool("failing_job", ()).await.unwrap();
    assert_eq!((failed.failed(), failed.text().as_str()), (true, "This job always fails."));
}
