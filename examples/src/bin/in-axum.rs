//! `in-axum [ADDRESS]`: an MCP server at `/mcp` inside an axum application, sharing its state.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::routing::get;
use mcpbelt_server::{Args, Server, State, Tool};

#[derive(Clone, Default)]
struct Greetings(Arc<AtomicU64>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

async fn greet(State(greetings): State<Greetings>, Args(Greet { name }): Args<Greet>) -> String {
    greetings.0.fetch_add(1, Ordering::Relaxed);
    format!("Hello, {name}!")
}

async fn home(greetings: axum::extract::State<Greetings>) -> String {
    format!("Greetings so far: {}\n", greetings.0.0.load(Ordering::Relaxed))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let greetings = Greetings::default();
    let mcp = Server::new("in-axum", "1.0.0")
        .state(greetings.clone())
        .tool(Tool::new("greet", "Greet someone by name", greet))
        .with_env()?;
    let app =
        Router::new().route("/", get(home)).merge(mcp.clone().into_router()).with_state(greetings);

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on http://{}/mcp", listener.local_addr()?);
    let stop = async move {
        let _ = tokio::signal::ctrl_c().await;
        // Hands tasks over, and ends the open subscriptions, which axum would otherwise wait for.
        mcp.stop().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(stop).await?)
}
