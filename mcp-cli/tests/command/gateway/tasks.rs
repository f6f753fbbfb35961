//! Who may ask about a task that a gateway has handed out, and what they are told.

use mcpbelt_client::protocol::{
    CancelTaskParams, ClientCapabilities, ErrorCode, SubscriptionFilter,
};
use mcpbelt_client::{Detached, TaskHandle};

use super::*;

async fn begin(host: &Client, tool: &str) -> TaskHandle {
    let Ok(Detached::Task(task)) = call(host, tool, json!({})).detach().await else { panic!() };
    task
}

fn of(task: &TaskHandle) -> SubscriptionFilter {
    SubscriptionFilter::new().task_ids([task.id().to_owned()])
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_without_the_extension_is_told_to_declare_it() {
    let home = both_eras();
    let task = begin(&host(&home, Era::Modern, &[]).await, "new/endless").await;
    let without = Client::builder().capabilities(|it| *it = ClientCapabilities::new());
    let without = without.connect(on_stdio(&home, &[])).await.unwrap();
    for error in [
        without.task("made up").get().await.unwrap_err(),
        without.request(CancelTaskParams::new(task.id())).await.unwrap_err(),
        without.listen(of(&task)).await.unwrap_err(),
    ] {
        assert_eq!(error.code(), Some(ErrorCode::MISSING_CLIENT_CAPABILITY), "{error}");
    }
    task.cancel().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_whose_tool_has_been_denied_since_can_only_be_cancelled() {
    let home = both_eras();
    let under = async |policy: &str| {
        std::fs::write(home.0.path().join("policy"), policy).unwrap();
        host(&home, Era::Modern, &["--policy", "policy"]).await
    };
    let only = "rule = [{tool = 'survey', action = 'allow'}, {server = 'new', action = 'deny'}]";
    let task = begin(&under(only).await, "new/survey").await;
    let asks = async || json!(task.get().await.unwrap())["inputRequests"]["trip"]["params"].take();
    eventually(async || asks().await["message"] == r#"The server "new" asks: Where to?"#).await;

    let host = under("rule = [{tool = 'survey', action = 'deny'}]").await;
    let task = host.task(task.id());
    for error in [
        task.get().await.unwrap_err(),
        task.answer("trip", ElicitResult::decline()).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("The policy denies"), "{error}");
    }
    assert!(host.listen(of(&task)).await.unwrap().honoured().is_empty());
    task.cancel().await.unwrap();
}
