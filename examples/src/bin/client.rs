//! `client URL`: lists a server's tools and calls `greet`. Try it on `hello` or `in-axum`.

use anyhow::Context;
use mcpbelt_client::{Client, Http};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1).context("usage: client URL")?;
    let client = Client::connect(Http::new(url)).await?;

    for tool in client.tools().all().await?.items {
        println!("{}: {}", tool.name, tool.description.unwrap_or_default());
    }

    let result = client.call_tool("greet", json!({"name": "world"})).await?;
    anyhow::ensure!(!result.failed(), "the tool failed: {}", result.text());
    println!("{}", result.text());
    Ok(())
}
