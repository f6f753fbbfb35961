//! `bench-server [TOOLS.json]`: `add` and `echo`, with the settings that users get. The file is a
//! JSON array of more tool definitions, which are listed on one page.

use anyhow::Context;
use mcpbelt_server::protocol::{self, Outcome};
use mcpbelt_server::{Args, CallToolResult, Content, Server, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

async fn add(Args(Add { a, b }): Args<Add>) -> String {
    (i128::from(a) + i128::from(b)).to_string()
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

async fn echo(Args(Echo { text }): Args<Echo>) -> String {
    text
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut server = Server::new("bench", "1.0.0")
        .tool(Tool::new("add", "Add two integers", add).read_only())
        .tool(Tool::new("echo", "Return the text", echo).read_only());
    if let Some(file) = std::env::args().nth(1) {
        let text = std::fs::read_to_string(&file).with_context(|| format!("cannot read {file}"))?;
        let definitions: Vec<protocol::Tool> = serde_json::from_str(&text).context(file)?;
        server = server.limits(|limits| limits.page_size = definitions.len() + 2);
        for definition in definitions {
            let reply =
                async |_, _| Ok(Outcome::Complete(CallToolResult::new([Content::text("ok")])));
            server = server.tool(Tool::raw(definition, reply)?);
        }
    }
    Ok(server.run().await?)
}
