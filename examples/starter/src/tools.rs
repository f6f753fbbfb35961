//! The tools, which are the same on every platform.

use std::time::Duration;

use mcpbelt_server::{Args, Context, Module, Tool, ToolError};

pub fn all() -> Module {
    Module::new()
        .tool(Tool::new("ping", "Show that the server is up", ping).read_only())
        .tool(Tool::new("reset", "Reset everything", reset).destructive())
        .tool(Tool::new("export", "Export the pages", export).additive().may_become_task())
}

async fn ping() -> &'static str {
    "Pong."
}

/// The answer may reach another replica. The function need not know.
async fn reset(cx: Context) -> Result<&'static str, ToolError> {
    cx.confirm("sure", "Reset everything?").await?;
    Ok("Reset.")
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Export {
    /// How many pages to export.
    pages: u64,
}

/// Long work. After a crash or a deploy it goes on from the last finished step.
async fn export(cx: Context, Args(Export { pages }): Args<Export>) -> Result<String, ToolError> {
    cx.confirm("sure", "Export?").await?;
    cx.continue_as_task().await?;
    for page in 1..=pages {
        cx.step(format!("page {page}"), || write_page(page)).await?;
        cx.progress(page, pages);
        cx.sleep("pace", Duration::from_millis(100)).await?;
    }
    Ok(format!("Exported {pages} pages."))
}

/// Your work goes here. A crash can repeat the step in flight, so make it safe to repeat.
async fn write_page(_page: u64) -> std::io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use mcpbelt_client::protocol::ElicitResult;
    use mcpbelt_client::{Client, InMemory};
    use mcpbelt_server::Server;
    use mcpbelt_server::store::MemoryStore;
    use serde_json::json;

    /// A client of the tools in memory, whose user gives this answer to every question.
    async fn client(answer: fn() -> ElicitResult) -> Client {
        let server = Server::new("test", "1.0.0").merge(super::all());
        server.check().unwrap();
        let service = server.store(Arc::new(MemoryStore::new())).into_service();
        let user = Client::builder().on_question(move |_| async move { Ok(answer()) });
        user.connect(InMemory::new(service)).await.unwrap()
    }

    #[tokio::test]
    async fn nothing_is_reset_without_a_yes() {
        let declined = client(ElicitResult::decline).await.call_tool("reset", ()).await.unwrap();
        assert!(declined.failed());
        let accepted = client(ElicitResult::accept).await.call_tool("reset", ()).await.unwrap();
        assert_eq!(accepted.text(), "Reset.");
    }

    /// The clock is paused, so its sleeps take no time.
    #[tokio::test(start_paused = true)]
    async fn an_export_runs_to_its_end() {
        let client = client(ElicitResult::accept).await;
        let result = client.call_tool("export", json!({"pages": 50})).await.unwrap();
        assert_eq!(result.text(), "Exported 50 pages.");
    }
}
