//! A whole server. It speaks stdio, or HTTP if `MCPBELT_LISTEN` names an address.

use mcpbelt_server::{Args, Error, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

async fn greet(Args(Greet { name }): Args<Greet>) -> String {
    format!("Hello, {name}!")
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let greet = Tool::new("greet", "Greet someone by name", greet).read_only();
    Server::new("hello", "1.0.0").tool(greet).run().await
}
