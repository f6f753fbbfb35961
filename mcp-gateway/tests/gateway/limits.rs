//! What a gateway keeps beyond a request: pages in its store, and lists in its catalog.

use mcpbelt_client::catalog::Source;
use mcpbelt_client::{Era, InMemory, protocol};
use mcpbelt_server::{Context, Server, Tool, ToolError};
use serde_json::json;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn past_stored_page_bytes_a_result_has_only_its_first_page_until_others_expire() {
    let site = Site::new(Era::Modern);
    let host = Host::of(site.gateway().limits(|it| it.stored_page_bytes = 200_000)).await;
    let large = async |bytes| host.result(&work("slow", json!({"bytes": bytes}))).await.text();
    assert!(large(200_000).await.contains("Page 1 of 4"));
    let refused = large(200_001).await;
    assert!(refused.starts_with("Done.x") && refused.contains("`stored_page_bytes`"));
    tokio::time::sleep(secs(31 * 60)).await;
    assert!(large(200_002).await.contains("Page 1 of 4"));
}

/// Each of its tools takes 140 KB once parsed, and has a page of its list to itself.
fn listing(name: &str, tools: usize) -> Source {
    let mut server = Server::new(name, "1.0.0").limits(|limits| limits.page_size = 1);
    let schema = json!({"type": "object", "examples": vec![json!({"": 0}); 200]});
    for number in 0..tools {
        let schema = protocol::to_object(&schema).unwrap();
        let run = async |_: Context, _: protocol::CallToolParams| {
            let result = protocol::CallToolResult::new(["Done.".into()]);
            Ok::<_, ToolError>(protocol::Outcome::Complete(result))
        };
        let tool = protocol::Tool::new(format!("tool{number}"), schema).description("Do it");
        server = server.tool(Tool::raw(tool, run).unwrap().read_only());
    }
    Source::new(name, InMemory::new(server.into_service()))
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_lists_do_not_fit_the_budget_is_unavailable() {
    let site = Site::new(Era::Modern);
    for (tools, saying) in [(4, "Done."), (40, "`bytes_in_flight`")] {
        let gateway = site.gateway_for(listing("works", tools)).server(|server| {
            let server = server.store(site.store.clone());
            Ok(server.limits(|it| (it.message_bytes, it.bytes_in_flight) = (1 << 16, 4 << 20)))
        });
        let text = Host::of(gateway).await.result(&work("tool0", json!({}))).await.text();
        assert!(text.contains(saying), "{text}");
    }
}
