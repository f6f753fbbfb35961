//! What each revision gets of things that came after it.

use mcpbelt_server::{Json, Tool};

use super::*;
use crate::cluster::Cluster;
use crate::emitted::{checker, everything};
use crate::{prompts, resources};

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_content_that_it_has() {
    let server = everything();
    let kinds = async |revision| {
        let result = Session::begin(&server, revision).await.send(&server, &plain_call()).await;
        let content = result.result()["content"].as_array().unwrap().clone();
        Vec::from_iter(content.iter().map(|block| block["type"].as_str().unwrap())).join(" ")
    };
    assert_eq!(kinds("2024-11-05").await, "text image resource text resource");
    assert_eq!(kinds("2025-03-26").await, "text image audio text resource");
    assert_eq!(kinds("2025-06-18").await, "text image audio resource_link resource");
}

#[tokio::test]
async fn structured_results_and_their_schemas_go_together_or_not_at_all() {
    #[derive(serde::Serialize, schemars::JsonSchema)]
    struct Sum {
        sum: u32,
    }
    let object = serving(Tool::new("t", "", async || Json(Sum { sum: 3 })));
    let array = serving(Tool::new("t", "", async || Json([1, 2])));
    for (server, revision, text, is_structured) in [
        (&object, "2025-03-26", r#"{"sum":3}"#, false),
        (&object, "2025-06-18", r#"{"sum":3}"#, true),
        (&array, NEWEST, "[1,2]", false),
    ] {
        let session = Session::begin(server, revision).await;
        let listed = session.ask(server, "tools/list", json!({})).await.result();
        assert_eq!(Vec::from_iter(listed.as_object().unwrap().keys()), ["tools"]);
        assert_eq!(listed["tools"][0].get("outputSchema").is_some(), is_structured);
        let result = session.send(server, &plain_call()).await.result();
        assert_eq!(result.get("structuredContent").is_some(), is_structured);
        assert_eq!(result["content"], json!([{"type": "text", "text": text}]));
    }
}

#[tokio::test]
async fn a_missing_resource_has_its_old_code() {
    let library = resources::library();
    let session = Session::begin(&library, NEWEST).await;
    let answer = session.ask(&library, "resources/read", json!({"uri": "no://such"})).await;
    assert_eq!(answer.refused(200, -32002, "")["data"]["uri"], "no://such");
}

#[tokio::test(start_paused = true)]
#[ignore = "reads the specification's schema from MCPBELT_TEST_DATA"]
async fn what_the_edge_writes_fits_the_schema_of_2025_11_25() {
    let (mut check, store) = (checker(NEWEST), Cluster::default().store);
    let [server, library] = [everything(), resources::library()].map(|it| it.store(store.clone()));
    let chatty = json!({"name": "t", "_meta": {"progressToken": 1}});
    let review = json!({"name": "review", "arguments": {"path": "a", "depth": "1"}});
    let mut notifications = 0;
    for (server, method, params, kind) in [
        (&server, "tools/list", json!({}), "ListToolsResult"),
        (&server, "tools/call", chatty, "CallToolResult"),
        (&server, "prompts/list", json!({}), "ListPromptsResult"),
        (&server, "prompts/get", review, "GetPromptResult"),
        (&server, "completion/complete", prompts::completion("path", ""), "CompleteResult"),
        (&library, "resources/list", json!({}), "ListResourcesResult"),
        (&library, "resources/templates/list", json!({}), "ListResourceTemplatesResult"),
        (&library, "resources/read", json!({"uri": "a://logo"}), "ReadResourceResult"),
    ] {
        let session = Session::begin(server, NEWEST).await;
        check("InitializeResult", &session.result);
        let answer = session.ask(server, method, params).await;
        let (response, before) = answer.messages.split_last().unwrap();
        check(kind, &response["result"]);
        before.iter().for_each(|notification| check("ServerNotification", notification));
        notifications += before.len();
    }
    assert_eq!(notifications, 2);

    let session = Session::begin(&server, NEWEST).await;
    let mut stream = session.open(&server, &message(1, "tools/call", json!({"name": "ask"}))).await;
    for _ in ["form", "page", "confirmation", "chat", "roots"] {
        let question = heard(&mut stream).await;
        check("ServerRequest", &question);
        session.answer(&server, &question, json!({"action": "decline"})).await;
    }
}
