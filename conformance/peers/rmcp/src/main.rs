//! `rmcp-client legacy|auto URL`: lists, calls and confirms with the official Rust SDK, and prints a
//! report.

use rmcp::model::{
    CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;

struct Agreeable;

impl ClientHandler for Agreeable {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.capabilities.elicitation = Some(Default::default());
        info
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Accept))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [mode, url] = &arguments[..] else { return Err("usage: rmcp-client MODE URL".into()) };
    let lifecycle = match mode.as_str() {
        "legacy" => ClientLifecycleMode::Initialize,
        _ => ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        },
    };
    let transport = StreamableHttpClientTransport::from_uri(url.as_str());
    let client = Agreeable.serve_with_lifecycle(transport, lifecycle).await?;
    let revision = client.peer_info().map(|info| info.protocol_version.to_string());
    let report = json!({
        "era": if revision.as_deref() >= Some("2026") { "modern" } else { "legacy" },
        "tools": Vec::from_iter(client.list_all_tools().await?.into_iter().map(|tool| tool.name)),
        "called": client.call_tool(CallToolRequestParams::new("test_simple_text")).await?,
        "confirmed": client.call_tool(CallToolRequestParams::new("test_confirm")).await?,
    });
    println!("{report}");
    client.cancel().await?;
    Ok(())
}
